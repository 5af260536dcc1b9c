"""Which columns of a table hold the time, the station and the readings."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import (
    COORDINATES,
    is_index,
    kind_of,
    plain,
    split_unit,
    station_key,
)
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.times import find_time, guess_time, is_stamped

_MOST_LONG_COLUMNS = 8  # beyond these, a column of stations must be known by its heading


@dataclass(frozen=True)
class Roles:
    time: list[int]
    station: int | None
    values: list[int]
    is_wide: bool


def assign_roles(table: Table, stations: Stations | None, used: list[int]) -> Roles:
    """The user's keys decide first, then the names in the table of positions, then headings.

    `used` lists the columns that `select` has taken.
    """
    keys = table.keys
    if table.headings is None and stations and keys.header != 0:
        _promote_names(table, stations)
    time = [table.find(name, "time") for name in keys.time]
    station = table.find(keys.station, "station") if keys.station else None
    value = None if keys.variable is None else table.find(keys.variable, "variable")
    used = [column for column in used if table.role(column) != "station"]
    taken = {*used, *time, station, value}
    free = [column for column in table.columns if column not in taken]

    # Columns that a station heads are readings, even if it is called "T" or "Day".
    names = {column: split_unit(table.heading(column))[0] for column in free}
    known = stations.known(list(names.values())) if stations else set()
    # One number alone among the headings may be a station's name by chance.
    is_headed = len(known) > 1 or not all(map(str.isdecimal, known))
    headed = {column for column in free if is_headed and names[column] in known}
    placed = [] if len(headed) > 1 else _find_coordinates(table, free)
    if keys.station is None and len(headed) <= 1:
        station = _find_station(table, free, stations)
    if station is not None or placed:
        headed = set()
    elif keys.station is None and not known:
        station = _station_from_file_names(table, free, stations)
    is_wide = station is None and (not placed or stations is not None)
    free = [column for column in free if column != station and column not in placed]

    if not time:
        candidates = [column for column in free if column not in headed]
        time = find_time(table, candidates)
        if not time and len(free) > (value is None):
            time = guess_time(table, candidates, is_wide)
    free = [column for column in free if column not in time]
    # pandas and R write an index in front, and another each time that a table is saved again.
    indices = [c for c in free[:3] if table.headings and c not in headed and _is_index(table, c)]
    if indices and is_wide and not time:
        # An index that starts again shows files that were joined, and does not tell the time.
        time = [c for c in indices[-1:] if len(table.distinct(c)[1]) == len(table)]
    free = [column for column in free if column not in indices]
    if is_wide:
        if value is not None:
            raise InputError(
                "has no column that names the station, so variable has nothing to choose from; "
                "name that column with station, or remove variable"
            )
        if table.headings:
            free = [column for column in free if not _is_remark(table, column, stations)]
        if not free:
            raise InputError("has no column of readings")
        return Roles(time, None, free, True)
    values = _find_values(table, free, time) if value is None else [value]
    return Roles(time, station, values, False)


def _is_index(table: Table, column: int) -> bool:
    heading = table.heading(column)
    if column == 0 and not heading:
        return True
    # A column called "N" or "NO" may be a measurement, so it must also count upward.
    counts = table.labels(column)[1] if is_index(heading) and table.is_whole(column) else []
    return bool(counts) and (len(plain(heading)) > 2 or set(np.diff(list(map(int, counts)))) <= {1})


def _station_from_file_names(
    table: Table, free: list[int], stations: Stations | None
) -> int | None:
    """Where each station has a file with no column that names it, the file's name becomes one."""
    if table.file_names is None or not stations or not stations.known(list(set(table.file_names))):
        return None
    readings = [c for c in free if not table.role(c) and table.kind(c) == "number"]
    if table.keys.variable is None and len(readings) == stations.count > 1:
        return None  # a column for each position makes it wide
    table.cells.append(table.file_names)
    table.headings = table.headings and [*table.headings, ""]
    table.notes.append("the files' names are taken for the stations' names")
    return table.columns[-1]


