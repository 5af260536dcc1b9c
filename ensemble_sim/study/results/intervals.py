"""95% intervals for means: of independent trials, of shares, and over a correlated recording.

Shares get Wilson's interval (E. B. Wilson, Journal of the American Statistical Association, 1927).
Other means start from Student's interval, which is lengthened on the side of a long tail by
Wilson's own argument: each candidate mean is tested with the variance that it would imply.
A series in time is judged by its slowest cosine components, as in U. K. Müller, "HAC corrections
for strongly autocorrelated time series", Journal of Business & Economic Statistics, 2014.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.metric import NOT_NEGATIVE, SHARE, SIGNED, Bounds

_UPPER_QUANTILE = 0.975
NORMAL_QUANTILE = float(ndtri(_UPPER_QUANTILE))
# More components narrow the interval, but let fast changes hide a slow drift.
_SLOWEST_COMPONENTS = 24
# The longest correlation time allowed for, in lengths of the series. A longer one protects more
# against a recording that is too short to show its own drift, and widens every interval.
_LONGEST_MEMORY = 2.5
_MEMORIES = 24  # correlation times tried; more take longer and hardly move the ends


class Interval(NamedTuple):
    """A mean and the ends of its 95% interval, which are NaN if there is too little to tell."""

    mean: float
    low: float
    high: float


UNKNOWN = Interval(math.nan, math.nan, math.nan)


def mean_interval(values: Array, bounds: Bounds = SIGNED) -> Interval:
    """The interval of the mean of `values`, which lie within `bounds`. NaN is left out.

    A vector holds independent trials. A matrix holds trials × rounds that all replay one
    recording, so its interval is for the mean over a far longer recording of the same kind.
    """
    if values.ndim == 2:
        return _recording_interval(values, bounds)
    return Interval(*(float(part[0]) for part in column_intervals(values[:, None], bounds)))


def column_intervals(values: Array, bounds: Bounds = SIGNED) -> tuple[Array, Array, Array]:
    """The mean, low end and high end for each column of independent trials × columns."""
    known = ~np.isnan(values)
    count = known.sum(axis=0)
    with np.errstate(all="ignore"):  # a column with too few values, or infinite ones, gives NaN
        mean = values.sum(axis=0, where=known) / count
        # Rounding in the sum must not give equal values a spread.
        largest = values.max(axis=0, where=known, initial=-math.inf)
        mean = np.where(largest == values.min(axis=0, where=known, initial=math.inf), largest, mean)
        deviations = np.where(known, values - mean, 0.0)
        std = np.sqrt(np.square(deviations).sum(axis=0) / (count - 1))
        width = stdtrit(count - 1, _UPPER_QUANTILE) * std / np.sqrt(count)
        scaled = deviations / std
        skewness = (scaled * scaled * scaled).sum(axis=0) * count / ((count - 1) * (count - 2))
        growth = np.where((count > 2) & (std > 0), skewness / std, 0.0)
        low, high = _lengthened(mean, width, growth, bounds)
        if bounds == SHARE:
            yes_or_no = ((values == 0) | (values == 1) | ~known).all(axis=0)
            low, high = np.where(yes_or_no, wilson(mean, count), (low, high))
    return mean, low, high


def wilson(share: Array, count: Array) -> tuple[Array, Array]:
    """The ends of Wilson's interval for a share of `count` independent trials."""
    pull = NORMAL_QUANTILE**2 / count
    center = (share + pull / 2) / (1 + pull)
    width = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return np.where(share == 0, 0.0, center - width), np.where(share == 1, 1.0, center + width)


def paired_shares_interval(differences: Array) -> Interval:
    """For a difference of two shares, from each trial's −1, 0 or 1.

    One trial is added on each side, so that schemes which never disagreed still have an interval
    (Bonett and Price, Journal of Educational and Behavioral Statistics, 2012).
    """
    padded = np.append(differences, [-1.0, 1.0])
    center, width = padded.mean(), NORMAL_QUANTILE * padded.std() / math.sqrt(len(padded))
    return Interval(differences.mean(), max(center - width, -1.0), min(center + width, 1.0))


def _lengthened(mean: Array, width: Array, growth: Array, bounds: Bounds) -> tuple[Array, Array]:
    """The ends of mean ± width, with the one on the side of the long tail moved outward.

    Trials that happen to miss a long tail understate the mean and the variance together. So a
    candidate mean at a distance d is granted a variance that is 1 + growth·d times the measured
    one, and the end solves d² = width²·(1 + growth·d). The other end is never moved inward,
    since a few trials measure their skewness badly.
    """

    def reach(growth: Array) -> Array:
        shift = width * np.maximum(growth, 0.0) / 2
        return width * (shift + np.hypot(shift, 1.0))

    upward = growth
    if bounds == NOT_NEGATIVE:
        # The spread of an error or an energy grows in proportion to its mean, even where these
        # trials show no skew.
        upward = np.maximum(growth, 2 / np.where(mean > 0, mean, math.inf))
    return np.maximum(mean - reach(-growth), bounds[0]), np.minimum(mean + reach(upward), bounds[1])


