"""Kriging: the best linear interpolation of point samples under a covariance fitted to them.

The method is Gaussian-process regression, as in Rasmussen and Williams, "Gaussian processes for
machine learning" (2006).
"""

from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Briefing, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.credibility import credible
from ensemble_sim.recovery.kriging.covariance import Samples
from ensemble_sim.recovery.kriging.covariance_fit import Fit, fit_covariances
from ensemble_sim.recovery.kriging.local_scale import find_local_scale
from ensemble_sim.recovery.kriging.neighborhoods import MOST_NEIGHBORS, Neighborhoods
from ensemble_sim.recovery.kriging.quadtree import ZCurve
from ensemble_sim.recovery.sampled_nodes import gather_by_node

_NEEDS_POINTS = (
    'decoder "kriging" interpolates point samples, and these slots hold sums over nodes; '
    'use the decoder "auto", or a scheme such as "points"'
)
# Close samples are pooled if noise makes up this share of what neighbors cannot predict. Pooling
# lets the fit and the neighborhoods reach farther, and blurs any detail that was still visible.
_DROWNED = 0.9
# Fewer samples than the first are never pooled, and one pool takes at most the second.
_FEWEST_TO_POOL, _MOST_POOLED = 400, 6


class Kriging(DecoderSettings):
    """Gaussian-process interpolation of point samples, with error bars.

    The kernel's family, range, anisotropy and nugget are fitted by maximum likelihood. Where the
    noise is known the nugget is fine detail of the field; where it is not, the nugget is the noise.
    """

    kind: Literal["kriging"] = "kriging"
    kernel: Literal["auto", "exponential", "matern32", "matern52", "multiquadric", "gaussian"] = (
        setting("auto", "The covariance's family; auto weighs them all by their likelihood.")
    )
    neighbors: int | None = setting(
        None,
        "Samples that a node is estimated from; as many as help if unset.",
        gt=0,
        le=MOST_NEIGHBORS,
    )

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        if sampling != "points":
            raise InputError(_NEEDS_POINTS)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return 200.0 * (nodes + slots) + 32e6

    def __call__(self, observation: Observation, /) -> Estimate:
        return credible(observation, self.interpolate(observation))

    def interpolate(self, observation: Observation) -> Estimate:
        """The posterior under the fitted covariance, however faint the field is."""
        if (senders := observation.projections.sampled_nodes) is None:
            raise InputError(_NEEDS_POINTS)
        if not observation.projections.slots:
            return Estimate(observation.offset.astype(float), chosen="kriging")
        heard = gather_by_node(observation, senders)
        level, level_variance = _level(heard.values, heard.noise)
        scale = np.sqrt(np.mean((heard.values - level) ** 2))
        if scale <= 1e-14 * abs(level):
            # One sample says nothing of how far other nodes may lie from it.
            std = np.full(observation.layout.nodes, np.sqrt(level_variance))
            return Estimate(
                observation.offset + level, std if len(heard.nodes) > 1 else None, "kriging"
            )

        positions = _spanned_axes(observation.layout.positions)
        level_doubt = level_variance / scale**2
        local_scale = find_local_scale(positions, heard.nodes, heard.values, heard.noise)
        size = np.full(observation.layout.nodes, scale)
        if local_scale:
            level, size = local_scale.floor, local_scale.size
            size = size * np.sqrt(np.mean(((heard.values - level) / size[heard.nodes]) ** 2))
        unit = size[heard.nodes]
        samples = Samples(
            positions[:, heard.nodes], (heard.values - level) / unit, heard.noise / unit**2
        )
        noise_is_known = observation.noise.node_is_known and observation.noise.slot_is_known
        fits, used = self._fit(samples, noise_is_known, narrow=local_scale is not None)
        posteriors, most_neighbors = [], 0
        for fit in fits:
            neighborhoods = Neighborhoods(fit.covariance, used, positions)
            neighbors = self.neighbors or neighborhoods.enough_neighbors()
            mean, variance = neighborhoods.posterior(neighbors)
            # The level's own error shows as far as the samples leave a node undecided.
            variance *= 1 + level_doubt / fit.covariance.variance
            if noise_is_known and used is samples:
                _add_fine_detail(mean, variance, heard.nodes, samples, _detail(fit, used))
            elif noise_is_known:
                variance += _detail(fit, used)
            posteriors.append((fit.weight, mean, variance))
            most_neighbors = max(most_neighbors, neighbors)
        mean = sum(weight * own for weight, own, _ in posteriors)
        variance = sum(weight * (spread + (own - mean) ** 2) for weight, own, spread in posteriors)
        return Estimate(
            observation.offset + level + size * mean,
            size * np.sqrt(variance),
            f"kriging ({fits[0].covariance.family})",
            details={
                "kriging_range": fits[0].covariance.range,
                "kriging_neighbors": most_neighbors,
            },
        )

    def _fit(
        self, samples: Samples, noise_is_known: bool, narrow: bool
    ) -> tuple[list[Fit], Samples]:
        """Fit, and pool the samples for as long as noise hides a wide field at their spacing."""
        while True:
            fits = fit_covariances(samples, None if self.kernel == "auto" else self.kernel, narrow)
            unstated = 0.0 if noise_is_known else fits[0].covariance.nugget
            noise = np.median(samples.noise) + unstated
            drowned = noise >= _DROWNED * fits[0].innovation_variance
            if narrow or not drowned or len(samples.values) < _FEWEST_TO_POOL:
                return fits, samples
            samples = _pool(samples, unstated)


