"""Projections from principal and independent component analysis (PCA and ICA).

They are the classical rivals of UCA. ICA is scikit-learn's FastICA (Hyvärinen, 1999). Every
function returns a matrix with a row for each slot and a column for each node.
"""

import warnings

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.priors.gaussian import GaussianPrior


def principal_rows(prior: GaussianPrior, count: int) -> Array:
    """`count` orthonormal rows: the principal components, then arbitrary ones past the rank."""
    rows = prior.components[:count]
    if len(rows) == count:
        return rows
    random_rows = np.random.default_rng(0).normal(size=(count - len(rows), rows.shape[1]))
    return np.vstack([rows, np.linalg.qr(np.vstack([rows, random_rows]).T)[0].T[len(rows) :]])


def independent_rows(prior: GaussianPrior, count: int, seed: int) -> Array:
    """FastICA's unmixing rows, each of unit length, for the leading `count` components."""
    from sklearn.decomposition import FastICA
    from sklearn.exceptions import ConvergenceWarning

    rows = principal_rows(prior, count)
    rank = min(count, len(prior.components))
    if rank < 2:
        return rows
    # Whiten here, because FastICA's own whitening drops any component that is zero at the first
    # node.
    scores = (prior.filled - prior.mean) @ rows[:rank].T
    stds = scores.std(axis=0)
    ica = FastICA(whiten=False, random_state=seed % 2**32)
    with warnings.catch_warnings():
        # On Gaussian data no rotation is better than another, so the iteration never settles.
        warnings.simplefilter("ignore", ConvergenceWarning)
        unmixing = ica.fit(scores / stds).components_ / stds @ rows[:rank]
    return np.vstack([unmixing / np.linalg.norm(unmixing, axis=1, keepdims=True), rows[rank:]])


def uncorrelated(rows: Array, centered: Array) -> Array:
    """Rotate the rows within their span, so that their outputs are uncorrelated, largest first.

    The outputs are those on `centered`, which is snapshots × nodes with the mean removed.
    """
    outputs = centered @ rows.T
    return np.linalg.eigh(outputs.T @ outputs)[1].T[::-1] @ rows
