"""Times as people spell them."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import CALENDAR_PARTS, CLOCK, kind_of, role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.table import Table, parse_number

_YEAR_LAST = re.compile(r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SECOND = np.timedelta64(1, "s")
_UNREADABLE = 'which cannot be read; mend it, or give time_format, such as "%d.%m.%Y %H:%M"'


class SpellingError(Exception):
    """The time at `index` cannot be read."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def row_times(table: Table, columns: list[int], keys: ReadKeys) -> tuple[Array, Array]:
    """The distinct times in ascending order, and each row's index into them."""
    codes, cells = _joined(table, columns)
    if codes.min() < 0:
        raise InputError(f"has a row with no time ({table.where(int(np.argmax(codes < 0)))})")
    try:
        times = _read(cells, keys, table.decimal)
        if len(columns) == 1 and role_of(table.heading(columns[0])) in CALENDAR_PARTS[1:]:
            _check_no_restart(times, codes)
    except SpellingError as error:
        where = table.where(int(np.argmax(codes == error.index)))
        cell = str(cells[error.index]).strip()[:40]
        raise InputError(f'has the time "{cell}" ({where}), {error.problem}') from None
    times, ranks = np.unique(times, return_inverse=True)
    return times, codes if (np.diff(ranks) == 1).all() else ranks[codes]


def read_times(values: Array, keys: ReadKeys) -> Array:
    """One time for each entry of an array."""
    column = Table(pd.DataFrame({0: values}), None, lambda row: f"entry {row + 1}")
    times, ranks = row_times(column, [0], keys)
    return times[ranks]


def _check_no_restart(times: Array, codes: Array) -> None:
    """Sorted, the hours 22, 23, 0, 1 would put the end of a recording before its start."""
    if times.dtype.kind == "M" or (np.diff(codes) < 0).any():
        return
    back = np.flatnonzero(np.diff(times) < 0) + 1
    if len(back) == 1 and times[back[0]] <= 1 and times[-1] < times[0] and len(times) > 2:
        raise SpellingError(back[0], "where the count starts again; give whole dates, or sort")


def _joined(table: Table, columns: list[int]) -> tuple[Array, pd.Index]:
    """One cell from a date and a time of day, or from a year, a month and so on."""
    if len(columns) == 1:
        return table.distinct(columns[0])
    roles = [role_of(table.heading(column)) for column in columns]
    if set(roles) <= set(CALENDAR_PARTS):
        columns = sorted(columns, key=lambda c: CALENDAR_PARTS.index(role_of(table.heading(c))))
    parts = [table.labels(column) for column in columns]
    parts.sort(key=lambda part: bool(part[1] and CLOCK.fullmatch(part[1][0])))
    for _, labels in parts[1:]:  # among times such as 1300, 200 is two o'clock
        if all(map(str.isdigit, labels)) and (longest := max(map(len, labels), default=0)) > 2:
            labels[:] = [label.zfill(longest + longest % 2) for label in labels]
    codes = np.zeros(len(table.frame), np.int64)
    for part_codes, labels in parts:
        codes = pd.factorize(codes * (len(labels) + 1) + part_codes + 1)[0]
    firsts = np.unique(codes, return_index=True)[1]
    texts = (np.array([*labels, "?"], object)[found[firsts]] for found, labels in parts)
    return codes, pd.Index([_spelled(cells) for cells in zip(*texts, strict=True)], dtype=object)


def _spelled(cells: tuple[str, ...]) -> str:
    if not (len(cells[0]) == 4 and cells[0].isdigit()):
        date, *clock = cells
    else:
        date, clock = "-".join(cell.zfill(2) for cell in cells[:3]), list(cells[3:])
    date = date.removesuffix(" 00:00:00")
    if clock and all(map(str.isdigit, clock)):
        clock = [cell.zfill(2) for cell in clock] + ["00"] * (len(clock) == 1 and len(clock[0]) < 3)
    return f"{date} {':'.join(clock)}".strip()


def _read(cells: pd.Index, keys: ReadKeys, decimal: str = ".") -> Array:
    """datetime64 in UTC, or numbers where the cells are no dates. `cells` are in file order."""
    times = _parsed(cells, keys, decimal)
    if times.dtype.kind != "M":
        return times if keys.interval is None else np.floor(times / keys.interval) * keys.interval
    if keys.interval:
        times = pd.DatetimeIndex(times).floor(pd.Timedelta(seconds=keys.interval)).to_numpy()
    seconds = times.astype("datetime64[s]")
    return seconds if (seconds == times).all() else times


def _parsed(cells: pd.Index, keys: ReadKeys, decimal: str) -> Array:
    if isinstance(cells, pd.PeriodIndex):
        cells = cells.to_timestamp()
    if cells.dtype.kind == "M":
        return _naive(pd.to_datetime(cells, utc=True))
    if cells.dtype.kind == "m":
        return cells.to_numpy() / _SECOND
    if cells.dtype.kind in "iuf" and not keys.time_format:
        return _from_digits(cells.to_numpy(), keys)
    texts = [str(cell).strip() for cell in cells.tolist()]
    if keys.time_format:
        if all(map(str.isdigit, texts)):  # stored as numbers, they have lost any leading zero
            width = len(re.sub("%.", "..", keys.time_format.replace("%Y", "....")))
            texts = [text.zfill(width) for text in texts]
        return _from_text(texts, [keys.time_format], None)
    if kind_of(texts[0]) == "number" and not re.fullmatch(r"\d{8} \d+", texts[0]):
        numbers = [parse_number(text, decimal) for text in texts]
        if None in numbers:
            raise SpellingError(numbers.index(None), "where other times are numbers")
        return _from_digits(np.array(numbers), keys)
    if CLOCK.fullmatch(texts[0]):
        return _from_clock(texts)
    day_first = _day_first(texts, keys.day_first)
    formats = ["ISO8601"] if re.match(r"\d{4}", texts[0]) else []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        guess = guess_datetime_format(texts[0], dayfirst=bool(day_first))
    return _from_text(texts, [*formats, *filter(None, [guess]), "mixed"], day_first)


