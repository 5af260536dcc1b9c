"""Where a measured error curve crosses its target, and how surely.

The interval holds every value at which the mean error's own interval covers the target, which is
Fieller's argument for the point at which a fitted curve reaches a level.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.metric import NOT_NEGATIVE
from ensemble_sim.study.results.goals import first_crossing
from ensemble_sim.study.results.intervals import UNKNOWN, Interval, deviations_of, mean_interval
from ensemble_sim.study.results.summary import Measured

# An error that falls by more than this factor between two probes is not interpolated. One that
# falls as 1/power falls by 1.6 from rung to rung. A smaller factor takes more probes.
_CLIFF = 2.0
_INDEPENDENT = 1e-12  # below this, a spread is rounding error and correlates with nothing


@dataclass(frozen=True, eq=False)
class Probe:
    """The trials at one power budget (W) or one number of slots.

    `errors` has a value for each trial, or for each trial and round on a recording, and `error`
    is their mean. `measured` holds the trials' other columns.
    """

    value: float
    errors: Array
    error: Interval
    measured: Measured


@dataclass(frozen=True, eq=False)
class Amount:
    """A power or a number of slots, with its 95% interval.

    `influence` is each trial's share in the error of its logarithm. Cases have their draws in
    common, so adding these up trial by trial gives a fitted slope its interval.
    """

    interval: Interval = UNKNOWN
    influence: Array | None = None


@dataclass(frozen=True)
class Requirement:
    """What a search found for one case. `amounts` is by column name, and empty unless `status` is
    "found". `floor` is the error that no more power, or no more slots, would go below."""

    status: str
    amounts: dict[str, Amount] = field(default_factory=dict)
    floor: float = math.nan
    probes: Sequence[Probe] = ()


def is_cliff(fails: Probe, meets: Probe, floor: float) -> bool:
    """Whether the error above its floor falls too fast between two probes to be interpolated."""
    return fails.error.mean - floor > _CLIFF * (meets.error.mean - floor)


def crossing(
    probes: list[Probe], target: float, noiseless: Probe | None = None, whole: bool = False
) -> Amount:
    """The least value that meets the target, from probes in ascending order of which one does.

    `noiseless` holds the same trials without channel noise, in a search for power. What power
    buys is the error above that floor, which falls as a power law and so is interpolated best.
    `whole` is for slots, which are rounded up.
    """
    floor = noiseless.error.mean if noiseless else 0.0
    values = [probe.value for probe in probes]
    value, low, high = (
        first_crossing(values, [error - floor for error in errors], target - floor)
        for errors in zip(*(probe.error for probe in probes), strict=True)
    )
    index = next(index for index, probe in enumerate(probes) if probe.error.mean <= target)
    fails, meets = probes[max(index - 1, 0)], probes[index]
    if fails is meets or is_cliff(fails, meets, floor):
        value = meets.value  # no lesser value is known to meet the target
    interval = Interval(value, low, max(high, value))
    if whole:
        interval = Interval(*np.maximum(1.0, np.ceil(np.array(interval) - 1e-9)).tolist())
    if not (0 < interval.low <= interval.high < math.inf and math.isfinite(meets.error.mean)):
        return Amount(interval)
    share = _position(interval.mean, fails, meets)
    deviations = _deviations_between(fails, meets, share, target, noiseless)
    at_crossing = mean_interval(deviations)
    # The slope between two close probes is noisy, so the one across the whole interval is used.
    spread = at_crossing.high - at_crossing.low
    scale = math.log(interval.high / interval.low) / spread if spread > 0 else 0.0
    return Amount(interval, deviations * scale)


def _position(value: float, fails: Probe, meets: Probe) -> float:
    """How far `value` lies from one probe to the other on a log axis, from 0 to 1."""
    if fails is meets:
        return 1.0
    return math.log(value / fails.value) / math.log(meets.value / fails.value)


def _deviations_between(
    fails: Probe, meets: Probe, share: float, target: float, noiseless: Probe | None
) -> Array:
    """Each trial's error about the mean at the crossing, interpolated as the mean is."""
    floor = noiseless.error.mean if noiseless else 0.0
    at_floor = deviations_of(noiseless.errors) if noiseless else 0.0
    deviations = at_floor + np.zeros(meets.errors.shape)
    for probe, weight in ((fails, 1 - share), (meets, share)):
        if probe.error.mean == math.inf:
            continue
        if meets.error.mean > floor:
            weight *= (target - floor) / (probe.error.mean - floor)
        deviations += weight * (deviations_of(probe.errors) - at_floor)
    return deviations


def power_at(budget: Amount, probes: list[Probe], column: str) -> Amount:
    """The power in `column` that the trials really had at the budget that a search found.

    It is uncertain both because the budget is and because it is itself a mean over trials. The
    two are joined on each side with their correlation, as in Zou and Donner's method of variance
    estimates recovery (Statistics in Medicine, 2008).
    """
    places = np.log([probe.value for probe in probes])
    shares = np.array([probe.measured.trials[column] / probe.value for probe in probes])

    def by_trial(value: float) -> Array:
        place = math.log(value) if value else -math.inf
        return np.array([np.interp(place, places, hat) for hat in np.eye(len(probes))]) @ shares

    value, *ends = (float(by_trial(x).mean()) * x for x in budget.interval)
    low, high = ends if np.isnan(ends).any() else (min(value, *ends), max(value, *ends))
    if budget.influence is None or not low > 0:
        return Amount(Interval(value, low, high))
    found = by_trial(budget.interval.mean)
    own = found / found.mean()
    span = math.log(budget.interval.high / budget.interval.low)
    inherited = budget.influence * (math.log(ends[1] / ends[0]) / span if span else 0.0)
    by_trials = inherited.reshape(len(own), -1).mean(axis=1)
    correlation = 0.0
    if min(own.std(), by_trials.std()) > _INDEPENDENT:
        correlation = float(np.corrcoef(own, by_trials)[0, 1])

    def joined(first: float, second: float) -> float:
        return math.sqrt(max(first**2 + second**2 + 2 * correlation * first * second, 0.0))

    _, least, most = np.nan_to_num(mean_interval(own, NOT_NEGATIVE), nan=1.0)
    interval = Interval(
        value,
        value * math.exp(-joined(math.log(value / low), -math.log(least))) if least else 0.0,
        value * math.exp(joined(math.log(high / value), math.log(most))),
    )
    return Amount(interval, (inherited.T + (own - 1)).T)