def _find_coordinates(table: Table, free: list[int]) -> list[int]:
    roles = {column: table.role(column) for column in free}
    is_pair = any(pair <= set(roles.values()) for pair in ({"longitude", "latitude"}, {"x", "y"}))
    return [column for column in free if is_pair and roles[column] in COORDINATES]


def _is_remark(table: Table, column: int, stations: Stations | None) -> bool:
    """Whether a column of a wide table is no station's: it has no heading and no cells, or only
    words and no position."""
    if not table.heading(column):
        return table.kind(column) == "empty"
    if table.kind(column) != "word" or not (stations and stations.labels):
        return False
    return not stations.known([table.heading(column)])


def _promote_names(table: Table, stations: Stations) -> None:
    """A first row of numbers is a header after all, if they are the stations' names."""
    names = [str(column[0]).removesuffix(".0") for column in table.cells]
    is_distinct = len(set(map(station_key, names))) == len(names) > 1
    if len(table) > 1 and is_distinct and stations.share_known(names) > 0.9:
        table.headings = names
        # Drop that row, and its repeats in files that were joined end to end.
        table.keep_rows(np.any([column != column[0] for column in table.cells], axis=0))
        table.notes.append("the first row is taken for the stations' names")


def _find_station(table: Table, free: list[int], stations: Stations | None) -> int | None:
    """By its heading, by holding the names that have positions, or by being made of words."""
    # With no headings, a column for each position, and perhaps one of times, makes it wide.
    spare = len(free) - stations.count if stations and not table.headings else None
    fits_positions = spare == 0 or (spare == 1 and len(free) > 3)
    readings = free[spare or 0 : _MOST_LONG_COLUMNS] if fits_positions else []
    if stations and readings and not any(_is_label(table, column) for column in readings):
        for column in free if len(free) <= _MOST_LONG_COLUMNS else []:
            names = table.labels(column)[1]
            if len(names) > 1 and stations.share_known(names) == 1:
                raise InputError(
                    f"has no headings, and column {column + 1} may name the stations or hold "
                    "readings; for a long table give the columns' numbers in station, time and "
                    "variable, and for a wide one set station = 0"
                )
        return None
    known = {plain(column.heading) for column in stations.labels} if stations else set()
    known = {heading for heading in known if not is_index(heading)}
    headed = [
        column
        for column in free
        if table.role(column) == "station" or plain(table.heading(column)) in known
    ]
    unnamed = [
        column
        for column in (free if len(free) <= _MOST_LONG_COLUMNS else [])
        if not table.role(column)
        and table.kind(column) != "time"
        and not (table.headings and _is_index(table, column))
    ]
    if len(headed) == 1 and plain(table.heading(headed[0])) in known:
        return headed[0]
    if stations and stations.labels:
        for candidates in (headed, unnamed):
            shares = {c: stations.share_known(table.labels(c)[1][:1000]) for c in candidates}
            best = [column for column in shares if shares[column] == max(shares.values()) > 0]
            if best and (candidates is headed or (len(best) == 1 and shares[best[0]] > 0.5)):
                return best[0]
    headed = [column for column in headed if table.role(column) == "station"]
    # A plain "id" may only count the rows.
    headed.sort(key=lambda column: plain(table.heading(column)) == "id")
    words = [column for column in unnamed if table.kind(column) == "word"]
    repeating = [column for column in words if len(table.distinct(column)[1]) > 1]
    return next(iter(headed + repeating), None)


def _is_label(table: Table, column: int) -> bool:
    return table.kind(column) in ("word", "time") or is_stamped(table, column)


def _find_values(table: Table, free: list[int], time: list[int]) -> list[int]:
    dated = [column for column in free if kind_of(table.heading(column)) == "time"]
    if dated and not time:
        return dated
    free = [column for column in free if table.role(column) != "station"]
    if len(free) == 1:
        return free
    numeric = [c for c in free if table.kind(c) == "number"]
    found = numeric or free
    if len(found) == 1:
        return found
    if not found:
        raise InputError("has no column of readings")
    raise InputError(
        f"has several variables, in columns {', '.join(map(table.label, found[:12]))}; choose "
        f"with variable = {table.label(found[-1])}"
        + ("" if time else ", and name any column of times with time")
    )
