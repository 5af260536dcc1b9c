"""Drawing Matérn fields of unit variance, with no n×n matrix when n is large.

The Matérn correlation is a mixture of bells exp(−r²/2s²), and a bell factors along the axes. On a
lattice the narrow bells are drawn together by one FFT, on a torus a little larger than the area
(circulant embedding, as in Dietrich and Newsam, 1997). The broad ones, which would need a huge
torus, are each a short Fourier series. So the cost does not depend on the correlation length.
Scattered nodes are drawn as `vecchia.py` describes.
"""

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout

Draws = Callable[[np.random.Generator], Iterator[Array]]  # yields snapshots without end

# Up to here the exact n×n matrix is factored, at a cost that grows with n³.
DENSE_NODES = 1024
JITTER = 1e-10  # white noise that keeps rounding from making a smooth field's matrix indefinite
_REACH = 4.5  # widths at which a bell, or its spectrum, has fallen to 4e-5
# A bell wider than this share of the area's side is broad. A larger share needs a larger torus,
# and a smaller one needs longer Fourier series.
_BROAD = 1 / 16


def bells(length: float, smoothness: float) -> tuple[Array, Array]:
    """The weights and widths of the mixture, by the trapezoid rule.

    The correlation is the mean of the bell with s² = length²·g/ν, over g ~ Gamma(ν).
    """
    step = min(0.6, 0.8 / math.sqrt(smoothness))
    logs = math.log(smoothness) + np.arange(-18 / smoothness - 2, 6, step)
    weights = np.exp(smoothness * logs - np.exp(logs) - math.lgamma(smoothness))
    kept = weights > 1e-8 * weights.sum()
    return weights[kept] / weights[kept].sum(), length * np.sqrt(np.exp(logs[kept]) / smoothness)


@functools.lru_cache(maxsize=16)
def variogram_table(smoothness: float) -> Array:
    """One minus the correlation, as `Regressions` takes it."""
    # Imported here and below, so that no other field waits for the compiler to load.
    from ensemble_sim.core.regression import tabled

    weights, widths = bells(1.0, smoothness)
    return tabled(lambda squares: -np.expm1(np.outer(squares, -0.5 / widths**2)) @ weights)


def matern_sampler(
    layout: Layout, extent: tuple[float, ...], length: float, smoothness: float
) -> Draws:
    """Independent snapshots, where `extent` is the size of any grid."""
    if layout.nodes <= DENSE_NODES:
        return _dense(layout.positions, length, smoothness)
    if layout.shape is None:
        from ensemble_sim.fields.synthetic.vecchia import vecchia_sampler

        return vecchia_sampler(layout.positions, variogram_table(smoothness), length)
    spacing = (extent[1] / layout.shape[0], extent[0] / layout.shape[1])
    lattice = _lattice(layout.shape, spacing, *bells(length, smoothness))
    cells = slice(None) if layout.cells is None else layout.cells
    return lambda random: (grid.ravel()[cells] for grid in lattice(random))


def correlation(squares: Array, length: float, smoothness: float) -> Array:
    """The correlation at each of these squared distances."""
    distinct, places = np.unique(squares, return_inverse=True)
    correlations = np.zeros_like(distinct)
    for weight, width in zip(*bells(length, smoothness), strict=True):
        near = np.searchsorted(distinct, 80 * width**2)  # beyond, exp(−40) is lost in rounding
        correlations[:near] += weight * np.exp(distinct[:near] / (-2 * width**2))
    return correlations[places].reshape(squares.shape)


def correlation_matrix(positions: Array, length: float, smoothness: float) -> Array:
    from scipy.spatial.distance import pdist, squareform

    pairs = correlation(pdist(positions, "sqeuclidean"), length, smoothness)
    return squareform(pairs) + (1 + JITTER) * np.eye(len(positions))


def lattice_spectrum(
    shape: tuple[int, ...], sides: tuple[float, ...], length: float, smoothness: float
) -> Array:
    """The spectral density, with its aliases, at each frequency of a grid's cosine transform.

    Bells wider than half the area are left out, since they reach only the lowest frequencies.
    """
    weights, widths = bells(length, smoothness)
    kept = widths <= max(sides) / 2
    down, across = (
        2 * count * _ring_spectra(2 * count, side / count, widths[kept])[:, :count]
        for count, side in zip(shape, sides, strict=True)
    )
    return ((down.T * weights[kept]) @ across).ravel()


def _dense(positions: Array, length: float, smoothness: float) -> Draws:
    nodes = len(positions)
    root = np.linalg.cholesky(correlation_matrix(positions, length, smoothness))

    def snapshots(random: np.random.Generator) -> Iterator[Array]:
        while True:
            yield from random.standard_normal((8, nodes)) @ root.T

    return snapshots


def _lattice(
    shape: tuple[int, ...], spacing: tuple[float, float], weights: Array, widths: Array
) -> Draws:
    from scipy import fft

    axes = list(zip(shape, spacing, strict=True))
    narrow = widths <= _BROAD * math.sqrt(math.prod(shape) * math.prod(spacing))
    padding = _REACH * widths[narrow].max(initial=0.0)
    down, across = (
        _ring_spectra(fft.next_fast_len(count + math.ceil(padding / step)), step, widths[narrow])
        for count, step in axes
    )
    amplitudes = np.sqrt((down.T * weights[narrow]) @ across)
    stds = np.sqrt(weights[~narrow])
    waves_down, waves_across = (
        [_fourier_series(count, step, width) for width in widths[~narrow]] for count, step in axes
    )
    all_across = np.hstack([np.empty((shape[1], 0)), *waves_across])

    def broad_part(random: np.random.Generator) -> Array:
        mixed = (
            left @ random.normal(0.0, std, (left.shape[1], right.shape[1]))
            for std, left, right in zip(stds, waves_down, waves_across, strict=True)
        )
        return np.hstack([np.empty((shape[0], 0)), *mixed]) @ all_across.T

    def snapshots(random: np.random.Generator) -> Iterator[Array]:
        while True:
            noise = random.standard_normal((*amplitudes.shape, 2)).view(complex)[..., 0]
            noise *= amplitudes
            pair = fft.fft2(noise, overwrite_x=True)[: shape[0], : shape[1]]
            yield pair.real + broad_part(random)
            yield pair.imag + broad_part(random)

    return snapshots


def _ring_spectra(count: int, step: float, widths: Array) -> Array:
    """For each bell wrapped around a ring of `count` points, the variance of each frequency."""
    lags = step * (np.arange(count) + count * np.arange(-2, 2)[:, None, None])
    wrapped = np.exp(-0.5 * np.square(lags / widths[:, None])).sum(axis=0)
    return np.maximum(np.fft.fft(wrapped).real, 0.0) / count


def _fourier_series(count: int, step: float, width: float) -> Array:
    """Columns A of cosines and sines, such that AAᵀ is a bell over `count` points."""
    period = count * step + _REACH * width
    frequencies = np.arange(0, _REACH / width, 2 * np.pi / period)
    variances = np.exp(-0.5 * (frequencies * width) ** 2)
    variances[1:] *= 2
    phases = np.outer(step * np.arange(count), frequencies)
    waves = np.exp(1j * phases) * np.sqrt(variances / variances.sum())
    return np.hstack([waves.real, waves.imag[:, 1:]])
