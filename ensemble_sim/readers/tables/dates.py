"""Dates and times as people spell them. pandas parses them, once what is ambiguous is settled."""

import functools
import itertools
import math
import re
import warnings

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from ensemble_sim.core.arrays import Array
from ensemble_sim.readers.headings import CLOCK, kind_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.numerals import evident_decimal, parse_number
from ensemble_sim.readers.tables.zones import seconds_east

_YEAR_LAST = re.compile(r"(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)(?!\d)")
_YEAR_LAST_DIGITS = re.compile(r"([0-3]?\d)([0-3]\d)((?:1[789]|2[012])\d\d)")  # as in 31012020
# A zone follows the time of day. It ends the text, or comes just before a closing year.
_ZONE = re.compile(
    r"(?::\d\d(?:[.,]\d+)?|\dT\d+)(?: ?[AP]M)?"
    r"( ?\(?((?:UTC|GMT)?[-+]\d\d?(?::?\d\d)?|Z|(?![AP]M)[A-Z]{3,5})\)?(?: \(?[A-Z]{3,5}\)?)?)"
    r"(?: \d{4})?$",
    re.I,
)
_HOUR_24 = re.compile(r"(?<=[ T])24(?=:?00(:?00)?(?![\d:]))")
_SECOND = np.timedelta64(1, "s")
_UNREADABLE = 'which cannot be read; mend it, or give time_format, such as "%d.%m.%Y %H:%M"'


class SpellingError(Exception):
    """Its arguments are the index of a time that cannot be read, and what is wrong with it."""


def unknown_zone(index: int, zone: str) -> SpellingError:
    mend = f"give its hours east of UTC, as in zone_offsets = {{ {zone.upper() or 'NAME'} = -6 }}"
    return SpellingError(index, f"in a zone that is unknown or ambiguous; {mend}")


def parse_times(cells: Array, keys: ReadKeys) -> tuple[Array, Array]:
    """The times as their own clock shows them, and its seconds east of UTC or NaN if unstated.

    The times are datetime64, or numbers where the cells are no dates. `cells` are in file order.
    """
    offsets = np.full(len(cells), np.nan)
    if isinstance(cells, pd.DatetimeIndex):  # which has a zone
        local = cells.tz_localize(None).to_numpy()
        return local, (local - cells.tz_convert(None).to_numpy()) / _SECOND
    if cells.dtype.kind in "Mm":
        return (cells if cells.dtype.kind == "M" else cells / _SECOND), offsets
    if cells.dtype.kind in "iuf" and not keys.time_format:
        return _from_digits(cells, keys), offsets
    texts = [str(cell).strip().removesuffix(".0") for cell in cells.tolist()]
    if keys.time_format:
        if all(map(str.isdigit, texts)):  # stored as numbers, they have lost any leading zero
            width = len(re.sub("%.", "..", keys.time_format.replace("%Y", "....")))
            texts = [text.zfill(width) for text in texts]
        offsets[:] = 0 if "%z" in keys.time_format.lower() else np.nan
        return _from_text(texts, [keys.time_format]), offsets
    if kind_of(texts[0]) == "number" and not re.fullmatch(r"\d{8} \d+", texts[0]):
        return _from_digits(_numbers(texts, keys), keys), offsets
    if CLOCK.fullmatch(texts[0]):
        return _from_clock(texts), offsets

    # pandas reads neither the names of zones nor hour 24, so those are taken out first.
    extra_days = np.zeros(len(texts), "timedelta64[D]")
    east_of = functools.cache(lambda zone: seconds_east(zone, keys))
    for index, text in enumerate(texts):
        if zone := _ZONE.search(text):
            offsets[index] = east = east_of(zone[2])
            if math.isnan(east):
                raise unknown_zone(index, zone[2])
            texts[index] = text = text[: zone.start(1)] + text[zone.end(1) :]
        if " 24" in text or "T24" in text:
            texts[index], extra_days[index] = _HOUR_24.subn("00", text)
    texts = _year_first(texts, keys.day_first)
    with warnings.catch_warnings(action="ignore"):
        formats = ["ISO8601", *filter(None, [guess_datetime_format(texts[0])]), "mixed"]
    return _from_text(texts, formats[not texts[0][:4].isdigit() :]) + extra_days, offsets


def _numbers(texts: list[str], keys: ReadKeys) -> Array:
    """Whole numbers stay whole, since a float cannot hold nanoseconds since 1970."""
    decimal = keys.decimal or evident_decimal(texts, "") or ("," if "," in texts[0] else ".")
    numbers = [int(t) if t.isdecimal() and len(t) < 20 else parse_number(t, decimal) for t in texts]
    if (unread := ~np.isfinite(np.array(numbers, float))).any():
        raise SpellingError(int(unread.argmax()), "where other times are numbers")
    return np.array(numbers)


