"""What cells and headings mean."""

import functools
import re
import unicodedata
from typing import Literal

Kind = Literal["empty", "number", "time", "word"]

NO_READING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "–", "—")
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|utc|[-+]\d\d:?\d\d)?", re.I)
NUMBER = re.compile(r"[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?")
GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand or about one
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"\d{1,4}([-/])\d\d?\1\d{1,4}\b|\d{1,4}[-/]\d\d?[-/]\d\d?T|\d{4}[-/]\d\d$|\d{8}T\d|"
    r"\d{4}\.\d\d?\.\d\d?\b|\d\d?\. ?\d\d?\. ?(\d{4}|\d\d)\b|"
    rf"([a-z]+,? )?(\d\d?(st|nd|rd|th)?[-./ ]*{_MONTH}[-./, ]*\d\d|{_MONTH}[-./ ]+\d)",
    re.I,
)
_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")

CALENDAR_PARTS = ("year", "month", "day", "hour", "minute", "second")
_ROLES = {
    "time": "time times date dates datetime timestamp validtime timecounter obstime epoch "
    "snapshot step round datum zeit fecha timeutc dateutc datetimeutc",
    "station": "station stations stationid stationname stationcode stationnumber id stn sta site "
    "siteid sensor sensorid node nodeid moteid device deviceid name names code location",
    "longitude": "longitude longitudes lon long lng navlon xlong",
    "latitude": "latitude latitudes lat navlat xlat",
    "x": "x easting east xm xkm",
    "y": "y northing north ym ykm",
    "year": "year yr yyyy",
    "month": "month mo",
    "day": "day",
    "hour": "hour hr",
    "minute": "minute",
    "second": "second",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
_METERS = {"": 1.0, "km": 1e3, "cm": 1e-2, "mm": 1e-3, "ft": 0.3048, "feet": 0.3048}
_METERS |= dict.fromkeys(("m", "meter", "meters", "metre", "metres"), 1.0)
_METERS |= dict.fromkeys(("kilometer", "kilometers", "kilometre", "kilometres"), 1e3)


@functools.lru_cache(maxsize=4096)
def kind_of(cell: str) -> Kind:
    cell = cell.strip()
    if cell.casefold() in NO_READING:
        return "empty"
    if _DATE.match(cell) or CLOCK.fullmatch(cell):
        return "time"
    return "number" if NUMBER.fullmatch(cell) else "word"


def split_unit(heading: str) -> tuple[str, str]:
    """ "Temperature (K)" is ("Temperature", "K")."""
    match = _UNIT.search(heading)
    return (heading[: match.start()], match[1].strip()) if match else (heading, "")


def plain(heading: str) -> str:
    """A heading without its unit, letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", split_unit(heading)[0].casefold())


@functools.lru_cache(maxsize=4096)
def role_of(heading: str) -> str:
    """ "time", "station", "longitude", "latitude", "x", "y", a part of a date, or ""."""
    return _ROLE_OF.get(plain(heading).removesuffix("degrees").removesuffix("deg"), "")


def meters_in(unit: str) -> float | None:
    return _METERS.get(unit.strip().casefold())


def station_key(name: str) -> str:
    """Equal for two spellings of one name: " Brest" and "BREST", or 0042, 42.0 and 4.2e+01."""
    if not name.isalnum() or not name.isascii():
        name = " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".")
    name = name.casefold()
    if name.isascii() and name.isdigit():
        return name.lstrip("0") or "0"
    if name[:1].isdigit() and re.fullmatch(r"\d+[.,]0+|\d[.,]\d+e\+?\d\d?", name):
        number = float(name.replace(",", "."))
        return str(int(number)) if number.is_integer() else name
    return name


def natural_order(key: str) -> list[str | tuple[int, str]]:
    """Sorts s2 before s10."""
    parts = re.split(r"([0-9]+)", key)
    return [(len(part), part) if index % 2 else part for index, part in enumerate(parts)]
