"""Weights as they arrive when each node has a known gain of its own."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import ScaledPoints
from ensemble_sim.core.operators.projection import Dense, Projection, float_vector


def scaled_columns(weights: Projection, gains: Array) -> Projection:
    """`weights` with column i multiplied by `gains[i]`."""
    if (senders := weights.sampled_nodes) is not None:
        return ScaledPoints(senders, weights.nodes, weights.sample_scales * gains[senders])
    if weights.matrix is not None:
        return Dense(weights.matrix * gains)
    return _ScaledColumns(weights, gains)


class _ScaledColumns(Projection):
    def __init__(self, weights: Projection, gains: Array) -> None:
        super().__init__(*weights.shape)
        self._weights, self._gains = self.before_gains = weights, gains

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        return self._weights.forward(values * self._gains.astype(values.dtype), start, stop)

    def backward(self, samples: Array) -> Array:
        spread = self._weights.backward(samples)
        return spread * self._gains.astype(spread.dtype)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self._weights.toarray(start, stop) * self._gains

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return self._weights.column_energy(start, stop) * self._gains**2

    def column_peak(self) -> Array:
        return self._weights.column_peak() * self._gains**2

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return self._weights.active_slots(start, stop) * (self._gains != 0)

    def row_variance(self, node_variance: Array) -> Array | float:
        return self._weights.row_variance(node_variance * np.square(self._gains))
