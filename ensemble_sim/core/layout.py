"""Where the entries of a vector lie in space."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array

MAX_NODES = 2**26


@dataclass(frozen=True, eq=False)
class Layout:
    """A line, a grid, a masked grid or scattered points.

    `positions` is nodes × dimensions, x first. `shape` is the grid's (rows, columns), or (nodes,)
    on a regular line, and None for scattered points. Grid nodes are in row-major order. On a
    masked grid `cells` holds each node's flat index into `shape`, ascending.
    """

    positions: Array
    shape: tuple[int, ...] | None = None
    cells: Array | None = None

    @property
    def nodes(self) -> int:
        return len(self.positions)

    @property
    def is_full_grid(self) -> bool:
        return self.shape is not None and self.cells is None


def grid_positions(shape: tuple[int, ...], spacing: float = 1.0) -> Array:
    """Cell centers in row-major order; x runs along the last axis."""
    return (np.indices(shape)[::-1].reshape(len(shape), -1).T + 0.5) * spacing