def _from_digits(numbers: Array, keys: ReadKeys) -> Array:
    """As `from_numbers`, but 31012020 is a date too: as a number it would sort out of order."""
    if ((numbers >= 10**6) & (numbers < 32 * 10**6) & (numbers % 1 == 0)).all():
        matches = (_YEAR_LAST_DIGITS.fullmatch(str(int(number))) for number in numbers)
        dates = itertools.takewhile(bool, matches)  # one miss settles it
        texts = ["/".join(d.groups()) for d in dates if d and 0 < min(int(d[1]), int(d[2])) <= 12]
        if len(texts) == len(numbers):
            return parse_times(np.array(texts, object), keys)[0]
    return from_numbers(numbers)


def from_numbers(numbers: Array) -> Array:
    """Digits such as 20140101120000 are a date. Any other number only orders the snapshots."""
    digits = len(str(int(numbers[0]))) if np.isfinite(numbers[0]) else 0
    if digits in (8, 10, 12, 14) and (numbers % 1 == 0).all():
        dates, clock = np.divmod(numbers.astype(np.int64) * 10 ** (14 - digits), 10**6)
        hour, minute, second = clock // 10**4, clock // 100 % 100, clock % 100
        if ((dates // 10**6 >= 17) & (dates // 10**6 < 23) & (hour <= 24) & (minute < 60)).all():
            days = pd.to_datetime(dates.astype(str), format="%Y%m%d", errors="coerce").as_unit("s")
            if not days.hasnans and (second < 60).all():
                return days.to_numpy() + (3600 * hour + 60 * minute + second) * _SECOND
    return numbers


def _from_clock(texts: list[str]) -> Array:
    """Seconds since midnight."""
    times = _from_text([f"2000-01-01 {text}" for text in texts], ["ISO8601", "mixed"])
    seconds = (times - np.datetime64("2000-01-01")) / _SECOND
    if (back := np.flatnonzero(np.diff(seconds) < 0)).size:
        raise SpellingError(back[0] + 1, "which has no date and is out of order; add the dates")
    return seconds


def _year_first(texts: list[str], told: bool | None) -> list[str]:
    """Dates such as 01/02/2024 respelled as ISO 8601 has them. `told` is the key day_first."""
    found = {i: match for i, text in enumerate(texts) if (match := _YEAR_LAST.match(text))}
    if not found:
        return texts
    indices = list(found)
    first, second = (np.array([int(match[part]) for match in found.values()]) for part in (1, 2))
    day_first = bool((first > 12).any()) if told is None else told
    if (wrong := np.flatnonzero((second if day_first else first) > 12)).size:
        order = "day" if day_first else "month"
        cause = "other dates put" if told is None else "day_first puts"
        raise SpellingError(indices[wrong[0]], f"but {cause} the {order} first")
    # 01/01/2024 is the same either way, but in 14-01-02 the year may come first as well.
    is_open = (first != second) & (not day_first) | (len(found[indices[0]][3]) == 2)
    if told is None and not (second > 12).any() and is_open.any():
        mend = 'set day_first = true or false, or give time_format, such as "%y-%m-%d"'
        raise SpellingError(indices[is_open.argmax()], f"whose order is unclear; {mend}")
    for index, match in found.items():
        day, month, year = match.group(1, 2, 3) if day_first else match.group(2, 1, 3)
        century = "" if len(year) == 4 else "20" if year < "69" else "19"  # as POSIX has it
        texts[index] = f"{century}{year}-{month:0>2}-{day:0>2}{texts[index][match.end() :]}"
    return texts


def _from_text(texts: list[str], formats: list[str]) -> Array:
    """Each format in turn reads the cells that those before it could not."""
    cells = np.array(texts, object)
    times = np.full(len(texts), np.datetime64("NaT", "us"))
    for spelling in formats:
        unread = np.isnat(times)
        if spelling == "mixed":
            unread[unread] = list(map(_is_whole_date, cells[unread]))
        try:
            with warnings.catch_warnings(action="ignore"):
                read = pd.to_datetime(cells[unread], format=spelling, utc=True, errors="coerce")
        except (ValueError, re.error) as error:
            raise SpellingError(0, f"and time_format does not serve: {error}") from None
        times[unread] = read.tz_localize(None).to_numpy()
        if not np.isnat(times).any():
            return times
    raise SpellingError(int(np.argmax(np.isnat(times))), _UNREADABLE)


def _is_whole_date(text: str) -> bool:
    """Guards pandas' last resort, dateutil. It would complete a partial date from today's, and
    would take 2024-13-01 for the 13th of January."""
    is_whole = re.search(r"\d{4}|\d\D+\d", CLOCK.sub("", text))
    has_no_such_month = re.match(r"\d{4}[-/.](1[3-9]|[2-9]\d)", text)
    return kind_of(text) == "time" and bool(is_whole) and not has_no_such_month
