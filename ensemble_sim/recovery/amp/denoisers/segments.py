"""The posterior mean of a piecewise-constant line in white noise.

A jump follows each entry with a fixed chance, and each segment draws its level from a zero-mean
Gaussian. A forward pass keeps the likeliest places where the current segment began (Fearnhead
and Liu, 2007), and a backward pass turns them into the chance of each whole segment.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

_STARTS = 24  # hypotheses kept


def smooth_segments(
    noisy: Array, noise_variance: float, level_variance: float, jump_chance: float
) -> tuple[Array, float, float]:
    """The posterior mean, the sum of its divergences, and the expected number of segments."""
    count = len(noisy)
    sums = np.zeros(count + 1)
    np.cumsum(noisy.astype(np.float64) * noise_variance**-0.5, out=sums[1:])
    # By the entries that a segment has seen: the share of their sum that predicts the next one.
    shares = 1 / (np.arange(count + 1) + noise_variance / level_variance)
    starts, chances = np.empty((count, _STARTS), np.int32), np.empty((count, _STARTS), np.float32)
    _filter(sums, shares, (1 + shares) ** -0.5, jump_chance, starts, chances)
    means = np.zeros(count + 1)
    moment, segments = _smooth(sums, shares, starts, chances, means)
    means = np.cumsum(means[:-1])
    # A divergence is a posterior variance, in units of the noise variance.
    divergences = moment - np.square(means).sum()
    return (means * noise_variance**0.5).astype(np.float32), float(divergences), segments


@kernel(fastmath=REORDER)
def _filter(
    sums: Array, shares: Array, widths: Array, jump: float, starts: Array, chances: Array
) -> None:
    start, chance = np.zeros(_STARTS, np.int32), np.zeros(_STARTS, np.float32)
    misfit = np.zeros(_STARTS, np.float32)
    for i in range(len(starts)):
        weakest = 0
        for h in range(_STARTS):
            if chance[h] < chance[weakest]:
                weakest = h
        start[weakest], chance[weakest] = i, jump / (1 - jump)
        value, least = sums[i + 1] - sums[i], np.float32(np.inf)
        for h in range(_STARTS):
            first = np.uint32(start[h])
            seen = np.uint32(i - first)
            miss = (value - (sums[i] - sums[first]) * shares[seen]) * widths[seen]
            misfit[h] = 0.5 * miss * miss if chance[h] > 0 else 1e30
            chance[h] *= widths[seen]
            least = min(least, misfit[h])
        total = np.float32(0)
        for h in range(_STARTS):
            chance[h] *= exp32(max(least - misfit[h], np.float32(-60)))
            total += chance[h]
        for h in range(_STARTS):
            chance[h] = chance[h] / total if chance[h] > np.float32(1e-11) * total else 0
            starts[i, h], chances[i, h] = start[h], chance[h]


@kernel(fastmath=REORDER)
def _smooth(
    sums: Array, shares: Array, starts: Array, chances: Array, rises: Array
) -> tuple[float, float]:
    """Fills `rises` with the posterior mean's differences."""
    ends = np.zeros(len(sums))  # the chance that a segment stops just before each entry
    ends[-1] = 1.0
    moment = segments = 0.0
    for stop in range(len(starts), 0, -1):
        if ends[stop] < 1e-30:
            continue
        total = 0.0
        for h in range(_STARTS):
            total += chances[stop - 1, h]
        segments += ends[stop]
        for h in range(_STARTS):
            start, chance = starts[stop - 1, h], ends[stop] * chances[stop - 1, h] / total
            level = (sums[stop] - sums[start]) * shares[stop - start]
            ends[start] += chance
            rises[start] += chance * level
            rises[stop] -= chance * level
            moment += chance * (stop - start) * (level * level + shares[stop - start])
    return moment, segments
