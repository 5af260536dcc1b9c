"""A quick look at whether snapshots are so nearly Gaussian that a mixture has nothing to add.

Fitting and validating mixtures takes several times as long as one Gaussian does. Spikes and hot
spots show in the kurtosis of the nodes. Regimes show in the spread of the snapshots' radii along
the leading components, which is Mardia's multivariate kurtosis (1970). A few or slowly changing
snapshots can fail by chance, and mixtures are then tried.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import principal_axes
from ensemble_sim.model.node_statistics import node_statistics
from ensemble_sim.model.training import Training

_COMPONENTS = 8
# Chance moves 2,000 draws of a Gaussian by less than these limits. Five wide hot spots, on which
# a mixture gains next to nothing, already have an excess kurtosis of 1.8.
_MOST_EXCESS_KURTOSIS, _MOST_RADIUS_SPREAD = 0.3, 1.5


def looks_gaussian(training: Training) -> bool:
    """Whether the training snapshots pass for draws of one Gaussian."""
    return training.remember("looks gaussian", lambda: _look(training))


def _look(training: Training) -> bool:
    nodes = node_statistics(training)
    if not (moves := nodes.variances**2 > 0).any():
        return True
    centered = training.snapshots - nodes.means
    centered[np.isnan(centered)] = 0.0
    fourth = np.einsum("ij,ij,ij,ij->j", *[centered] * 4)[moves] / nodes.counts[moves]
    if abs(np.mean(fourth / nodes.variances[moves] ** 2) - 3) > _MOST_EXCESS_KURTOSIS:
        return False
    scores = _leading_scores(centered)
    # A Gaussian's squared radius in d dimensions has variance 2d. Each axis is also taken alone.
    squares = np.square(scores)
    spreads = np.append(squares.var(axis=0), squares.sum(axis=1).var() / scores.shape[1]) / 2
    return bool(np.abs(np.log(spreads + 1e-12)).max() < np.log(_MOST_RADIUS_SPREAD))


def _leading_scores(centered: Array) -> Array:
    """Roughly the leading components' values, each of unit variance, by a randomized SVD."""
    mixes = np.random.default_rng(0).normal(size=(4 * _COMPONENTS, len(centered)))
    scores = centered @ principal_axes(mixes @ centered, len(mixes))[1].T
    energies, axes = principal_axes(scores, _COMPONENTS)
    return scores @ axes.T / np.sqrt(energies / len(scores))
