"""Which columns of a table hold the time, the station and the readings."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import CALENDAR_PARTS, kind_of, plain, role_of, split_unit
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.stations import COORDINATES, Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.times import from_numbers

_MOST_LONG_COLUMNS = 8  # beyond these, a column of stations must be known by its heading


@dataclass(frozen=True)
class Roles:
    time: list[int]
    station: int | None
    values: list[int]
    is_wide: bool


def assign_roles(table: Table, stations: Stations | None, keys: ReadKeys, used: list[int]) -> Roles:
    """The user's keys decide first, then the names in the table of positions, then headings."""
    if table.headings is None and stations:
        _promote_names(table, stations)
    time = [table.find(name, "time") for name in keys.time]
    station = None if keys.station is None else table.find(keys.station, "station")
    value = None if keys.variable is None else table.find(keys.variable, "variable")
    used = [column for column in used if role_of(table.heading(column)) != "station"]
    taken = {*used, *time, station, value}
    free = [column for column in table.columns if column not in taken]

    # Columns that a station heads are readings, even if it is called "T" or "Day".
    names = {column: split_unit(table.heading(column))[0] for column in free}
    known = stations.known(list(names.values())) if stations else set()
    headed = {column for column in free if names[column] in known} if len(known) > 1 else set()
    if station is None and not headed:
        station = _find_station(table, free, stations)
    placed = [] if headed else _find_coordinates(table, free)
    is_wide = station is None and (not placed or stations is not None)
    free = [column for column in free if column != station and column not in placed]

    if not time:
        candidates = [column for column in free if column not in headed]
        time = _find_time(table, candidates)
        if not time and len(free) > (value is None):
            time = _guess_time(table, candidates, is_wide)
    free = [column for column in free if column not in time]
    if table.headings and 0 in free and not table.heading(0):  # an index, as pandas and R write it
        time = time or ([0] if is_wide else [])
        free.remove(0)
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


def _find_coordinates(table: Table, free: list[int]) -> list[int]:
    roles = {column: role_of(table.heading(column)) for column in free}
    is_pair = any(pair <= set(roles.values()) for pair in ({"longitude", "latitude"}, {"x", "y"}))
    return [column for column in free if is_pair and roles[column] in COORDINATES]


def _is_remark(table: Table, column: int, stations: Stations | None) -> bool:
    """Whether a column of a wide table is no station's: it has no heading and no cells, or only
    words and no position."""
    if not table.heading(column):
        return bool(table.frame[column].isna().all())
    if table.kind(column) != "word" or not (stations and stations.labels):
        return False
    return not stations.known([table.heading(column)])


def _promote_names(table: Table, stations: Stations) -> None:
    """A first row of numbers is a header after all, if they are the stations' names."""
    first = table.frame.iloc[0].tolist()
    names = [str(cell) for cell in first]
    is_distinct = len(set(names)) == len(names) > 1
    if len(table.frame) > 1 and is_distinct and stations.share_known(names) > 0.9:
        table.headings = [name.removesuffix(".0") for name in names]
        table.keep_rows(slice(1, None))
        table.notes.append("the first row is taken for the stations' names")


def _find_station(table: Table, free: list[int], stations: Stations | None) -> int | None:
    """By its heading, by holding the names that have positions, or by being made of words."""
    # With no headings, a column for each position, and perhaps one of times, makes it wide.
    spare = len(free) - stations.count if stations and not table.headings else None
    fits_positions = spare == 0 or (spare == 1 and len(free) > 3)
    readings = free[spare or 0 : _MOST_LONG_COLUMNS] if fits_positions else []
    if readings and all(table.kind(c) == "number" and not _is_stamped(table, c) for c in readings):
        return None
    known = stations.labels.keys() - {""} if stations else set()
    headed = [
        column
        for column in free
        if role_of(table.heading(column)) == "station" or plain(table.heading(column)) in known
    ]
    unnamed = [
        column
        for column in (free if len(free) <= _MOST_LONG_COLUMNS else [])
        if not role_of(table.heading(column)) and table.kind(column) != "time"
    ]
    if len(headed) == 1 and plain(table.heading(headed[0])) in known:
        return headed[0]
    if stations and stations.labels:
        for candidates in (headed, unnamed):
            shares = {c: stations.share_known(table.sample(c)) for c in candidates}
            best = [column for column in shares if shares[column] == max(shares.values()) > 0]
            if best and (candidates is headed or (len(best) == 1 and shares[best[0]] > 0.5)):
                return best[0]
    headed = [column for column in headed if role_of(table.heading(column)) == "station"]
    # A plain "id" may only count the rows.
    headed.sort(key=lambda column: plain(table.heading(column)) == "id")
    words = [column for column in unnamed if table.kind(column) == "word"]
    repeating = [column for column in words if table.frame[column].nunique() > 1]
    return next(iter(headed + repeating), None)


def _find_time(table: Table, free: list[int]) -> list[int]:
    """A date, a date and a time of day, the parts of a date, or a column headed as a time."""
    roles = {column: role_of(table.heading(column)) for column in free}
    dated = [column for column in free if table.kind(column) == "time"]
    named = [column for column in free if roles[column] == "time"]
    parts = [column for column in free if roles[column] in CALENDAR_PARTS]
    if dated:
        clock = [c for c in parts if roles[c] in CALENDAR_PARTS[3:]]
        beside = [
            c for c in named if c not in dated and plain(table.heading(c)) in ("date", "time")
        ]
        found = [c for c in beside if plain(table.heading(c)) == "date"] + dated
        if len(found) == 1 and ":" not in table.first(found[0]).removesuffix(" 00:00:00"):
            found += clock or beside
        if len(dated) <= 2 and sum(_has_date(table, column) for column in dated) <= 1:
            return found
        named = dated
    elif parts and "year" in roles.values():
        return parts
    elif sorted(plain(table.heading(column)) for column in named) == ["date", "time"]:
        return sorted(named, key=lambda column: plain(table.heading(column)))
    if len(named) > 1:
        raise InputError(
            f"has several columns of times, {', '.join(map(table.label, named[:6]))}; "
            "choose with time"
        )
    return named or parts


def _guess_time(table: Table, free: list[int], is_wide: bool) -> list[int]:
    """Digits that spell dates, or else "t", unless it varies as a temperature would."""
    found = [column for column in free[:3] if _is_stamped(table, column)]
    for column in (column for column in free if table.heading(column) in ("t", "T")):
        times = table.frame[column]
        steps = np.diff(np.unique(times)) if times.dtype.kind in "if" else np.empty(0)
        if is_wide or (steps.size and np.allclose(steps, steps[0]) and times.duplicated().any()):
            found.append(column)
    if found:
        table.notes.append(f"column {table.label(found[0])} is taken for the time")
    return found[:1]


def _is_stamped(table: Table, column: int) -> bool:
    """Whether a column of numbers starts with dates such as 20140131."""
    first = table.frame[column].iloc[:100]
    return first.dtype.kind in "if" and from_numbers(first.to_numpy()).dtype.kind == "M"


def _has_date(table: Table, column: int) -> bool:
    return any(mark in table.first(column).partition(":")[0] for mark in "-/. ")


def _find_values(table: Table, free: list[int], time: list[int]) -> list[int]:
    dated = [column for column in free if kind_of(table.heading(column)) == "time"]
    if dated and not time:
        return dated
    free = [column for column in free if role_of(table.heading(column)) != "station"]
    if len(free) == 1:
        return free
    numeric = [c for c in free if table.kind(c) == "number" and table.frame[c].notna().any()]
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