def _from_digits(numbers: Array, keys: ReadKeys) -> Array:
    """As `from_numbers`, but 31012020 is a date too: as a number it would sort out of order."""
    if ((numbers >= 10**6) & (numbers < 32 * 10**6) & (numbers % 1 == 0)).all():
        whole = numbers.astype(np.int64)
        first, second, year = whole // 10**6, whole // 10**4 % 100, whole % 10**4
        in_calendar = (second >= 1) & (second <= 31) & (np.minimum(first, second) <= 12)
        if (in_calendar & (year >= 1700) & (year <= 2300)).all():
            dates = [f"{a:02}/{b:02}/{c}" for a, b, c in zip(first, second, year, strict=True)]
            return _parsed(pd.Index(dates, dtype=object), keys, ".")
    return from_numbers(numbers)


def from_numbers(numbers: Array) -> Array:
    """Digits such as 20140101120000 are a date. Any other number only orders the snapshots."""
    digits = len(str(int(numbers[0]))) if np.isfinite(numbers[0]) else 0
    if digits in (8, 10, 12, 14) and (numbers % 1 == 0).all():
        stamps = numbers.astype(np.int64) * 10 ** (14 - digits)
        year, month, day, hour, minute, second = (
            stamps // 10**10,
            *(stamps // 10**place % 100 for place in (8, 6, 4, 2, 0)),
        )
        months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
        days = months.astype("datetime64[D]") + (day - 1)
        sound = (year >= 1700) & (year <= 2300) & (month >= 1) & (month <= 12) & (hour <= 24)
        if (sound & (days.astype(months.dtype) == months) & (minute < 60) & (second < 60)).all():
            return days + (3600 * hour + 60 * minute + second) * _SECOND
    return numbers


def _from_clock(texts: list[str]) -> Array:
    """Seconds since midnight."""
    times = _from_text([f"2000-01-01 {text}" for text in texts], ["ISO8601", "mixed"], None)
    seconds = (times - np.datetime64("2000-01-01")) / _SECOND
    if (back := np.flatnonzero(np.diff(seconds) < 0)).size:
        raise SpellingError(back[0] + 1, "which has no date and is out of order; add the dates")
    return seconds


def _day_first(texts: list[str], told: bool | None) -> bool | None:
    """Which way to read 01/02/2024; None if no time is spelled like that."""
    dates = {
        text[:12]: index for index, text in zip(range(len(texts))[::-1], texts[::-1], strict=True)
    }
    found = {index: match for date, index in dates.items() if (match := _YEAR_LAST.match(date))}
    if not found:
        return None
    indices = sorted(found)
    first, second = (np.array([int(found[index][part]) for index in indices]) for part in (1, 2))
    day_first = bool((first > 12).any()) if told is None else told
    if (wrong := np.flatnonzero((second if day_first else first) > 12)).size:
        order = "day" if day_first else "month"
        cause = "other dates put" if told is None else "day_first puts"
        raise SpellingError(indices[wrong[0]], f"but {cause} the {order} first")
    if told is None and not (second > 12).any():
        if not day_first and (first != second).any():
            raise SpellingError(
                indices[int(np.argmax(first != second))],
                "where the day or the month may come first; set day_first = true or false",
            )
        if len(found[indices[0]][3]) == 2:
            raise SpellingError(
                indices[0],
                "where the day or the year may come first; set day_first = true, or give "
                'time_format, such as "%y-%m-%d"',
            )
    return day_first


def _from_text(texts: list[str], formats: list[str], day_first: bool | None) -> Array:
    """Each format in turn reads the cells that those before it could not."""
    cells = np.array(texts, object)
    times = np.full(len(texts), np.datetime64("NaT", "us"))
    for spelling in formats:
        for index in np.flatnonzero(np.isnat(times)).tolist() if spelling == "mixed" else ():
            cells[index] = _for_dateutil(texts[index], index)
        unread = np.isnat(times)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                options = {"format": spelling, "dayfirst": bool(day_first), "errors": "coerce"}
                times[unread] = _naive(pd.to_datetime(cells[unread], utc=True, **options))
        except (ValueError, re.error) as error:
            raise SpellingError(0, f"and time_format does not serve: {error}") from None
        if not np.isnat(times).any():
            return times
    raise SpellingError(int(np.argmax(np.isnat(times))), _UNREADABLE)


def _for_dateutil(text: str, index: int) -> str:
    """It would complete a partial date from today's, and swap day and month after a year."""
    date = CLOCK.sub("", text)
    if kind_of(text) != "time" or not (
        re.search(r"\d{4}", date) or len(re.findall(r"\d+", date)) > 1
    ):
        raise SpellingError(index, _UNREADABLE)
    if match := re.match(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)T?(.*)", text):
        month = dict(enumerate(_MONTHS, 1)).get(int(match[2]), "?")
        return f"{match[3]} {month} {match[1]} {match[4]}"
    return text


def _naive(times: pd.DatetimeIndex) -> Array:
    return times.tz_localize(None).to_numpy()
