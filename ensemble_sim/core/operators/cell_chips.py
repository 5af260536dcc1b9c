"""Chips that all the nodes of a cell share, so that their signals add up in phase."""

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.chips import Chips
from ensemble_sim.core.operators.projection import SharedByCells, float_vector
from ensemble_sim.core.partition import Partition


class CellChips(Chips):
    """Node i sends the chips of column `partition.cell_of[i]` of `by_cell`, at the size 1/√nodes.

    A product adds up each cell's readings first, so it costs nodes + cells × slots.
    """

    def __init__(self, by_cell: Chips, partition: Partition) -> None:
        super().__init__(by_cell.seed, len(partition.cell_of), by_cell.slots)
        self.shared_by_cells = SharedByCells(by_cell, partition)
        self._by_cell, self._partition = by_cell, partition
        self._scale = self.chip_size / by_cell.chip_size

    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        return self._by_cell.chips(start, stop).take(self._partition.cell_of, axis=1)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        sums = (self._partition.sums(values) * self._scale).astype(values.dtype, copy=False)
        return self._by_cell.forward(sums, start, stop)

    def backward(self, samples: Array) -> Array:
        return (self._by_cell.backward(samples) * self._scale)[self._partition.cell_of]

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        cells = self._partition.cell_of[addresses]
        return self._by_cell.forward_until(cells, values * self._scale, start, stops)

    def gram(self, node_variance: Array | None = None) -> Array:
        partition = self._partition
        totals = partition.counts if node_variance is None else partition.sums(node_variance)
        return self._by_cell.gram(totals * self._scale**2)
