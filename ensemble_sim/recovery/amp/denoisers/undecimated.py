"""Shrinkage in undecimated wavelets, which averages an orthonormal basis over all its shifts.

This is cycle spinning (Coifman and Donoho, "Translation-invariant de-noising", 1995). It removes
the artifacts that depend on where an edge falls in the basis. The transform is the à trous
algorithm: each level doubles the gap between the filters' taps instead of downsampling.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink


def shrink_undecimated(
    noisy: Array, noise_variance: float, low_pass: Array, levels: int
) -> tuple[Array, float]:
    """Denoise a float32 line or grid. Returns the estimate as a vector, and its mean divergence.

    `low_pass` is an orthogonal wavelet's filter. The array is mirrored at its edges, flattened and
    filtered as one periodic signal, a "ring". Filtering down the columns is then the same as
    filtering along the ring with taps a whole row apart.
    """
    high_pass = low_pass[::-1] * (-1) ** np.arange(len(low_pass))
    filters = np.array([low_pass, high_pass], np.float32)
    margin = min(len(low_pass) << levels >> 2, max(noisy.shape) // 2)
    padded = np.pad(noisy, margin, "symmetric")
    strides = [stride // padded.itemsize for stride in padded.strides]
    branches = 2**noisy.ndim

    smooth, details, divergence = padded.reshape(1, -1), [], float(branches) ** -levels
    groups = np.repeat(np.arange(branches - 1, dtype=np.int32), padded.size)
    for level in range(levels):
        bands = smooth
        for stride in strides:
            bands = _split(bands, filters, stride << level)
        shrunk, divergences = shrink(bands[1:].ravel(), groups, branches - 1, noise_variance)
        divergence += float(divergences.sum()) / padded.size / branches ** (level + 1)
        smooth = bands[:1].copy()
        details.append(shrunk.reshape(branches - 1, -1))
    for level in reversed(range(levels)):
        smooth = np.concatenate([smooth, details.pop()])
        for stride in reversed(strides):
            smooth = _merge(smooth, filters, stride << level)
    inner = tuple(slice(margin, margin + side) for side in noisy.shape)
    return smooth.reshape(padded.shape)[inner].ravel(), divergence


def _split(rings: Array, filters: Array, gap: int) -> Array:
    """Each ring's low-pass and high-pass part, with `gap` between the filters' taps."""
    count, length = rings.shape
    taps = np.empty((count, filters.shape[1], length), np.float32)
    for tap in range(filters.shape[1]):
        cut = tap * gap % length
        taps[:, tap, : length - cut], taps[:, tap, length - cut :] = rings[:, cut:], rings[:, :cut]
    return (filters @ taps).reshape(-1, length)


def _merge(parts: Array, filters: Array, gap: int) -> Array:
    """The inverse of `_split`, which is half its transpose."""
    length = parts.shape[1]
    taps = filters.T / 2 @ parts.reshape(-1, 2, length)
    rings = taps[:, 0].copy()
    for tap in range(1, filters.shape[1]):
        cut = tap * gap % length
        rings[:, cut:] += taps[:, tap, : length - cut]
        rings[:, :cut] += taps[:, tap, length - cut :]
    return rings
