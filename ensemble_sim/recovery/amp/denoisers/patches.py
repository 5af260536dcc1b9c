"""Denoising a grid patch by patch, under a mixture of Gaussian textures.

A texture is a stationary covariance, isotropic or stretched along one direction, at one of several
strengths. Each overlapping patch gets its posterior mean, so an edge is smoothed along itself and
not across. Only the textures' shares of the mixture are learned, from the noisy grid itself.

Gaussian mixtures of patches are the prior of Zoran and Weiss, "From learning models of natural
image patches to whole image restoration" (2011). Here the covariances are fixed, so no training
images are needed.
"""

import functools
import itertools

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ensemble_sim.core.arrays import Array

# More directions and strengths fit a patch more closely. Time grows in proportion to each.
_DIRECTIONS = 8
_STRENGTHS = 6
# The variance of the weakest texture, over the noise variance. A lower value cleans flat patches
# better, and leaves wider gaps between the strengths.
_WEAKEST = 0.01
# Patches in one matrix product: enough to hide Python's overhead, yet few enough to stay in cache.
_BATCH = 512


class PatchMixture:
    """Patches of `side` × `side` entries, `stride` apart. The shares carry over between calls."""

    def __init__(self, side: int, stride: int) -> None:
        self._side, self._stride = side, stride
        self._axes, self._spectra = _textures(side)
        self._shares = np.ones(len(self._spectra) * _STRENGTHS, np.float32)

    def __call__(self, noisy: Array, noise_variance: float) -> tuple[Array, float]:
        """The estimate of a float32 grid, as a vector, and its mean divergence."""
        side, stride = self._side, self._stride
        # Mirror the far edges just enough for the last patches to reach them.
        extra = [(0, -(length - side) % stride) for length in noisy.shape]
        # From here on, values are in units of the noise's standard deviation.
        grid = np.pad(noisy, extra, "symmetric") * np.float32(noise_variance**-0.5)
        windows = sliding_window_view(grid, (side, side))[::stride, ::stride].transpose(2, 3, 0, 1)
        down, across = windows.shape[2:]

        strongest = max(float(np.ptp(grid)) ** 2 / 30, 1.0)
        strengths = np.geomspace(_WEAKEST, strongest, _STRENGTHS)
        model = _TextureModel(self._axes, strengths[:, np.newaxis] * self._spectra[:, np.newaxis])
        self._learn(model, windows[:, :, :: 1 + down // 24, :: 1 + across // 24])

        # An entry's noise is a weighted mean over the patches that cover it, each weighted by the
        # inverse of its posterior trace. `removed` sums the weighted noise, totals[0] the weights,
        # and totals[1] counts the patches. The ratio of the last two is the mean trace.
        removed, totals = np.zeros_like(grid), np.zeros((2, *grid.shape), np.float32)
        rows_at_once = max(1, 64 * _BATCH // across)
        for top in range(0, down, rows_at_once):
            patches = windows[:, :, top : top + rows_at_once].reshape(side * side, -1)
            noise, traces = np.empty_like(patches), np.empty(patches.shape[1], np.float32)
            for first in range(0, len(traces), _BATCH):
                batch = slice(first, first + _BATCH)
                noise[:, batch], traces[batch] = model.posterior(patches[:, batch], self._shares)
            weighted = (noise / traces).reshape(side, side, -1, across)
            counts = np.stack([1 / traces, np.ones_like(traces)]).reshape(2, -1, across)
            for i, j in itertools.product(range(side), repeat=2):
                rows = slice(top * stride + i, (top + counts.shape[1] - 1) * stride + i + 1, stride)
                columns = slice(j, j + (across - 1) * stride + 1, stride)
                removed[rows, columns] += weighted[i, j]
                totals[:, rows, columns] += counts

        inner = np.s_[: noisy.shape[0], : noisy.shape[1]]
        estimate = noisy - (removed / totals[0])[inner] * np.float32(noise_variance**0.5)
        return estimate.ravel(), float((totals[1] / totals[0])[inner].mean()) / side**2

    def _learn(self, model: "_TextureModel", windows: Array) -> None:
        """A few steps of expectation-maximization on a sample of the patches."""
        likelihoods = model.likelihoods(np.square(model.rotate(windows.reshape(self._side**2, -1))))
        shares, count = self._shares, likelihoods.shape[1]
        for _ in range(3):
            shares = shares * (likelihoods @ (1 / (shares @ likelihoods))) / count
            # This floor lets a texture come back in a later call.
            shares += np.float32(0.02 / len(shares))
        self._shares = shares


class _TextureModel:
    """The textures at one noise level, in units of the noise variance.

    `axes` is (textures · axes) × pixels and `variances` is textures × strengths × axes.
    """

    def __init__(self, axes: Array, variances: Array) -> None:
        self._axes, self._shape = axes, (len(variances), variances.shape[2], -1)
        self._noise_shares = (1 / (1 + variances)).astype(np.float32)
        log_dets = np.log1p(variances).sum(axis=2, keepdims=True)
        self._half_log_dets = (log_dets / 2).astype(np.float32)
        # Each component's posterior trace. A patch's mean is not shrunk, so it contributes 1.
        self._traces = (1 + (1 - self._noise_shares).sum(axis=2)).ravel()

    def rotate(self, patches: Array) -> Array:
        """Each patch (a column) along each texture's axes, as textures × axes × patches."""
        return (self._axes @ patches).reshape(self._shape)

    def likelihoods(self, squares: Array) -> Array:
        """Components × patches, from the squared coordinates. Each column's largest is 1."""
        logs = (self._noise_shares * np.float32(-0.5)) @ squares
        logs -= self._half_log_dets
        logs = logs.reshape(-1, squares.shape[2])
        logs -= logs.max(axis=0)
        return np.exp(np.maximum(logs, np.float32(-40), out=logs), out=logs)

    def posterior(self, patches: Array, shares: Array) -> tuple[Array, Array]:
        """The expected noise in each patch (a column), and its posterior covariance's trace."""
        rotated = self.rotate(patches)
        squares = np.square(rotated)
        responsibilities = self.likelihoods(squares)
        responsibilities *= shares[:, np.newaxis]
        responsibilities *= 1 / responsibilities.sum(axis=0)
        energies = (np.square(self._noise_shares) @ squares).reshape(responsibilities.shape)
        by_texture = responsibilities.reshape(len(rotated), _STRENGTHS, -1)
        rotated *= np.matmul(self._noise_shares.transpose(0, 2, 1), by_texture, out=squares)
        noise = self._axes.T @ rotated.reshape(len(self._axes), -1)
        # The law of total variance: add the variance among the components' own estimates.
        mean_energy = np.einsum("ij,ij->j", responsibilities, energies)
        disagreement = mean_energy - np.einsum("ij,ij->j", noise, noise)
        return noise, self._traces @ responsibilities + np.maximum(disagreement, 0)


@functools.cache
def _textures(side: int) -> tuple[Array, Array]:
    """All textures' principal axes, stacked, and each one's variances along them (mean 1)."""
    places = np.indices((side, side)).reshape(2, -1)
    down, across = places[:, :, np.newaxis] - places[:, np.newaxis]
    distance = np.hypot(down, across)
    # Matérn covariances of smoothness 3/2 and 5/2, one broad and one narrow.
    covariances = [
        (1 + distance / 6) * np.exp(-distance / 6),
        (1 + distance + distance**2 / 3) * np.exp(-distance),
    ]
    for angle in np.arange(_DIRECTIONS) * np.pi / _DIRECTIONS:
        along = across * np.cos(angle) + down * np.sin(angle)
        normal = down * np.cos(angle) - across * np.sin(angle)
        covariances.append(np.exp(-(np.hypot(along / 32, normal / 4) ** 1.5)))
    centering = np.eye(side**2) - 1 / side**2
    spectra, axes = np.linalg.eigh(centering @ np.array(covariances) @ centering)
    spectra, axes = spectra[:, 1:], axes[:, :, 1:]  # without the constant
    stacked = axes.transpose(0, 2, 1).reshape(-1, side**2).astype(np.float32)
    return stacked, spectra / spectra.mean(axis=1, keepdims=True)
