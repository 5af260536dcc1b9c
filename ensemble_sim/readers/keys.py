"""The keys that say how to read a recording."""

import codecs
import copy
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

import numpy as np
from pydantic import PositiveInt, field_validator

from ensemble_sim.core.arrays import with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.settings import Settings, setting

Column = str | int  # a heading, or a place counted from 1
TimeUnit = Literal["ns", "us", "ms", "s", "min", "h", "d"]


class ReadKeys(Settings):
    """All are optional: where a file is ambiguous, the reader names the key that settles it."""

    variable: Column | None = setting(None, "The variable or column that holds the readings.")
    positions: Any = setting(None, "A table of the stations' positions, or [[x, y], …] in meters.")
    missing: tuple[float | str, ...] = setting((), "Numbers or words that mean no reading.")
    genuine: tuple[float, ...] = setting((), "Numbers that look like fill values but are readings.")
    valid_range: tuple[float, float] | None = setting(
        None, "The [lowest, highest] true reading; any other becomes a gap."
    )
    max_gaps: float = setting(
        1.0, "Drop nodes that miss more than this share of the snapshots.", ge=0, le=1
    )
    select: dict[str, float | str] | None = setting(
        None, "Keep one level of a dimension, or the cells or rows where a variable has a value."
    )
    units: str | None = setting(None, "The readings' units, for labels.")
    shape: tuple[PositiveInt, ...] | None = setting(
        None, "A snapshot's [rows, columns], or [nodes] on a line, where there are no positions."
    )
    time: tuple[Column, ...] = setting((), "The dimension, column or columns that tell the time.")
    station: Column | None = setting(
        None, "The column that names the station in a long table; 0 if the table is wide."
    )
    position_columns: tuple[str, ...] | dict[str, Column] = setting(
        (),
        'Headings for all columns of the table that holds the coordinates, such as ["station", '
        '"lat", "lon"]; or the column for each role, such as { x = "E", y = "N" }.',
    )
    duplicates: Literal["mean", "first", "last"] | None = setting(
        None, "Which to keep of differing readings of one station at one time."
    )
    interval: float | None = setting(
        None, "Round times down to this step, where stations keep their own clocks.", "s", gt=0
    )
    time_unit: TimeUnit | None = setting(None, "The unit of times that are plain numbers.")
    zone_offsets: dict[str, float] | None = setting(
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
    encoding: str = setting("utf-8", "The text encoding of the tables.")

    @field_validator("missing", "genuine", "time", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, tuple) else () if value is None else (value,)

    @field_validator("select", mode="before")
    @classmethod
    def _spell_column_numbers(cls, select: Any) -> Any:
        """TOML has only text for keys, so Python's {3: "TMAX"} becomes {"3": "TMAX"}."""
        is_table = isinstance(select, Mapping)
        return {str(name): value for name, value in select.items()} if is_table else select

    @field_validator("positions")
    @classmethod
    def _copy_positions(cls, positions: Any) -> Any:
        """Settings are frozen, so a later change to the caller's array must not reach them."""
        return with_gaps(positions) if np.ma.isMaskedArray(positions) else copy.deepcopy(positions)

    @field_validator("valid_range")
    @classmethod
    def _check_range(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] > ends[1]:
            raise ValueError("write the lowest value first")
        return ends

    @field_validator("shape")
    @classmethod
    def _check_shape(cls, shape: tuple[int, ...] | None) -> tuple[int, ...] | None:
        if shape is not None and len(shape) not in (1, 2):
            raise ValueError("write [rows, columns], or [nodes] for a line")
        return shape

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "".encode(name)
        except LookupError:
            raise ValueError(f'"{name}" is not an encoding; try "utf-16" or "cp1252"') from None
        return codecs.lookup(name).name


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
    interval: float | None
    time_unit: TimeUnit | None
    zone_offsets: Mapping[str, float] | None
    day_first: bool | None
    time_format: str | None
    decimal: Literal[".", ","] | None
    delimiter: str | None
    header: int | None
    short_rows: Literal["refuse", "skip"]
    sheet: Column | None
    encoding: str


def choose_variable(keys: ReadKeys, candidates: list[str], names: list[str]) -> str:
    """The one that the user named, or the only candidate."""
    if keys.variable is not None:
        wanted = str(keys.variable).strip()
        alike = [name for name in names if name.casefold() == wanted.casefold()]
        if wanted not in names and len(alike) != 1:
            raise InputError(f'has no variable "{wanted}"; {suggest(wanted, candidates or names)}')
        return wanted if wanted in names else alike[0]
    if not candidates:
        raise InputError(f"holds no variable that looks like a field among {names[:20]}")
    if len(candidates) > 1:
        raise InputError(
            f"has several variables, {', '.join(candidates[:20])}; choose with "
            f'variable = "{candidates[0]}"'
        )
    return candidates[0]
