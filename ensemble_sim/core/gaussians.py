"""Linear algebra for Gaussians: low-rank covariances, whitening and principal axes.

Covariances of real fields are often singular, so every function here leaves out the directions that
have no variance. The factorizations are those of Golub and Van Loan, "Matrix computations".
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from ensemble_sim.core.arrays import Array

# Eigenvalues below this share of the largest are rounding error.
NEGLIGIBLE = 1e-13


@dataclass(frozen=True, eq=False)
class LowRankCovariance:
    """The covariance loadingsᵀ·loadings + diag(residual), which is never formed as a matrix.

    `loadings` is rank × nodes, and `residual` is (nodes,).
    """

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


def column_forms(matrix: Array, columns: Array) -> Array:
    """cᵀ·matrix·c for each column c. Of a covariance, that is the variance of each mix."""
    return np.einsum("ij,ij->j", matrix @ columns, columns)


def eigenpairs(symmetric: Array) -> tuple[Array, Array]:
    """The eigenvalues that are not negligible, descending, and their vectors as rows."""
    values, vectors = np.linalg.eigh(symmetric)
    keep = np.flatnonzero(values > NEGLIGIBLE * values.max(initial=0.0))[::-1]
    return values[keep], vectors.T[keep]


def whitener(covariance: Array, floor: float = 0.0) -> Array:
    """A matrix W, rank × size, with W·(covariance + floor·I)·Wᵀ = I.

    It is the inverse of a pivoted Cholesky factor. Directions without variance get no row.
    """
    covariance = covariance + floor * np.eye(len(covariance))
    # Factor the correlation matrix, so that the rank does not depend on the entries' units.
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


def stacked_whiteners(covariances: Array) -> Array:
    """The inverse Cholesky factor of each of a stack of positive definite matrices."""
    # Rounding may leave a variance just below zero, so each grows by a negligible share.
    floors = 10 * NEGLIGIBLE * covariances * np.eye(covariances.shape[-1])
    factors = np.linalg.cholesky(covariances + floors)
    return np.array([scipy.linalg.lapack.dtrtri(factor, lower=True)[0] for factor in factors])


def joint_whitener(part: Array, total: Array) -> tuple[Array, Array]:
    """A whitener of the covariance `total` that also makes `part` diagonal, and that diagonal.

    `part` is one term of `total`, so the diagonal holds its share, from 0 to 1, in each direction.
    """
    rows = whitener(total)
    shares, rotation = np.linalg.eigh(rows @ part @ rows.T)
    return rotation.T @ rows, np.clip(shares, 0.0, 1.0)


def principal_axes(centered: Array, most: int) -> tuple[Array, Array]:
    """The principal components of `centered` (count × size), at most `most` of them.

    Returns the sum of squares along each axis, descending, and the orthonormal axes as rows. The
    smaller of the two Gram matrices is the one decomposed.
    """
    count, size = centered.shape
    if size <= count:
        energies, axes = eigenpairs(centered.T @ centered)
        return energies[:most], axes[:most]
    energies, mixes = principal_mixes(centered)
    return energies[:most], mixes[:most] @ centered


def principal_mixes(centered: Array) -> tuple[Array, Array]:
    """The sums of squares along the rows' principal axes, and the mix of rows that is each axis."""
    energies, left_vectors = eigenpairs(centered @ centered.T)
    # Dividing by a small singular value magnifies rounding, which would spoil orthogonality.
    kept = np.count_nonzero(energies > 1e3 * NEGLIGIBLE * energies.max(initial=0.0))
    return energies[:kept], left_vectors[:kept] / np.sqrt(energies[:kept, None])
