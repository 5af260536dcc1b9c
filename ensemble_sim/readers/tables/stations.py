"""The table of positions, and matching its rows to the stations that have readings."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.files import about, existing, file_format, load_npy
from ensemble_sim.readers.fills import is_fill_coordinate, missing_numbers
from ensemble_sim.readers.headings import meters_in, plain, role_of, split_unit, station_key
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Places
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.text import read_table

COORDINATES = ("longitude", "latitude", "x", "y")
_EXAMPLE = 'position_columns = ["station", "latitude", "longitude"] or ["station", "x", "y"]'


@dataclass
class Stations:
    """`labels` holds each column that could name the stations, by its heading."""

    places: Places
    labels: dict[str, list[str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @property
    def count(self) -> int:
        return len(self.places.coordinates)

    def known(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that the best of its columns holds."""
        keys = {name: station_key(name) for name in names}
        held = self._best_column(set(keys.values()))[1]
        return {name for name, key in keys.items() if key in held}

    def share_known(self, names: Sequence[str]) -> float:
        return len(self.known(names)) / max(len(set(names)), 1)

    def locate(self, names: Sequence[str]) -> Places:
        """The place of each name, unknown where the table lacks it."""
        wanted = list(map(station_key, names))
        column, known = self._best_column(set(wanted))
        if not known:
            theirs = next(iter(self.labels.values()), None)
            mend = f'its names are like "{theirs[0]}"' if theirs else "it needs a column of names"
            raise InputError(
                f'has stations like "{names[0]}", none of them in positions ({mend}); if a column '
                "of the readings names the stations, give its heading with station"
            )
        rows: dict[str, int] = {}
        coordinates = self.places.coordinates
        for row in np.flatnonzero(np.isfinite(coordinates).all(axis=1)).tolist():
            first = rows.setdefault(column[row], row)
            if (
                first != row
                and column[row] in known
                and (coordinates[first] != coordinates[row]).any()
            ):
                raise InputError(f'has a station "{column[row]}" with two positions; delete one')
        return self.places.take(np.array([rows.get(key, -1) for key in wanted]))

    def in_order(self, nodes: int) -> Places:
        if self.count != nodes:
            raise InputError(
                f"has {nodes:,} nodes with no names to match, but there are {self.count:,} "
                "positions; give one for each, in order, and name any column of times with time"
            )
        return self.places

    def names(self) -> list[str] | None:
        return next(iter(self.labels.values()), None)

    @functools.cached_property
    def _keys(self) -> list[list[str]]:
        return [list(map(station_key, labels)) for labels in self.labels.values()]

    def _best_column(self, wanted: set[str]) -> tuple[list[str], set[str]]:
        matches = [(column, wanted.intersection(column) - {""}) for column in self._keys]
        return max(matches, key=lambda match: len(match[1]), default=([], set()))


def read_stations(keys: ReadKeys) -> Stations | None:
    """From a file, a frame, a dictionary of names, or an array in meters."""
    source = keys.positions
    if source is None:
        return None
    if isinstance(source, pd.DataFrame):
        with about("positions"):
            return _from_table(Table.of(source), keys)
    if isinstance(source, Mapping):
        return Stations(in_meters(list(source.values())), {"": list(map(str, source))})
    if not isinstance(source, str):
        return Stations(in_meters(source))
    path = existing(Path(source))
    with about(path.name):
        if file_format(path) == "npy":
            return Stations(in_meters(load_npy(path)))
        # The readings' delimiter and header say nothing of this file.
        shared = ReadKeys(missing=keys.missing, encoding=keys.encoding)
        try:
            return _from_table(read_table(path, shared), keys)
        except InputError:
            if keys.decimal is None:
                raise
            told = shared.model_copy(update={"decimal": keys.decimal})
            return _from_table(read_table(path, told), keys)


def in_meters(positions: Any) -> Places:
    try:
        meters = np.array(positions, float)
    except (TypeError, ValueError):
        meters = np.empty((0, 0))
    meters = meters[:, None] if meters.ndim == 1 else meters
    if meters.ndim != 2 or meters.shape[1] not in (1, 2):
        raise InputError("positions must be a file's path, or [x, y] in meters for each node")
    return Places(meters=meters)


def _from_table(table: Table, keys: ReadKeys) -> Stations:
    if keys.position_columns:
        if len(keys.position_columns) != len(table.columns):
            raise InputError(
                f"has {len(table.columns)} columns, but position_columns names "
                f"{len(keys.position_columns)}"
            )
        table.headings = list(keys.position_columns)
    elif table.headings is None:
        table.headings = _headings_from_values(table)
        table.notes.append(f"the positions' columns are taken for {', '.join(table.headings)}")
    places = places_in(table, keys)
    if places is None:
        raise InputError(
            f"has no columns longitude and latitude, or x and y, among {table.headings[:12]}; "
            f"name all its columns in order, as in {_EXAMPLE}"
        )
    others = [c for c in table.columns if role_of(table.heading(c)) not in COORDINATES]
    others.sort(key=lambda column: (role_of(table.heading(column)) != "station", column))
    labels = {}
    for column in others:
        codes, cells = table.labels(column)
        labels[plain(table.heading(column))] = np.array([*cells, ""], object)[codes].tolist()
    return Stations(places, labels, table.notes)


def _headings_from_values(table: Table) -> list[str]:
    """Only a region beyond 90° east or west shows which column is which, and that it is degrees."""
    *names, first, second = [0, *table.columns] if len(table.columns) == 1 else table.columns
    if len(names) <= 1 and table.kind(first) == table.kind(second) == "number":
        sizes = np.abs(table.numbers([first, second]))
        least, most = np.fmin.reduce(sizes), np.fmax.reduce(sizes)
        east = int(np.argmax(most))
        if 90 < most[east] <= 180 and most[1 - east] <= 90 and 2 * least[east] > most[east]:
            order = ["longitude", "latitude"][:: -1 if east else 1]
            return ["station"] * len(names) + order
    raise InputError(f"has no headings; name its columns in order, as in {_EXAMPLE}")


def places_in(table: Table, keys: ReadKeys) -> Places | None:
    """The place in each row, if the table has columns for that."""
    roles = {role_of(table.heading(column)): column for column in reversed(table.columns)}

    def read(*wanted: str) -> Array:
        values = table.numbers([roles[role] for role in wanted])
        values[
            is_fill_coordinate(values) | np.isin(values, missing_numbers(keys)) & (values != 0)
        ] = np.nan
        return values

    if "longitude" in roles and "latitude" in roles:
        return Places(degrees=read("longitude", "latitude"))
    if "x" not in roles:
        return None
    axes = [axis for axis in "xy" if axis in roles]
    headings = [table.heading(roles[axis]) for axis in axes]
    units = [
        split_unit(text)[1] or plain(text)[1:] * plain(text).endswith("km") for text in headings
    ]
    if len(axes) == 2 and all(unit.casefold().startswith(("deg", "°")) for unit in units):
        return Places(degrees=read(*axes))
    scales = [meters_in(unit) for unit in units]
    if None in scales:
        raise InputError(f"gives positions in unknown units, {headings}; use m, km or degrees")
    return Places(meters=read(*axes) * np.array(scales))
