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
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

# A magnitude z falls in the bin given by the leading bits of float32(1 + z): 16 bins an octave.
_BINS = 160
_BIN_SHIFT = 19
_BITS_OF_ONE = 0x3F800000
_NEGLIGIBLE = 6.0  # candidates this far below the best, in log weight, are skipped


def shrink(
    coefficients: Array, groups: Array, group_count: int, noise_variance: float
) -> tuple[Array, Array]:
    """Posterior means of float32 coefficients under white noise, and each group's summed
    divergence.

    `groups` (int32) numbers each coefficient's group. A divergence is the derivative of a posterior
    mean by its own coefficient, which is also its posterior variance over the noise variance.
    """
    out, divergences = np.empty(len(coefficients), np.float32), np.zeros(group_count)
    precision = float(noise_variance) ** -0.5
    _shrink(coefficients, out, out.view(np.uint32), groups, precision, divergences, *_tables())
    return out, divergences


@functools.cache
def _tables() -> tuple[Array, Array, Array, Array]:
    """The log prior, the log likelihood (bin × candidate), the moments, and the bins' centers.

    A candidate's moments hold two numbers a bin: the share of a coefficient that is expected to
    be noise, and that noise's expected square.
    """
    bits = _BITS_OF_ONE + (np.arange(_BINS + 1, dtype=np.uint32) << _BIN_SHIFT)
    edges = bits.view(np.float32).astype(np.float64) - 1
    centers = (edges[1:] + edges[:-1]) / 2
    edges[-1] = np.inf

    octaves = np.arange(-8.0, 22.5, 0.5)
    variances = np.concatenate([[0.0], 2**octaves])[:, None]
    mass = np.maximum(-np.diff(erfc(edges / np.sqrt(2 * (1 + variances)))), 1e-200)
    part = 1 / (1 + variances)

    mixtures = _candidates(octaves)
    likelihood = mixtures @ mass
    first = mixtures @ (mass * part) / likelihood
    second = mixtures @ (mass * (1 - part + (part * centers) ** 2)) / likelihood
    first[:, -1], second[:, -1] = 0, 1  # the last bin has no upper edge, and passes whole
    moments = np.stack([first, second], axis=-1).reshape(len(mixtures), -1).astype(np.float32)
    log_prior = np.zeros(len(mixtures), np.float32)
    log_prior[0] = np.log(len(mixtures) / 4)
    return log_prior, np.log(likelihood.T).astype(np.float32, order="C"), moments, centers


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
    precision: float,
    divergences: Array,
    log_prior: Array,
    log_likelihood: Array,
    moments: Array,
    centers: Array,
) -> None:
    """`bins` is the memory of `out`, seen as integers."""
    tally = np.zeros(len(divergences) * _BINS, np.int32)
    gains = np.zeros(len(divergences) * _BINS, np.float32)
    scores, means = np.zeros(len(log_prior), np.float32), np.zeros(2 * _BINS, np.float32)
    for i in range(len(out)):
        out[i] = np.float32(1) + abs(coefficients[i]) * np.float32(precision)
    for i in range(len(bins)):
        step = np.uint32(np.uint32(bins[i] - np.uint32(_BITS_OF_ONE)) >> np.uint32(_BIN_SHIFT))
        bins[i] = np.uint32(groups[i]) * np.uint32(_BINS) + min(step, np.uint32(_BINS - 1))
    for i in range(len(bins)):
        tally[bins[i]] += 1

    for group in range(len(divergences)):
        start, used = group * _BINS, 0
        for m in range(len(scores)):
            scores[m] = log_prior[m]
        for b in range(_BINS):
            means[2 * b] = means[2 * b + 1] = 0
            if tally[start + b]:
                used, count = b + 1, np.float32(tally[start + b])
                for m in range(len(scores)):
                    scores[m] += count * log_likelihood[b, m]
        best, total = scores[0], np.float32(0)
        for m in range(len(scores)):
            if scores[m] > best:
                best = scores[m]
        for m in range(len(scores) if used else 0):
            if scores[m] - best >= -_NEGLIGIBLE:
                weight = exp32(scores[m] - best)
                total += weight
                for entry in range((2 * used + 31) & -32):  # whole vectors
                    means[entry] += weight * moments[m, entry]
        for b in range(used):
            noise_part = means[2 * b] / total
            gains[start + b] = 1 - noise_part
            spread = means[2 * b + 1] / total - (centers[b] * noise_part) ** 2
            divergences[group] += tally[start + b] * spread

    for i in range(len(bins)):
        out[i] = coefficients[i] * gains[bins[i]]