def _level(values: Array, noise: Array) -> tuple[float, float]:
    """The samples' mean, trusting very noisy ones less, and the noise variance on it."""
    doubt = noise + 1.5 * np.median(np.abs(values - np.median(values))) ** 2
    weights = doubt.min() / doubt if doubt.all() else np.ones(len(values))
    weights /= weights.sum()
    return float(values[0] + weights @ (values - values[0])), float(weights**2 @ noise)


def _spanned_axes(positions: Array) -> Array:
    """Dimensions × nodes, from the lowest corner, without the axes along which no node differs."""
    axes = np.array(positions.T, dtype=float, order="C")
    axes -= axes.min(axis=1, keepdims=True)
    return axes[axes.any(axis=1)] if axes.any() else axes[:1]


def _pool(samples: Samples, unstated_noise: float) -> Samples:
    """The means, by precision, of a few samples that lie close together."""
    curve = ZCurve(samples.positions)
    codes = curve.codes(samples.positions)
    order = np.argsort(codes, kind="stable")
    edges = curve.boxes((codes[order], _MOST_POOLED))
    samples = samples.take(order)
    weights = 1 / (samples.noise + unstated_noise + 1e-12)
    weights /= np.repeat(np.add.reduceat(weights, edges[:-1]), np.diff(edges))
    terms = (
        weights * samples.positions,
        weights * samples.values,
        weights**2 * (samples.noise + unstated_noise),
    )
    return Samples(*(np.add.reduceat(term, edges[:-1], axis=-1) for term in terms))


def _detail(fit: Fit, samples: Samples) -> float:
    """The nugget, discounted where the known noise could be that much larger by chance."""
    nugget = fit.covariance.nugget
    chance = 2 * np.median(samples.noise) * np.sqrt(2 / len(samples.noise))  # two standard errors
    return nugget / (1 + (chance / nugget) ** 2)


def _add_fine_detail(
    mean: Array, variance: Array, nodes: Array, samples: Samples, nugget: float
) -> None:
    """Add the part of the field that neighbors do not share. Only a node's own sample shows it."""
    trust = nugget / (nugget + samples.noise)
    at_samples = (1 - trust) ** 2 * variance[nodes] + trust * samples.noise
    mean[nodes] += trust * (samples.values - mean[nodes])
    variance += nugget
    variance[nodes] = at_samples
