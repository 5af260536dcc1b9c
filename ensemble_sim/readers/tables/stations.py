"""Matching the rows of `positions` to the stations that have readings."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.files import about
from ensemble_sim.readers.headings import is_index, measures_places, plain, role_of, station_key
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import Recording
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.zones import holds_zones
from ensemble_sim.readers.units import LENGTH, is_label, is_unit, with_stated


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
        name, is_named = plain(self.heading), role_of(self.heading) == "station"
        # Of two columns of names, a plain "id" is the likelier to count only the rows.
        return not self.is_row_counter, name == plain(station_heading) != "", is_named, name != "id"


@dataclass
class Stations:
    """The rows of `positions`. `source` names their table in messages."""

    places: Places
    labels: list[Labels]
    table: Table
    source: str = "positions"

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

    def place(self, recording: Recording, keys: ReadKeys) -> None:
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
        zones = (self.table.cells[c] for c in self.table.columns if holds_zones(self.table, c))
        # A wide table has one clock. In a long one, each station may keep to its own.
        may_differ = recording.station_heading is not None and recording.lacks_zone
        if may_differ and any(len(set(cells[rows[rows >= 0]])) > 1 for cells in zones):
            mend = 'add the zones to the readings or, if they share a clock, set time_zone = "UTC"'
            raise InputError(f"has times in no zone, but positions lists several zones; {mend}")
        self._give_units(recording, rows[rows >= 0], keys)
        recording.notes += self.table.notes
        with about(self.source):
            recording.places.check(lambda node: self.table.where(rows[node]))

    def _give_units(self, recording: Recording, rows: Array, keys: ReadKeys) -> None:
        """A column "unit" that is about neither the names nor x and y is about the readings."""
        for column in (column for column in self.labels if is_label(column.heading)):
            stated = sorted({column.names[row] for row in rows} - {""})
            named = set(map(station_key, recording.names or ()))
            if all(station_key(unit) in named or measures_places(unit) for unit in stated):
                continue
            if other := next((unit for unit in stated if not is_unit(unit)), None):
                recording.notes.append(f'{self.source}: "{other}" is not taken for a unit')
            elif not (recording.units and LENGTH.fullmatch(stated[0])):  # that may be of a depth
                recording.units = with_stated(recording.units, stated, keys)

    def _rows_of(self, names: list[str], station_heading: str) -> Array:
        """The row of each name, or −1 where the table lacks it."""
        wanted = list(map(station_key, names))
        counts = {column: len(column.held.intersection(wanted)) for column in self.labels}
        if not (most := max(counts.values(), default=0)):
            theirs = next((f'has "{c.names[0]}"' for c in self.labels), "needs a column of names")
            raise InputError(
                f'has stations like "{names[0]}", none of them in positions, which {theirs}; if a '
                "column of the readings names the stations, give its heading with station"
            )
        # A column of heights or floors can hold a few of the names by chance.
        merits = {c: c.merit(station_heading) for c in counts if 2 * counts[c] >= most}
        best = [column for column in merits if merits[column] == max(merits.values())]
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
        nodes = {key: node for node, key in enumerate(wanted)}
        with about(self.source):
            node_of = np.array([nodes.get(key, -1) for key in column.keys])
            rows = self.places.row_of_each(node_of, self.table.where)
        return np.append(rows, [-1] * len(wanted))[[nodes[key] for key in wanted]]
