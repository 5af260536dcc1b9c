"""Placing nodes on a line or over an area, for a field that can be computed anywhere."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array, corners
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import NodeTable, node_table
from ensemble_sim.fields.scatter import scattered
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams

# How much longer than wide a cell may be for the sake of a full grid. More gives a full grid for
# more node counts, and samples the two axes less alike.
_MOST_STRETCH = 2.0


@dataclass(frozen=True)
class Site:
    """A line or a rectangle, and the nodes to be placed in it. Lengths are in meters, x first."""

    network: Network
    nodes: int
    extent: tuple[float, ...]
    corner: Array | float = 0.0  # the lowest x and y
    table: NodeTable | None = None  # the user's own positions

    @classmethod
    def line(cls, network: Network, kind: str) -> "Site":
        if network.grid is not None:
            raise InputError(
                f'the field "{kind}" lies on a line; replace network.grid with '
                f"network.nodes = {network.count}"
            )
        if isinstance(network.size, tuple):
            raise InputError(f'the field "{kind}" lies on a line; give network.size as one number')
        if (table := node_table(network)) is None:
            return cls(network, _required_count(network), (network.size,))
        if table.positions[:, 1:].any():
            raise InputError(
                f'the field "{kind}" lies on a line, but network.positions covers an area; give '
                "only x, or choose a field that covers an area"
            )
        return cls._around(replace(table, positions=table.positions[:, :1]), network)

    @classmethod
    def area(cls, network: Network) -> "Site":
        """A square, unless the network's `size`, `grid` or `positions` gives other proportions."""
        if (table := node_table(network)) is not None:
            planar = np.pad(table.positions, ((0, 0), (0, 2 - table.positions.shape[1])))
            return cls._around(replace(table, positions=planar), network)
        if isinstance(network.size, tuple):
            return cls(network, _required_count(network), network.size)
        rows, columns = network.grid or (1, 1)
        spacing = network.size / max(rows, columns)
        return cls(network, _required_count(network), (columns * spacing, rows * spacing))

    @classmethod
    def _around(cls, table: NodeTable, network: Network) -> "Site":
        positions = table.positions
        low, high = _bounds(positions, float(np.max(network.size)))
        if network.area is not None:
            low, high = np.array(network.area)[:, : positions.shape[1]]
            if (outside := ((positions < low) | (positions > high)).any(axis=1)).any():
                raise InputError(
                    f"network.positions: {table.name(int(outside.argmax()))} lies outside "
                    "network.area; widen the area, or remove that key"
                )
        return cls(network, table.count(network), tuple((high - low).tolist()), low, table)

    @property
    def varies(self) -> bool:
        """Whether each trial has a placement of its own."""
        network, table = self.network, self.table
        is_random = table.is_thinned(network) if table else network.layout != "grid"
        return is_random and network.placement_seed is None

    @property
    def notes(self) -> tuple[str, ...]:
        if self.table is None:
            return ()
        notes = self.table.remarks(self.network)
        if self.network.size != Network().size:
            notes.append("network.size does not apply to network.positions; set network.area")
        return tuple(notes)

    def deploy(self, streams: Streams) -> Deployment:
        x, y = (*(self.corner + np.array(self.extent) / 2).tolist(), 0.0)[:2]
        center = self.network.fusion_center or (x, y)
        if self.table:
            rows = self.table.chosen(self.network, streams)
            return self.table.deploy(rows, Layout(self.table.positions[rows]), center)
        layout = self._arrange() if self.network.layout == "grid" else self._scatter(streams)
        return Deployment(layout.positions, layout.shape, layout.cells, fusion_center=center)

    def within(self, deployment: Deployment) -> Array:
        """The nodes' positions, counted from the site's corner."""
        return deployment.positions - self.corner

    def _scatter(self, streams: Streams) -> Layout:
        random = self.network.placement_generator(streams)
        positions = scattered(
            self.network,
            self.nodes,
            random,
            lambda count: random.random((count, len(self.extent))) * self.extent,
            lambda points: np.all((points >= 0) & (points <= self.extent), axis=1),
            max(self.extent),
        )
        return Layout(np.sort(positions, axis=0) if len(self.extent) == 1 else positions)

    def _arrange(self) -> Layout:
        shape: tuple[int, ...] = (self.nodes,)
        if len(self.extent) == 2:
            shape = self.network.grid or grid_shape(self.nodes, self.extent[0] / self.extent[1])
        positions = cell_centers(shape, self.extent)
        if len(positions) == self.nodes:
            return Layout(positions, shape)
        return Layout(positions[: self.nodes], shape, np.arange(self.nodes))


def _required_count(network: Network) -> int:
    if network.count is None:
        raise InputError(
            "the number of nodes is not set; add network.nodes = 1024, say, or for a field that "
            "covers an area network.grid = [32, 32], or a file in network.positions"
        )
    return network.count


def _bounds(positions: Array, size: float) -> tuple[Array, Array]:
    """The corners of the box around the nodes, with a margin of half their spacing.

    The spacing s is that at which square cells would tile the box, (w + s)·(h + s) = n·s², so the
    nodes of a regular grid get back exactly the area of its cells.
    """
    low, high = corners(positions)
    width, height = (*(high - low).tolist(), 0.0)[:2]
    spacing, others = size, len(positions) - 1
    if sides := width + height:
        spacing = (sides + math.sqrt(sides**2 + 4 * others * width * height)) / (2 * others)
    return low - spacing / 2, high + spacing / 2


def grid_shape(nodes: int, aspect: float = 1.0) -> tuple[int, int]:
    """Rows and columns for an area `aspect` times as wide as it is high.

    The full grid with the squarest cells, or, if they would be too long, a grid of nearly square
    cells whose last row is short.
    """
    ideal = min(max(math.sqrt(nodes / aspect), 1.0), nodes)
    reach = math.sqrt(_MOST_STRETCH) * (1 + 1e-9)
    near = range(math.ceil(ideal / reach), math.floor(ideal * reach) + 1)
    if divisors := [rows for rows in near if nodes % rows == 0]:
        rows = min(divisors, key=lambda rows: round(abs(math.log(rows / ideal)), 9))
        return rows, nodes // rows
    columns = math.ceil(nodes / round(ideal))
    return math.ceil(nodes / columns), columns


def cell_centers(shape: tuple[int, ...], extent: tuple[float, ...]) -> Array:
    """The middles of the cells that tile `extent`, in row-major order."""
    axes = [(np.arange(n) + 0.5) * (side / n) for n, side in zip(shape[::-1], extent, strict=True)]
    return np.stack(np.meshgrid(*axes, copy=False), axis=-1).reshape(-1, len(shape))
