"""Quadrature: two rows of weights in each slot, as the two parts of one complex weight."""

import math
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.cell_weights import CellWeights
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.sparse_rows import SparseRows
from ensemble_sim.core.operators.spliced import Spliced


def paired(rows: Projection) -> Projection:
    """The weights w_2j + i·w_(2j+1) of each slot j. An odd last row has its slot to itself.

    `forward` takes real values and gives complex sums, and `backward` is its transpose, which
    takes complex samples and gives real values. Squares are those of the magnitudes.
    """
    if cells := rows.shared_by_cells:
        pairs = CellWeights(paired(cells.by_cell), cells.partition, cells.scale)
        if rows.nonzeros:  # each node has one row
            pairs.nonzeros = rows.nonzeros[0], rows.nonzeros[1] // 2
        return pairs
    if isinstance(rows, Spliced) and not rows.chip_size:
        return Spliced([paired(part) for part in rows.parts], rows.choice)
    if (sparse := SparseRows.of(rows)) is None:
        return _Paired(rows)
    real, imaginary = sparse.rows[::2], sparse.rows[1::2]
    imaginary.resize(real.shape)
    return SparseRows(real + 1j * imaginary)


def in_pairs(by_row: Array) -> Array:
    """Rows 2j and 2j + 1 of an array as one complex row."""
    pairs = by_row[::2] + 0j
    pairs.imag[: len(by_row) // 2] = by_row[1::2]
    return pairs


def in_parts(samples: Array) -> Array:
    """Samples of any shape as one real vector, with the two parts of a complex one side by side."""
    return np.ravel(samples).view(samples.real.dtype)


class _Paired(Projection):
    def __init__(self, rows: Projection) -> None:
        super().__init__((rows.slots + 1) // 2, rows.nodes)
        self._rows = rows
        if rows.chip_size and rows.slots % 2 == 0:
            self.chip_size = rows.chip_size * math.sqrt(2)

    def _run(self, start: int = 0, stop: int | None = None) -> tuple[int, int]:
        run = self.run(start, stop)
        return 2 * run.start, min(2 * run.stop, self._rows.slots)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return in_pairs(self._rows.forward(values, *self._run(start, stop)))

    def backward(self, samples: Array) -> Array:
        return self._rows.backward(in_parts(samples)[: self._rows.slots])

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return in_pairs(self._rows.toarray(*self._run(start, stop)))

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        stops = np.minimum(2 * stops, self._rows.slots)
        return in_pairs(self._rows.forward_until(addresses, values, 2 * start, stops))

    def row_variance(self, node_variance: Array) -> Array:
        pairs = in_pairs(np.full(self._rows.slots, self._rows.row_variance(node_variance)))
        return pairs.real + pairs.imag

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return self._rows.column_energy(*self._run(start, stop))

    def column_peak(self) -> Array:
        return self._peaks.copy()

    @cached_property
    def _peaks(self) -> Array:
        if self._rows.chip_size:
            return self._rows.column_peak() * min(self._rows.slots, 2)
        return super().column_peak()

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        first, last = self._run(start, stop)
        rows = self._rows.active_slots(first, last)
        if np.all((rows <= 1) | (rows == last - first)):
            return (rows + 1) // 2
        return super().active_slots(start, stop)
