"""A quick look at whether snapshots are so nearly Gaussian that a mixture has nothing to add.

Fitting and validating mixtures takes several times as long as one Gaussian does. The look uses the
kurtosis of the nodes, the skewness and kurtosis of the leading principal components, and the spread
of the snapshots' radii, which is Mardia's multivariate kurtosis (1970). The limits are on the size
of a departure, so a few or slowly changing snapshots fail by chance, and mixtures are then tried.
Scattered gaps can fail it too, since they count as the node's mean.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import principal_axes
from ensemble_sim.model.training import Training

_COMPONENTS, _CHECKED_ALONE = 32, 8
# Wider limits skip more mixtures that would lose, and risk skipping one that would gain a little.
_MOST_SKEWNESS, _MOST_EXCESS_KURTOSIS, _MOST_RADIUS_SPREAD = 0.5, 0.8, 1.35
_MOST_NODE_KURTOSIS = 0.2  # The excess, in the mean over the nodes, which chance moves far less.


def looks_gaussian(training: Training) -> bool:
    """Whether the training snapshots pass for draws of one Gaussian."""
    return training.remember("looks gaussian", lambda: _look(training.snapshots))


def _look(snapshots: Array) -> bool:
    read = ~np.isnan(snapshots)
    counts = np.maximum(read.sum(axis=0), 1)
    centered = snapshots - snapshots.sum(axis=0, where=read) / counts
    centered[~read] = 0.0
    # Spikes show at single nodes. A component adds up many of them, and can seem Gaussian.
    second = np.einsum("ij,ij->j", centered, centered) / counts
    fourth = np.einsum("ij,ij,ij,ij->j", *[centered] * 4) / counts
    if not (moves := second**2 > 0).any():
        return True
    excess = np.mean(fourth[moves] / second[moves] ** 2) - 3
    return bool(abs(excess) < _MOST_NODE_KURTOSIS) and _passes(_leading_scores(centered))


def _leading_scores(centered: Array) -> Array:
    """Roughly the leading components' values, each of unit variance, by a randomized SVD."""
    mixes = np.random.default_rng(0).normal(size=(_COMPONENTS, len(centered)))
    scores = centered @ principal_axes(mixes @ centered, _COMPONENTS)[1].T
    energies, axes = principal_axes(scores, _COMPONENTS)
    return scores @ axes.T / np.sqrt(energies / len(scores))


def _passes(scores: Array) -> bool:
    leading = scores[:, :_CHECKED_ALONE]
    # A Gaussian's squared radius in d dimensions has variance 2d.
    spreads = [
        np.square(part).sum(axis=1).var() / (2 * part.shape[1]) for part in (leading, scores)
    ]
    return bool(
        np.abs(np.mean(leading**3, axis=0)).max() < _MOST_SKEWNESS
        and np.abs(np.mean(leading**4, axis=0) - 3).max() < _MOST_EXCESS_KURTOSIS
        and 1 / _MOST_RADIUS_SPREAD < min(spreads) <= max(spreads) < _MOST_RADIUS_SPREAD
    )
