"""Wiener filtering of a smooth field on a grid, under a spectrum that is fitted to it.

The log spectrum is a penalized spline in log frequency, fitted by Whittle's likelihood (Pawitan and
O'Sullivan, "Nonparametric spectral density estimation using penalized Whittle likelihood", 1994).

Cosines have no slope at the grid's edge, so a field that slopes there leaks into all of them. Each
side's basis here is the principal components of a smooth Matérn process, whose ends are free.
"""

import functools
from dataclasses import dataclass

import numpy as np
from scipy.fft import dct, idct
from scipy.special import expit

from ensemble_sim.core.arrays import Array

# The components are applied as a matrix. A longer side takes cosines, which have a fast transform,
# and there the edges hold few of the nodes. A round choice.
_LONGEST_BY_MATRIX = 256
# Halving the next five constants together, or doubling them, moves the scorecard by under 2%.
# How many times the Matérn process decays along a side. More makes its components like cosines,
# which suits fields of a short correlation length, and harms those of a long one.
_DECAYS = 9.0
# Coefficients of about the same frequency and direction share a variance. More bins follow the
# spectrum more closely, and slow the fit.
_RINGS_PER_OCTAVE, _SECTORS = 10, 4
# The prior standard deviations, in nepers, of the log spectrum's bend at each octave and of its
# change with direction. Larger ones fit unusual fields better, and fit more of the noise.
_BEND, _ANISOTROPY = 1.4, 0.4
_MOST_STEPS = 20  # of the fit; half as many give the same scorecard


class Spectrum:
    """Denoises a grid as a stationary Gaussian field. Each call starts from the last one's fit."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self._shape, self._bins = shape, _bins(shape)
        self._parameters: Array | None = None

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        bins, grid = self._bins, noisy.reshape(self._shape)
        coefficients = _transform(grid, inverse=False).ravel()
        powers = np.bincount(bins.index, np.square(coefficients))[1:] / bins.counts
        gains, freedom = self._fit(powers, variance)
        coefficients *= np.append(1, gains).astype(np.float32)[bins.index]
        estimate = _transform(coefficients.reshape(self._shape), inverse=True)
        return estimate.ravel(), min((1 + freedom) / len(noisy), 1.0)

    def _fit(self, powers: Array, variance: float) -> tuple[Array, float]:
        """Each bin's Wiener gain, by Fisher scoring, and the filter's degrees of freedom."""
        design, counts, penalty = self._bins.design, self._bins.counts, self._bins.penalty
        if self._parameters is None:
            logs = np.log(np.maximum(powers - variance, variance / counts**0.5))
            self._parameters = np.linalg.solve(design.T @ design + penalty, design.T @ logs)
        for _ in range(_MOST_STEPS):
            gains = expit(design @ self._parameters - np.log(variance))
            ratios = powers / variance * (1 - gains)  # of each bin's power to the expected one
            information = design.T * (counts * gains**2 / 2) @ design + penalty
            score = design.T @ (counts * gains * (ratios - 1) / 2) - penalty @ self._parameters
            step = np.linalg.solve(information, score)
            if step @ score < 0.1:  # the log likelihood would rise by half of this
                break
            self._parameters += step / max(np.abs(step).max() / 1.5, 1)
        # The fit itself follows the noise a little, which adds to the gains' own sum.
        following = design.T * (counts * gains**2 * (1 - gains) * ratios) @ design
        return gains, float(counts @ gains + np.trace(np.linalg.solve(information, following)))


@dataclass(frozen=True, eq=False)
class _Bins:
    """Groups of coefficients. Bin 0 holds the mean alone, and appears only in `index`."""

    index: Array  # each coefficient's bin
    counts: Array
    design: Array  # bins × parameters; times the parameters, it gives the log spectrum
    penalty: Array  # the parameters' prior precision


@functools.lru_cache(maxsize=4)
def _bins(shape: tuple[int, ...]) -> _Bins:
    down, across = (_modes(side)[1].astype(np.float32) ** 2 for side in shape)
    squares = (down[:, np.newaxis] + across).ravel()
    squares[0] = lowest = squares[1:].min()
    octaves = np.log2(squares / lowest) / 2
    upright = (down[:, np.newaxis] / squares.reshape(shape)).ravel()  # from 0 to 1
    index = (octaves * _RINGS_PER_OCTAVE).astype(np.int32) * _SECTORS
    index += 1 + (upright * (_SECTORS - 1) + 0.5).astype(np.int32)
    index[0] = 0
    index = (np.cumsum(np.bincount(index) > 0) - 1).astype(np.int16)[index]
    counts = np.bincount(index)[1:]
    octaves, upright = (np.bincount(index, values)[1:] / counts for values in (octaves, upright))

    knots = np.arange(int(octaves.max()) + 2)
    hats = np.maximum(1 - np.abs(octaves[:, np.newaxis] - knots), 0)
    design = np.column_stack([hats, 2 * upright - 1])
    bends = np.diff(np.eye(len(knots), len(knots) + 1), 2, axis=0) / _BEND
    # The faint ridge keeps the fit finite where the whole field is below the noise.
    penalty = bends.T @ bends + np.diag([1e-4] * len(knots) + [_ANISOTROPY**-2])
    return _Bins(index, counts, design, penalty)


@functools.lru_cache(maxsize=8)
def _modes(side: int) -> tuple[Array | None, Array]:
    """A side's modes as rows (None for cosines), and the RMS step between entries of each."""
    if side > _LONGEST_BY_MATRIX:
        return None, 2 * np.sin(np.pi / 2 * np.arange(side) / side)
    lags = np.abs(np.arange(side)[:, np.newaxis] - np.arange(side)) * (_DECAYS / side)
    centering = np.eye(side) - 1 / side
    covariance = centering @ ((1 + lags + lags**2 / 3) * np.exp(-lags)) @ centering
    # Adding 1 makes the constant the strongest mode, so that it comes first.
    modes = np.linalg.eigh(covariance + 1)[1].T[::-1]
    return modes.astype(np.float32, order="C"), np.linalg.norm(np.diff(modes), axis=1)


def _transform(grid: Array, inverse: bool) -> Array:
    for axis, side in enumerate(grid.shape):
        if (modes := _modes(side)[0]) is None:
            grid = (idct if inverse else dct)(grid, axis=axis, norm="ortho")
        else:
            modes = modes.T if inverse else modes
            grid = grid @ modes.T if axis else modes @ grid
    return grid
