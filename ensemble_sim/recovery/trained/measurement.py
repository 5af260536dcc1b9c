"""An observation as a linear model of the field, and a Gaussian seen through that model."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from operator import itemgetter
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import LowRankCovariance, joint_whitener, whitener
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense, Projection, blocks
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.noise import Noise
from ensemble_sim.model.observation import Observation
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.sampled_nodes import merge_repeats

Prepared = TypeVar("Prepared")
ROUNDING = 1e-12  # of a variance: no error bar claims more than the arithmetic gives
# The work for an operator is kept for later rounds and trials. More serves a longer cycle of weight
# sets, but with fresh weights in every round it only holds memory.
_KEPT_ENTRIES = 2**21  # slots × nodes, over all operators
_FEWEST_KEPT, _MOST_KEPT = 2, 128


@dataclass(frozen=True, eq=False)
class Measurement:
    """How samples were taken. Two measurements with the same numbers are equal."""

    projections: Projection
    noise: Noise

    def project(self, vectors: Array) -> Array:
        """vectors @ projectionsᵀ, for one vector or a matrix of them."""
        if (senders := self.projections.sampled_nodes) is not None:
            return vectors[..., senders]
        return vectors @ self.rows.T

    def crossed(self, covariance: LowRankCovariance) -> Array:
        """projections @ covariance."""
        if (senders := self.projections.sampled_nodes) is not None:
            return covariance.rows(senders)
        return covariance.times(self.rows)

    @cached_property
    def noise_covariance(self) -> Array:
        return self.noise.covariance(self.projections)

    @cached_property
    def rows(self) -> Array:
        return self.projections.toarray()

    @cached_property
    def _identity(self) -> tuple[Hashable, ...]:
        parts = (fingerprint(self.projections), self.noise.by_node, self.noise.by_slot)
        return type(self.projections), *(np.asarray(part, float).tobytes() for part in parts)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Measurement) and self._identity == other._identity


def fingerprint(projections: Projection) -> Array:
    """One product, which tells any two operators apart without forming either."""
    return projections.forward(_probe(projections.nodes))


@lru_cache(maxsize=1)
def _probe(nodes: int) -> Array:
    return np.random.default_rng(0).normal(size=nodes)


def reused(
    training: Training,
    purpose: Hashable,
    prepare: Callable[[Measurement], Prepared],
    measurement: Measurement,
) -> Prepared:
    """`prepare(measurement)`, kept for later rounds and trials. `purpose` must identify it."""
    kept: LRUCache[Hashable, tuple[Any, int]] = training.remember(
        "prepared", lambda: LRUCache(_KEPT_ENTRIES, getsizeof=itemgetter(1))
    )
    key = purpose, measurement
    if key not in kept:
        size = max(math.prod(measurement.projections.shape), _KEPT_ENTRIES // _MOST_KEPT)
        kept[key] = prepare(measurement), min(size, _KEPT_ENTRIES // _FEWEST_KEPT)
    return kept[key][0]


class Whitened:
    """A zero-mean Gaussian as a measurement sees it, in coordinates where samples are white.

    If `scalable`, the coordinates stay independent when the Gaussian's covariance is multiplied by
    any factor, and `shares` says how much of each one's variance is the Gaussian's and not noise.
    That takes an eigendecomposition. Without it, the only factor that may be used is 1.
    """

    def __init__(
        self, covariance: LowRankCovariance, measurement: Measurement, scalable: bool = False
    ) -> None:
        self.covariance = covariance
        self.measurement = measurement
        self._crossed = measurement.crossed(covariance)
        signal = measurement.project(self._crossed)
        self._total = signal + measurement.noise_covariance
        if scalable and measurement.noise_covariance.any():
            self.whitener, self.shares = joint_whitener(signal, self._total)
        else:
            self.whitener = whitener(self._total)
            self.shares = np.ones(len(self.whitener))

    def spreads(self, factor: float | Array) -> Array:
        """The white samples' variances, were the covariance multiplied by `factor`."""
        return 1 - self.shares + factor * self.shares

    def see(self, vectors: Array) -> Array:
        """The white samples that fields would give without noise."""
        return self.measurement.project(vectors) @ self.whitener.T

    def innovation(self, samples: Array, mean: Array) -> Array:
        """The white samples, less those that the field `mean` would give."""
        return self.whitener @ (samples - self.measurement.project(mean))

    @cached_property
    def gain(self) -> Array:
        """White samples @ gain is the posterior mean."""
        return self.whitener @ self._crossed

    def posterior_variances(self, chances: Array, factors: Array) -> Array:
        """Each node's variance given the samples, averaged over a column of `factors` on the
        covariance, each of which has one of the `chances`."""
        pulls = chances @ (factors**2 / self.spreads(factors))
        before = chances @ factors * self.covariance.node_variances
        explained = np.einsum("i,ij,ij->j", pulls, self.gain, self.gain)
        return np.maximum(before - explained, ROUNDING * before)

    @cached_property
    def log_volume(self) -> float:
        """Half the log determinant of the samples' covariance, over the directions it spans."""
        root = self.whitener @ self._total
        return float(np.linalg.slogdet(root @ root.T)[1] / 2)


def prior_view(training: Training, measurement: Measurement) -> Whitened:
    """The Gaussian prior as this measurement sees it."""
    prior = gaussian_prior(training, measurement.projections.slots)
    return reused(
        training, "prior view", lambda seen: Whitened(prior, seen, training.sequential), measurement
    )


def condensed(observation: Observation) -> Observation:
    """The same information in at most one slot a node. Unknown channel noise is measured from
    what the spare slots disagree by."""
    projections, samples = observation.projections, observation.centered
    if projections.sampled_nodes is not None:
        if len(set(projections.sampled_nodes.tolist())) == projections.slots:
            return observation
    elif projections.slots <= projections.nodes:
        return observation
    variances = np.broadcast_to(observation.noise.by_slot, len(samples))
    unit = variances.max()
    trust = unit / np.maximum(variances, 1e-8 * unit) if unit else np.ones(len(samples))
    fewer: Projection
    relative: float | Array
    if (senders := projections.sampled_nodes) is not None:
        nodes, merged, relative = merge_repeats(senders, samples, 1 / trust)
        fewer = Points(nodes, projections.nodes)
        left = samples - merged[nodes.searchsorted(senders)]
    else:
        normal = np.zeros((projections.nodes, projections.nodes))
        for first, rows in blocks(projections, 0, None):
            normal += (rows.T * trust[first : first + len(rows)]) @ rows
        whiten = whitener(normal)
        fewer, relative = Dense(whiten @ normal), 1.0
        merged = whiten @ projections.backward(samples * trust)
        left = samples - projections.forward(merged @ whiten)
    if observation.channel_noise_variance is None:
        unit = left @ left / (projections.slots - fewer.slots)
    return replace(
        observation, centered=merged, projections=fewer, channel_noise_variance=unit * relative
    )
