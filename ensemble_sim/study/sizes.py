"""Estimates of a run's peak memory, made before anything large is allocated.

Each is meant as an upper bound. One that is too high refuses a run that would have fitted, and one
that is too low lets the system kill it. `python -m analysis.benchmarks memory` compares them with
measured peaks.
"""

from typing import NamedTuple

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.memory import Limit, shared_limit
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.study.cases import Case

_PROCESS_BYTES = 4e8  # the interpreter, its libraries and the compiler
_ENGINE_BYTES_A_NODE = 200
_BYTES_A_PLAYED_ROUND = 4500  # its scores, until the trial is stored
# Reading the results: a row of each table with the work of summarizing it, and a case's settings.
_BYTES_A_TRIAL_ROW, _BYTES_A_ROUND_ROW, _BYTES_A_CASE = 1600, 500, 25_000


class Need(NamedTuple):
    """A part of a run's memory, what it is for, and the keys that would make it smaller."""

    size: float
    purpose: str
    keys: str


def trial_needs(case: Case) -> list[Need]:
    """The parts of one trial's peak. What a user's own code needs is unknown, and left out."""
    scheme, nodes, slots = case.scenario.schemes[case.scheme], case.outline.nodes, case.slots
    snapshots = case.outline.training_snapshots
    working = _ENGINE_BYTES_A_NODE * nodes + scheme.bytes_needed(nodes, slots)
    learning = scheme.learning_bytes(nodes, snapshots)
    if isinstance(scheme.decoder, DecoderSettings):
        working += scheme.decoder.bytes_needed(nodes, slots)
        # The scheme and the decoder share one prior and learn in turn, so the larger need counts.
        learning = max(learning, scheme.decoder.learning_bytes(nodes, snapshots))
    name = f"schemes.{case.scheme}"
    if snapshots:
        field = f"field.train: learning from {snapshots:,} snapshots of {nodes:,} nodes"
        keys = "field.train or network.nodes"
    else:
        field, keys = f"field: a field of {nodes:,} nodes", "network.nodes"
    return [
        Need(case.outline.bytes_needed + learning, field, keys),
        Need(
            working,
            f"{name}: a trial of {nodes:,} nodes and {slots:,} slots",
            'network.nodes or slots (the scheme "walsh" needs no matrix)',
        ),
        Need(
            scheme.cycle_bytes(nodes, slots, case.rounds),
            f"{name}: a cycle of weights for {nodes:,} nodes and {slots:,} slots",
            f"{name}.cycle, or set it if it is unset",
        ),
        Need(
            _BYTES_A_PLAYED_ROUND * case.rounds,
            f"rounds: a trial of {case.rounds:,} rounds",
            "rounds",
        ),
    ]


def table_need(cases: list[Case]) -> Need:
    """The memory for reading and summarizing all the results."""
    trials = sum(case.scenario.trials for case in cases)
    rounds = sum(case.scenario.trials * case.rounds for case in cases if case.rounds > 1)
    size = _BYTES_A_TRIAL_ROW * trials + _BYTES_A_ROUND_ROW * rounds + _BYTES_A_CASE * len(cases)
    return Need(size, f"trials: a table of {trials + rounds:,} rows", "trials or rounds")


def check_memory(needs: list[Need], limit: Limit) -> None:
    """Raise InputError, blaming the largest part, if a process cannot hold them all."""
    total = _PROCESS_BYTES + sum(need.size for need in needs)
    if total > limit.size:
        largest = max(needs)
        raise InputError(
            f"{largest.purpose} needs about {total / 1e9:,.1f} GB of memory and {limit.source} "
            f"{limit.size / 1e9:,.1f} GB; lower {largest.keys}"
        )


def kept_need(cases: list[Case]) -> Need:
    """The memory for the fields of other sweep points, which a process keeps with their fits."""
    fields = {case.stage_key: case.outline.bytes_needed for case in cases}
    size = min(sum(fields.values()), cases[0].shared.fields.capacity) if len(fields) > 1 else 0.0
    return Need(size, f"sweep: keeping {len(fields):,} fields", "the number of swept values")


def worker_bytes(cases: list[Case]) -> float:
    """The peak of a process that runs these cases' trials."""
    largest = max(sum(need.size for need in trial_needs(case)) for case in cases)
    return _PROCESS_BYTES + largest + kept_need(cases).size


def workers_that_fit(cases: list[Case]) -> int:
    """How many local workers the memory holds beside this process, which is always 1 itself."""
    return max(1, int((shared_limit().size - _PROCESS_BYTES) / worker_bytes(cases)))
