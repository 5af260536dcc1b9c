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
from ensemble_sim.recovery.kriging.covariance import Samples
from ensemble_sim.recovery.kriging.covariance_fit import fit_covariance
from ensemble_sim.recovery.kriging.local_scale import find_local_scale
from ensemble_sim.recovery.kriging.neighborhoods import MOST_NEIGHBORS, Neighborhoods
from ensemble_sim.recovery.steps import reduce_solve_lift

_NEEDS_POINTS = (
    'decoder "kriging" interpolates point samples, and these slots hold sums over nodes; '
    'use the decoder "auto", or a scheme such as "points"'
)


class Kriging(DecoderSettings):
    """Gaussian-process interpolation of point samples, with error bars.

    The kernel's family, range, anisotropy and nugget are fitted by maximum likelihood. Where the
    noise is known the nugget is fine detail of the field; where it is not, the nugget is the noise.

    In a simulation, fewer than 40 samples get the estimate `few slots` instead, unless you set
    `kernel` or `neighbors`.

    The error bars take the fitted covariance as exact, so they are too wide where the field is calm
    and too narrow at its edges and peaks. If the noise is unknown, a lone spike is taken for noise,
    and left out of both the estimate and the bars. A radial basis function that is tuned on the
    truth can do better on a smooth line with jumps, on a bump that only one or two samples touch,
    and on a narrow peak whose surroundings are not flat.
    """

    kind: Literal["kriging"] = "kriging"
    kernel: Literal["auto", "exponential", "matern32", "matern52", "multiquadric", "gaussian"] = (
        setting("auto", "The covariance's family; auto takes the likeliest.")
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

    def __call__(self, observation: Observation, /) -> Estimate:
        if observation.projections.sampled_nodes is None:
            raise InputError(_NEEDS_POINTS)
        is_tuned = self.kernel != "auto" or self.neighbors is not None
        return reduce_solve_lift(observation, self.interpolate, always=is_tuned)

    def interpolate(self, observation: Observation) -> Estimate:
        """The posterior from samples of distinct nodes, however faint the field is."""
        heard, values = observation.projections.sampled_nodes, observation.centered
        assert heard is not None
        if not observation.projections.slots:
            return Estimate(observation.offset.astype(float), chosen="kriging")
        noise = observation.noise.by_sample(observation.projections)
        level, level_variance = _level(values, noise)
        scale = np.sqrt(np.mean((values - level) ** 2))
        if scale <= 1e-14 * abs(level):
            # One sample says nothing of how far other nodes may lie from it.
            std = np.full(observation.layout.nodes, np.sqrt(level_variance))
            return Estimate(observation.offset + level, std if len(heard) > 1 else None, "kriging")

        positions = _spanned_axes(observation.layout.positions)
        size = np.full(observation.layout.nodes, scale)
        if local_scale := find_local_scale(positions, heard, values, noise):
            level, size = local_scale.floor, local_scale.size
            size = size * np.sqrt(np.mean(((values - level) / size[heard]) ** 2))
        unit = size[heard]
        samples = Samples(positions[:, heard], (values - level) / unit, noise / unit**2)
        noise_is_known = observation.noise.node_is_known and observation.noise.slot_is_known
        family = None if self.kernel == "auto" else self.kernel
        covariance = fit_covariance(samples, family, narrow=local_scale is not None)
        neighborhoods = Neighborhoods(covariance, samples, positions)
        neighbors = self.neighbors or neighborhoods.enough_neighbors()
        mean, variance = neighborhoods.posterior(neighbors)
        # The level's own error shows as far as the samples leave a node undecided.
        variance *= 1 + level_variance / scale**2 / covariance.variance
        if noise_is_known:
            _add_fine_detail(mean, variance, heard, samples, covariance.nugget)
        return Estimate(
            observation.offset + level + size * mean,
            size * np.sqrt(variance),
            f"kriging ({covariance.family})",
            details={"kriging_range": covariance.range, "kriging_neighbors": neighbors},
        )


def _level(values: Array, noise: Array) -> tuple[float, float]:
    """The samples' mean, trusting very noisy ones less, and the noise variance on it."""
    spread = noise + 1.5 * np.median(np.abs(values - np.median(values))) ** 2
    weights = spread.min() / spread if spread.all() else np.ones(len(values))
    weights /= weights.sum()
    return float(values[0] + weights @ (values - values[0])), float(weights**2 @ noise)


def _spanned_axes(positions: Array) -> Array:
    """Dimensions × nodes, from the lowest corner, without the axes along which no node differs."""
    axes = np.array(positions.T, dtype=float, order="C")
    axes -= axes.min(axis=1, keepdims=True)
    return axes[axes.any(axis=1)] if axes.any() else axes[:1]


def _add_fine_detail(
    mean: Array, variance: Array, nodes: Array, samples: Samples, nugget: float
) -> None:
    """Add the part of the field that neighbors do not share. Only a node's own sample shows it."""
    # The nugget is discounted where the known noise could be that much larger by chance.
    chance = 2 * np.median(samples.noise) * np.sqrt(2 / len(samples.noise))  # two standard errors
    nugget /= 1 + (chance / nugget) ** 2
    trust = nugget / (nugget + samples.noise)
    at_samples = (1 - trust) ** 2 * variance[nodes] + trust * samples.noise
    mean[nodes] += trust * (samples.values - mean[nodes])
    variance += nugget
    variance[nodes] = at_samples
