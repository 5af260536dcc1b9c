"""What the cells of a table look like, and what headings, units and station names mean."""

import functools
import re
import unicodedata
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array

Kind = Literal["time", "number", "word", "empty"]  # a mixed column has the first of its kinds

NO_READING = ("", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-", "--", "–", "—")
SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average", "minimum", "maximum")
CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(z|utc|[-+]\d\d:?\d\d)?", re.I)
NUMBER = re.compile(r"[-+−]?(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?")
_PART = r"(\d+(?:[.,]\d+)?)\s*"
# Degrees, minutes and seconds, with a sign or a compass letter, as in 47°30'00"N.
ANGLE = re.compile(
    rf"([-+−NSEW]?)\s*{_PART}(?:[°º ]\s*(?:{_PART}['′’ ]?\s*(?:{_PART}[\"″'’]*)?)?)?\s*([NSEW]?)",
    re.I,
)
# A point as GIS programs write it, in well-known text, perhaps after its coordinate system.
POINT = re.compile(r"(?:SRID=(\d+);)?POINT\s*Z?M?\s*\(\s*(\S+)\s+([^\s)]+)", re.I)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"\d{1,4}([-/])\d\d?\1\d{1,4}\b|\d{1,4}[-/]\d\d?[-/]\d\d?T|\d{4}[-/]\d\d$|\d{8}T\d|"
    r"\d{4}\.\d\d?\.\d\d?\b|\d\d?\. ?\d\d?\. ?(\d{4}|\d\d)\b|"
    rf"([a-z]+,? )?(\d\d?(st|nd|rd|th)?[-./ ]*{_MONTH}[-./, ]*\d\d|{_MONTH}[-./ ]+\d)",
    re.I,
)
_UNIT = re.compile(r"\s*[(\[]([^()\[\]]*)[)\]]\s*$")

CALENDAR_PARTS = ("year", "month", "day of year", "day", "hour", "minute", "second")
COORDINATES = ("longitude", "latitude", "x", "y")
_ROLES = {
    "time": "time times date dates datetime timestamp validtime timecounter obstime epoch "
    "snapshot step round datum zeit fecha timeutc dateutc datetimeutc",
    "station": "station stations stationid stationname stationcode stationnumber id stn sta site "
    "siteid sensor sensorid node nodeid mote moteid device deviceid name names code "
    "location",
    "longitude": "longitude longitudes lon long lng navlon xlong",
    "latitude": "latitude latitudes lat navlat xlat",
    "x": "x easting east",
    "y": "y northing north",
    "zone": "timezone tz tzcd tzname utcoffset gmtoffset tzoffset offsetutc zeitzone",
    "year": "year yr yyyy",
    "month": "month mo",
    "day of year": "doy dayofyear yday jday julianday",
    "day": "day",
    "hour": "hour hr hhmm hourminute",
    "minute": "minute",
    "second": "second",
}
_ROLE_OF = {word: role for role, words in _ROLES.items() for word in words.split()}
# "site_x" is a coordinate, but "acceleration_x" is a reading.
_PLACE_WORDS = re.compile(r"pos|coord|utm|point|loc|station|site|node|mote|gps")
_DEGREES = ("deg", "degree", "degrees", "dd", "wgs84")
_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "millisecond": 1e-3, "s": 1, "sec": 1}
_SECONDS |= {"second": 1, "min": 60, "minute": 60, "h": 3600, "hour": 3600}
_SECONDS |= dict.fromkeys(("d", "day", "day of year"), 86400)
# The headings that pandas, R and GIS programs give to a column that only numbers the rows.
_INDEX = re.compile(r"|unnamed\d*|index|idx|level0|row(id|names?)?|fid|objectid|n[or]?")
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
    is_angle = ("°" in cell or "º" in cell) and ANGLE.fullmatch(cell)
    return "number" if is_angle or NUMBER.fullmatch(cell) or POINT.match(cell) else "word"


