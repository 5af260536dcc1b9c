"""The time of each row of a table, from one column or from the parts of a date in several."""

import calendar

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import CALENDAR_PARTS, CLOCK, role_and_unit
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.dates import SpellingError, parse_times
from ensemble_sim.readers.tables.table import Table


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
