"""The posterior mean of a piecewise-constant line in white noise.

A jump follows each entry with a fixed chance, and each segment draws its level from a zero-mean
Gaussian. A forward pass keeps the likeliest places where the current segment began (Fearnhead and
Liu, "On-line inference for multiple changepoint problems", 2007). A backward pass turns them into
the chance of each whole segment. Both work in units of the noise's standard deviation.

The passes step through runs of entries, within which no jump is allowed. On a short line each entry
is a run. On a long line, the stretches that show no sign of a jump are taken in longer runs.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

# The candidate starts of the current segment that are kept. More come closer to the exact posterior
# where jumps are faint. Time and memory grow in proportion. A round choice.
_STARTS = 24
# Lines longer than this are taken in runs of _RUN entries. Longer runs are quicker, and hide more
# of the faint segments that are shorter than a run. These are round choices.
_LONG_LINE, _RUN = 2**15, 32
# A run is split into its entries if a jump at either end has more than this chance, or if its own
# entries scatter by this many times the noise variance. Lower values split more runs for nothing.
# These are round choices.
_SUSPECT_CHANCE, _SUSPECT_SCATTER = 0.01, 1.7


def smooth_segments(
    noisy: Array, noise_variance: float, level_variance: float, jump_chance: float
) -> tuple[Array, float, float]:
    """The posterior mean, its divergence summed over entries, and the expected segment count."""
    count, deviation = len(noisy), noise_variance**0.5
    prior = noise_variance / level_variance, jump_chance
    if count > _LONG_LINE:
        edges = _runs(noisy, deviation, *prior)
        totals = np.add.reduceat(noisy, edges[:-1], dtype=np.float64)
    else:
        edges, totals = np.arange(count + 1), noisy.astype(np.float64)
    means, total_divergence, ends = _posterior(totals / deviation, edges, *prior)
    estimate = np.repeat((means * deviation).astype(np.float32), np.diff(edges))
    return estimate, total_divergence, float(ends[1:].sum())


def _runs(noisy: Array, deviation: float, precision: float, jump_chance: float) -> Array:
    """The edges of the runs, from a first look at the line in equal runs."""
    edges = np.append(np.arange(0, len(noisy), _RUN), len(noisy))
    runs = np.pad(noisy, (0, -len(noisy) % _RUN), "edge").reshape(-1, _RUN) / np.float32(deviation)
    totals = runs.mean(axis=1, dtype=np.float64) * np.diff(edges)
    jumps = _posterior(totals, edges, precision, jump_chance)[2] > _SUSPECT_CHANCE
    suspect = jumps[:-1] | jumps[1:] | (runs.var(axis=1) > _SUSPECT_SCATTER)
    is_edge = np.append(np.repeat(suspect, _RUN)[: len(noisy)], True)
    is_edge[::_RUN] = True
    return np.flatnonzero(is_edge)


def _posterior(
    totals: Array, edges: Array, precision: float, jump_chance: float
) -> tuple[Array, float, Array]:
    """Each run's mean, the total divergence, and the chance that a segment ends at each edge.

    `totals` are the runs' sums, and `precision` is one over the prior variance of a level.
    """
    count = len(totals)
    sums, means, ends = np.zeros((3, count + 1))
    np.cumsum(totals, out=sums[1:])
    starts, chances = np.empty((count, _STARTS), np.int32), np.empty((count, _STARTS), np.float32)
    _filter(totals, edges, precision, jump_chance / (1 - jump_chance), starts, chances)
    second_moment = _smooth(sums, edges, precision, starts, chances, means, ends)
    means = np.cumsum(means[:-1])
    # The divergence of a posterior mean is the posterior variance over the noise variance.
    return means, float(second_moment - np.square(means) @ np.diff(edges)), ends


@kernel(fastmath=REORDER)
def _filter(
    totals: Array, edges: Array, precision: float, jump_odds: float, starts: Array, chances: Array
) -> None:
    """The forward pass.

    Row i of `starts` gets the candidate first runs of the segment that holds run i, and row i of
    `chances` their probabilities given the runs up to i.
    """
    start, chance = np.zeros(_STARTS, np.int32), np.zeros(_STARTS, np.float32)
    misfit = np.zeros(_STARTS, np.float32)
    # The posterior mean and variance of the segment's level, under each candidate start.
    level, doubt = np.zeros(_STARTS), np.ones(_STARTS, np.float32)
    for i in range(len(starts)):
        least_likely = 0
        for h in range(_STARTS):
            if chance[h] < chance[least_likely]:
                least_likely = h
        # The hypothesis that a segment starts here replaces the least likely one.
        length = edges[i + 1] - edges[i]
        start[least_likely], chance[least_likely] = i, jump_odds * length
        level[least_likely], doubt[least_likely] = 0, 1 / precision
        value, noise, least = totals[i] / length, np.float32(1 / length), np.float32(np.inf)
        for h in range(_STARTS):
            inverse = np.float32(1) / (doubt[h] + noise)
            innovation = np.float32(value - level[h])
            level[h] = value - innovation * (noise * inverse)
            doubt[h] *= noise * inverse
            square = np.float32(0.5) * innovation * innovation * inverse
            misfit[h] = square if chance[h] > 0 else np.float32(1e30)
            chance[h] *= np.sqrt(inverse)
        for h in range(_STARTS):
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
    sums: Array,
    edges: Array,
    precision: float,
    starts: Array,
    chances: Array,
    differences: Array,
    ends: Array,
) -> float:
    """The backward pass, which returns the line's expected sum of squares.

    `sums` are the cumulative sums of the runs, starting with 0. Fills `differences` with the steps
    of the posterior mean, and `ends` with the chance that a segment stops just before each run.
    """
    ends[-1] = 1.0
    second_moment = 0.0
    for stop in range(len(starts), 0, -1):
        if ends[stop] < 1e-30:
            continue
        total = 0.0
        for h in range(_STARTS):
            total += chances[stop - 1, h]
        share, drop = ends[stop] / total, 0.0
        for h in range(_STARTS):
            start, chance = np.uint32(starts[stop - 1, h]), share * chances[stop - 1, h]
            length = edges[stop] - edges[start]
            doubt = 1 / (length + precision)
            level = (sums[stop] - sums[start]) * doubt
            ends[start] += chance
            differences[start] += chance * level
            drop += chance * level
            second_moment += chance * length * (level * level + doubt)
        differences[stop] -= drop
    return second_moment