def _recording_interval(values: Array, bounds: Bounds) -> Interval:
    known = ~np.isnan(values)
    if not known.any():
        return UNKNOWN
    if not np.isfinite(values[known]).all() or np.ptp(values[known]) == 0:
        return mean_interval(values[known], bounds)
    mean = float(values[known].mean())
    deviations = deviations_of(values)
    size = float(np.abs(deviations).max())  # so that no square overflows or vanishes
    deviations /= size
    over_time = _width_over_time(deviations.mean(axis=0))
    width = size * math.hypot(over_time, _width_between_trials(deviations))
    if bounds == NOT_NEGATIVE:
        # A quiet stretch of a recording has both a low mean and a small spread, and would put the
        # upper end too low. So the interval is made symmetric on a logarithmic scale.
        factor = math.exp(width / mean)
        return Interval(mean, mean / factor, mean * factor)
    return Interval(mean, max(mean - width, bounds[0]), min(mean + width, bounds[1]))


def _width_between_trials(deviations: Array) -> float:
    """The half-width due to what a trial keeps in all its rounds, such as its shadowing.

    What is drawn anew in each round already shows in the series over time, so its share in the
    spread of the trials' means is taken out, as in an analysis of variance.
    """
    trials, rounds = deviations.shape
    if trials < 2:
        return 0.0
    by_trial = deviations.mean(axis=1)
    residuals = deviations - by_trial[:, None] - deviations.mean(axis=0)
    fresh = np.square(residuals).sum() / ((trials - 1) * max(rounds - 1, 1))
    kept = max(by_trial.var(ddof=1) - fresh / rounds, 0.0)
    return float(stdtrit(trials - 1, _UPPER_QUANTILE)) * math.sqrt(kept / trials)


def _width_over_time(series: Array) -> float:
    """The half-width for the mean of a series whose correlation time is not known.

    A short series cannot tell its correlation time, and an interval that trusts one estimate of
    it is far too narrow. So each model of the series gives its own Student distribution for the
    mean, and these are mixed by how well each model explains the slowest components.
    """
    from scipy.fft import dct
    from scipy.optimize import brentq

    powers = dct(series, norm="ortho")[1 : _SLOWEST_COMPONENTS + 1] ** 2
    if not powers.any():
        return 0.0
    count = len(powers)
    spectra, mean_variances = _series_models(len(series))
    levels = (powers / spectra).mean(axis=1)
    fits = -0.5 * (np.log(spectra).sum(axis=1) + count * np.log(levels))
    weights = np.exp(fits - fits.max())
    errors = np.sqrt(levels * mean_variances)

    def excess(log_width: float) -> float:
        covered = np.average(stdtr(count, math.exp(log_width) / errors), weights=weights)
        return float(covered) - _UPPER_QUANTILE

    # Student's quantile lies between 1 and 13 for any number of components.
    return math.exp(brentq(excess, math.log(errors.min()), math.log(13 * errors.max())))


@functools.lru_cache(maxsize=16)
def _series_models(rounds: int) -> tuple[Array, Array]:
    """For first-order autoregressions of unit variance: the variances of the slowest cosine
    components (models × components), and the variance of the mean (models)."""
    count = min(rounds - 1, _SLOWEST_COMPONENTS)
    # The shortest memory is one that these components cannot tell from none.
    memories = np.geomspace(0.05 * rounds / count, _LONGEST_MEMORY * rounds, _MEMORIES)
    rho = np.exp(-1 / memories)[:, None]
    frequencies = np.pi * np.arange(1, count + 1) / rounds
    spectra = (1 - rho**2) / ((1 - rho) ** 2 + 4 * rho * np.sin(frequencies / 2) ** 2)
    of_mean = (1 + rho) / (1 - rho) - 2 * rho * (1 - rho**rounds) / (rounds * (1 - rho) ** 2)
    return spectra, of_mean[:, 0] / rounds


def deviations_of(values: Array) -> Array:
    """Each entry's share in the error of the mean, scaled so that their own mean is that error.

    A missing entry has no share, and the others make up for it.
    """
    known = ~np.isnan(values)
    if not known.any():
        return np.zeros(values.shape)
    return np.where(known, values - values[known].mean(), 0.0) * values.size / known.sum()


def slope_interval(x: Array, y: Array, influences: Sequence[Array | None]) -> Interval:
    """The least-squares slope of `y` on `x`, where all points were measured on the same draws.

    `influences[i]` holds each trial's share in the error of `y[i]` (see `deviations_of`), by
    trial number, or by trial and round on a recording. Adding them up trial by trial keeps what
    the points' errors have in common. Without all of them the slope has no interval.
    """
    if len(set(x)) < 2:
        return UNKNOWN
    centered = x - x.mean()
    weights = centered / (centered @ centered)
    slope = float(weights @ y)
    parts = [part for part in influences if part is not None and part.size > 1]
    if len(parts) < len(x):
        return UNKNOWN._replace(mean=slope)
    if any(part.ndim == 2 for part in parts):
        parts = [part if part.ndim == 2 else part[:, None] for part in parts]
    total = np.zeros(np.max([part.shape for part in parts], axis=0))
    for weight, part in zip(weights, parts, strict=True):
        # A point with fewer trials or rounds has its whole error in the first of them.
        region = total[tuple(slice(None if size == 1 else size) for size in part.shape)]
        region += weight * part * (total.size / region.size)
    center, low, high = mean_interval(total)
    return Interval(slope, slope + low - center, slope + high - center)
