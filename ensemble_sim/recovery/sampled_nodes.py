"""Point samples, gathered by node."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation


@dataclass(frozen=True, eq=False)
class SampledNodes:
    """Each node that was heard, its centered value, and the noise variance known to be on it."""

    nodes: Array
    values: Array
    noise: Array


def gather_by_node(observation: Observation, senders: Array) -> SampledNodes:
    """Average repeats by precision. That lowers the channel's noise, but not the sensor's."""
    nodes, place = np.unique(senders, return_inverse=True)
    channel = np.broadcast_to(observation.noise.by_slot, len(senders))
    least = np.full(len(nodes), np.inf)
    np.minimum.at(least, place, channel)
    weights = np.divide(least[place], channel, out=np.ones(len(senders)), where=channel > 0)
    totals = np.bincount(place, weights)
    values = np.bincount(place, weights * observation.centered) / totals
    sensor = np.broadcast_to(observation.noise.by_node, observation.layout.nodes)[nodes]
    return SampledNodes(nodes, values, sensor + least / totals)
