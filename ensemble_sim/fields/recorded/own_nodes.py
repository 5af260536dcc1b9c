"""The nodes of `network.positions` on a recording: anywhere on its grid, or at its stations."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array, extents
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.node_table import NodeTable
from ensemble_sim.fields.recorded.cells import CellGrid, Reader
from ensemble_sim.model.field import Field
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams
from ensemble_sim.readers.headings import station_key

# A node is at a station if it is within this share of the recording's span. That forgives rounded
# coordinates, and a larger share would let a node read a station where it is not.
_SAME_PLACE = 1e-4


@dataclass(frozen=True, eq=False)
class OwnNodes:
    """`source` is where the recording's nodes are, in the meters that the study uses."""

    field: Field
    source: Layout
    table: NodeTable
    network: Network

    keeps_nodes = False

    @property
    def varies(self) -> bool:
        """Whether each trial has a placement of its own."""
        return self.table.is_thinned(self.network) and self.network.placement_seed is None

    @property
    def notes(self) -> list[str]:
        unused = ["network.area applies only to computed fields"] if self.network.area else []
        return self.table.remarks(self.network) + unused

    def count(self) -> int:
        return self.table.count(self.network)

    def deploy(self, streams: Streams, center: tuple[float, float]) -> tuple[Deployment, Reader]:
        rows = self.table.chosen(self.network, streams)
        if self.source.shape is None:
            stations = self._stations[rows]
            layout = Layout(self.source.positions[stations])
            return self.table.deploy(rows, layout, center), lambda snapshot: snapshot[stations]
        grid, points = CellGrid(self.source), self._points[rows]
        in_meters = self.table.degrees is None
        layout = Layout(self._places[1][rows] if in_meters else grid.positions(points))
        return self.table.deploy(rows, layout, center), grid.reader(points)

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """The recording's nodes and the table's, both in meters or both in degrees."""
        field, table = self.field, self.table
        if table.degrees is None:
            width = max(self.source.positions.shape[1], table.positions.shape[1])
            theirs, ours = (
                np.pad(places, ((0, 0), (0, width - places.shape[1])))
                for places in (self.source.positions, table.positions)
            )
            return theirs, ours
        if field.longitude is None or field.latitude is None:
            raise InputError(
                "network.positions is in degrees, but the field has no longitudes and latitudes; "
                "give x and y in the field's own meters"
            )
        # The two may count longitude from different seams, as 350° and −10° do.
        middle = (field.longitude.min() + field.longitude.max()) / 2
        longitude = table.degrees[:, 0] - 360 * np.round((table.degrees[:, 0] - middle) / 360)
        return np.c_[field.longitude, field.latitude], np.c_[longitude, table.degrees[:, 1]]

    @cached_property
    def _points(self) -> Array:
        theirs, ours = self._places
        points, found = CellGrid(replace(self.source, positions=theirs)).locate(ours)
        spans = " by ".join(f"{axis.min():.6g} to {axis.max():.6g}" for axis in theirs.T)
        self._require(found, f"on a masked cell or off the field, whose cells span {spans}")
        return points

    @cached_property
    def _stations(self) -> Array:
        from scipy.spatial import KDTree

        theirs, ours = self._places
        stations = KDTree(theirs).query(ours)[1]
        tolerance = _SAME_PLACE * extents(theirs).max()

        def are_at(stations: Array) -> Array:
            return np.linalg.norm(theirs[stations] - ours, axis=1) <= tolerance

        if self.field.names and self.table.names:
            # Names tell apart stations that share one place.
            index = {station_key(name): node for node, name in enumerate(self.field.names)}
            named = np.array([index.get(station_key(name), -1) for name in self.table.names])
            stations = np.where((named >= 0) & are_at(named), named, stations)
        self._require(
            are_at(stations),
            "at no station that has readings, and only a gridded field can be read elsewhere",
        )
        return stations

    def _require(self, readable: Array, otherwise: str) -> None:
        if others := int(np.count_nonzero(~readable)):
            raise InputError(
                f"network.positions: {self.table.name(int(readable.argmin()))} lies {otherwise}; "
                f"move or delete it{f' and {others - 1:,} more like it' * (others > 1)}"
            )
