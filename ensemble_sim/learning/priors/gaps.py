"""Filling the gaps in training snapshots, and how often to expect more."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import principal_axes

# The rank grows pass by pass: a high rank from the start would only reproduce the first guess.
_RANKS = (1, 2, 4, 8, 8, 16, 16, 32, 32)
_SOLVER_STEPS = 8
_MOST_SNAPSHOTS = 1024  # that the components are fitted to


def gap_rates(missing: Array, sequential: bool) -> Array:
    """Each node's chance of a gap. Outages last, so in a series the last tenth counts for half."""
    overall = missing.mean(axis=0)
    if not sequential:
        return overall
    return (overall + missing[-max(1, len(missing) // 10) :].mean(axis=0)) / 2


def fill_gaps(snapshots: Array, missing: Array) -> tuple[Array, Array]:
    """Replace each gap by its expected value given the rest of its snapshot.

    Also returns the variance that each node loses by it, since expected values vary less than
    readings do. The model is probabilistic PCA, refitted as the gaps fill.
    """
    counts = len(snapshots) - missing.sum(axis=0)
    read = np.where(missing, 0.0, snapshots)
    overall = read.sum() / counts.sum()
    means = np.where(counts > 0, read.sum(axis=0) / np.maximum(counts, 1), overall)
    filled = np.where(missing, means, snapshots)
    misfit = np.zeros(len(means))
    gappy = missing.any(axis=1)
    stride = -(-len(filled) // _MOST_SNAPSHOTS) if len(means) > _MOST_SNAPSHOTS else 1
    for rank in _RANKS:
        means = filled.mean(axis=0)
        centered = filled - means
        basis = centered[::stride]
        energies, axes = principal_axes(basis, min(rank, max(1, min(basis.shape) // 3)))
        if not len(axes):
            break
        rest = max(np.square(basis).sum() - energies.sum(), 0.0) / max(len(means) - len(axes), 1)
        rest = max(rest / (1 - missing.mean()), 1e-9 * energies[0])
        # The precision matrix is in proportion to I − explainedᵀ·explained.
        explained = axes * np.sqrt(np.maximum(1 - rest / energies, 0.0))[:, None]
        centered[gappy] = _most_likely(centered[gappy], missing[gappy], explained)
        filled = np.where(missing, centered + means, snapshots)
        leverage = np.square(explained).sum(axis=0)
        left_out = (centered - centered @ explained.T @ explained) / (1 - leverage)
        misfit = np.square(left_out).sum(axis=0, where=~missing) / np.maximum(counts, 1)
    # A node that was hardly ever read could be anything that the other nodes are.
    unknown = np.square(snapshots - overall).mean(where=~missing)
    return filled, (misfit + unknown / (1 + counts) ** 2) * missing.mean(axis=0)


def _most_likely(centered: Array, missing: Array, explained: Array) -> Array:
    """Conjugate gradients over the missing entries, for all snapshots at once."""

    def precision_times(rows: Array) -> Array:
        return (rows - rows @ explained.T @ explained) * missing

    def dots(left: Array, right: Array) -> Array:
        return np.einsum("ij,ij->i", left, right)[:, None]

    direction = descent = -precision_times(centered)
    size = dots(descent, descent)
    tiny = 1e-24 * dots(centered, centered) + np.finfo(float).tiny
    for _ in range(_SOLVER_STEPS):
        bent = precision_times(direction)
        step = size / (dots(direction, bent) + tiny)
        centered = centered + step * direction
        descent = descent - step * bent
        size, before = dots(descent, descent), size
        direction = descent + size / (before + tiny) * direction
    return centered
