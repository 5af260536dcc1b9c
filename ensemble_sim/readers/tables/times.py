"""Which columns of a table tell the time, and the time of each row."""

import calendar
import re
import zoneinfo

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import (
    CALENDAR_PARTS,
    CLOCK,
    plain,
    role_and_unit,
    seconds_in,
    split_unit,
)
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import numbered
from ensemble_sim.readers.tables.dates import SpellingError, from_numbers, parse_times, unknown_zone
from ensemble_sim.readers.tables.numerals import parse_number
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.zones import seconds_east, seconds_east_in


def find_time(table: Table, free: list[int]) -> list[int]:
    """A date, a date and a time of day, the parts of a date, or a column headed as a time."""
    roles = {column: table.role(column) for column in free}
    dated = [column for column in free if table.kind(column) == "time"]
    named = [column for column in free if roles[column] == "time"]
    parts = [column for column in free if roles[column] in CALENDAR_PARTS]
    headed = {plain(table.heading(column)): column for column in named if column not in dated}
    beside = [headed[word] for word in ("date", "time") if word in headed]
    if dated:
        clock = [c for c in parts if roles[c] in CALENDAR_PARTS[-3:]]
        found = beside[: "date" in headed] + dated
        if len(found) == 1 and ":" not in table.labels(found[0], 1)[1][0].removesuffix(" 00:00:00"):
            found += clock or beside
        if len(dated) <= 2 and sum(has_date(table, [column]) for column in dated) <= 1:
            return found
        named = dated
    elif parts and "year" in roles.values():
        has_day = {"month", "day"} <= set(roles.values())  # then the day of the year adds nothing
        return [column for column in parts if not (has_day and roles[column] == "day of year")]
    elif len(beside) == len(named) == 2:
        return beside
    if len(named) > 1:
        choices = ", ".join(map(table.label, named[:6]))
        raise InputError(f"has several columns of times, {choices}; choose with time")
    return named or parts


def guess_time(table: Table, free: list[int], is_wide: bool) -> list[int]:
    """Digits that spell dates, or else "t", unless it varies as a temperature would."""
    found = [column for column in free[:3] if is_stamped(table, column)]
    headed = {column: split_unit(table.heading(column)) for column in free}
    timed = (c for c, (name, u) in headed.items() if name in ("t", "T") and seconds_in(u or "s"))
    for column in timed:
        times = table.numbers([column]) if table.kind(column) == "number" else np.empty(0)
        steps = np.diff(np.unique(times))
        if is_wide or (0 < len(steps) < len(times) - 1 and np.allclose(steps, steps[0])):
            found.append(column)
    if found:
        table.notes.append(f"column {table.label(found[0])} is taken for the time")
    return found[:1]


def is_stamped(table: Table, column: int) -> bool:
    """Whether a column of numbers starts with dates such as 20140131."""
    first = table.labels(column, 100)[1] if table.kind(column) == "number" else []
    is_digits = bool(first) and all(map(str.isdecimal, first))
    return is_digits and from_numbers(np.array(first, float)).dtype.kind == "M"


def has_date(table: Table, columns: list[int]) -> bool:
    """Whether these columns of times hold more than a time of day, or a part of a date."""
    return any(
        re.search(r"[-/. ]", table.labels(column, 1)[1][0].partition(":")[0])
        if table.kind(column) == "time"
        else table.role(column) in ("time", "year")
        for column in columns
    )


def row_times(
    table: Table, columns: list[int], zone: int | None = None, nodes: Array | None = None
) -> tuple[Array, Array, Array | None]:
    """The times that occur, each row's index into them, and any offsets, as `Recording` has them.

    `zone` is a column of time zones, and `nodes` tells whose reading each row of a long table is.
    """
    codes, cells = table.distinct(columns[0]) if len(columns) == 1 else _merged(table, columns)
    if codes.min() < 0:
        raise InputError(f"has a row with no time ({table.where(int(np.argmax(codes < 0)))})")
    try:
        times, offsets = parse_times(cells, table.keys)
        if len(columns) == 1 and table.role(columns[0]) in CALENDAR_PARTS[1:]:
            _check_no_restart(times, codes)
        if times.dtype.kind == "M" and np.isnan(offsets).any():
            is_utc = any(re.search("utc|gmt", table.heading(column), re.I) for column in columns)
            # A date with no time of day is the same day in every zone.
            zone = None if is_utc or (times == times.astype("datetime64[D]")).all() else zone
            if zone is not None or table.keys.time_zone:
                cells, times, offsets = cells[codes], times[codes], offsets[codes]
                codes = np.arange(len(table))
                _fill_offsets(table, zone, times, offsets, 0 * codes if nodes is None else nodes)
        elif zone is not None and len(table.distinct(zone)[1]) > 1 and _are_serial_dates(times):
            raise SpellingError(0, "a number, which its zone cannot shift; write dates and times")
    except SpellingError as error:
        index, problem = error.args
        cell, where = str(cells[index]).strip()[:40], table.where(int(np.argmax(codes == index)))
        raise InputError(f'has the time "{cell}" ({where}), {problem}') from None
    if np.isnan(offsets).all():
        return times, codes, None
    return times - np.nan_to_num(offsets).round().astype("timedelta64[s]"), codes, offsets


