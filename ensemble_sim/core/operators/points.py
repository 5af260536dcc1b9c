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

    Examples
    --------
    >>> Points([2, 0], nodes=3) @ np.array([10.0, 20.0, 30.0])
    array([30., 10.])
    """

    def __init__(self, indices: Array, nodes: int) -> None:
        self.indices = self.sampled_nodes = np.asarray(indices, dtype=np.intp)
        super().__init__(len(self.indices), nodes)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return values[self.indices[start:stop]]

    def backward(self, samples: Array) -> Array:
        return np.bincount(self.indices, samples, self.nodes).astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return np.equal.outer(self.indices[start:stop], np.arange(self.nodes)).astype(np.float64)

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return np.bincount(self.indices[start:stop], minlength=self.nodes)

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return self.active_slots(start, stop).astype(np.float64)

    def column_peak(self) -> Array:
        return np.minimum(self.column_energy(), 1.0)

    def gram(self, node_variance: Array | None = None) -> Array:
        same_node = np.equal.outer(self.indices, self.indices).astype(np.float64)
        return same_node if node_variance is None else same_node * node_variance[self.indices]

    def row_variance(self, node_variance: Array) -> Array:
        return node_variance[self.indices]

    def subset(self, kept: Array) -> "Points":
        return Points(self.indices[kept], self.nodes)


class ScaledPoints(Points):
    """Point samples in which slot j holds `scales[j]` times its node's reading."""

    sample_scales: Array

    def __init__(self, indices: Array, nodes: int, scales: Array) -> None:
        super().__init__(indices, nodes)
        self.sample_scales = scales

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        scaled = super().forward(values, start, stop) * self.sample_scales[start:stop]
        return scaled.astype(values.dtype, copy=False)

    def backward(self, samples: Array) -> Array:
        return super().backward(samples * self.sample_scales).astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return super().toarray(start, stop) * self.sample_scales[start:stop, np.newaxis]

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        squares = self.sample_scales[start:stop] ** 2
        return np.bincount(self.indices[start:stop], squares, self.nodes)

    def column_peak(self) -> Array:
        peaks = np.zeros(self.nodes)
        np.maximum.at(peaks, self.indices, self.sample_scales**2)
        return peaks

    def gram(self, node_variance: Array | None = None) -> Array:
        return super().gram(node_variance) * np.outer(self.sample_scales, self.sample_scales)

    def row_variance(self, node_variance: Array) -> Array:
        return super().row_variance(node_variance) * self.sample_scales**2

    def subset(self, kept: Array) -> "ScaledPoints":
        return ScaledPoints(self.indices[kept], self.nodes, self.sample_scales[kept])


def projection_of(matrix: Array) -> Projection:
    """A matrix as point samples if each of its rows has a single weight, and else held in full."""
    if np.count_nonzero(matrix) != len(matrix) or not matrix.any(axis=1).all():
        return Dense(matrix)
    rows, indices = np.nonzero(matrix)
    scales, nodes = matrix[rows, indices], matrix.shape[1]
    return Points(indices, nodes) if (scales == 1).all() else ScaledPoints(indices, nodes, scales)
