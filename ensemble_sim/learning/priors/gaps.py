"""Filling the gaps in training snapshots.

Gaps are filled by iterative imputation under probabilistic PCA (Tipping and Bishop, 1999): fit the
components to the filled snapshots, refill the gaps from them, and repeat.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import principal_axes

# The rank in each pass. It grows slowly, because a high rank from the start would only reproduce
# the first guess. Nine passes did no better on the real data sets.
_RANKS = (2, 4, 8, 16, 32)
# Conjugate-gradient steps in a pass. Few are enough, since the next pass goes on from their result.
# A round choice.
_SOLVER_STEPS = 8
# Where both snapshots and nodes outnumber this, the components are fitted to an even sample of at
# most this many snapshots. That bounds the time, and makes the components a little noisier. A round
# choice.
_MOST_SNAPSHOTS = 1024


def fill_gaps(snapshots: Array, missing: Array) -> tuple[Array, Array]:
    """Replace each gap by its expected value given the rest of its snapshot.

    Also returns the variance that each node loses by it, since expected values vary less than
    readings do. The model is probabilistic PCA, refitted as the gaps fill.
    """
    counts = len(snapshots) - missing.sum(axis=0)
    readings = np.where(missing, 0.0, snapshots)
    overall = readings.sum() / counts.sum()
    means = np.where(counts > 0, readings.sum(axis=0) / np.maximum(counts, 1), overall)
    filled = np.where(missing, means, snapshots)
    misfit = np.zeros(len(means))
    gappy = missing.any(axis=1)
    stride = -(-len(filled) // _MOST_SNAPSHOTS) if len(means) > _MOST_SNAPSHOTS else 1
    for rank in _RANKS:
        means = filled.mean(axis=0)
        centered = filled - means
        sample = centered[::stride]
        energies, axes = principal_axes(sample, min(rank, max(1, min(sample.shape) // 3)))
        if not len(axes):
            break
        unexplained = max(np.square(sample).sum() - energies.sum(), 0.0)
        residual_energy = unexplained / max(len(means) - len(axes), 1)
        residual_energy = max(residual_energy / (1 - missing.mean()), 1e-9 * energies[0])
        # The precision matrix is in proportion to I − explainedᵀ·explained.
        explained = axes * np.sqrt(np.maximum(1 - residual_energy / energies, 0.0))[:, None]
        centered[gappy] = _most_likely(centered[gappy], missing[gappy], explained)
        filled = np.where(missing, centered + means, snapshots)
        # How well each node is predicted from the others, measured where it does have readings.
        leverage = np.square(explained).sum(axis=0)
        leave_one_out_errors = (centered - centered @ explained.T @ explained) / (1 - leverage)
        misfit = np.square(leave_one_out_errors).sum(axis=0, where=~missing) / np.maximum(counts, 1)
    # Too few readings say little about a node, so it also gets part of the whole field's variance.
    overall_variance = np.square(snapshots - overall).mean(where=~missing)
    return filled, (misfit + overall_variance / (1 + counts) ** 2) * missing.mean(axis=0)


def _most_likely(centered: Array, missing: Array, explained: Array) -> Array:
    """Set the missing entries to their conditional means, by conjugate gradients on all rows."""

    def precision_times(rows: Array) -> Array:
        return (rows - rows @ explained.T @ explained) * missing

    def dots(left: Array, right: Array) -> Array:
        return np.einsum("ij,ij->i", left, right)[:, None]

    direction = residual = -precision_times(centered)
    residual_square = dots(residual, residual)
    tiny = 1e-24 * dots(centered, centered) + np.finfo(float).tiny
    for _ in range(_SOLVER_STEPS):
        product = precision_times(direction)
        step = residual_square / (dots(direction, product) + tiny)
        centered = centered + step * direction
        residual = residual - step * product
        residual_square, previous_square = dots(residual, residual), residual_square
        direction = residual + residual_square / (previous_square + tiny) * direction
    return centered
