"""Where a measured error curve crosses its target, and how surely."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.study.results.intervals import mean_interval


class Probe:
    """Every trial's error at one power (W) or one number of slots."""

    def __init__(self, value: float, errors: Array, peak_node_power: float) -> None:
        self.value = value
        self.errors = errors
        self.peak_node_power = peak_node_power
        self.mean, self.width = mean_interval(errors)


@dataclass(frozen=True)
class Requirement:
    """What reaches the target, with its 95% interval, where `status` is "found".

    `influence` is each trial's share in the error of log(value). Cases have their draws in
    common, so adding these up trial by trial gives a fitted slope its interval.
    """

    status: str
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    floor: float = math.nan
    peak_node_power: float = math.nan
    influence: Array | None = None
    probes: Sequence[Probe] = ()


def is_cliff(fails: Probe, meets: Probe) -> bool:
    """Whether the error falls too fast between two probes to be interpolated."""
    return fails.mean > 2 * meets.mean


def interpolate(probes: list[Probe], target: float, floor: float, whole: bool) -> Requirement:
    """The interval holds the values at which the mean error's own interval covers the target."""
    values = [probe.value for probe in probes]
    value, low, high = (
        _crossing(
            values,
            [probe.mean + side * probe.width if side else probe.mean for probe in probes],
            target,
        )
        for side in (0, -1, 1)
    )
    meets = next(index for index, probe in enumerate(probes) if probe.mean <= target)
    if meets and is_cliff(probes[meets - 1], probes[meets]):
        value = probes[meets].value  # nothing between the two is known to meet the target
        high = max(high, value)
    if whole:
        value, low, high = (
            max(1.0, float(np.ceil(x - 1e-9))) if x == x else x for x in (value, low, high)
        )
    nearest = min(probes, key=lambda probe: abs(math.log(probe.value / value)))
    half_width = math.log(high / low) / 2 if low > 0 else math.nan
    influence = None
    if math.isfinite(half_width):
        influence = (nearest.errors - nearest.mean) * (half_width / (nearest.width or math.inf))
    peak = nearest.peak_node_power * (1.0 if whole else value / nearest.value)
    return Requirement("found", value, low, high, floor, peak, influence, probes)


def _crossing(values: list[float], errors: list[float], target: float) -> float:
    """Where the curve first falls to the target, on log axes; 0 or infinity past its ends."""
    if any(map(math.isnan, errors)):
        return math.nan
    if errors[0] <= target:
        return 0.0
    for (left, above), (right, below) in itertools.pairwise(zip(values, errors, strict=True)):
        if below <= target:
            if below <= 0:  # the lower end of an interval can be
                return left * (right / left) ** ((above - target) / (above - below))
            return left * (right / left) ** (math.log(above / target) / math.log(above / below))
    return math.inf
