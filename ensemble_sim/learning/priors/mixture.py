"""A mixture of low-rank Gaussians, for fields that one Gaussian describes badly.

The model is a mixture of probabilistic principal component analyzers (Tipping and Bishop, 1999).
Snapshots are clustered, and each cluster gets a "plane": its center and a few principal axes. What
the planes leave unexplained has one shared covariance, the background.
"""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import LowRankCovariance, principal_axes
from ensemble_sim.learning.priors.gaussian import fit_gaussian, gaussian_prior
from ensemble_sim.model.training import Training

# The figures below are changes in the error, in geometric mean over spikes and hot spots.
# The planes lie within this many leading principal components. With 64 the error is 15% higher.
_MOST_DIMENSIONS = 256
# The snapshots a cluster that the planes are fitted to: 16 for each axis, which bounds the time.
_RANK, _MOST_MEMBERS = 8, 128
_MOST_RESIDUALS = 300  # that the background is fitted to; twice as many do no better
# The blocks of time that are held out in turn to measure the residuals. With none held out, the
# error is 14% higher on a small training set.
_FOLDS = 4
_STEPS = 2  # of reassigning snapshots to planes; with none the error is 5% higher
# The borders between clusters are arbitrary, so the mixture pools this many clusterings. One alone
# has a 5% higher error, and three do no better.
_PARTITIONS = 2
# The background holds at least this share of a whole field, in amplitude, and each broad component
# has this probability. Both are small enough to leave a familiar snapshot as it is.
_BACKGROUND_FLOOR, _CATCH_ALL_WEIGHT = 0.01, 1e-3


@dataclass(frozen=True, eq=False)
class MixturePrior:
    """With probability weights[c], a snapshot is

        mean + (planes[c, −1] + z @ planes[c, :−1]) @ basis + √spreads[c] · b,

    where z is standard normal and b is drawn from `background`, which covers what the planes miss.

    `mean` is (nodes,) and `basis` is dimensions × nodes. `weights` and `spreads` are (components,),
    and `planes` is components × (rank + 1) × dimensions: the scaled axes, and then the center.
    """

    mean: Array
    basis: Array
    weights: Array
    planes: Array
    spreads: Array
    background: LowRankCovariance


@dataclass(frozen=True, eq=False)
class _Planes:
    """One probabilistic PCA for each cluster. `axes` has zero rows past a cluster's rank."""

    counts: Array
    centers: Array
    axes: Array
    variances: Array  # along the axes
    residual_variance: float  # along any other direction

    def nearest(self, points: Array) -> Array:
        """Each point's most probable cluster."""
        rank = self.axes.shape[1]
        distances = np.square(self.centers).sum(axis=1) - 2 * points @ self.centers.T
        scaled_axes = self.axes * np.sqrt(self._gains)[:, :, None]
        for axis in range(rank):
            directions = scaled_axes[:, axis]
            along = points @ directions.T - (self.centers * directions).sum(axis=1)
            distances -= along * along
        log_determinants = np.log1p(self.variances / self.residual_variance).sum(axis=1)
        penalties = log_determinants - 2 * np.log(self.counts)
        return np.argmin(distances / self.residual_variance + penalties, axis=1)

    def residuals(self, points: Array) -> Array:
        """What is left of each point after its cluster's plane has explained what it can."""
        labels = self.nearest(points)
        deviations, axes = points - self.centers[labels], self.axes[labels]
        along = np.einsum("prd,pd->pr", axes, deviations) * self._gains[labels]
        return deviations - np.einsum("pr,prd->pd", along, axes)

    @property
    def _gains(self) -> Array:
        return self.variances / (self.variances + self.residual_variance)


def mixture_prior(training: Training, clusters: int) -> MixturePrior:
    """Fitted once for each training set and size. The field must vary."""
    return training.remember(("mixture", clusters), lambda: _fit(training, clusters))


