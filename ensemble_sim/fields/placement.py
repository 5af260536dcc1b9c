"""Placing nodes on a line or over an area."""

import math
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.fields.network import Network
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams

_MOST_STRETCH = 2.0  # of a cell's sides, accepted for the sake of a full grid


@dataclass(frozen=True)
class Site:
    """A line or a rectangle with a corner at the origin, and the nodes to be placed in it."""

    network: Network
    nodes: int
    extent: tuple[float, ...]  # meters, x first

    @classmethod
    def line(cls, network: Network, kind: str) -> "Site":
        if network.grid is not None:
            raise InputError(
                f'the field "{kind}" lies on a line; replace network.grid with '
                f"network.nodes = {network.count}"
            )
        return cls(network, _required_count(network), (network.size,))

    @classmethod
    def area(cls, network: Network) -> "Site":
        """A square, unless `network.grid` gives other proportions."""
        rows, columns = network.grid or (1, 1)
        spacing = network.size / max(rows, columns)
        return cls(network, _required_count(network), (columns * spacing, rows * spacing))

    @property
    def is_random(self) -> bool:
        return self.network.layout == "random"

    @property
    def varies(self) -> bool:
        """Whether each trial has a placement of its own."""
        return self.is_random and self.network.placement_seed is None

    def deploy(self, streams: Streams) -> Deployment:
        layout = self._scatter(streams) if self.is_random else self._arrange()
        middle = (self.extent[0] / 2, self.extent[1] / 2 if len(self.extent) > 1 else 0.0)
        center = self.network.fusion_center or middle
        return Deployment(layout.positions, layout.shape, layout.cells, fusion_center=center)

    def _scatter(self, streams: Streams) -> Layout:
        positions = self.network.placement_generator(streams).random((self.nodes, len(self.extent)))
        if len(self.extent) == 1:
            positions.sort(axis=0)
        return Layout(positions * self.extent)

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
            "covers an area network.grid = [32, 32]"
        )
    return network.count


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
