"""A network on a recording: its own nodes, some of its stations, or new nodes on its grid."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import MAX_NODES, Layout
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import random_subset
from ensemble_sim.fields.placement import grid_shape
from ensemble_sim.fields.recorded.cells import CellGrid, Reader
from ensemble_sim.fields.scatter import scattered
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams


@dataclass(frozen=True, eq=False)
class Resampling:
    """The nodes that `network.nodes`, `grid` and `layout` ask for, on the nodes of `source`."""

    source: Layout
    network: Network

    @property
    def keeps_nodes(self) -> bool:
        """Whether the network is the recording's own nodes, so that nothing is resampled."""
        if self.source.shape and self.network.layout != "grid":
            return False
        if self.network.grid and self.source.shape:
            return self.network.grid == self.source.shape
        return self.network.count in (None, self.source.nodes)

    @property
    def is_random(self) -> bool:
        return not self.keeps_nodes and (not self.source.shape or self.network.layout != "grid")

    @property
    def varies(self) -> bool:
        """Whether each trial has a placement of its own."""
        return self.is_random and self.network.placement_seed is None

    @property
    def notes(self) -> list[str]:
        if self.keeps_nodes or self.source.shape:
            return []
        return [f"network.nodes picks at random among the {self.source.nodes:,} stations"]

    def count(self) -> int:
        """The number of nodes. Raises InputError if the network does not fit this recording."""
        source, network = self.source, self.network
        if source.shape is None and network.layout == "clustered":
            raise InputError(
                'network.layout = "clustered" needs a field that can be read anywhere, and this '
                "one is known only at its stations; remove the key, or use a gridded field"
            )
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

    def deploy(self, streams: Streams, center: tuple[float, float]) -> tuple[Deployment, Reader]:
        """One trial's nodes, and the function that reads a recorded snapshot at them."""
        layout, read = self._place(streams)
        return Deployment(layout.positions, layout.shape, layout.cells, fusion_center=center), read

    def _place(self, streams: Streams) -> tuple[Layout, Reader]:
        if self.keeps_nodes:
            return self.source, np.copy
        nodes, grid = self.count(), self._grid
        if self.source.shape is None:
            chosen = random_subset(self.source.nodes, nodes, self.network, streams)
            return Layout(self.source.positions[chosen]), lambda snapshot: snapshot[chosen]
        if self.is_random:
            points = self._scatter(nodes, self.network.placement_generator(streams))
            return Layout(grid.positions(points)), grid.reader(points)
        shape = self.network.grid or self._shape_for(nodes)
        points, cells = (found[:nodes] for found in self._lattice(shape))
        shape = shape[-len(self.source.shape) :]
        layout = Layout(grid.positions(points), shape, None if nodes == math.prod(shape) else cells)
        return layout, grid.reader(points)

    @cached_property
    def _grid(self) -> CellGrid:
        return CellGrid(self.source)

    @property
    def _unmasked_share(self) -> float:
        return self.source.nodes / math.prod(self._grid.shape)

    def _lattice(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """The unmasked points of a lattice, and their flat indices into it."""
        axes = []
        for count, cells in zip(shape, self._grid.shape, strict=True):
            margin = max((cells / count - 1) / 2, 0.0)
            axes.append(np.linspace(margin, cells - 1 - margin, count))
        rows, columns = (np.rint(axis).astype(np.intp) for axis in axes)
        unmasked = np.flatnonzero((self._grid.node_at >= 0)[rows][:, columns])
        return np.c_[axes[0][unmasked // shape[1]], axes[1][unmasked % shape[1]]], unmasked

    def _shape_for(self, nodes: int) -> tuple[int, ...]:
        """A lattice of nearly square cells, with `nodes` unmasked points or a few more."""
        if min(self._grid.shape) == 1:
            aspect = math.inf if self._grid.shape[0] == 1 else 0.0
        else:
            height, width = self._grid.cell_sizes * self._grid.shape
            aspect = (
                width / height if width and height else self._grid.shape[1] / self._grid.shape[0]
            )
        aspect = min(max(aspect, 1e-9), 1e9)
        if self.source.cells is None:
            return grid_shape(nodes, aspect)
        size = nodes / self._unmasked_share
        rows = max(1, round(min(math.sqrt(size / aspect), size)))
        shape = [rows, math.ceil(size / rows)]
        while (found := len(self._lattice(tuple(shape))[1])) < nodes:
            # Grow the longer side, since that adds the fewest points and so overshoots least.
            axis = int(shape[1] >= shape[0] and self._grid.shape[1] > 1)
            # Far too few points mean that the lattice misses the unmasked cells, so grow both.
            if found < nodes / 2 and min(self._grid.shape) > 1:
                shape[1 - axis] += 1
            shape[axis] += max(1, round(shape[axis] * (1 - found / nodes) / 4))
        return tuple(shape)

    def _scatter(self, nodes: int, random: np.random.Generator) -> Array:
        """Random points on the unmasked cells. On a line they are sorted."""
        grid = self._grid
        cells, is_open = np.argwhere(grid.node_at >= 0), np.array(grid.shape) > 1

        def uniform(count: int) -> Array:
            points = np.empty((0, 2))
            while len(points) < count:
                chosen = cells[random.integers(len(cells), size=count)]
                # Stay just inside the cell, so that rounding a point gives that cell back.
                drawn = chosen + (random.random((count, 2)) - 0.5) * 0.999999 * is_open
                points = np.r_[points, drawn[grid.holds(drawn)]]
            return points[:count]

        sizes = grid.cell_sizes if grid.cell_sizes.all() else np.ones(2)
        longer_side = (sizes * grid.shape).max() / sizes * is_open
        points = scattered(self.network, nodes, random, uniform, grid.holds, longer_side)
        return points if is_open[0] else np.sort(points, axis=0)
