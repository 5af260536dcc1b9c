"""The covariance of the noise on an observation's samples."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.observation import Observation


def noise_covariance(observation: Observation) -> Array:
    """P·diag(sensor)·Pᵀ + diag(channel), slots × slots. Unknown noise counts as none."""
    return sample_covariance(
        observation.projections,
        known_or_zero(observation.sensor_noise_variance),
        known_or_zero(observation.channel_noise_variance),
    )


def sample_covariance(
    projections: Projection, by_node: float | Array, by_slot: float | Array
) -> Array:
    """The covariance that independent errors at the nodes and in the slots give the samples."""
    by_node = np.broadcast_to(by_node, projections.nodes)
    if not by_node.any():
        covariance = np.zeros((projections.slots, projections.slots))
    elif isinstance(projections, Points):
        covariance = projections.gram() * by_node[projections.indices]
    elif np.ptp(by_node) == 0:
        covariance = projections.gram() * by_node[0]
    else:
        scaled = projections.toarray() * np.sqrt(by_node)
        covariance = scaled @ scaled.T
    covariance[np.diag_indices_from(covariance)] += by_slot
    return covariance


def known_or_zero(variance: float | Array | None) -> float | Array:
    return 0.0 if variance is None else variance
