"""Where nodes are, as a reader found it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.geography import project, unwrap

Where = Callable[[int], str]  # names a row for a message, as in "line 12"


@dataclass
class Places:
    """Where nodes are, with NaN for unknown: in meters, as longitude and latitude, or both.

    `rotated` degrees are measured about another pole. They give distances, but no place on a map.
    """

    meters: Array | None = None
    degrees: Array | None = None
    rotated: bool = False
    notes: tuple[str, ...] = ()

    @property
    def coordinates(self) -> Array:
        known = self.degrees if self.meters is None else self.meters
        assert known is not None
        return known

    @property
    def located(self) -> Array:
        return np.isfinite(self.coordinates[:, 0]) & np.isfinite(self.coordinates[:, -1])

    @property
    def lack_a_fix(self) -> Array:
        """Which places are (0°, 0°), as a receiver with no GPS fix reports, when that point is
        farther from the other stations than they are from one another."""
        is_zero = (self.coordinates[:, 0] == 0) & (self.coordinates[:, -1] == 0)
        others = self.coordinates[~is_zero & self.located] if self.meters is None else np.empty(0)
        if not len(others):
            return np.zeros_like(is_zero)
        nearest = np.hypot((others[:, 0] + 180) % 360 - 180, others[:, 1]).min()
        return is_zero & (nearest > max(np.ptp(unwrap(others[:, 0])), np.ptp(others[:, 1]), 1.0))

    def take(self, indices: Array) -> "Places":
        """The places at `indices`; −1 gives an unknown place."""
        meters, degrees = (
            None if rows is None else np.vstack([rows, rows[:1] * np.nan]).take(indices, 0)
            for rows in (self.meters, self.degrees)
        )
        return replace(self, meters=meters, degrees=degrees)

    def numbered(self) -> Array:
        """A node for each row, where nodes have no names: south to north, then west to east."""
        points = pd.DataFrame(self.coordinates)
        return points.groupby(list(points.columns[::-1]), dropna=False).ngroup().to_numpy()

    def row_of_each(self, nodes: Array, where: Where) -> Array:
        """A row that places each node, or −1, given the node of each row or −1 for none. A node's
        rows must agree."""
        located = np.flatnonzero(self.located & (nodes >= 0))
        rows = np.full(nodes.max() + 1, -1)
        rows[nodes[located]] = located
        moved = (self.coordinates[located] != self.coordinates[rows[nodes[located]]]).any(axis=1)
        if moved.any():
            row = located[moved.argmax()]
            both = f"{where(row)} and {where(rows[nodes[row]])}"
            raise InputError(f"gives one station two positions ({both}); keep one for each")
        return rows

    def check(self, where: Where, turns: int = 1) -> None:
        """Refuse a latitude beyond a pole, or a longitude beyond `turns` whole turns."""
        limits = (360 * turns, 90.001)
        if self.meters is None and (wrong := (np.abs(self.coordinates) > limits).any(axis=1)).any():
            longitude, latitude = self.coordinates[wrong.argmax()]
            raise InputError(
                f"has longitude {longitude:.10g} and latitude {latitude:.10g} "
                f"({where(int(wrong.argmax()))}), which is no place on Earth; mend it or, if the "
                "columns are swapped or in meters, name them with position_columns"
            )

    def mapped(self) -> tuple[Array, Array | None]:
        """The places in meters, and their longitudes and latitudes if those are known."""
        if self.degrees is None:
            return self.coordinates, None
        degrees = np.c_[unwrap(self.degrees[:, 0]), self.degrees[:, 1]]
        meters = project(degrees) if self.meters is None else self.meters
        return meters, None if self.rotated else degrees
