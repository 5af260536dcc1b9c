"""The table of positions, and matching its rows to the stations that have readings."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.arrays.files import load_npy
from ensemble_sim.readers.files import about, existing
from ensemble_sim.readers.formats import TABLES, file_format
from ensemble_sim.readers.geography import check_degrees
from ensemble_sim.readers.headings import COORDINATES, is_index, plain, role_of, station_key
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Places, Recording, Where, in_meters
from ensemble_sim.readers.tables.coordinates import places_in
from ensemble_sim.readers.tables.files import read_tables
from ensemble_sim.readers.tables.table import Table

_EXAMPLE = 'position_columns = ["station", "latitude", "longitude"] or ["station", "x", "y"]'


@dataclass(eq=False)
class Labels:
    """A column of the table of positions that could name the stations."""

    heading: str
    names: list[str]

    @functools.cached_property
    def keys(self) -> list[str]:
        return list(map(station_key, self.names))

    @functools.cached_property
    def held(self) -> set[str]:
        return set(self.keys) - {""}

    @functools.cached_property
    def is_row_counter(self) -> bool:
        """As pandas or R writes it. Sorting or filtering the table may have shuffled it."""
        return is_index(self.heading) and all(map(str.isdecimal, self.keys))

    def merit(self, station_heading: str) -> tuple[bool, ...]:
        """Ranks columns that all hold the stations' names; `station_heading` is the readings'."""
        counts_up = self.keys in ([str(n + k) for n in range(len(self.keys))] for k in (0, 1))
        return (
            not self.is_row_counter,
            plain(self.heading) == plain(station_heading) != "",
            not (plain(self.heading) == "id" and counts_up),
            role_of(self.heading) == "station",
        )


@dataclass
class Stations:
    """The rows of `positions`. `source` and `where` name the table and its rows in messages."""

    places: Places
    labels: list[Labels] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    source: str = "positions"
    where: Where = lambda row: f"row {row}"
    table: Table | None = None  # with all its columns, where the positions came as one

    @property
    def count(self) -> int:
        return len(self.places.coordinates)

    def known(self, names: Sequence[str]) -> set[str]:
        """Those of `names` that the best of its columns holds."""
        keys = {name: station_key(name) for name in names}
        found = ({name for name in keys if keys[name] in column.held} for column in self.labels)
        return max(found, key=len, default=set())

    def share_known(self, names: Sequence[str]) -> float:
        return len(self.known(names)) / max(len(set(names)), 1)

    def matches_by_name(self, names: Sequence[str]) -> bool:
        """Whether nodes with these names are looked up. If not, they follow the table's order."""
        return any(not column.is_row_counter for column in self.labels) or bool(self.known(names))

    def place(self, recording: Recording) -> None:
        """Give each node of an arranged recording its position."""
        names, nodes = recording.names, recording.values.shape[1]
        if names and (recording.station_heading is not None or self.matches_by_name(names)):
            rows = self._rows_of(names, recording.station_heading or "")
        elif nodes == self.count:
            rows = np.arange(nodes)
            recording.names = names or next((column.names for column in self.labels), None)
        else:
            raise InputError(
                f"has {nodes:,} nodes with no names to match, but there are {self.count:,} "
                "positions; give one for each, in order, and name any column of times with time"
            )
        recording.places = self.places.take(rows)
        recording.notes += self.notes
        if recording.places.degrees is not None:
            with about(self.source):
                check_degrees(recording.places.degrees, lambda node: self.where(rows[node]))

    def _rows_of(self, names: list[str], station_heading: str) -> Array:
        """The row of each name, or −1 where the table lacks it."""
        wanted = list(map(station_key, names))
        counts = {column: len(column.held.intersection(wanted)) for column in self.labels}
        # A column of heights or floors can hold a few of the names by chance.
        rivals = [column for column in counts if 2 * counts[column] >= max(counts.values()) > 0]
        if not rivals:
            theirs = next((column.names[0] for column in self.labels), None)
            mend = f'its names are like "{theirs}"' if theirs else "it needs a column of names"
            raise InputError(
                f'has stations like "{names[0]}", none of them in positions ({mend}); if a column '
                "of the readings names the stations, give its heading with station"
            )
        merits = {column: column.merit(station_heading) for column in rivals}
        best = [column for column in rivals if merits[column] == max(merits.values())]
        best.sort(key=lambda column: -counts[column])
        rows, *others = (self._rows_in(column, wanted) for column in best)
        if any(((other != rows) & (other >= 0)).any() for other in others):
            raise InputError(
                f'has stations that match both "{best[0].heading}" and "{best[1].heading}" in '
                f'positions; choose as in position_columns = {{ station = "{best[0].heading}" }}'
            )
        is_small = best[0].is_row_counter and min(map(int, best[0].keys)) < self.count
        if is_small and best[0].held != set(wanted):
            raise InputError(
                "has stations that match only a row counter in positions; add a column of names "
                "or, if that is one, set position_columns = { station = 1 }"
            )
        return rows

    def _rows_in(self, column: Labels, wanted: list[str]) -> Array:
        rows = dict.fromkeys(wanted, -1)
        coordinates = self.places.coordinates
        for row in np.flatnonzero(self.places.located).tolist():
            if (first := rows.get(key := column.keys[row])) == -1:
                rows[key] = row
            elif first is not None and (coordinates[first] != coordinates[row]).any():
                raise InputError(
                    f'has a station "{column.names[row]}" with two positions ({self.where(first)} '
                    f"and {self.where(row)} of {self.source}); delete one"
                )
        return np.array([rows[key] for key in wanted])


