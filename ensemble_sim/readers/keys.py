"""The keys that say how to read a recording."""

import zoneinfo
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, TypedDict

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.key_types import Encoding, OneOrMany, Positions, Range
from ensemble_sim.model.quantities import Seconds
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.readers.headings import NO_READING, plain

Column = str | int  # a heading, or a place counted from 1
TimeUnit = Literal["ns", "us", "ms", "s", "min", "h", "d"]


def _known_zone(name: str) -> str:
    if name not in zoneinfo.available_timezones():
        raise ValueError(f'"{name}" is not a time zone; write one such as "Europe/Berlin"')
    return name


# TOML has only text for keys, so Python's {3: "TMAX"} becomes {"3": "TMAX"}.
_AsText = Annotated[str, BeforeValidator(str)]


class ReadKeys(Settings):
    """All are optional: where a file is ambiguous, the reader names the key that settles it."""

    variable: Column | None = setting(None, "The variable or column that holds the readings.")
    positions: Positions = setting(None, "A table of the stations, or [[x, y], …] in meters.")
    missing: OneOrMany[float | str] = setting((), "Numbers or words that mean no reading.")
    genuine: OneOrMany[float] = setting((), "Numbers that look like fill values but are readings.")
    valid_range: Range | None = setting(None, "The [lowest, highest] reading; others become gaps.")
    max_gaps: float = setting(
        1.0, "Drop nodes that miss more than this share of the snapshots.", ge=0, le=1
    )
    select: dict[_AsText, float | str] | None = setting(
        None, "Keep one level of a dimension, or the cells or rows where a variable has a value."
    )
    units: str | None = setting(None, "The readings' units, for labels.")
    shape: tuple[PositiveInt, PositiveInt] | tuple[PositiveInt] | None = setting(
        None, "A snapshot's [rows, columns], or [nodes] on a line, where there are no positions."
    )
    time: OneOrMany[Column] = setting((), "The dimension, column or columns that tell the time.")
    station: Column | None = setting(None, "The column or variable of names; 0 in a wide table.")
    position_columns: tuple[str, ...] | dict[str, Column] = setting(
        (),
        'Headings for all columns of the table that holds the coordinates, such as ["station", '
        '"lat", "lon"]; or the column for each role, such as { x = "E", y = "N" }.',
    )
    duplicates: Literal["mean", "first", "last"] | None = setting(
        None, "Which to keep of differing readings of one station at one time."
    )
    interval: Seconds | None = setting(
        None, "Round times down to this step, where stations' clocks differ.", "s", ge=1e-9, le=9e9
    )
    time_unit: TimeUnit | None = setting(None, "The unit of times that are plain numbers.")
    time_zone: Annotated[str, AfterValidator(_known_zone)] | None = setting(
        None, 'The zone of times that state none, such as "Europe/Berlin".'
    )
    zone_offsets: dict[str, Annotated[float, Field(ge=-24, le=24)]] | None = setting(
        None, "Hours east of UTC for each name of a time zone, such as { CST = -6 }."
    )
    day_first: bool | None = setting(None, "Whether 01/02/2024 is the first of February.")
    time_format: str | None = setting(None, 'How times are spelled, such as "%y%m%d %H".')
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark of a table of readings.")
    delimiter: str | None = setting(
        None, 'What parts its cells; " " is any run of blanks.', pattern=r"^[\t !#-/:-@^|~]$"
    )
    header: int | None = setting(None, "The line of its headings; 0 if it has none.", ge=0)
    short_rows: Literal["refuse", "skip"] = setting(
        "refuse", "What to do with a row that has too few cells."
    )
    sheet: Column | None = setting(None, "The sheet of readings in a workbook, by name or place.")
    encoding: Encoding = setting("utf-8", "The text encoding of the tables.")

    @property
    def missing_words(self) -> frozenset[str]:
        """The cells of a table that mean no reading, in lower case."""
        words = (mark.strip().casefold() for mark in self.missing if isinstance(mark, str))
        return frozenset((*NO_READING, *words))


class ReadArguments(TypedDict, total=False):
    """The same keys as `read_field` takes them from Python, for editors and type checkers."""

    variable: Column | None
    positions: Any
    missing: float | str | Sequence[float | str] | None
    genuine: float | Sequence[float] | None
    valid_range: Sequence[float] | None
    max_gaps: float
    select: Mapping[Any, float | str] | None
    units: str | None
    shape: Sequence[int] | None
    time: Column | Sequence[Column] | None
    station: Column | None
    position_columns: Sequence[str] | Mapping[str, Column]
    duplicates: Literal["mean", "first", "last"] | None
    interval: float | str | None
    time_unit: TimeUnit | None
    time_zone: str | None
    zone_offsets: Mapping[str, float] | None
    day_first: bool | None
    time_format: str | None
    decimal: Literal[".", ","] | None
    delimiter: str | None
    header: int | None
    short_rows: Literal["refuse", "skip"]
    sheet: Column | None
    encoding: str


def find_name(wanted: Column, names: Sequence[str], key: str) -> int:
    """The index of the one name that the user's `key` spells: exactly, or else loosely, or else
    as the field temp of a struct's "data.temp"."""
    for spelling in (str.strip, plain, lambda name: plain(name.rpartition(".")[2])):
        found = [i for i, name in enumerate(names) if spelling(name) == spelling(str(wanted))]
        if len(found) == 1:
            return found[0]
    mend = suggest(str(wanted), names[:40])
    raise InputError(f"has no single {wanted!r} for the key {key}; {mend}")


def choose_variable(keys: ReadKeys, candidates: list[str], names: list[str]) -> str:
    """The one that the user named, or the only candidate."""
    if keys.variable is not None:
        return names[find_name(keys.variable, names, "variable")]
    if len(candidates) != 1:
        problem = "several variables" if candidates else "no variable that looks like a field"
        listed = ", ".join((candidates or names)[:20])
        raise InputError(f"has {problem}, {listed}; choose with variable")
    return candidates[0]