def _are_serial_dates(times: Array) -> bool:
    """Days with fractions, as a spreadsheet counts them, and not seconds since 1970 in UTC."""
    return times.dtype.kind == "f" and times.max() < 10**5 and bool((times % 1).any())


def _fill_offsets(table: Table, zone: int | None, local: Array, east: Array, nodes: Array) -> None:
    """Where a row's seconds `east` of UTC are NaN, take them from its zone or from time_zone."""
    codes, names = (np.full(len(table), -1), []) if zone is None else table.labels(zone)
    unit = 0 if zone is None else seconds_in(role_and_unit(table.heading(zone))[1])
    for code, name in [*enumerate(names), (-1, "")]:
        if not len(rows := np.flatnonzero((codes == code) & np.isnan(east))):
            continue
        # Under a heading such as "utc_offset (min)", a number is in that unit.
        east[rows] = unit * (parse_number(name, ".") or 0) or seconds_east(name, table.keys)
        if np.isnan(east[rows[0]]):
            if (region := name or table.keys.time_zone) not in zoneinfo.available_timezones():
                raise unknown_zone(rows[0], name)
            east[rows] = seconds_east_in(str(region), local[rows], nodes[rows])
    if (skipped := np.isnan(east)).any():
        raise SpellingError(int(skipped.argmax()), "which the clocks of its zone skipped")
    if zone is not None:
        table.notes.append(f"the zones in column {table.label(zone)} convert the times to UTC")


def read_times(values: Array, keys: ReadKeys) -> Array:
    """One time for each entry of an array."""
    cells = values.astype(object) if values.dtype.kind == "U" else values
    times, codes, _ = row_times(Table([cells], None, numbered("entry"), keys), [0])
    return times[codes]


def time_unit_of(table: Table, columns: list[int]) -> str:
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


def _merged(table: Table, columns: list[int]) -> tuple[Array, Array]:
    """One cell from a date and a time of day, or from a year, a month and so on."""
    roles = set(map(table.role, columns))
    if roles <= set(CALENDAR_PARTS):
        columns = sorted(columns, key=lambda column: CALENDAR_PARTS.index(table.role(column)))
    if "year" in roles and roles & {"hour", "minute"} and not roles & {"day", "day of year", ""}:
        raise InputError("has a year and an hour, but no day; name the date's columns in time")
    # A day that follows the year, with no month between them, is the day of the year.
    has_day_of_year = table.role(columns[1]) in ("day of year", "day") and "month" not in roles
    parts = [table.labels(column) for column in columns]
    parts.sort(key=lambda part: bool(part[1] and CLOCK.fullmatch(part[1][0])))
    for _, labels in parts[1:]:  # among times such as 1300, 200 is two o'clock
        if all(map(str.isdigit, labels)) and (longest := max(map(len, labels), default=0)):
            labels[:] = [label.zfill(longest + longest % 2) for label in labels]
    codes = np.zeros(len(table), np.int64)
    for part_codes, labels in parts:
        codes = pd.factorize(codes * (len(labels) + 1) + part_codes + 1)[0]
    firsts = np.unique(codes, return_index=True)[1]
    texts = (np.array([*labels, "?"], object)[found[firsts]] for found, labels in parts)
    spelled = [_spelled(cells, has_day_of_year) for cells in zip(*texts, strict=True)]
    return codes, np.array(spelled, object)


def _spelled(cells: tuple[str, ...], has_day_of_year: bool) -> str:
    date, *clock = cells
    if len(date) == 4 and date.isdecimal() and has_day_of_year:
        year, day = int(date), clock.pop(0)
        date = f"{year}, day {day.lstrip('0')}"  # which no format reads
        if day.isdecimal() and 1 <= int(day) <= 365 + calendar.isleap(year):
            date = str(np.datetime64(str(year), "D") + int(day) - 1)
    elif len(date) == 4 and date.isdecimal():
        date, clock = "-".join(cells[:3]), clock[2:]
    minutes = ["00"] * (len(clock) == 1 and len(clock[0]) == 2 and clock[0].isdigit())
    return f"{date.removesuffix(' 00:00:00')} {':'.join(clock + minutes)}".strip()
