"""Weights as they arrive when each node has a known gain of its own."""

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense, Projection, Scaled


def scaled_columns(weights: Projection, gains: Array) -> Projection:
    """`weights` with column i multiplied by `gains[i]`."""
    if (senders := weights.sampled_nodes) is not None:
        return Points(senders, weights.nodes, weights.sample_scales * gains[senders])
    if weights.matrix is not None:
        return Dense(weights.matrix * gains)
    return Scaled(weights, by_node=gains)
