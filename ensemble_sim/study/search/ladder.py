"""The values that a search may try: powers 2 dB apart, and numbers of slots or nodes.

They come from a fixed ladder, so that a resumed or extended run finds its probes in the store.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemble_sim.study.cases import Case
from ensemble_sim.study.trial import world_of

# Closer rungs are interpolated better, and take more probes to span an interval.
DECIBELS_A_RUNG = 2.0
_SLOT_STEP = 2**0.25  # the rungs only bracket the answer, which is then bisected to one slot
_POWER_RUNGS = 100  # ±200 dB around the noise power, which is past any real path loss
# With no limit of the radio's, a packet may have this mean SNR. That is 50 dB, which leaves room
# for the farthest node, its shadow and a deep fade.
_AMPLE_SNR = 1e5


@dataclass(frozen=True)
class Ladder:
    """`values` ascend, and a search begins at `values[start]`. `changes(value)` gives the keys
    that set a scenario to one of them."""

    values: list[float]
    start: int
    changes: Callable[[float], dict[str, Any]]


def power_ladder(case: Case) -> Ladder:
    step, noise = 10 ** (DECIBELS_A_RUNG / 10), case.scenario.channel.noise_power
    return Ladder(
        [noise * step**rung for rung in range(-_POWER_RUNGS, _POWER_RUNGS + 1)],
        _POWER_RUNGS,
        lambda watts: {"power.total": watts, "power.exponent": 0.0},
    )


def slot_ladder(case: Case, most: int) -> Ladder:
    counts = {round(_SLOT_STEP**rung) for rung in range(int(math.log(most, _SLOT_STEP)) + 1)}
    values: list[float] = sorted(counts | {most})
    start = min(int(np.searchsorted(values, case.slots)), len(values) - 1)
    return Ladder(values, start, lambda slots: {f"schemes.{case.scheme}.slots": slots})


def design_powers(case: Case) -> Ladder:
    """The budgets of a design. An analog search starts at an SNR of 0 dB. A digital one starts at
    the top, where the ladder ends, since its budget is a limit that a link need not use."""
    ladder, knowledge = power_ladder(case), world_of(case, 0).knowledge
    at_0_db = knowledge.total_power / knowledge.snr
    if knowledge.sends != "packets":
        start = min(int(np.searchsorted(ladder.values, at_0_db)), len(ladder.values) - 1)
        return replace(ladder, start=start)
    sensitivity = max(knowledge.hardware.sensitivity / knowledge.channel.noise_power, 1.0)
    top = knowledge.peak_power
    if top == math.inf:
        top = at_0_db * sensitivity * _AMPLE_SNR
    values = [*(watts for watts in ladder.values if watts < top), top]
    return Ladder(values, len(values) - 1, ladder.changes)


def sizes_of(case: Case) -> list[tuple[int, int, dict[str, int]]]:
    """The nodes and slots of each design in ascending order, with the keys that set them."""
    search, scheme = case.scenario.search, case.scenario.schemes[case.scheme]
    assert search
    key = f"schemes.{case.scheme}.{'slots' if scheme.uses_slots else 'reporters'}"
    node_counts, sizes = [case.outline.nodes], []
    if "nodes" in search.varied:
        node_counts = _doubling(search.max_nodes or case.outline.nodes)
    for nodes in node_counts:
        changes = {"network.nodes": nodes} if "nodes" in search.varied else {}
        most = search.max_slots or nodes
        if "slots" in search.varied:
            counts = _doubling(most if scheme.uses_slots else min(most, nodes))
            sizes += [(nodes, slots, changes | {key: slots}) for slots in counts]
        else:
            sizes.append((nodes, slots_of(case, nodes), changes))
    return sizes


def slots_of(case: Case, nodes: int) -> int:
    """For a scheme whose round lasts as long as its packets, the slots are its reporters."""
    scheme = case.scenario.schemes[case.scheme]
    if scheme.uses_slots:
        return case.slots
    return min(getattr(scheme, "reporters", None) or nodes, nodes)


def _doubling(most: int) -> list[int]:
    return sorted({most, *(2**power for power in range(most.bit_length()))})
