"""A Gaussian prior fitted to training snapshots, without forming a nodes × nodes matrix.

The covariance is low-rank plus diagonal, as in probabilistic PCA (Tipping and Bishop, 1999), but
with a residual variance for each node. A sample covariance overstates its leading eigenvalues, so
the variances along the principal components are measured by cross-validation and then made
decreasing, as in Bartz, "Cross-validation based nonlinear shrinkage" (2016).
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.gaussians import (
    LowRankCovariance,
    column_forms,
    principal_axes,
    principal_mixes,
)
from ensemble_sim.learning.priors.gaps import fill_gaps
from ensemble_sim.model.node_statistics import gap_rates_of, node_statistics
from ensemble_sim.model.training import Training

# A large set keeps twice as many principal components as there are slots, in steps of this many so
# that nearby slots share a fit. The limit bounds the time, which grows with its square.
_RANK_STEP, _MOST_RANK = 512, 2048
# With 3 folds the error on the real data sets is 1% higher.
_FOLDS = 5
# The multiplications that cross-validation may spend. A large training set runs fewer of its folds,
# but always the last. Six times the work changes the error by 0.1%.
_FOLD_WORK = 1e9
# This share of the mean variance is added to every residual, to keep the covariance invertible. A
# round choice.
_RESIDUAL_FLOOR = 1e-10
# The share of a node's residual variance that is taken from the mean over all nodes. More steadies
# a noisy estimate, but blurs real differences between nodes. A round choice.
_POOLED_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class GaussianPrior(LowRankCovariance):
    """The distribution of a new snapshot, in the field's units.

    Attributes
    ----------
    mean : (nodes,)
    components : (rank, nodes)
        The orthonormal principal components, as many as the data has or the fit keeps.
    variances : (rank,)
        The variances of held-out snapshots along the components, descending.
    loadings, residual
        The covariance. The loadings are the components whose variance exceeds the mean residual,
        each times the root of that excess.
    filled : (snapshots, nodes)
        The training snapshots, with their gaps filled. A node that was stuck or absent gets random
        readings, so that whatever learns from these leaves room for it.
    gap_rates : (nodes,)
        Each node's chance of having no reading, judged from its first reading on.
    """

    mean: Array
    components: Array
    variances: Array
    filled: Array
    gap_rates: Array

    @cached_property
    def squared_covariances(self) -> Array:
        """For each node, the sum of its squared covariances with all nodes.

        Each term is weighted by the share of rounds in which that other node has a reading.
        """
        present = 1 - self.gap_rates
        overlap = (self.loadings * present) @ self.loadings.T
        shared = column_forms(overlap, self.loadings)
        return shared + present * self.residual * (2 * self.node_variances - self.residual)


def gaussian_prior(training: Training, slots: int = 1) -> GaussianPrior:
    """The prior of a training set, in enough detail for so many slots. It is fitted only once."""
    rank = kept_rank(training, slots)

    def fit() -> GaussianPrior:
        unseen = node_statistics(training).unseen_variances
        return fit_gaussian(training.snapshots, rank, unseen)

    return training.remember(("gaussian prior", rank), fit)


def kept_rank(training: Training, slots: int) -> int:
    """The most principal components to keep. Finding over half of them is no faster than all."""
    whole = min(training.count, training.nodes)
    wanted = _RANK_STEP * math.ceil(2 * max(slots, 1) / _RANK_STEP)
    return min(whole if whole <= 2 * wanted else wanted, _MOST_RANK)


def fit_gaussian(
    snapshots: Array,
    rank: int = _MOST_RANK,
    unseen_variances: Array | float = 0.0,
) -> GaussianPrior:
    """Fit to snapshots × nodes, with NaN for gaps. The nodes also get `unseen_variances`."""
    snapshots = np.asarray(snapshots, dtype=np.float64)
    missing = np.isnan(snapshots)
    _check(missing)
    filled, lost_variance = fill_gaps(snapshots, missing) if missing.any() else (snapshots, 0.0)
    if np.any(unseen_variances):
        draws = np.random.default_rng(0).normal(0.0, np.sqrt(unseen_variances), filled.shape)
        filled = filled + draws - draws.mean(axis=0)
    centered = filled - filled[0]  # Starting from a snapshot keeps a constant node exact.
    shift = centered.mean(axis=0)
    mean = filled[0] + shift
    centered -= shift
    # The folds come first, so that their work and the components are never in memory together.
    held_out = _cross_validate(centered, rank)
    floor = _RESIDUAL_FLOOR * np.vdot(centered, centered) / centered.size
    components = _leading_axes(centered, rank)
    del centered
    variances, residual = _smoothed(*held_out, len(components), floor)
    if not len(components):
        # The field never varied. Give it some variance, or it would overrule even exact samples.
        residual += (_RESIDUAL_FLOOR * (np.abs(mean).max() or 1.0)) ** 2
    excess = variances - residual.mean()
    loading_count = np.count_nonzero(excess > 1e-3 * variances)
    return GaussianPrior(
        loadings=components[:loading_count] * np.sqrt(excess[:loading_count, None]),
        residual=residual + lost_variance,
        mean=mean,
        components=components,
        variances=variances,
        filled=filled,
        gap_rates=gap_rates_of(missing),
    )


def _check(missing: Array) -> None:
    usable = np.count_nonzero(~missing.all(axis=1))
    if usable < 2:
        raise InputError(
            f"learning a field takes at least 2 training snapshots with readings, not {usable}; "
            "raise field.train"
        )


def _leading_axes(centered: Array, rank: int) -> Array:
    if min(centered.shape) > rank:
        # One step of subspace iteration from evenly spread snapshots keeps the cost linear in size.
        picked = np.linspace(0, len(centered) - 1, rank).astype(int)
        centered = np.linalg.qr(centered @ centered[picked].T)[0].T @ centered
    return principal_axes(centered, rank)[1]


def _cross_validate(centered: Array, rank: int) -> tuple[Array, Array]:
    """The variance along the first, second, … component, and each node's variance beyond them.

    Training snapshots overstate the first components and show nothing outside their own span. So
    the components are fitted without one block of time, and that block is measured along them.
    """
    count, nodes = centered.shape
    blocks = np.array_split(np.arange(count), min(_FOLDS, count))
    side = min(count, nodes)
    blocks = blocks[-max(1, int(_FOLD_WORK / (side**2 * (max(count, nodes) + 4 * side)))) :]
    sums_of_squares, counts, unexplained = np.zeros(side), np.zeros(side), np.zeros(nodes)
    for block in blocks:
        others = np.delete(centered, block, axis=0)
        middle = others.mean(axis=0)
        others -= middle
        scores, explained = _project(centered[block] - middle, others, rank)
        sums_of_squares[: scores.shape[1]] += np.square(scores).sum(axis=0)
        counts[: scores.shape[1]] += len(block)
        unexplained += np.square(centered[block] - middle - explained).sum(axis=0)
    return sums_of_squares[counts > 0] / counts[counts > 0], unexplained / sum(map(len, blocks))


def _project(held_out: Array, others: Array, rank: int) -> tuple[Array, Array]:
    """Held-out snapshots along the components of the others, and the part that those explain."""
    if len(others) > min(others.shape[1], rank):
        axes = _leading_axes(others, rank)
        scores = held_out @ axes.T
        return scores, scores @ axes
    # Each component is a mix of the snapshots, which is cheaper to use than to write out.
    mixes = principal_mixes(others)[1]
    scores = held_out @ others.T @ mixes.T
    return scores, scores @ mixes @ others


def _smoothed(measured: Array, unexplained: Array, rank: int, floor: float) -> tuple[Array, Array]:
    """The variance along each component (rank,), and each node's residual variance (nodes,)."""
    from scipy.optimize import isotonic_regression

    if rank == 0:
        return np.zeros(0), np.zeros_like(unexplained)
    measured = measured[:rank]
    level = unexplained.sum() / max(len(unexplained) - len(measured), 1) + floor
    variances = np.append(measured, np.full(rank - len(measured), level))
    # A block's variances are noisy, but the true ones cannot rise from one component to the next.
    variances = np.maximum(isotonic_regression(variances, increasing=False).x, level)
    pattern = (unexplained + floor) / (unexplained.mean() + floor)
    return variances, level * (_POOLED_SHARE + (1 - _POOLED_SHARE) * pattern)