def _fit(training: Training, clusters: int) -> MixturePrior:
    prior = gaussian_prior(training)
    basis = prior.components[:_MOST_DIMENSIONS]
    snapshots = prior.filled[:: -(-training.count // (_MOST_MEMBERS * clusters))]
    residuals = snapshots - prior.mean
    points = residuals @ basis.T
    rank = min(_RANK, len(basis), -(-len(points) // clusters))

    partitions = [_partition(points, clusters, rank, seed) for seed in range(_PARTITIONS)]
    fits = [_planes(points, labels, rank) for labels in partitions]
    residuals -= (points - _held_out_residuals(points, partitions[0], rank)) @ basis
    random = np.random.default_rng(0)
    picked = np.sort(random.permutation(len(residuals))[:_MOST_RESIDUALS])
    whole_fields = snapshots[random.permutation(len(snapshots))[: len(picked)]] - prior.mean
    background = fit_gaussian(residuals[picked] + _BACKGROUND_FLOOR * whole_fields)

    planes = [_stacked(fit.axes * np.sqrt(fit.variances)[:, :, None], fit.centers) for fit in fits]
    weights = [fit.counts / (len(points) * len(fits)) for fit in fits]
    spreads = [np.ones(len(fit.counts)) for fit in fits]

    # Broad components catch a snapshot that is like none seen before.
    whole = _planes(points, np.zeros(len(points), dtype=int), rank)
    widest = max(prior.node_variances.sum() / background.node_variances.sum(), 1.0)
    for spread in np.geomspace(1.0, widest, 4)[1:]:
        planes.append(_stacked(whole.axes * np.sqrt(whole.variances)[:, :, None], whole.centers))
        weights.append(np.array([_CATCH_ALL_WEIGHT]))
        spreads.append(np.array([spread]))
    return MixturePrior(
        prior.mean,
        basis,
        np.concatenate(weights) / np.concatenate(weights).sum(),
        np.concatenate(planes),
        np.concatenate(spreads),
        LowRankCovariance(background.loadings, background.residual),
    )


def _stacked(loadings: Array, centers: Array) -> Array:
    return np.concatenate([loadings, centers[:, None]], axis=1)


def _partition(points: Array, clusters: int, rank: int, seed: int) -> Array:
    """Labels 0, 1, … by hard expectation-maximization over planes, from seeds by k-means++."""
    from sklearn.cluster import kmeans_plusplus  # It is slow to import, and seldom needed.

    centers = kmeans_plusplus(points, min(clusters, len(points)), random_state=seed)[0]
    labels = np.argmin(np.square(centers).sum(axis=1) - 2 * points @ centers.T, axis=1)
    for _ in range(_STEPS):
        labels = _planes(points, labels, min(rank, 3)).nearest(points)
    return np.unique(labels, return_inverse=True)[1]


def _planes(points: Array, labels: Array, rank: int) -> _Planes:
    """Fit a plane of up to `rank` axes to each cluster of `points` (count × dimensions)."""
    order = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    centers = np.add.reduceat(points[order], starts) / counts[:, None]
    deviations = points[order] - np.repeat(centers, counts, axis=0)
    axes = np.zeros((len(counts), rank, points.shape[1]))
    energies = np.zeros((len(counts), rank))
    for cluster, members in enumerate(np.split(deviations, starts[1:])):
        found, directions = principal_axes(members, rank)
        energies[cluster, : len(found)], axes[cluster, : len(found)] = found, directions
    # A small cluster's center is uncertain too, which adds to the variance of a new member.
    variances = energies * ((counts + 1) / (counts * np.maximum(counts - 1, 1)))[:, None]
    left = max(np.square(deviations).sum() - energies.sum(), 0.0)
    floor = _BACKGROUND_FLOOR**2 * np.square(points).sum() + np.finfo(float).tiny
    return _Planes(counts, centers, axes, variances, (left + floor) / points.size)


def _held_out_residuals(points: Array, labels: Array, rank: int) -> Array:
    """Each point's residual under planes that were fitted without its block of time.

    Planes fit their own members too well to say how they will fit a new snapshot.
    """
    return np.concatenate(
        [
            _planes(np.delete(points, block, axis=0), np.delete(labels, block), rank).residuals(
                points[block]
            )
            for block in np.array_split(np.arange(len(points)), min(_FOLDS, len(points)))
        ]
    )
