"""Means with 95% intervals."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtrit

from ensemble_sim.core.arrays import Array

_RESAMPLES = 2000


def student_width(std: Any, count: Any) -> Any:
    """The half-width of the interval of a mean of `count` independent values."""
    return stdtrit(count - 1, 0.975) * std / count**0.5


def mean_interval(values: Array) -> tuple[float, float]:
    """The mean and its interval's half-width, which is NaN if there is too little to tell.

    A vector holds independent trials and gets Student's interval. A matrix holds trials × rounds
    that replay one recording, so time is resampled in blocks, and trials along with it.
    NaN entries are left out.
    """
    known = ~np.isnan(values)
    count = np.count_nonzero(known)
    if not count:
        return math.nan, math.nan
    with np.errstate(invalid="ignore"):
        mean = float(values[known].mean())
    if count < 2 or not math.isfinite(mean):
        return mean, math.nan
    if np.ptp(values[known]) == 0:
        return float(values[known][0]), 0.0
    if values.ndim == 1:
        return mean, float(student_width(values[known].std(ddof=1), count))
    return mean, _block_bootstrap(np.where(known, values - mean, 0.0) * values.size / count)


def _block_bootstrap(deviations: Array) -> float:
    """Circular blocks over time; what trials add is in their spread about each round's mean."""
    trials, rounds = deviations.shape
    series = deviations.mean(axis=0)
    blocks = max(2, round(rounds / _block_length(series)))
    length = rounds // blocks
    totals = np.cumsum(np.concatenate([[0.0], series, series[:length]]))
    block_means = (totals[length : length + rounds] - totals[:rounds]) / length
    picks = np.random.default_rng(0).integers(rounds, size=(_RESAMPLES, blocks))
    variance = block_means[picks].mean(axis=1).var() * blocks / (blocks - 1)
    width = stdtrit(blocks - 1, 0.975) * math.sqrt(variance)
    between_trials = mean_interval(deviations.mean(axis=1))[1] if trials > 1 else 0.0
    return math.hypot(width, between_trials)


def _block_length(series: Array) -> float:
    """Several times the series' memory, so that blocks are nearly independent."""
    rounds = len(series)
    spectrum = np.abs(np.fft.rfft(series, 2 * rounds)) ** 2
    covariance = np.fft.irfft(spectrum)[:rounds]
    memory = int(np.argmax(covariance < covariance[0] / math.e))
    return min(max(math.sqrt(rounds), 6.0 * memory), max(1.0, rounds / 4))
