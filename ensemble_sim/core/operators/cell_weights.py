"""Weights that all the nodes of a cell share, so that their signals add up in phase."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection, SharedByCells, float_vector
from ensemble_sim.core.partition import Partition


class CellWeights(Projection):
    """Node i sends column `partition.cell_of[i]` of `by_cell`, times `scale`.

    A product adds up each cell's readings first, so it costs nodes + cells × slots at most.
    """

    def __init__(self, by_cell: Projection, partition: Partition, scale: float) -> None:
        super().__init__(by_cell.slots, len(partition.cell_of))
        self.shared_by_cells = SharedByCells(by_cell, partition, scale)
        self._by_cell, self._partition, self._scale = self.shared_by_cells
        self._cell_of = partition.cell_of
        if by_cell.chip_size:
            self.chip_size = by_cell.chip_size * scale
        elif by_cell.sampled_nodes is not None and (by_cell.active_slots() == 1).all():
            slots = np.flatnonzero(by_cell.sample_scales)
            slot_of = slots[np.argsort(by_cell.sampled_nodes[slots])]
            self.nonzeros = np.arange(self.nodes), slot_of[self._cell_of]

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        sums = (self._partition.sums(values) * self._scale).astype(values.dtype, copy=False)
        return self._by_cell.forward(sums, start, stop)

    def backward(self, samples: Array) -> Array:
        return (self._by_cell.backward(samples) * self._scale)[self._cell_of]

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return (self._by_cell.toarray(start, stop) * self._scale).take(self._cell_of, axis=1)

    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        return self._by_cell.chips(start, stop).take(self._cell_of, axis=1)

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return (self._by_cell.column_energy(start, stop) * self._scale**2)[self._cell_of]

    def column_peak(self) -> Array:
        return (self._by_cell.column_peak() * self._scale**2)[self._cell_of]

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return self._by_cell.active_slots(start, stop)[self._cell_of]

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        cells = self._cell_of[addresses]
        return self._by_cell.forward_until(cells, values * self._scale, start, stops)

    def row_variance(self, node_variance: Array) -> Array | float:
        return self._by_cell.row_variance(self._partition.sums(node_variance) * self._scale**2)

    def gram(self, node_variance: Array | None = None) -> Array:
        partition = self._partition
        totals = partition.counts if node_variance is None else partition.sums(node_variance)
        return self._by_cell.gram(totals * self._scale**2)

    def subset(self, kept: Array) -> "CellWeights":
        return CellWeights(self._by_cell.subset(kept), self._partition, self._scale)
