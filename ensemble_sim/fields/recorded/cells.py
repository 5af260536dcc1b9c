"""The cells of a gridded recording: where they lie, and reading the field between them.

A point on the grid is a fractional (row, column) index. It lies within the outermost cell centers,
and its nearest cell is not masked.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout

Reader = Callable[[Array], Array]  # from a recorded snapshot to a new array, one value a node

# A place belongs to a cell up to this many steps from its center. It is over a half because the
# steps of a curved or uneven grid differ from one side of a cell to the other.
_CELL_REACH = 0.6


@dataclass(frozen=True, eq=False)
class CellGrid:
    source: Layout

    @property
    def shape(self) -> tuple[int, ...]:
        """A line counts as one row."""
        return (1, *(self.source.shape or ()))[-2:]

    @cached_property
    def cell_sizes(self) -> Array:
        """The mean distance from one row to the next, and from one column to the next."""
        return np.linalg.norm(self._steps, axis=2).mean(axis=1)

    def holds(self, points: Array) -> Array:
        """Which of any fractional indices are points of the grid."""
        last = np.array(self.shape) - 1
        inside = ((points >= 0) & (points <= last)).all(axis=1)
        return inside & (self._nearest(np.clip(points, 0, last)) >= 0)

    def locate(self, places: Array) -> tuple[Array, Array]:
        """The point nearest to each place, and whether the place lies in an unmasked cell."""
        from scipy.spatial import KDTree

        nearest = KDTree(self.source.positions).query(places)[1]
        steps = self._steps[:, nearest].transpose(1, 2, 0)
        away = places - self.source.positions[nearest]
        moves = np.einsum("nad,nd->na", np.linalg.pinv(steps), away)
        # A grid of one row cannot explain a move across that row.
        across = np.linalg.norm(away - np.einsum("nda,na->nd", steps, moves), axis=1)
        found = (np.abs(moves) <= _CELL_REACH).all(axis=1)
        found &= across <= _CELL_REACH * self.cell_sizes.max()
        points = np.argwhere(self.node_at >= 0)[nearest] + np.clip(moves, -0.499999, 0.499999)
        return np.clip(points, 0, np.array(self.shape) - 1), found

    @cached_property
    def node_at(self) -> Array:
        """Each cell's node in the recording, or −1 where it is masked, as rows × columns."""
        nodes = np.full(math.prod(self.shape), -1)
        cells = slice(None) if self.source.cells is None else self.source.cells
        nodes[cells] = np.arange(self.source.nodes)
        return nodes.reshape(self.shape)

    def _nearest(self, points: Array) -> Array:
        return self.node_at[tuple(np.rint(points).astype(np.intp).T)]

    @cached_property
    def _steps(self) -> Array:
        """The displacement from each cell to the next, in meters: 2 axes × nodes × dimensions.

        Of the steps ahead and behind, the shorter is used, since the other may cross a map's seam.
        A cell with no neighbor along an axis gets the median step.
        """
        positions = np.vstack(
            [self.source.positions, np.full(self.source.positions.shape[1], np.nan)]
        )
        padded = np.pad(self.node_at, 1, constant_values=-1)
        rows, columns = np.nonzero(padded >= 0)
        steps = []
        for down, across in ((1, 0), (0, 1)):
            ahead = positions[padded[rows + down, columns + across]] - positions[:-1]
            behind = positions[:-1] - positions[padded[rows - down, columns - across]]
            lengths = [
                np.nan_to_num(np.square(side).sum(axis=1), nan=np.inf) for side in (ahead, behind)
            ]
            step = np.where((lengths[0] <= lengths[1])[:, None], ahead, behind)
            isolated = np.isnan(step[:, 0])
            step[isolated] = 0.0 if isolated.all() else np.median(step[~isolated], axis=0)
            steps.append(step)
        return np.array(steps)

    def positions(self, points: Array) -> Array:
        nearest = self._nearest(points)
        moves = np.einsum("na,and->nd", points - np.rint(points), self._steps[:, nearest])
        return self.source.positions[nearest] + moves

    def reader(self, points: Array) -> Reader:
        """Bilinear interpolation over those of the four nearest cells that have a reading.

        A point has a gap wherever its nearest cell has one.
        """
        nearest = self._nearest(points)
        below = np.floor(points).astype(np.intp)
        corners, weights = [], []
        for corner in itertools.product((0, 1), repeat=2):
            cell = np.minimum(below + corner, np.array(self.shape) - 1)
            node = self.node_at[tuple(cell.T)]
            corners.append(node)
            weights.append((1 - np.abs(points - below - corner)).prod(axis=1) * (node >= 0))
        corner_nodes, shares = np.array(corners), np.array(weights)
        shares /= shares.sum(axis=0)

        def read(snapshot: Array) -> Array:
            values = np.einsum("cn,cn->n", snapshot[corner_nodes], shares)
            if (near_gaps := np.flatnonzero(np.isnan(values))).size:
                near_gaps = near_gaps[~np.isnan(snapshot[nearest[near_gaps]])]
                near = snapshot[corner_nodes[:, near_gaps]]
                usable = shares[:, near_gaps] * ~np.isnan(near)
                values[near_gaps] = np.nansum(near * usable, axis=0) / usable.sum(axis=0)
            return values

        return read
