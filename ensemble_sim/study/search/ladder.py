"""The values that a search may try: powers 2 dB apart, or numbers of slots.

They come from a fixed ladder, so that a resumed or extended run finds its probes in the store.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_sim.study.cases import Case

# Closer rungs are interpolated better, and take more probes to span an interval.
DECIBELS_A_RUNG = 2.0
_SLOT_STEP = 2**0.25
_POWER_RUNGS = 100  # on either side of the noise power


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
