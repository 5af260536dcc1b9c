"""The keys that say how to read a recording."""

import codecs
from typing import Any, Literal

from pydantic import PositiveInt, field_validator

from ensemble_sim.model.settings import Settings, setting

Column = str | int  # a heading, or a place counted from 1


class ReadKeys(Settings):
    """All are optional: where a file is ambiguous, the reader names the key that settles it."""

    variable: Column | None = setting(None, "The variable or column that holds the readings.")
    positions: Any = setting(None, "A table of the stations' positions, or [[x, y], …] in meters.")
    missing: tuple[float | str, ...] = setting((), "Numbers or words that mean no reading.")
    genuine: tuple[float, ...] = setting((), "Numbers that look like fill values but are readings.")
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
    station: Column | None = setting(None, "The column that names the station, in a long table.")
    position_columns: tuple[str, ...] = setting(
        (), 'Headings for the table of positions, such as ["station", "latitude", "longitude"].'
    )
    duplicates: Literal["mean", "first", "last"] | None = setting(
        None, "Which to keep of differing readings of one station at one time."
    )
    interval: float | None = setting(
        None, "Round times down to this step, where stations keep their own clocks.", "s", gt=0
    )
    day_first: bool | None = setting(None, "Whether 01/02/2024 is the first of February.")
    time_format: str | None = setting(None, 'How times are spelled, such as "%y%m%d %H".')
    decimal: Literal[".", ","] | None = setting(None, "The decimal mark of a table of readings.")
    delimiter: str | None = setting(
        None, 'What parts its cells; " " is any run of blanks.', pattern=r"^[\t !#-/:-@^|~]$"
    )
    header: int | None = setting(None, "The line of its headings; 0 if it has none.", ge=0)
    encoding: str = setting("utf-8", "The text encoding of the tables.")

    @field_validator("missing", "genuine", "time", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, tuple) else () if value is None else (value,)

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