def split_unit(heading: str) -> tuple[str, str]:
    """ "Temperature (K)" is ("Temperature", "K")."""
    match = _UNIT.search(heading)
    return (heading[: match.start()], match[1].strip()) if match else (heading, "")


def plain(heading: str) -> str:
    """A heading without its unit, letter case, spaces and punctuation."""
    return re.sub(r"[\W_]+", "", split_unit(heading)[0].casefold())


def words_in(heading: str) -> list[str]:
    """ "siteLat_deg" has the words site, lat and deg."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold())


def role_of(heading: str) -> str:
    """ "time", "zone", "station", one of `COORDINATES` or `CALENDAR_PARTS`, or "" for any other."""
    return role_and_unit(heading)[0]


@functools.lru_cache(maxsize=4096)
def role_and_unit(heading: str) -> tuple[str, str]:
    """The unit may stand in brackets or end the heading, as in "x (km)" and "time_ms"."""
    name, unit = split_unit(heading)
    words = words_in(name)
    if role := _ROLE_OF.get("".join(words)):
        return role, unit
    *first, last = words or [""]
    role = _ROLE_OF.get("".join(first), "")
    if role in ("time", "zone") and seconds_in(last):
        return role, last
    if first and (last in _METERS or last in _DEGREES):
        (*first, last), unit = first, last
    role = _ROLE_OF.get(last, "")
    needs_place_word = bool(first) and last in ("x", "y", "east", "north")
    is_coordinate = role in COORDINATES and (not needs_place_word or _PLACE_WORDS.match(first[-1]))
    return (role, unit) if is_coordinate else ("", split_unit(heading)[1])


def is_index(heading: str) -> bool:
    return bool(_INDEX.fullmatch(plain(heading)))


def is_degrees(unit: str) -> bool:
    return unit.casefold().startswith((*_DEGREES, "°"))


def measures_places(unit: str) -> bool:
    """Meters, kilometers and plain degrees. A shorter length may as well measure rain or snow."""
    is_angle = is_degrees(unit) and set(words_in(unit)) <= set(_DEGREES)
    return is_angle or (meters_in(unit) or 0) >= 1


def runs_backward(unit: str) -> bool:
    """Whether a coordinate in this unit counts west or south, as "°W" and "degrees_south" do."""
    return "".join(w for w in words_in(unit) if w not in _DEGREES) in ("w", "west", "s", "south")


def meters_in(unit: str) -> float | None:
    return _METERS.get(unit.strip().casefold())


def seconds_in(unit: str) -> float:
    """Zero for a unit that is not one of time."""
    unit = unit.strip().lower()
    return _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s"), 0)


def station_key(name: str) -> str:
    """Equal for two spellings of one name: " Brest" and "BREST", or 0042, 42.0 and 4.2e+01."""
    name = " ".join(unicodedata.normalize("NFKC", name).split()).removesuffix(".").casefold()
    if name.isascii() and name.isdigit():
        return name.lstrip("0") or "0"
    if re.fullmatch(r"\d+[.,]0+|\d([.,]\d+e\+?|e\+)\d\d?", name):
        number = float(name.replace(",", "."))
        return str(int(number)) if number.is_integer() else name
    return name


def ranked(labels: list[str]) -> tuple[list[str], Array]:
    """The distinct stations in the order of their names, and each label's index into them."""
    keys = [station_key(label) for label in labels]
    spellings = dict(zip(reversed(keys), reversed(labels), strict=True))
    ranks = {key: rank for rank, key in enumerate(sorted(spellings, key=natural_order))}
    return [spellings[key] for key in ranks], np.array([ranks[key] for key in keys], np.intp)


def natural_order(key: str) -> list[str | tuple[int, str]]:
    """Sorts s2 before s10."""
    parts = re.split(r"([0-9]+)", key)
    return [(len(part), part) if index % 2 else part for index, part in enumerate(parts)]
