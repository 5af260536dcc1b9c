"""What a reader found in a file, before any of it is sorted or dropped."""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError

MAX_VALUES = 2**28
NO_POSITIONS = (
    'does not say where its stations are; name a table of them with positions = "stations.csv", '
    "name its own columns of coordinates with position_columns or, if the stations form a grid, "
    "set shape = [rows, columns]"
)

Where = Callable[[int], str]  # names a row for a message, as in "line 12"


@dataclass
class Places:
    """Where nodes are, with NaN for unknown: in meters, as longitude and latitude, or both.

    `rotated` degrees are measured about another pole. They give distances, but no place on a map.
    """

    meters: Array | None = None
    degrees: Array | None = None
    rotated: bool = False

    @property
    def coordinates(self) -> Array:
        known = self.degrees if self.meters is None else self.meters
        assert known is not None
        return known

    @property
    def located(self) -> Array:
        return np.asarray(np.isfinite(self.coordinates).all(axis=1))

    def take(self, indices: Array) -> "Places":
        """The places at `indices`; −1 gives an unknown place."""
        meters, degrees = (
            None if rows is None else np.where(indices[:, None] < 0, np.nan, rows[indices])
            for rows in (self.meters, self.degrees)
        )
        return Places(meters, degrees, self.rotated)

    def numbered(self) -> Array:
        """A node for each row, where nodes have no names: south to north, then west to east."""
        nodes = np.zeros(len(self.coordinates), np.int64)
        for axis in np.nan_to_num(self.coordinates, nan=np.inf).T[::-1]:
            codes, distinct = pd.factorize(axis, sort=True)
            nodes = nodes * len(distinct) + codes
        return pd.factorize(nodes, sort=True)[0]

    def one_for_each(self, nodes: Array, where: Where) -> "Places":
        """Each node's place, given the node of each row. A node's rows must agree."""
        located = np.flatnonzero(self.located)
        rows = np.full(nodes.max() + 1, -1)
        rows[nodes[located]] = located
        moved = (self.coordinates[located] != self.coordinates[rows[nodes[located]]]).any(axis=1)
        if moved.any():
            row = located[moved.argmax()]
            raise InputError(
                f"gives one station two positions ({where(row)} and {where(rows[nodes[row]])}); "
                "give positions a table with one for each"
            )
        return self.take(rows)


@dataclass
class Recording:
    """`values` is a float64 matrix, which later steps may overwrite.

    `snapshot_of` and `node_of` broadcast to its shape, and give each value its index into `times`
    and into `names` and `places`. Left unset, each row is a snapshot and each column a node.
    `times` may be in any order and may repeat. Where they are plain numbers, `time_unit` is their
    unit if the file states one. A grid has a node in every cell unless `cells` is set.
    """

    values: Array
    places: Places | None = None
    shape: tuple[int, ...] | None = None
    cells: Array | None = None
    times: Array | None = None
    names: list[str] | None = None
    variable: str = ""
    units: str = ""
    notes: list[str] = field(default_factory=list)
    snapshot_of: Array | None = None
    node_of: Array | None = None
    time_unit: str = ""
    station_heading: str | None = None  # set where the names come from a column of a long table
    where: Where = lambda row: f"snapshot {row + 1}"
    rows_may_be_snapshots: bool = False

    @property
    def indices(self) -> tuple[Array, Array]:
        """`snapshot_of` and `node_of`, with their defaults filled in."""
        rows, columns = self.values.shape
        return (
            np.arange(rows)[:, None] if self.snapshot_of is None else self.snapshot_of,
            np.arange(columns) if self.node_of is None else self.node_of,
        )


def in_meters(positions: Any) -> Places:
    """Places from a caller's [x, y] for each node, or x alone on a line."""
    try:
        meters = with_gaps(positions)
    except (TypeError, ValueError):
        meters = np.empty((0, 0))
    meters = meters[:, None] if meters.ndim == 1 else meters
    if meters.ndim != 2 or meters.shape[1] not in (1, 2):
        raise InputError("positions must be a file's path, or [x, y] in meters for each node")
    return Places(meters=meters)


def end_to_end(wheres: Sequence[Where], counts: Sequence[int]) -> Where:
    """Names the rows of several parts, of `counts` rows each, that were put one after another."""
    starts = [0, *itertools.accumulate(counts)]

    def where(row: int) -> str:
        part = bisect.bisect_right(starts, row) - 1
        return wheres[part](row - starts[part])

    return where


def as_float(values: Array) -> Array:
    """A new float64 array in row-major order, with NaN where `values` is masked."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"holds values of type {values.dtype}, not real numbers")
    return np.array(with_gaps(values) if np.ma.is_masked(values) else values, np.float64, order="C")


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse an array before it is allocated."""
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"has {' × '.join(f'{side:,}' for side in shape)} values, past the limit of "
            f"{MAX_VALUES:,}; cut it to a smaller region or period first"
        )
