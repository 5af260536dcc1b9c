"""Dates and times as people spell them. pandas parses them, once what is ambiguous is settled."""

import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ensemble_sim.core.arrays import Array
from ensemble_sim.readers.headings import CLOCK, kind_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.numerals import evident_decimal, parse_number

_YEAR_LAST = re.compile(r"^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_ZONE = re.compile(r"(?<=[\dM]) ?\(?(?![AP]M)([A-Z]{3,5})\)?(?=( \d{4})?$)")
# Hours east of UTC. Names with several common meanings, such as CST and IST, are left out.
_ZONES = {"UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
_ZONES |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10}
_ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7}
_ZONES |= {"MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10}
_HOUR_24 = re.compile(r"(?<=[ T])24(?=:?00(:?00)?(?![\d:]))")
_SECOND = np.timedelta64(1, "s")
_UNREADABLE = 'which cannot be read; mend it, or give time_format, such as "%d.%m.%Y %H:%M"'


class SpellingError(Exception):
    """The time at `index` cannot be read."""

    def __init__(self, index: int, problem: str) -> None:
        self.index, self.problem = index, problem


def parse_times(cells: Array, keys: ReadKeys) -> Array:
    """datetime64 in UTC, or numbers where the cells are no dates. `cells` are in file order."""
    if cells.dtype.kind == "M":
        return cells
    if cells.dtype.kind == "m":
        return cells / _SECOND
    if cells.dtype.kind in "iuf" and not keys.time_format:
        return _from_digits(cells, keys)
    texts = [str(cell).strip().removesuffix(".0") for cell in cells.tolist()]
    if keys.time_format:
        if all(map(str.isdigit, texts)):  # stored as numbers, they have lost any leading zero
            width = len(re.sub("%.", "..", keys.time_format.replace("%Y", "....")))
            texts = [text.zfill(width) for text in texts]
        return _from_text(texts, [keys.time_format], None)
    if kind_of(texts[0]) == "number" and not re.fullmatch(r"\d{8} \d+", texts[0]):
        decimal = keys.decimal or evident_decimal(texts, "") or ("," if "," in texts[0] else ".")
        numbers = [
            int(t) if t.isdecimal() and len(t) < 20 else parse_number(t, decimal) for t in texts
        ]
        if (unread := ~np.isfinite(np.array(numbers, float))).any():
            raise SpellingError(int(unread.argmax()), "where other times are numbers")
        return _from_digits(np.array(numbers), keys)
    if CLOCK.fullmatch(texts[0]):
        return _from_clock(texts)
    texts, shifts = _without_zone_names_or_hour_24(texts, keys)
    day_first = _day_first(texts, keys.day_first)
    formats = ["ISO8601"] if re.match(r"\d{4}", texts[0]) else []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        guess = guess_datetime_format(texts[0], dayfirst=bool(day_first))
    return _from_text(texts, [*formats, *filter(None, [guess]), "mixed"], day_first) + shifts


def _without_zone_names_or_hour_24(texts: list[str], keys: ReadKeys) -> tuple[list[str], Array]:
    """pandas reads neither. Returns texts that it does read, and what to add to their times."""
    zones = _ZONES | {name.upper(): hours for name, hours in (keys.zone_offsets or {}).items()}
    plain, hours = [], np.zeros(len(texts))
    for index, text in enumerate(texts):
        if ":" in text and (zone := _ZONE.search(text.upper())):
            if zone[1] not in zones:
                raise SpellingError(
                    index,
                    "in a zone that is unknown or ambiguous; give its hours east of UTC, as in "
                    f"zone_offsets = {{ {zone[1]} = -6 }}",
                )
            text, hours[index] = text[: zone.start()] + text[zone.end() :], -zones[zone[1]]
        text, is_midnight = _HOUR_24.subn("00", text)
        hours[index] += 24 * is_midnight
        plain.append(text)
    return plain, np.round(3600 * hours).astype(int) * _SECOND


def _from_digits(numbers: Array, keys: ReadKeys) -> Array:
    """As `from_numbers`, but 31012020 is a date too: as a number it would sort out of order."""
    if ((numbers >= 10**6) & (numbers < 32 * 10**6) & (numbers % 1 == 0)).all():
        whole = numbers.astype(np.int64)
        first, second, year = whole // 10**6, whole // 10**4 % 100, whole % 10**4
        in_calendar = (second >= 1) & (second <= 31) & (np.minimum(first, second) <= 12)
        if (in_calendar & (year >= 1700) & (year <= 2300)).all():
            dates = [f"{a:02}/{b:02}/{c}" for a, b, c in zip(first, second, year, strict=True)]
            return parse_times(np.array(dates, object), keys)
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
    """Guard pandas' last resort, dateutil. It would complete a partial date from today's, and
    would swap the day and the month where they follow a year."""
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