def read_stations(keys: ReadKeys) -> Stations | None:
    """From a file, a frame, a dictionary of names, or an array in meters."""
    source = keys.positions
    if source is None:
        return None
    # The readings' delimiter, header and decimal mark say nothing of this table.
    own = ReadKeys(
        missing=keys.missing, encoding=keys.encoding, position_columns=keys.position_columns
    )
    if isinstance(source, pd.DataFrame):
        with about("positions"):
            return _from_table(Table.of(source, own), "positions")
    if isinstance(source, Mapping):
        labels = Labels("station", list(map(str, source)))
        return Stations(in_meters(list(source.values())), [labels])
    if not isinstance(source, str):
        return Stations(in_meters(source))
    path = existing(Path(source))
    with about(path.name):
        if (found := file_format(path)) == ".npy":
            return Stations(in_meters(load_npy(path)))
        if found not in TABLES:
            raise InputError(f"is in the {found} format, but positions takes a table or .npy")
        table, *others = Table.stacked(read_tables(path, found, own, Counter(), of_positions=True))
        if others:
            raise InputError(f"changes its headings ({others[0].where(0)}); keep one table")
        if keys.decimal and not table.decimal:
            table.keys, table.decimal = keys, keys.decimal
        return _from_table(table, path.name)


def _from_table(table: Table, source: str) -> Stations:
    if table.keys.position_columns:
        table.name_columns(table.keys.position_columns)
    elif table.headings is None:
        raise InputError(f"has no headings; name its columns in order, as in {_EXAMPLE}")
    if (places := places_in(table)) is None:
        headings = ", ".join(map(table.label, table.columns[:12]))
        raise InputError(
            f"has no columns longitude and latitude, or x and y, among {headings}; "
            f"name all its columns in order, as in {_EXAMPLE}"
        )
    labels = []
    for column in (column for column in table.columns if table.role(column) not in COORDINATES):
        codes, cells = table.labels(column)
        labels.append(Labels(table.heading(column), np.array([*cells, ""], object)[codes].tolist()))
    if any(role_of(column.heading) == "station" for column in labels):
        labels = [column for column in labels if not column.is_row_counter]
    labels.sort(key=lambda column: (role_of(column.heading) != "station", column.is_row_counter))
    return Stations(places, labels, table.notes, source, table.where, table)
