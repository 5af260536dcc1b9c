"""The posterior mean of a piecewise-constant line in white noise.

A jump follows each entry with a fixed chance, and each segment draws its level from a zero-mean
Gaussian. A forward pass keeps the likeliest places where the current segment began (Fearnhead and
Liu, "On-line inference for multiple changepoint problems", 2007). A backward pass turns them into
the chance of each whole segment. Both work in units of the noise's standard deviation.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

# The candidate starts of the current segment that are kept. More come closer to the exact posterior
# where jumps are faint. Time and memory grow in proportion.
_STARTS = 24


def smooth_segments(
    noisy: Array, noise_variance: float, level_variance: float, jump_chance: float
) -> tuple[Array, float, float]:
    """The posterior mean, its divergence summed over entries, and the expected segment count."""
    count = len(noisy)
    sums = np.zeros(count + 1)
    np.cumsum(noisy.astype(np.float64) * noise_variance**-0.5, out=sums[1:])
    # The posterior variance of a segment's level, indexed by the segment's length. The level's
    # posterior mean is this times the sum of the segment's entries.
    level_variances = 1 / (np.arange(count + 1) + noise_variance / level_variance)
    starts, chances = np.empty((count, _STARTS), np.int32), np.empty((count, _STARTS), np.float32)
    _filter(sums, level_variances, (1 + level_variances) ** -0.5, jump_chance, starts, chances)
    means = np.zeros(count + 1)
    second_moment, segments = _smooth(sums, level_variances, starts, chances, means)
    means = np.cumsum(means[:-1])
    # The divergence of a posterior mean is the posterior variance over the noise variance.
    total_divergence = second_moment - np.square(means).sum()
    return (means * noise_variance**0.5).astype(np.float32), float(total_divergence), segments


@kernel(fastmath=REORDER)
def _filter(
    sums: Array,
    level_variances: Array,
    inverse_stds: Array,
    jump: float,
    starts: Array,
    chances: Array,
) -> None:
    """The forward pass. `sums` are the cumulative sums of the entries, starting with 0.

    Row i of `starts` gets the candidate starts of the segment that holds entry i, and row i of
    `chances` their probabilities given the entries up to i. `inverse_stds` holds, by a segment's
    length so far, one over the standard deviation of the error in predicting its next entry.
    """
    start, chance = np.zeros(_STARTS, np.int32), np.zeros(_STARTS, np.float32)
    misfit = np.zeros(_STARTS, np.float32)
    for i in range(len(starts)):
        least_likely = 0
        for h in range(_STARTS):
            if chance[h] < chance[least_likely]:
                least_likely = h
        # The hypothesis that a segment starts here replaces the least likely one.
        start[least_likely], chance[least_likely] = i, jump / (1 - jump)
        value, least = sums[i + 1] - sums[i], np.float32(np.inf)
        for h in range(_STARTS):
            first = np.uint32(start[h])
            length = np.uint32(i - first)
            level = (sums[i] - sums[first]) * level_variances[length]
            innovation = (value - level) * inverse_stds[length]
            misfit[h] = 0.5 * innovation * innovation if chance[h] > 0 else 1e30
            chance[h] *= inverse_stds[length]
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
    sums: Array, level_variances: Array, starts: Array, chances: Array, differences: Array
) -> tuple[float, float]:
    """The backward pass. Fills `differences` with the steps of the posterior mean.

    Returns the line's expected sum of squares and the expected number of segments.
    """
    ends = np.zeros(len(sums))  # the chance that a segment stops just before each entry
    ends[-1] = 1.0
    second_moment = segments = 0.0
    for stop in range(len(starts), 0, -1):
        if ends[stop] < 1e-30:
            continue
        total = 0.0
        for h in range(_STARTS):
            total += chances[stop - 1, h]
        segments += ends[stop]
        for h in range(_STARTS):
            start, chance = starts[stop - 1, h], ends[stop] * chances[stop - 1, h] / total
            level = (sums[stop] - sums[start]) * level_variances[stop - start]
            ends[start] += chance
            differences[start] += chance * level
            differences[stop] -= chance * level
            second_moment += (
                chance * (stop - start) * (level * level + level_variances[stop - start])
            )
    return second_moment, segments
