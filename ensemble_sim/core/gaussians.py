"""Linear algebra for Gaussians whose covariance is low-rank plus diagonal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array

# Eigenvalues below this share of the largest are rounding error.
NEGLIGIBLE = 1e-13


@dataclass(frozen=True, eq=False)
class LowRankCovariance:
    """loadingsᵀ·loadings + diag(residual), never formed. `loadings` is rank × size."""

    loadings: Array
    residual: Array

    @cached_property
    def node_variances(self) -> Array:
        return np.einsum("ij,ij->j", self.loadings, self.loadings) + self.residual

    def times(self, rows: Array) -> Array:
        """rows @ covariance."""
        return (rows @ self.loadings.T) @ self.loadings + rows * self.residual

    def rows(self, indices: Array | int) -> Array:
        """covariance[indices]."""
        rows = self.loadings[:, indices].T @ self.loadings
        own = (np.arange(len(rows)), indices) if rows.ndim == 2 else (indices,)
        rows[own] += self.residual[indices]
        return rows


def eigenpairs(symmetric: Array) -> tuple[Array, Array]:
    """The eigenvalues that are not negligible, descending, and their vectors as rows."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = np.flatnonzero(values > NEGLIGIBLE * values.max(initial=0.0))[::-1]
    return values[keep], vectors.T[keep]


def whitener(covariance: Array, floor: float = 0.0) -> Array:
    """W with W·(covariance + floor·I)·Wᵀ = I. Directions without variance get no row."""
    covariance = covariance + floor * np.eye(len(covariance))
    scale = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    if not scale.any():
        return np.zeros((0, len(covariance)))
    scale[scale == 0] = 1.0
    factor, pivots, rank, _ = scipy.linalg.lapack.dpstrf(
        covariance / np.outer(scale, scale), tol=10 * NEGLIGIBLE, lower=True
    )
    inverse, _ = scipy.linalg.lapack.dtrtri(factor[:rank, :rank], lower=True)
    rows = np.zeros((rank, len(covariance)))
    rows[:, pivots[:rank] - 1] = np.tril(inverse)
    return rows / scale


def joint_whitener(part: Array, total: Array) -> tuple[Array, Array]:
    """A whitener of `total` that also makes `part` diagonal, and that diagonal."""
    rows = whitener(total)
    shares, rotation = np.linalg.eigh(rows @ part @ rows.T)
    return rotation.T @ rows, np.clip(shares, 0.0, 1.0)


def principal_axes(centered: Array, most: int) -> tuple[Array, Array]:
    """Up to `most` orthonormal axes of the rows, and the sum of squares along each, descending."""
    count, size = centered.shape
    if size <= count:
        energies, axes = eigenpairs(centered.T @ centered)
        return energies[:most], axes[:most]
    energies, mixes = eigenpairs(centered @ centered.T)
    # Dividing by a small singular value magnifies rounding, which would spoil orthogonality.
    most = min(most, int((energies > 1e3 * NEGLIGIBLE * energies.max(initial=0.0)).sum()))
    return energies[:most], (mixes[:most] / np.sqrt(energies[:most, None])) @ centered
