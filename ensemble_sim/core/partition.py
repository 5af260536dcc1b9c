"""Cutting the area of a deployment into a grid of equal cells.

A node finds its cell from its own position, the area's corners and the number of cells along each
side. It needs to know nothing of the other nodes.
"""

import itertools
import math
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ensemble_sim.core.arrays import Array, corners, extents
from ensemble_sim.core.layout import Layout, grid_positions


def area_sides(layout: Layout) -> Array:
    """The sides of the area, as (height, width) or (length,), in the unit of the positions.

    On a grid they count rows and columns, so that cells follow the grid however it is projected.
    """
    if layout.shape is not None:
        return np.array(layout.shape, float)
    return extents(layout.positions)[::-1]


class Partition:
    """The nodes of `layout` in a grid of cells, whose `shape` is (rows, columns) or (cells,).

    Cells are numbered in row-major order, empty ones included. `cell_of` is each node's cell, and
    `counts` is the number of nodes in each cell.
    """

    def __init__(self, layout: Layout, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, math.prod(shape)
        self._layout = layout
        indices = np.minimum(self._places().astype(np.intp), np.array(shape)[:, np.newaxis] - 1)
        self.cell_of: Array = np.ravel_multi_index(tuple(indices), shape)
        self.counts = np.bincount(self.cell_of, minlength=self.size)

    @cached_property
    def cell_layout(self) -> Layout:
        """The cells as the nodes of a full grid."""
        return Layout(grid_positions(self.shape), self.shape)

    def sums(self, values: Array) -> Array:
        """The sum of one value a node over each cell."""
        return np.bincount(self.cell_of, values, self.size)

    def means(self, values: Array) -> Array:
        """The mean of one value a node over each cell. An empty cell gets the overall mean."""
        overall = np.full(self.size, values.mean())
        return np.divide(self.sums(values), self.counts, out=overall, where=self.counts > 0)

    def interpolate(self, means: Array) -> Array:
        """A continuous field at the nodes, whose means over the cells are close to `means`."""
        # Linear interpolation flattens peaks, so what it loses of each mean is added once more.
        lost = (means - self.means(self._interpolation @ means)) * (self.counts > 0)
        return self._interpolation @ (means + lost)

    def _places(self) -> Array:
        """Each node's coordinates in cells, as axes × nodes, from the area's first corner."""
        layout, sides = self._layout, area_sides(self._layout)
        if layout.shape is None:
            places = (layout.positions - corners(layout.positions)[0]).T[::-1]
        else:
            flat = np.arange(layout.nodes) if layout.cells is None else layout.cells
            places = np.array(np.unravel_index(flat, layout.shape)) + 0.5
        return places * (self.shape / np.where(sides > 0, sides, 1.0))[:, np.newaxis]

    @cached_property
    def _interpolation(self) -> csr_array:
        """Nodes × cells: linear between the cells' centers, and level beyond the outer ones."""
        last = np.array(self.shape)[:, np.newaxis] - 1
        places = np.clip(self._places() - 0.5, 0, last)
        below = places.astype(np.intp)
        steps = np.array(list(itertools.product((0, 1), repeat=len(self.shape))))[..., np.newaxis]
        cells = [np.ravel_multi_index(tuple(below + c), self.shape, mode="clip") for c in steps]
        weights = [(1 - np.abs(places - below - c)).prod(axis=0) for c in steps]
        starts = np.arange(0, len(steps) * len(self.cell_of) + 1, len(steps))
        return csr_array(
            (np.column_stack(weights).ravel(), np.column_stack(cells).ravel(), starts),
            shape=(len(self.cell_of), self.size),
        )
