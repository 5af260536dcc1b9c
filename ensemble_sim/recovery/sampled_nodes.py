"""Point samples, gathered by node."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.model.observation import Observation


@dataclass(frozen=True, eq=False)
class SampledNodes:
    """Each node that was heard, its centered value, and the noise variance known to be on it."""

    nodes: Array
    values: Array
    noise: Array


def gather_by_node(observation: Observation, points: Points) -> SampledNodes:
    """Average repeats by precision. That lowers the channel's noise, but not the sensor's."""
    nodes, place = np.unique(points.indices, return_inverse=True)
    channel = _each(observation.channel_noise_variance, points.slots)
    least = np.full(len(nodes), np.inf)
    np.minimum.at(least, place, channel)
    weights = np.divide(least[place], channel, out=np.ones(points.slots), where=channel > 0)
    totals = np.bincount(place, weights)
    values = np.bincount(place, weights * observation.centered) / totals
    sensor = _each(observation.sensor_noise_variance, points.nodes)[nodes]
    return SampledNodes(nodes, values, sensor + least / totals)


def _each(variance: float | Array | None, count: int) -> Array:
    return np.broadcast_to(np.asarray(0.0 if variance is None else variance, float), count)
