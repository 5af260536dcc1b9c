"""Which columns of a table tell the time, and the time of each row."""

import calendar

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import CALENDAR_PARTS, CLOCK, plain, role_and_unit
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.dates import SpellingError, from_numbers, parse_times
from ensemble_sim.readers.tables.table import Table


def find_time(table: Table, free: list[int]) -> list[int]:
    """A date, a date and a time of day, the parts of a date, or a column headed as a time."""
    roles = {column: table.role(column) for column in free}
    dated = [column for column in free if table.kind(column) == "time"]
    named = [column for column in free if roles[column] == "time"]
    parts = [column for column in free if roles[column] in CALENDAR_PARTS]
    if dated:
        clock = [c for c in parts if roles[c] in CALENDAR_PARTS[-3:]]
        beside = [
            c for c in named if c not in dated and plain(table.heading(c)) in ("date", "time")
        ]
        found = [c for c in beside if plain(table.heading(c)) == "date"] + dated
        if len(found) == 1 and ":" not in table.labels(found[0])[1][0].removesuffix(" 00:00:00"):
            found += clock or beside
        if len(dated) <= 2 and sum(_has_date(table, column) for column in dated) <= 1:
            return found
        named = dated
    elif parts and "year" in roles.values():
        if {"month", "day"} <= set(roles.values()):  # then the day of the year adds nothing
            return [column for column in parts if roles[column] != "day of year"]
        return parts
    elif sorted(plain(table.heading(column)) for column in named) == ["date", "time"]:
        return sorted(named, key=lambda column: plain(table.heading(column)))
    if len(named) > 1:
        raise InputError(
            f"has several columns of times, {', '.join(map(table.label, named[:6]))}; "
            "choose with time"
        )
    return named or parts


def guess_time(table: Table, free: list[int], is_wide: bool) -> list[int]:
    """Digits that spell dates, or else "t", unless it varies as a temperature would."""
    found = [column for column in free[:3] if is_stamped(table, column)]
    for column in (column for column in free if table.heading(column) in ("t", "T")):
        times = table.numbers([column]) if table.kind(column) == "number" else np.empty(0)
        steps = np.diff(np.unique(times))
        if is_wide or (0 < len(steps) < len(times) - 1 and np.allclose(steps, steps[0])):
            found.append(column)
    if found:
        table.notes.append(f"column {table.label(found[0])} is taken for the time")
    return found[:1]


def is_stamped(table: Table, column: int) -> bool:
    """Whether a column of numbers starts with dates such as 20140131."""
    first = table.labels(column)[1][:100] if table.kind(column) == "number" else []
    is_digits = bool(first) and all(map(str.isdecimal, first))
    return is_digits and from_numbers(np.array(first, float)).dtype.kind == "M"


def _has_date(table: Table, column: int) -> bool:
    return any(mark in table.labels(column)[1][0].partition(":")[0] for mark in "-/. ")


def row_times(table: Table, columns: list[int]) -> tuple[Array, Array]:
    """The times that occur, and each row's index into them."""
    codes, cells = table.distinct(columns[0]) if len(columns) == 1 else _joined(table, columns)
    if codes.min() < 0:
        raise InputError(f"has a row with no time ({table.where(int(np.argmax(codes < 0)))})")
    try:
        times = parse_times(cells, table.keys)
        if len(columns) == 1 and table.role(columns[0]) in CALENDAR_PARTS[1:]:
            _check_no_restart(times, codes)
    except SpellingError as error:
        where = table.where(int(np.argmax(codes == error.index)))
        cell = str(cells[error.index]).strip()[:40]
        raise InputError(f'has the time "{cell}" ({where}), {error.problem}') from None
    return times, codes


def read_times(values: Array, keys: ReadKeys) -> Array:
    """One time for each entry of an array."""
    cells = values.astype(object) if values.dtype.kind == "U" else values
    times, codes = row_times(Table([cells], None, lambda row: f"entry {row + 1}", keys), [0])
    return times[codes]


def unit_of(table: Table, columns: list[int]) -> str:
    """The unit of times that are no dates, if the table shows it."""
    role, unit = role_and_unit(table.heading(columns[0]))
    if table.kind(columns[0]) == "time":  # a time of day or a duration, which is read as seconds
        return "s"
    return role if role in CALENDAR_PARTS else unit


def _check_no_restart(times: Array, codes: Array) -> None:
    """Sorted, the hours 22, 23, 0, 1 would put the end of a recording before its start."""
    if times.dtype.kind == "M" or (np.diff(codes) < 0).any():
        return
    back = np.flatnonzero(np.diff(times) < 0) + 1
    if len(back) == 1 and times[back[0]] <= 1 and times[-1] < times[0] and len(times) > 2:
        raise SpellingError(back[0], "where the count starts again; give whole dates, or sort")


def _joined(table: Table, columns: list[int]) -> tuple[Array, Array]:
    """One cell from a date and a time of day, or from a year, a month and so on."""
    roles = set(map(table.role, columns))
    if roles <= set(CALENDAR_PARTS):
        columns = sorted(columns, key=lambda column: CALENDAR_PARTS.index(table.role(column)))
    # A day that follows the year, with no month between them, is the day of the year.
    has_day_of_year = table.role(columns[1]) in ("day of year", "day") and "month" not in roles
    if "year" in roles and roles & {"hour", "minute"} and not roles & {"day", "day of year", ""}:
        raise InputError(
            "has a year and a time of day, but no day; name the date's columns in time"
        )
    parts = [table.labels(column) for column in columns]
    parts.sort(key=lambda part: bool(part[1] and CLOCK.fullmatch(part[1][0])))
    for _, labels in parts[1:]:  # among times such as 1300, 200 is two o'clock
        if all(map(str.isdigit, labels)) and (longest := max(map(len, labels), default=0)) > 2:
            labels[:] = [label.zfill(longest + longest % 2) for label in labels]
    codes = np.zeros(len(table), np.int64)
    for part_codes, labels in parts:
        codes = pd.factorize(codes * (len(labels) + 1) + part_codes + 1)[0]
    firsts = np.unique(codes, return_index=True)[1]
    texts = (np.array([*labels, "?"], object)[found[firsts]] for found, labels in parts)
    spelled = [_spelled(cells, has_day_of_year) for cells in zip(*texts, strict=True)]
    return codes, np.array(spelled, object)


def _spelled(cells: tuple[str, ...], has_day_of_year: bool) -> str:
    if not (len(cells[0]) == 4 and cells[0].isdecimal()):
        date, *clock = cells
    elif has_day_of_year:
        year, day, *clock = cells
        date = (
            f"{year}, day {day.lstrip('0')}"  # which no format reads, unless the year has that day
        )
        if day.isdecimal() and 1 <= int(day) <= 365 + calendar.isleap(int(year)):
            date = str(np.datetime64(year, "D") + int(day) - 1)
    else:
        date, clock = "-".join(cell.zfill(2) for cell in cells[:3]), list(cells[3:])
    date = date.removesuffix(" 00:00:00")
    if clock and all(map(str.isdigit, clock)):
        clock = [cell.zfill(2) for cell in clock] + ["00"] * (len(clock) == 1 and len(clock[0]) < 3)
    return f"{date} {':'.join(clock)}".strip()
