"""Posterior-mean shrinkage of noisy coefficients, with each group's prior learned from the group.

A group's coefficients are taken to be independent draws from one of a fixed list of candidate
priors. Each is a zero-mean Gaussian scale mixture (Andrews and Mallows, 1974), and they range from
Gaussian to very sparse, at many scales. In units of the noise's standard deviation the list never
changes, so its likelihoods and gains are tabulated once. A histogram of the group then gives every
candidate's posterior weight. This needs no iteration and no starting point, and it sets a group of
pure noise to nearly zero, however large the group is.
"""

import functools

import numpy as np
from scipy.special import erfc

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

# A magnitude z falls in the bin given by the leading bits of float32(1 + z), which is a logarithmic
# scale that costs no logarithm. Dropping 19 of the 23 mantissa bits leaves 16 bins an octave, and
# 160 bins reach z = 1023. Finer bins would give smoother gains, and take longer for each group.
_BINS = 160
_BIN_SHIFT = 19
_BITS_OF_ONE = 0x3F800000
# Candidates whose log weight is this far below the best are skipped. Each weighs under 0.25% of the
# best, and skipping them saves most of the averaging.
_NEGLIGIBLE = 6.0


def shrink(
    coefficients: Array, groups: Array, group_count: int, noise_variance: float
) -> tuple[Array, Array]:
    """The posterior means of float32 coefficients in white noise, and each group's divergence.

    `groups` (int32) gives each coefficient's group, from 0 to `group_count` − 1. A group's
    divergence is the sum over its coefficients of the posterior mean's derivative, which equals the
    posterior variance over the noise variance.
    """
    out, divergences = np.empty(len(coefficients), np.float32), np.zeros(group_count)
    inverse_std = float(noise_variance) ** -0.5
    _shrink(coefficients, out, out.view(np.uint32), groups, inverse_std, divergences, *_tables())
    return out, divergences


@functools.cache
def _tables() -> tuple[Array, Array, Array, Array]:
    """The log prior, the log likelihoods (bins × candidates), the moments and the bins' centers.

    `moments` is candidates × (2 · bins). For each bin it holds the expected share of a coefficient
    that is noise, and then the expected square of that noise.
    """
    bits = _BITS_OF_ONE + (np.arange(_BINS + 1, dtype=np.uint32) << _BIN_SHIFT)
    edges = bits.view(np.float32).astype(np.float64) - 1
    centers = (edges[1:] + edges[:-1]) / 2
    edges[-1] = np.inf

    octaves = np.arange(-8.0, 22.5, 0.5)
    variances = np.concatenate([[0.0], 2**octaves])[:, None]
    # The chance of each bin under each single Gaussian plus the noise: variances × bins.
    mass = np.maximum(-np.diff(erfc(edges / np.sqrt(2 * (1 + variances)))), 1e-200)
    noise_share = 1 / (1 + variances)

    mixtures = _candidates(octaves)
    likelihood = mixtures @ mass
    first = mixtures @ (mass * noise_share) / likelihood
    second = mixtures @ (mass * (1 - noise_share + (noise_share * centers) ** 2)) / likelihood
    # The last bin has no upper edge, so its coefficients are not shrunk.
    first[:, -1], second[:, -1] = 0, 1
    moments = np.stack([first, second], axis=-1).reshape(len(mixtures), -1).astype(np.float32)
    log_prior = np.zeros(len(mixtures), np.float32)
    # The prior that the whole group is zero gets a fifth of the weight.
    log_prior[0] = np.log(len(mixtures) / 4)
    return log_prior, np.log(likelihood.T).astype(np.float32, order="C"), moments, centers


def _candidates(octaves: Array) -> Array:
    """Each candidate's weights on the variances 0 and 2**octaves. The first is all zero."""
    single = np.eye(len(octaves) + 1)
    rows = [single]
    # Heavy tails: the log variance is Gaussian, with this standard deviation in octaves.
    for spread in (1.0, 2.0, 3.0, 4.5):
        middles = np.arange(-3 * spread - 2, 20.0)[:, None]
        densities = np.exp(-0.5 * ((octaves - middles) / spread) ** 2) * 0.5 / (spread * 2.5066)
        below = erfc((middles - octaves[0] + 0.25) / (spread * 2**0.5)) / 2
        rows.append(np.hstack([below, densities]))
    # Spike and slab: this share of the coefficients is large, and the rest are zero.
    for share in 2.5 ** -np.arange(1.0, 10.0):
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
    inverse_std: float,
    divergences: Array,
    log_prior: Array,
    log_likelihood: Array,
    moments: Array,
    centers: Array,
) -> None:
    """Bin the coefficients, weigh the candidates for each group, and apply each bin's mean gain.

    `bins` is the memory of `out` viewed as integers, which is how the bits of a float are read.
    """
    histogram = np.zeros(len(divergences) * _BINS, np.int32)
    gains = np.zeros(len(divergences) * _BINS, np.float32)
    log_weights, mean_moments = (
        np.zeros(len(log_prior), np.float32),
        np.zeros(2 * _BINS, np.float32),
    )
    for i in range(len(out)):
        out[i] = np.float32(1) + abs(coefficients[i]) * np.float32(inverse_std)
    for i in range(len(bins)):
        step = np.uint32(np.uint32(bins[i] - np.uint32(_BITS_OF_ONE)) >> np.uint32(_BIN_SHIFT))
        bins[i] = np.uint32(groups[i]) * np.uint32(_BINS) + min(step, np.uint32(_BINS - 1))
    for i in range(len(bins)):
        histogram[bins[i]] += 1

    for group in range(len(divergences)):
        start, bins_used = group * _BINS, 0
        for m in range(len(log_weights)):
            log_weights[m] = log_prior[m]
        for b in range(_BINS):
            mean_moments[2 * b] = mean_moments[2 * b + 1] = 0
            if histogram[start + b]:
                bins_used, count = b + 1, np.float32(histogram[start + b])
                for m in range(len(log_weights)):
                    log_weights[m] += count * log_likelihood[b, m]
        best, total = log_weights[0], np.float32(0)
        for m in range(len(log_weights)):
            if log_weights[m] > best:
                best = log_weights[m]
        for m in range(len(log_weights) if bins_used else 0):
            if log_weights[m] - best >= -_NEGLIGIBLE:
                weight = exp32(log_weights[m] - best)
                total += weight
                # The count is rounded up to a multiple of 32, to fill whole SIMD registers.
                for entry in range((2 * bins_used + 31) & -32):
                    mean_moments[entry] += weight * moments[m, entry]
        for b in range(bins_used):
            noise_share = mean_moments[2 * b] / total
            gains[start + b] = 1 - noise_share
            posterior_variance = mean_moments[2 * b + 1] / total - (centers[b] * noise_share) ** 2
            divergences[group] += histogram[start + b] * posterior_variance

    for i in range(len(bins)):
        out[i] = coefficients[i] * gains[bins[i]]
