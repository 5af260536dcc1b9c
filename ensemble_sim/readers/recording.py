"""What a reader found in a file, before any of it is sorted or dropped."""

import bisect
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.places import Places, Where

MAX_VALUES = 2**28
IF_STATIONS = "if each file is a station and is named for it, give their places in positions"


@dataclass
class Recording:
    """`values` is a float64 matrix, which later steps may overwrite.

    `snapshot_of` and `node_of` broadcast to its shape, and give each value its index into `times`
    and into `names` and `places`. Left unset, each row is a snapshot and each column a node.
    `times` may be in any order and may repeat. Where they are plain numbers, `time_unit` is their
    unit if the file states one. Where they are dates in UTC, `offsets` may give the seconds by
    which the local clock was ahead of each. A grid has a node in every cell unless `cells` is set.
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
    offsets: Array | None = None
    station_heading: str | None = None  # set where the names come from a column of a long table
    where: Where = lambda row: f"snapshot {row + 1}"
    rows_may_be_snapshots: bool = False

    @property
    def indices(self) -> tuple[Array, Array]:
        """`snapshot_of` and `node_of`, with their defaults filled in."""
        rows, columns = self.values.shape
        snapshots = np.arange(rows)[:, None] if self.snapshot_of is None else self.snapshot_of
        return snapshots, np.arange(columns) if self.node_of is None else self.node_of

    @property
    def is_anonymous(self) -> bool:
        """Whether it is a lone series with neither a name nor a place."""
        return not (self.names or self.places) and self.indices[1].max() == 0

    @property
    def lacks_zone(self) -> bool:
        """Whether there are times of day in no known zone. A date alone needs none."""
        is_bare = self.offsets is None and np.asarray(self.times).dtype.kind == "M"
        return is_bare and bool(pd.DatetimeIndex(self.times).hour.any())


def numbered(noun: str, suffix: str = "") -> Where:
    """Names rows as in "row 1 of a.csv"."""
    return lambda row: f"{noun} {row + 1}{suffix}"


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
