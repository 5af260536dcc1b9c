"""A mixture of low-rank Gaussians, for fields that one Gaussian describes badly."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import LowRankCovariance, principal_axes
from ensemble_sim.learning.priors.gaussian import fit_gaussian, gaussian_prior
from ensemble_sim.model.training import Training

_MOST_DIMENSIONS = 256  # principal components in which the mixture lives
_MOST_SNAPSHOTS = 8000
_MOST_MISSES = 600  # that the background is fitted to
_RANK = 8
_FOLDS = 4
_TRIES = 6  # for each first center
_MEAN_STEPS, _PLANE_STEPS = 3, 2
_BLUR = 0.01  # the background holds at least this much of a whole field, in amplitude
PARTITIONS = 3
_CATCH_ALL_WEIGHT = 1e-3


@dataclass(frozen=True, eq=False)
class MixturePrior:
    """With probability weights[c], a snapshot is

        mean + (planes[c, −1] + z @ planes[c, :−1]) @ basis + √spreads[c] · b,

    where z is white and b is drawn from `background`, which covers what the planes miss.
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
    rest: float  # along any other direction

    def nearest(self, points: Array) -> Array:
        """Each point's most probable cluster."""
        rank = self.axes.shape[1]
        distances = np.square(self.centers).sum(axis=1) - 2 * points @ self.centers.T
        pulls = self.axes * np.sqrt(self._kept)[:, :, None]
        for axis in range(rank):
            along = points @ pulls[:, axis].T - (self.centers * pulls[:, axis]).sum(axis=1)
            distances -= along * along
        volumes = np.log1p(self.variances / self.rest).sum(axis=1) - 2 * np.log(self.counts)
        return np.argmin(distances / self.rest + volumes, axis=1)

    def misses(self, points: Array) -> Array:
        """What is left of each point after its cluster's plane has explained what it can."""
        labels = self.nearest(points)
        apart, axes = points - self.centers[labels], self.axes[labels]
        along = np.einsum("prd,pd->pr", axes, apart) * self._kept[labels]
        return apart - np.einsum("pr,prd->pd", along, axes)

    @property
    def _kept(self) -> Array:
        return self.variances / (self.variances + self.rest)


def mixture_prior(training: Training, clusters: int) -> MixturePrior:
    """Fitted once for each training set and size. The field must vary."""
    return training.remember(("mixture", clusters), lambda: _fit(training, clusters))


def _fit(training: Training, clusters: int) -> MixturePrior:
    prior = gaussian_prior(training)
    basis = prior.components[:_MOST_DIMENSIONS]
    centered = prior.filled[:: -(-training.count // _MOST_SNAPSHOTS)] - prior.mean
    points = centered @ basis.T
    rank = min(_RANK, len(basis), -(-len(points) // clusters))

    # The borders of one partition are arbitrary, so several are laid over each other.
    partitions = [_partition(points, clusters, rank, seed) for seed in range(PARTITIONS)]
    fits = [_planes(points, labels, rank) for labels in partitions]
    misses = centered - (points - _held_out_misses(points, partitions[0], rank)) @ basis
    random = np.random.default_rng(0)
    some = np.sort(random.permutation(len(misses))[:_MOST_MISSES])
    background = fit_gaussian(misses[some] + _BLUR * random.permutation(centered)[: len(some)])
    sizes = np.square(misses).sum(axis=1) + _BLUR**2 * prior.node_variances.sum()
    sizes /= background.node_variances.sum()

    planes = [_stacked(fit.axes * np.sqrt(fit.variances)[:, :, None], fit.centers) for fit in fits]
    weights = [fit.counts / (len(points) * len(fits)) for fit in fits]
    # One more member of average size keeps a small cluster from looking too sharp.
    spreads = [(np.bincount(at, sizes) + sizes.mean()) / (np.bincount(at) + 1) for at in partitions]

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
    """Labels 0, 1, … from k-means, then from hard expectation-maximization over the planes."""
    labels = _seeded(points, clusters, np.random.default_rng(seed))
    for step_rank in [0] * _MEAN_STEPS + [min(rank, 3)] * _PLANE_STEPS:
        labels = _planes(points, labels, step_rank).nearest(points)
    return np.unique(labels, return_inverse=True)[1]


def _seeded(points: Array, clusters: int, random: np.random.Generator) -> Array:
    """Labels from greedy k-means++. Importing scikit-learn's takes longer than most whole fits."""
    norms = np.square(points).sum(axis=1)
    labels, distances = np.zeros(len(points), dtype=int), norms + norms.max()
    for cluster in range(min(clusters, len(points))):
        if not distances.any():
            break
        picks = random.choice(len(points), _TRIES, p=distances / distances.sum())
        tried = (norms[picks, None] + norms - 2 * points[picks] @ points.T).clip(0, distances)
        best = tried[np.argmin(tried.sum(axis=1))]
        labels[best < distances], distances = cluster, best
    return labels


def _planes(points: Array, labels: Array, rank: int) -> _Planes:
    order = np.argsort(labels, kind="stable")
    _, starts, counts = np.unique(labels[order], return_index=True, return_counts=True)
    centers = np.add.reduceat(points[order], starts) / counts[:, None]
    apart = points[order] - np.repeat(centers, counts, axis=0)
    axes = np.zeros((len(counts), rank, points.shape[1]))
    energies = np.zeros((len(counts), rank))
    for cluster, members in enumerate(np.split(apart, starts[1:]) if rank else ()):
        found, directions = principal_axes(members, rank)
        energies[cluster, : len(found)], axes[cluster, : len(found)] = found, directions
    # A small cluster's center is uncertain too, which widens what a new member may be.
    variances = energies * ((counts + 1) / (counts * np.maximum(counts - 1, 1)))[:, None]
    left = max(np.square(apart).sum() - energies.sum(), 0.0)
    floor = _BLUR**2 * np.square(points).sum() + np.finfo(float).tiny
    return _Planes(counts, centers, axes, variances, (left + floor) / points.size)


def _held_out_misses(points: Array, labels: Array, rank: int) -> Array:
    """Planes fit their own members too well, so each block of time meets planes of the others."""
    return np.concatenate(
        [
            _planes(np.delete(points, block, axis=0), np.delete(labels, block), rank).misses(
                points[block]
            )
            for block in np.array_split(np.arange(len(points)), min(_FOLDS, len(points)))
        ]
    )
