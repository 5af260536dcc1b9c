"""Posterior-mean shrinkage of noisy coefficients, with each group's prior learned on the spot.

A group's coefficients are taken to be independent draws from one of a fixed list of zero-mean
Gaussian scale mixtures, from plain Gaussian to very sparse, each at many scales. Measured in
noise deviations, the list never changes, so its likelihoods and gains are tabulated once. A
histogram of the group then gives every candidate's posterior weight: no iteration, no start to
choose, and a group of pure noise is silenced however large it is.
"""

import functools

import numpy as np
from scipy.special import erfc

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.jit import REORDER, kernel

# A magnitude z falls in the bin given by the leading bits of float32(1 + z): 16 bins an octave.
_BINS = 160
_BIN_SHIFT = 19
_BITS_OF_ONE = 0x3F800000
_NEGLIGIBLE = 8.0  # candidates this far below the best, in log weight, are skipped


def shrink(
    coefficients: Array, groups: Array, group_count: int, noise_variance: float
) -> tuple[Array, Array]:
    """Posterior means of float32 coefficients under white noise, and each group's summed slope.

    `groups` (int32) numbers each coefficient's group. A slope is the derivative of a posterior
    mean by its own coefficient, which is also its posterior variance over the noise variance.
    """
    lifted = np.abs(coefficients)
    lifted *= np.float32(noise_variance**-0.5)
    lifted += np.float32(1)
    slopes = _shrink(coefficients, lifted, lifted.view(np.uint32), groups, group_count, *_tables())
    return lifted, slopes


@functools.cache
def _tables() -> tuple[Array, Array, Array, Array, Array]:
    """Log prior, log likelihood (bin × candidate), gain, second moment, and the bins' centers."""
    bits = _BITS_OF_ONE + (np.arange(_BINS + 1, dtype=np.uint32) << _BIN_SHIFT)
    edges = bits.view(np.float32).astype(np.float64) - 1
    centers = (edges[1:] + edges[:-1]) / 2
    edges[-1] = np.inf

    octaves = np.arange(-8.0, 22.5, 0.5)
    variances = np.concatenate([[0.0], 2**octaves])[:, None]
    mass = np.maximum(-np.diff(erfc(edges / np.sqrt(2 * (1 + variances)))), 1e-200)
    wiener = variances / (1 + variances)

    mixtures = _candidates(octaves)
    likelihood = mixtures @ mass
    gain = mixtures @ (mass * wiener) / likelihood
    moment = mixtures @ (mass * (wiener + (wiener * centers) ** 2)) / likelihood
    gain[:, -1], moment[:, -1] = 1, 1 + centers[-1] ** 2
    log_prior = np.zeros(len(mixtures), np.float32)
    log_prior[0] = np.log(len(mixtures) / 4)
    return log_prior, np.log(likelihood.T).astype(np.float32, order="C"), gain, moment, centers


def _candidates(octaves: Array) -> Array:
    """Each candidate's weights on the variances 0 and 2**octaves. The first is silence."""
    single = np.eye(len(octaves) + 1)
    rows = [single]
    for spread in (1.0, 2.0, 3.0, 4.5):  # log-normal variances
        middles = np.arange(-3 * spread - 2, 20.0)[:, None]
        bells = np.exp(-0.5 * ((octaves - middles) / spread) ** 2) * 0.5 / (spread * 2.5066)
        below = erfc((middles - octaves[0] + 0.25) / (spread * 2**0.5)) / 2
        rows.append(np.hstack([below, bells]))
    for share in 2.5 ** -np.arange(1.0, 10.0):  # a few large coefficients among zeros
        slabs = np.exp(-0.5 * ((octaves - np.arange(2.0, 23.0, 2.0)[:, None]) / 1.5) ** 2)
        slabs *= share / slabs.sum(axis=1, keepdims=True)
        rows.append(np.hstack([np.full((len(slabs), 1), 1 - share), slabs]))
    mixtures = np.vstack(rows)
    return mixtures / mixtures.sum(axis=1, keepdims=True)


@kernel(fastmath=REORDER)
def _shrink(
    coefficients: Array,
    out: Array,
    bins: Array,
    groups: Array,
    group_count: int,
    log_prior: Array,
    log_likelihood: Array,
    gain: Array,
    moment: Array,
    centers: Array,
) -> Array:
    """`bins` shares its memory with `out`, and arrives as the bits of 1 + magnitude."""
    gains = np.zeros(group_count * _BINS, np.float32)
    scores = np.zeros(len(log_prior), np.float32)
    tally = np.zeros(group_count * _BINS, np.int32)
    for i in range(len(bins)):
        step = np.uint32(bins[i] - np.uint32(_BITS_OF_ONE)) >> np.uint32(_BIN_SHIFT)
        bins[i] = np.uint32(groups[i]) * np.uint32(_BINS) + min(
            np.uint32(step), np.uint32(_BINS - 1)
        )
    for i in range(len(bins)):
        tally[bins[i]] += 1

    slopes = np.zeros(group_count)
    first, second = np.zeros(_BINS), np.zeros(_BINS)
    for group in range(group_count):
        start, used = group * _BINS, 0
        for m in range(len(scores)):
            scores[m] = log_prior[m]
        for b in range(_BINS):
            first[b] = second[b] = 0.0
            if tally[start + b]:
                used, count = b + 1, np.float32(tally[start + b])
                for m in range(len(scores)):
                    scores[m] += count * log_likelihood[b, m]
        if used == 0:
            continue
        best, total = scores[0], 0.0
        for m in range(len(scores)):
            if scores[m] > best:
                best = scores[m]
        for m in range(len(scores)):
            if scores[m] >= best - _NEGLIGIBLE:
                weight = np.exp(scores[m] - best)
                total += weight
                for b in range(used):
                    first[b] += weight * gain[m, b]
                    second[b] += weight * moment[m, b]
        for b in range(used):
            gains[start + b] = first[b] / total
            spread = second[b] / total - (centers[b] * first[b] / total) ** 2
            slopes[group] += tally[start + b] * spread

    for i in range(len(bins)):
        out[i] = coefficients[i] * gains[bins[i]]
    return slopes
