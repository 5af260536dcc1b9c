"""An upper bound on a run's peak memory, found before anything large is allocated.

It counts only the sizes that dominate: nodes, slots, training snapshots and rounds. A bound that
is too high refuses a run that would have fitted, and one that is too low lets the system kill it.
`python -m analysis.benchmarks memory` compares it with measured peaks.
"""

from typing import NamedTuple

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.memory import Limit, shared_limit
from ensemble_sim.ensemble.knowledge import shares_slots
from ensemble_sim.recovery.trained.selection import is_within_limits
from ensemble_sim.study.cases import Case
from ensemble_sim.study.staging import field_bytes, kept_bytes

# Each figure is a measured peak, rounded up.
_PROCESS_BYTES = 4e8  # the interpreter, its libraries and the compiler
_BYTES_A_NODE_OR_SLOT = 500  # the engine's and a decoder's vectors
_BYTES_A_FADE = 120  # at one antenna, with the copies that a round and a decoder work on
_BYTES_A_ROUTED_NODE = 6000  # the routing graph, with its tables of neighbors
# Working copies of the matrix of slots × nodes, in bytes for each entry. The schemes and decoders
# that are not listed never form it.
_BYTES_A_WEIGHT = {"rademacher": 0.25, "hybrid": 3, "coordinate-descent": 4, "weights": 8}
_BYTES_A_WEIGHT |= dict.fromkeys(["placed", "scheduled", "pca", "ica", "uca"], 64)
_BYTES_A_WEIGHT |= dict.fromkeys(["wiener", "kalman", "mixture", "map"], 96)
_BYTES_A_PLAYED_ROUND = 4500  # its scores, until the trial is stored
_BYTES_A_WAITING_NODE, _BYTES_A_WAITING_ROUND, _TRACKED_MODES = 300, 20_000, 150
# With no training, `auto` follows a field with a bank of filters and their smooth patterns.
_BYTES_A_TRACKED_NODE = 900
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
    working = _BYTES_A_NODE_OR_SLOT * (nodes + _rows(case)[1]) + _matrix_bytes(case)
    antennas = 1 if scheme.sends == "packets" else case.scenario.channel.antennas
    if scheme.kind in ("tree", "hybrid"):
        working += _BYTES_A_ROUTED_NODE * nodes
    if case.rounds > 1 and getattr(scheme.decoder, "kind", "") == "auto":
        working += _BYTES_A_TRACKED_NODE * nodes
    name = f"schemes.{case.scheme}"
    if snapshots:
        field = f"field.train: learning from {snapshots:,} snapshots of {nodes:,} nodes"
        keys = "field.train or network.nodes"
    else:
        field, keys = f"field: a field of {nodes:,} nodes", "network.nodes"
    return [
        Need(field_bytes(case.outline), field, keys),
        Need(
            _BYTES_A_FADE * nodes * (antennas - 1),
            f"channel.antennas: the fades of {nodes:,} nodes at {antennas:,} antennas",
            "channel.antennas or network.nodes",
        ),
        Need(
            working,
            f"{name}: a trial of {nodes:,} nodes and {slots:,} slots",
            'network.nodes or slots (the scheme "walsh" needs no matrix)',
        ),
        Need(
            _BYTES_A_PLAYED_ROUND * case.rounds,
            f"rounds: a trial of {case.rounds:,} rounds",
            "rounds",
        ),
        Need(
            case.lag * _waiting_bytes(case),
            f"smoothing_lag: keeping {case.lag:,} rounds of {nodes:,} nodes",
            "smoothing_lag",
        ),
    ]


def _waiting_bytes(case: Case) -> float:
    """A round that waits for later ones: its arrays and weights, and the smoother's matrices."""
    scheme, nodes = case.scenario.schemes[case.scheme], case.outline.nodes
    made, decoded = _rows(case)
    states = 2 * min(nodes, getattr(scheme.decoder, "modes", _TRACKED_MODES))
    size = _BYTES_A_WAITING_NODE * (nodes + decoded) + 16 * states**2 + _BYTES_A_WAITING_ROUND
    size += 8 * decoded * (nodes + 3 * decoded) if case.outline.training_snapshots else 0
    return size + nodes * made * min(_BYTES_A_WEIGHT.get(scheme.kind, 0), 8)


def _rows(case: Case) -> tuple[int, int]:
    """The rows of weights that a scheme makes, and the most that its decoder gets."""
    scheme = case.scenario.schemes[case.scheme]
    channel = scheme.own_channel(case.scenario.channel)
    if not shares_slots(scheme.sends, channel):
        return case.slots, case.slots
    made = case.slots * (1 + channel.quadrature)
    return made, 2 * channel.antennas * case.slots if channel.sync == "none" else made


def _matrix_bytes(case: Case) -> float:
    """The weights, and the dense matrices that a scheme or a decoder learns with."""
    scheme, nodes = case.scenario.schemes[case.scheme], case.outline.nodes
    snapshots, decoder = case.outline.training_snapshots, getattr(scheme.decoder, "kind", "")
    kinds, (made, decoded) = (scheme.kind, getattr(scheme, "chips", "")), _rows(case)
    size = nodes * made * sum(_BYTES_A_WEIGHT.get(kind, 0) for kind in kinds)
    size += nodes * decoded * _BYTES_A_WEIGHT.get(decoder, 0)
    if decoded > made and decoder in ("auto", "amp") and scheme.sampling != "chips":
        size += min(nodes * decoded, 2**25) * 24  # the antennas' rows are factored while small
    if decoder == "auto" and snapshots and is_within_limits(snapshots, nodes, decoded):
        size += nodes * min(decoded, nodes) * _BYTES_A_WEIGHT["wiener"]  # it tries trained decoders
    if decoder in ("auto", "kalman"):
        size += 160 * min(nodes * snapshots, 2**19)  # the candidates for the field's dynamics
    # A cycle has two copies of each set. Left open, cycles of up to 64 sets are tried in turn.
    sets = getattr(scheme, "cycle", 1) or min(6 * case.rounds, 3 * 64)
    size += 16 * nodes * made * (sets - 1)
    pairs = min(snapshots, getattr(scheme, "batch_size", 0)) ** 2
    return size + 32 * pairs + 2000 * min(nodes, getattr(scheme.decoder, "modes", 0)) ** 2


def table_need(cases: list[Case]) -> Need:
    """The memory for reading and summarizing all the results."""
    trials = sum(case.scenario.trials for case in cases)
    rounds = sum(case.scenario.trials * case.scored_rounds for case in cases if case.rounds > 1)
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
    fields = {case.stage_key: field_bytes(case.outline) for case in cases}
    size = min(sum(fields.values()), kept_bytes()) if len(fields) > 1 else 0.0
    return Need(size, f"sweep: keeping {len(fields):,} fields", "the number of swept values")


def worker_bytes(cases: list[Case]) -> float:
    """The peak of a process that runs these cases' trials."""
    largest = max(sum(need.size for need in trial_needs(case)) for case in cases)
    return _PROCESS_BYTES + largest + kept_need(cases).size


def workers_that_fit(cases: list[Case]) -> int:
    """How many local workers the memory holds beside this process, which is always 1 itself."""
    return max(1, int((shared_limit().size - _PROCESS_BYTES) / worker_bytes(cases)))
