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

    Only the cells that hold nodes count. There are `size` of them, numbered in row-major order.
    `cell_of` is each node's cell, and `counts` is the number of nodes in each cell.
    """

    def __init__(self, layout: Layout, shape: tuple[int, ...]) -> None:
        self.shape, self._layout = shape, layout
        indices = np.minimum(self._places().astype(np.intp), np.array(shape)[:, np.newaxis] - 1)
        self._on_grid = np.ravel_multi_index(tuple(indices), shape)
        ordered = np.sort(self._on_grid)
        self._occupied = ordered[np.diff(ordered, prepend=-1) > 0]
        self.size = len(self._occupied)
        self.is_full = self.size == math.prod(shape)

    @cached_property
    def cell_of(self) -> Array:
        return self._on_grid if self.is_full else self._occupied.searchsorted(self._on_grid)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.cell_of)

    @cached_property
    def cell_layout(self) -> Layout:
        """The cells as the nodes of a grid, which is masked where they are empty."""
        if self.is_full:
            return Layout(grid_positions(self.shape), self.shape)
        centers = np.column_stack([self.means(axis) for axis in self._places()[::-1]])
        return Layout(centers, self.shape, self._occupied)

    def sums(self, values: Array) -> Array:
        """The sum of one value a node over each cell."""
        return np.bincount(self.cell_of, values, self.size)

    def means(self, values: Array) -> Array:
        """The mean of one value a node over each cell."""
        return self.sums(values) / self.counts

    def interpolate(self, means: Array) -> Array:
        """A smooth field at the nodes, which has these means over the cells."""
        # Linear interpolation flattens peaks, so what it loses of each mean is added once more.
        lost = means - self.means(self._interpolation @ means)
        field = self._interpolation @ (means + lost)
        return field + (means - self.means(field))[self.cell_of]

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
        """Nodes × cells: linear between the cells' centers, and level where no cell lies beyond."""
        last = np.array(self.shape)[:, np.newaxis] - 1
        places = np.clip(self._places() - 0.5, 0, last)
        below = places.astype(np.intp)
        steps = np.array(list(itertools.product((0, 1), repeat=len(self.shape))))[..., np.newaxis]
        cells = np.column_stack(
            [np.ravel_multi_index(tuple(below + c), self.shape, mode="clip") for c in steps]
        )
        weights = np.column_stack([(1 - np.abs(places - below - c)).prod(axis=0) for c in steps])
        if not self.is_full:
            on_grid, cells = cells, self._occupied.searchsorted(cells).clip(max=self.size - 1)
            weights *= self._occupied[cells] == on_grid
            weights /= weights.sum(axis=1, keepdims=True)
        starts = np.arange(0, weights.size + 1, len(steps))
        return csr_array((weights.ravel(), cells.ravel(), starts), (len(self.cell_of), self.size))
