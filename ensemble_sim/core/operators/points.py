"""Point samples: projections in which each slot holds the reading of one node."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Dense, Projection


class Points(Projection):
    """Point samples: slot j holds the reading of node `indices[j]` alone.

    Parameters
    ----------
    indices : array_like of int, shape (slots,)
        The address of each slot's sender. A node may appear more than once.
    nodes : int
        The number of nodes.
    scales : float, or array_like of shape (slots,)
        What each slot's reading is multiplied by. At 0 the slot is silent.

    Examples
    --------
    >>> Points([2, 0], nodes=3) @ np.array([10.0, 20.0, 30.0])
    array([30., 10.])
    """

    sample_scales: Array

    def __init__(self, indices: Array, nodes: int, scales: Array | float = 1.0) -> None:
        self.indices = self.sampled_nodes = np.array(indices, dtype=np.intp)
        self.sample_scales = np.full(len(self.indices), scales, dtype=np.float64)
        super().__init__(len(self.indices), nodes)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        scaled = values[self.indices[start:stop]] * self.sample_scales[start:stop]
        return scaled.astype(values.dtype, copy=False)

    def backward(self, samples: Array) -> Array:
        sums = np.bincount(self.indices, samples * self.sample_scales, self.nodes)
        return sums.astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        is_sender = np.equal.outer(self.indices[start:stop], np.arange(self.nodes))
        return is_sender * self.sample_scales[start:stop, np.newaxis]

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        senders = self.indices[start:stop][self.sample_scales[start:stop] != 0]
        return np.bincount(senders, minlength=self.nodes)

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        squares = self.sample_scales[start:stop] ** 2
        return np.bincount(self.indices[start:stop], squares, self.nodes).astype(float, copy=False)

    def column_peak(self) -> Array:
        peaks = np.zeros(self.nodes)
        np.maximum.at(peaks, self.indices, self.sample_scales**2)
        return peaks

    def gram(self, node_variance: Array | None = None) -> Array:
        scales = self.sample_scales
        gram = np.equal.outer(self.indices, self.indices) * np.outer(scales, scales)
        return gram if node_variance is None else gram * node_variance[self.indices]

    def row_variance(self, node_variance: Array) -> Array:
        return node_variance[self.indices] * self.sample_scales**2

    def subset(self, kept: Array) -> "Points":
        return Points(self.indices[kept], self.nodes, self.sample_scales[kept])


def projection_of(matrix: Array) -> Projection:
    """A matrix as point samples if each of its rows has a single weight, and else held in full."""
    if np.count_nonzero(matrix) != len(matrix) or not matrix.any(axis=1).all():
        return Dense(matrix)
    rows, indices = np.nonzero(matrix)
    return Points(indices, matrix.shape[1], matrix[rows, indices])
