"""Placing a scenario's network on a recorded field, and reading the field at its nodes.

There are three cases. The network keeps the recording's own nodes; or it takes a random subset of
the recording's stations; or it puts new nodes on the recording's grid, in a lattice or at random,
and reads them by bilinear interpolation.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import MAX_NODES, Layout
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import grid_shape
from ensemble_sim.model.streams import Streams

# Turns a recorded snapshot into a new array, with one value for each node of the network.
Reader = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Resampling:
    """How `network` is laid on a recording whose nodes are `source`.

    On a grid, a new node is a "point": a fractional (row, column) index. Points lie within the
    outermost cell centers, and the cell nearest to each is not masked.
    """

    source: Layout
    network: Network

    @property
    def keeps_nodes(self) -> bool:
        """Whether the network is just the recording's own nodes."""
        if self.source.shape and self.network.layout == "random":
            return False
        if self.network.grid and self.source.shape:
            return self.network.grid == self.source.shape
        return self.network.count in (None, self.source.nodes)

    @property
    def is_random(self) -> bool:
        """Whether the nodes are drawn at random, and so depend on the trial."""
        return not self.keeps_nodes and (not self.source.shape or self.network.layout == "random")

    @property
    def varies(self) -> bool:
        """Whether each trial has a placement of its own."""
        return self.is_random and self.network.placement_seed is None

    def count(self) -> int:
        """The number of nodes. Raises InputError if the network does not fit this recording."""
        source, network = self.source, self.network
        if self.keeps_nodes:
            return source.nodes
        if network.grid and len(source.shape or ()) != 2:
            raise InputError("this field is not on a grid of rows and columns; remove network.grid")
        nodes = network.count or source.nodes
        if source.shape is None and nodes > source.nodes:
            raise InputError(
                f"network.nodes = {nodes:,}, but the field has {source.nodes:,} stations, and "
                "only a gridded field can be resampled; remove network.nodes, or lower it"
            )
        if source.cells is None:
            return nodes
        if nodes > 4 * MAX_NODES * self._unmasked_share:
            raise InputError(
                f"{nodes:,} nodes are too many for so sparse a mask; lower network.nodes"
            )
        if (
            network.grid
            and network.layout == "grid"
            and not (nodes := len(self._lattice(network.grid)[1]))
        ):
            raise InputError("every node of network.grid falls on a masked cell; make it finer")
        return nodes

    def place(self, streams: Streams) -> tuple[Layout, Reader]:
        """The nodes' layout in this trial, and the function that reads a snapshot at them."""
        if self.keeps_nodes:
            return self.source, np.copy
        nodes, random = self.count(), self.network.placement_generator(streams)
        if self.source.shape is None:
            # Take the start of one random order, so that a sweep over the number of nodes only ever
            # adds stations.
            chosen = np.sort(random.permutation(self.source.nodes)[:nodes])
            return Layout(self.source.positions[chosen]), lambda snapshot: snapshot[chosen]
        if self.is_random:
            points = self._scatter(nodes, random)
            return Layout(self._positions(points)), self._interpolator(points)
        shape = self.network.grid or self._shape_for(nodes)
        points, cells = (found[:nodes] for found in self._lattice(shape))
        shape = shape[-len(self.source.shape) :]
        layout = Layout(
            self._positions(points), shape, None if nodes == math.prod(shape) else cells
        )
        return layout, self._interpolator(points)

    @property
    def _shape(self) -> tuple[int, ...]:
        """The recording's (rows, columns). A line counts as one row."""
        return (1, *(self.source.shape or ()))[-2:]

    @property
    def _unmasked_share(self) -> float:
        return self.source.nodes / math.prod(self._shape)

    @cached_property
    def _node_at(self) -> Array:
        """Each cell's node in the recording, or −1 where it is masked, as rows × columns."""
        nodes = np.full(math.prod(self._shape), -1)
        cells = slice(None) if self.source.cells is None else self.source.cells
        nodes[cells] = np.arange(self.source.nodes)
        return nodes.reshape(self._shape)

    def _nearest(self, points: Array) -> Array:
        return self._node_at[tuple(np.rint(points).astype(np.intp).T)]

    def _lattice(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The unmasked points of a lattice, and their flat indices into it."""
        axes = []
        for count, cells in zip(shape, self._shape, strict=True):
            margin = max((cells / count - 1) / 2, 0.0)
            axes.append(np.linspace(margin, cells - 1 - margin, count))
        rows, columns = (np.rint(axis).astype(np.intp) for axis in axes)
        unmasked = np.flatnonzero((self._node_at >= 0)[rows][:, columns])
        return np.c_[axes[0][unmasked // shape[1]], axes[1][unmasked % shape[1]]], unmasked

    def _shape_for(self, nodes: int) -> tuple[int, ...]:
        """A lattice of nearly square cells, with `nodes` unmasked points or a few more."""
        if min(self._shape) == 1:
            aspect = math.inf if self._shape[0] == 1 else 0.0
        else:
            height, width = np.linalg.norm(self._cell_steps, axis=2).mean(axis=1) * self._shape
            aspect = width / height if width and height else self._shape[1] / self._shape[0]
        aspect = min(max(aspect, 1e-9), 1e9)
        if self.source.cells is None:
            return grid_shape(nodes, aspect)
        size = nodes / self._unmasked_share
        rows = max(1, round(min(math.sqrt(size / aspect), size)))
        shape = [rows, math.ceil(size / rows)]
        while (found := len(self._lattice(tuple(shape))[1])) < nodes:
            # Grow the longer side, since that adds the fewest points and so overshoots least.
            axis = int(shape[1] >= shape[0] and self._shape[1] > 1)
            # Far too few points mean that the lattice misses the unmasked cells, so grow both.
            if found < nodes / 2 and min(self._shape) > 1:
                shape[1 - axis] += 1
            shape[axis] += max(1, round(shape[axis] * (1 - found / nodes) / 4))
        return tuple(shape)

    def _scatter(self, nodes: int, random: np.random.Generator) -> Array:
        """Points drawn uniformly over the unmasked cells. On a line they are sorted."""
        cells = np.argwhere(self._node_at >= 0)
        last = np.array(self._shape) - 1
        points = np.empty((0, 2))
        while len(points) < nodes:
            drawn = cells[random.integers(len(cells), size=nodes)]
            # Stay just inside the cell, so that rounding a point gives that cell back.
            drawn = drawn + (random.random((nodes, 2)) - 0.5) * 0.999999 * (last > 0)
            points = np.r_[points, drawn[((drawn >= 0) & (drawn <= last)).all(axis=1)]]
        return points[:nodes] if last[0] else np.sort(points[:nodes], axis=0)

    @cached_property
    def _cell_steps(self) -> Array:
        """The displacement from each cell to the next, in meters: 2 axes × nodes × dimensions.

        Of the steps ahead and behind, the shorter is used, since the other may cross a map's seam.
        A cell with no neighbor along an axis gets the median step.
        """
        positions = np.vstack(
            [self.source.positions, np.full(self.source.positions.shape[1], np.nan)]
        )
        padded = np.pad(self._node_at, 1, constant_values=-1)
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

    def _positions(self, points: Array) -> Array:
        nearest = self._nearest(points)
        moves = np.einsum("na,and->nd", points - np.rint(points), self._cell_steps[:, nearest])
        return self.source.positions[nearest] + moves

    def _interpolator(self, points: Array) -> Reader:
        """Bilinear interpolation over those of the four nearest cells that have a reading.

        A point has a gap wherever its nearest cell has one.
        """
        nearest = self._nearest(points)
        below = np.floor(points).astype(np.intp)
        corners, weights = [], []
        for corner in itertools.product((0, 1), repeat=2):
            cell = np.minimum(below + corner, np.array(self._shape) - 1)
            node = self._node_at[tuple(cell.T)]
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
