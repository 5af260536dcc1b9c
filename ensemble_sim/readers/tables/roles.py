"""Which columns of a table hold the time, the station and the readings."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import COORDINATES, is_index, kind_of, plain, split_unit
from ensemble_sim.readers.tables.paths import PATH_PARTS, station_from_paths
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.times import find_time, guess_time, has_date, is_stamped
from ensemble_sim.readers.tables.zones import holds_zones

_MOST_LONG_COLUMNS = 8  # beyond these, a column of stations must be known by its heading


@dataclass(frozen=True)
class Roles:
    time: list[int]
    zone: int | None
    station: int | None
    values: list[int]
    is_wide: bool


def assign_roles(table: Table, stations: Stations | None, used: list[int]) -> Roles:
    """The user's keys decide first, then the names in the table of positions, then headings.

    `used` lists the columns that `select` has taken.
    """
    keys = table.keys
    time = [table.find(name, "time") for name in keys.time]
    is_in_path = keys.station in PATH_PARTS and keys.station not in map(plain, table.headings or ())
    station = table.find(keys.station, "station") if keys.station and not is_in_path else None
    value = None if keys.variable is None else table.find(keys.variable, "variable")
    taken = {*(c for c in used if table.role(c) != "station"), *time, station, value}
    free = [column for column in table.columns if column not in {*taken, *table.from_path}]

    # Columns that a station heads are readings, even if it is called "T" or "Day".
    names = {column: split_unit(table.heading(column))[0] for column in free}
    known = stations.known(list(names.values())) if stations else set()
    # One number alone among the headings may be a station's name by chance.
    is_headed = len(known) > 1 or not all(map(str.isdecimal, known))
    headed = {column for column in free if is_headed and names[column] in known}
    placed = [] if len(headed) > 1 else _find_coordinates(table, free)
    if keys.station is None and len(headed) <= 1:
        station = _find_station(table, free, stations)
    if station is None and stations and not placed and not known:
        station = station_from_paths(table, stations)
    headed = headed if station is None and not placed else set()
    is_wide = station is None and (not placed or stations is not None)
    free = [column for column in free if column != station and column not in placed]

    if not time:
        candidates = [column for column in free if column not in headed]
        time = find_time(table, candidates)
        if table.from_path and not has_date(table, time):
            time = find_time(table, [*(c for c in table.from_path if c != station), *candidates])
        if not time and len(free) > (value is None):
            time = guess_time(table, candidates, is_wide)
    free = [column for column in free if column not in time]
    zone = next((c for c in free if time and c not in headed and holds_zones(table, c)), None)
    # pandas and R write an index in front, and another each time that a table is saved again.
    indices = [c for c in free[:3] if c not in headed and _is_index(table, c)]
    if indices and is_wide and not time:
        # An index that starts again shows files that were joined, and does not tell the time.
        time = [c for c in indices[-1:] if len(table.distinct(c)[1]) == len(table)]
    free = [column for column in free if column not in (*indices, zone)]
    if is_wide and value is not None:
        raise InputError(
            "has no column that names the station, so variable has nothing to choose from; "
            "name that column with station, or remove variable"
        )
    if is_wide:
        free = [column for column in free if not _is_remark(table, column, stations)]
    else:
        free = _find_values(table, free, time) if value is None else [value]
    if not free:
        raise InputError("has no column of readings")
    return Roles(time, zone, station, free, is_wide)


def _is_index(table: Table, column: int) -> bool:
    heading = table.heading(column)
    if not table.headings or (column == 0 and not heading):
        return bool(table.headings)
    # A column called "N" or "NO" may be a measurement, so it must also count upward.
    counts = table.labels(column)[1] if is_index(heading) and table.is_whole(column) else []
    return bool(counts) and (len(plain(heading)) > 2 or set(np.diff(list(map(int, counts)))) <= {1})


def _find_coordinates(table: Table, free: list[int]) -> list[int]:
    roles = {column: table.role(column) for column in free}
    is_pair = any(pair <= set(roles.values()) for pair in ({"longitude", "latitude"}, {"x", "y"}))
    return [column for column in free if is_pair and roles[column] in COORDINATES]


def _is_remark(table: Table, column: int, stations: Stations | None) -> bool:
    """Whether a column of a wide table is no station's: it has no heading and no cells, or only
    words and no position."""
    if not (heading := table.heading(column)):
        return table.headings is not None and table.kind(column) == "empty"
    is_unknown = bool(stations and stations.labels and not stations.known([heading]))
    return is_unknown and table.kind(column) == "word"


def _find_station(table: Table, free: list[int], stations: Stations | None) -> int | None:
    """By its heading, by holding the names that have positions, or by being made of words."""
    labels = stations.labels if stations else []
    theirs = {plain(column.heading) for column in labels if not is_index(column.heading)}
    alike = [column for column in free if plain(table.heading(column)) in theirs]
    headed = [c for c in free if table.role(c) == "station" or c in alike]
    headed = [column for column in headed if table.kind(column) != "time"]
    # A plain "id" may only count the rows.
    headed.sort(key=lambda column: plain(table.heading(column)) == "id")
    unnamed = [
        column
        for column in (free if len(free) <= _MOST_LONG_COLUMNS else [])
        if not (table.role(column) or table.kind(column) == "time" or _is_index(table, column))
    ]
    words = [c for c in unnamed if table.kind(c) == "word" and len(table.distinct(c)[1]) > 1]
    # Words that vary may also be flags, so the files' paths are trusted more.
    words = [c for c in words if not holds_zones(table, c) and (not labels or table.paths is None)]
    if not stations:
        return next(iter(headed + words), None)

    shares = {c: stations.share_known(table.labels(c, 1000)[1]) for c in headed + unnamed}
    holding = [column for column in unnamed if shares[column] == max(shares.values()) > 0.5]
    # With no headings, a column for each position, and perhaps one of times, may make it wide.
    spare = len(free) - stations.count
    if not table.headings and (spare == 0 or (spare == 1 and len(free) > 3)):
        readings = free[spare:_MOST_LONG_COLUMNS]
        if not any(table.kind(c) in ("word", "time") or is_stamped(table, c) for c in readings):
            if doubtful := [c for c in holding if shares[c] == 1 < len(table.distinct(c)[1])]:
                raise InputError(
                    f"has no headings, and column {doubtful[0] + 1} may name the stations or hold "
                    "readings; for a long table give the columns' numbers in station, time and "
                    "variable, and for a wide one set station = 0"
                )
            return None
    leaves_readings = table.keys.variable is not None or len(unnamed) > 1
    if len(holding) == 1 and leaves_readings and not any(map(shares.get, headed)):
        return holding[0]
    return max(headed, key=shares.__getitem__, default=next(iter(words), None))


def _find_values(table: Table, free: list[int], time: list[int]) -> list[int]:
    dated = [column for column in free if kind_of(table.heading(column)) == "time"]
    if dated and not time:
        return dated
    free = [column for column in free if table.role(column) != "station"]
    if len(free) < 2 or len(free := [c for c in free if table.kind(c) == "number"] or free) == 1:
        return free
    raise InputError(
        f"has several variables, in columns {', '.join(map(table.label, free[:12]))}; choose "
        f"with variable = {table.label(free[-1])}"
        + ("" if time else ", and name any column of times with time")
    )
