"""The Gaussian that training snapshots suggest, without a nodes × nodes matrix."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.gaussians import LowRankCovariance, principal_axes
from ensemble_sim.learning.priors.gaps import fill_gaps, gap_rates
from ensemble_sim.model.training import Training

MAX_RANK = 2048
_FOLDS = 5
_FOLD_WORK = 6e9  # multiplications that cross-validation may spend; it always runs one fold
_RESIDUAL_FLOOR = 1e-10  # of the mean variance: keeps every covariance invertible
_POOLED_SHARE = 0.2  # of a node's residual variance that comes from the mean over the nodes


@dataclass(frozen=True, eq=False)
class GaussianPrior(LowRankCovariance):
    """A new snapshot is taken to be Gaussian about `mean`, in the field's units.

    `components` (rank × nodes, orthonormal) are the principal components, as many as the data
    has. `variances` are those of *held-out* snapshots along them, descending. `loadings` are the
    components that stand out from `residual`, scaled. `filled` is the snapshots without gaps.
    """

    mean: Array
    components: Array
    variances: Array
    filled: Array
    gap_rates: Array

    @cached_property
    def reach(self) -> Array:
        """Each node's squared covariance with all nodes, each counted when it has a reading."""
        present = 1 - self.gap_rates
        overlap = (self.loadings * present) @ self.loadings.T
        shared = np.einsum("ij,ij->j", overlap @ self.loadings, self.loadings)
        return shared + present * self.residual * (2 * self.node_variances - self.residual)


def gaussian_prior(training: Training) -> GaussianPrior:
    """Fitted once for each training set."""
    return training.remember(
        "gaussian prior", lambda: fit_gaussian(training.snapshots, training.sequential)
    )


def fit_gaussian(snapshots: Array, sequential: bool = True) -> GaussianPrior:
    """Fit to snapshots × nodes, with NaN for gaps."""
    snapshots = np.asarray(snapshots, dtype=np.float64)
    missing = np.isnan(snapshots)
    _check(snapshots, missing)
    filled, lost = fill_gaps(snapshots, missing) if missing.any() else (snapshots, 0.0)
    mean = filled[0] + (filled - filled[0]).mean(axis=0)  # exact at a constant node
    centered = filled - mean
    components = _leading_axes(centered)
    variances, residual = _held_out_variances(centered, len(components))
    if not len(components):  # a field that never moved must still yield to noiseless samples
        residual += (_RESIDUAL_FLOOR * (np.abs(mean).max() or 1.0)) ** 2
    excess = variances - residual.mean()
    stand_out = np.count_nonzero(excess > 1e-3 * variances)
    return GaussianPrior(
        loadings=components[:stand_out] * np.sqrt(excess[:stand_out, None]),
        residual=residual + lost,
        mean=mean,
        components=components,
        variances=variances,
        filled=filled,
        gap_rates=gap_rates(missing, sequential),
    )


def _check(snapshots: Array, missing: Array) -> None:
    if np.isinf(snapshots).any():
        raise InputError("the training snapshots hold an infinite value; mark gaps with NaN")
    usable = np.count_nonzero(~missing.all(axis=1))
    if usable < 2:
        raise InputError(
            f"learning a field takes at least 2 training snapshots with readings, not {usable}; "
            "raise field.train"
        )


def _leading_axes(centered: Array) -> Array:
    if min(centered.shape) <= MAX_RANK:
        return principal_axes(centered, MAX_RANK)[1]
    # One step of subspace iteration from evenly spread snapshots keeps the cost linear in size.
    spread = np.linspace(0, len(centered) - 1, MAX_RANK).astype(int)
    span = principal_axes(centered @ centered[spread].T, MAX_RANK)[1] @ centered[spread]
    mixes = np.linalg.qr(centered @ span.T)[0]
    return principal_axes(mixes.T @ centered, MAX_RANK)[1]


def _held_out_variances(centered: Array, rank: int) -> tuple[Array, Array]:
    """The variance along the first, second, … component, and each node's beyond them.

    Training snapshots overstate the first components and show nothing outside their own span.
    So components are fitted without a block of time, and the block is measured along them.
    """
    from scipy.optimize import isotonic_regression

    count, nodes = centered.shape
    if rank == 0:
        return np.zeros(0), np.zeros(nodes)
    blocks = np.array_split(np.arange(count), min(_FOLDS, count))
    side = min(count, nodes)
    blocks = blocks[-max(1, int(_FOLD_WORK / (side**2 * (max(count, nodes) + 4 * side)))) :]
    along, seen, beyond = np.zeros(rank), np.zeros(rank), np.zeros(nodes)
    for block in blocks:
        others = np.delete(centered, block, axis=0)
        middle = others.mean(axis=0)
        axes = _leading_axes(others - middle)[:rank]
        held_out = centered[block] - middle
        scores = held_out @ axes.T
        along[: len(axes)] += np.square(scores).sum(axis=0)
        seen[: len(axes)] += len(block)
        beyond += np.square(held_out - scores @ axes).sum(axis=0)
    measured = np.count_nonzero(seen)
    beyond /= sum(map(len, blocks))
    variances = np.zeros(rank)
    variances[:measured] = along[:measured] / seen[:measured]
    floor = _RESIDUAL_FLOOR * np.square(centered).mean()
    level = beyond.sum() / max(nodes - measured, 1) + floor
    variances[measured:] = level
    # A block's variances are noisy, but the true ones cannot rise from one component to the next.
    variances = np.maximum(isotonic_regression(variances, increasing=False).x, level)
    pattern = (beyond + floor) / (beyond.mean() + floor)
    return variances, level * (_POOLED_SHARE + (1 - _POOLED_SHARE) * pattern)
