"""A table of cells, from a file or a pandas frame, whose columns convert on request."""

import functools
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.readers.headings import (
    COORDINATES,
    NO_READING,
    Kind,
    kind_of,
    plain,
    role_and_unit,
    role_of,
    split_unit,
    station_key,
)
from ensemble_sim.readers.keys import Column, ReadKeys
from ensemble_sim.readers.recording import Where, end_to_end
from ensemble_sim.readers.tables import numerals


@dataclass
class Table:
    """`cells` has an array for each column. A file's cells are text, with "" where one is empty.

    `file_names` is set where the table comes from one of several files. It gives each row the
    part of its file's name that may name a station.
    """

    cells: list[Array]
    headings: list[str] | None
    where: Where
    keys: ReadKeys
    delimiter: str = ","
    file_names: Array | None = None
    notes: list[str] = field(default_factory=list)
    _factorized: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frame: pd.DataFrame, keys: ReadKeys) -> "Table":
        """A frame's index becomes a column, unless it only counts the rows."""
        if isinstance(frame.columns, pd.MultiIndex):
            raise InputError("has headings on several levels; pick one variable, as in frame['t']")
        if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
            names = ["" if name is None else name for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        numbered = isinstance(frame.columns, pd.RangeIndex)
        headings = None if numbered else [str(heading).strip() for heading in frame.columns]
        cells = [_plain_array(column) for _, column in frame.items()]
        return cls(cells, headings, lambda row: f"row {row}", keys)

    @classmethod
    def stacked(cls, tables: list["Table"]) -> list["Table"]:
        """Tables with the same headings as one, so that each helps to tell how to read the rest."""
        groups: dict[tuple[str, ...], list[Table]] = {}
        for table in tables:
            headings = tuple(table.heading(column).casefold() for column in table.columns)
            kinds = tuple(column.dtype.kind for column in table.cells)
            groups.setdefault((*headings, *kinds, table.delimiter), []).append(table)
        for first, *rest in (group for group in groups.values() if len(group) > 1):
            group = [first, *rest]
            first.where = end_to_end([table.where for table in group], list(map(len, group)))
            if first.file_names is not None:
                first.file_names = np.concatenate([np.asarray(t.file_names) for t in group])
            first.cells = list(map(np.concatenate, zip(*(t.cells for t in group), strict=True)))
        return [group[0] for group in groups.values()]

    def __len__(self) -> int:
        return len(self.cells[0]) if self.cells else 0

    @property
    def columns(self) -> range:
        return range(len(self.cells))

    def heading(self, column: int) -> str:
        return self.headings[column] if self.headings else ""

    def role(self, column: int) -> str:
        return role_of(self.heading(column))

    def label(self, column: int) -> str:
        return f'"{self.heading(column)}"' if self.heading(column) else str(column + 1)

    def name_columns(self, given: Sequence[str] | Mapping[str, Column]) -> None:
        """Apply `position_columns`: a heading for every column, or a column for some roles."""
        if isinstance(given, Mapping):
            named = {self.find(column, "position_columns"): role for role, column in given.items()}
            for column, role in named.items():
                heading = self.heading(column)
                if unit := role_and_unit(heading)[1] or split_unit(heading)[1]:
                    named[column] = f"{role} ({unit})"
            taken = set(map(role_of, given))
            taken |= set(COORDINATES) if taken & set(COORDINATES) else set()
            # A column loses its own role if the user gave that role to another.
            kept = [self.heading(c) + " unused" * (self.role(c) in taken) for c in self.columns]
            given = [named.get(column, kept[column]) for column in self.columns]
        if len(given) != len(self.cells):
            raise InputError(
                f"has {len(self.cells)} columns, but position_columns names {len(given)}"
            )
        self.headings = list(given)

    def keep_rows(self, kept: Array) -> None:
        rows, where = np.flatnonzero(kept), self.where
        self.cells = [column[rows] for column in self.cells]
        self.file_names = None if self.file_names is None else self.file_names[rows]
        self.where = lambda row: where(rows[row])
        self._factorized.clear()

    def find(self, wanted: Column, key: str) -> int:
        """The column that the user's key names. Digits are a place if no heading has them."""
        if isinstance(wanted, int) and wanted - 1 in self.columns:
            return wanted - 1
        for spelling in (str.strip, plain):
            name = spelling(str(wanted))
            found = [column for column in self.columns if spelling(self.heading(column)) == name]
            if len(found) == 1 and self.headings:
                return found[0]
        if isinstance(wanted, str) and wanted.isdecimal():
            return self.find(int(wanted), key)
        mend = f"count its columns from 1 to {len(self.columns)}"
        if self.headings:
            mend = suggest(str(wanted), self.headings[:20])
        raise InputError(f"has no single column {wanted!r} for the key {key}; {mend}")

    def kind(self, column: int) -> Kind:
        """The kind of a column's cells; "number" if any is one."""
        if self.cells[column].dtype.kind in "Mm":
            return "time"
        texts = [str(cell) for cell in self.distinct(column)[1][:50].tolist()]
        kinds = {kind_of(text) for text in texts if text.casefold() not in self._missing}
        ranked: tuple[Kind, ...] = ("time", "number", "word")
        return next((kind for kind in ranked if kind in kinds), "empty")

    def distinct(self, column: int) -> tuple[Array, Array]:
        """A code for each row, −1 where it is empty, and the cell that each code stands for."""
        if column not in self._factorized:
            cells = self.cells[column]
            if cells.dtype == object:
                cells = np.where(cells == "", np.nan, cells)
            # Without the hint, pandas makes room for every cell to be different.
            self._factorized[column] = pd.factorize(cells, size_hint=1024)
        return self._factorized[column]

    def labels(self, column: int) -> tuple[Array, list[str]]:
        """As `distinct`, with the cells as text."""
        codes, cells = self.distinct(column)
        return codes, [_text(cell) for cell in pd.Index(cells).tolist()]

    def is_whole(self, column: int) -> bool:
        """Whether a column holds only whole numbers, as a row counter does."""
        return self.kind(column) == "number" and all(map(str.isdecimal, self.labels(column)[1]))

    @functools.cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the user gave it or any number in the table shows it."""
        cells = self._texts([column for column in self.columns if self.role(column) != "station"])
        return self.keys.decimal or numerals.evident_decimal(cells, self.delimiter)

    def numbers(self, columns: Sequence[int], are_angles: bool = False) -> Array:
        """A new float64 array of rows × columns, with NaN where there is no reading."""
        decimal = self.decimal or numerals.usual_decimal(set(self._texts(columns)), self.delimiter)

        @functools.lru_cache(maxsize=2**16)
        def parsed(cell: object) -> float:
            if cell is None or (text := str(cell).strip()).casefold() in self._missing:
                return np.nan
            number = numerals.parse_number(text, decimal)
            if number is None and are_angles:
                number = numerals.parse_angle(text)
            # Among decimal points 1,234 may be a thousand, or may be a slip for 1.234.
            may_be_slip = decimal not in text and numerals.GROUPED.fullmatch(text)
            if number is None or (may_be_slip and not self.keys.decimal):
                row = self.cells[column].tolist().index(cell)
                advice = numerals.advice_on(text, decimal, self.delimiter)
                raise InputError(
                    f'has "{text[:40]}" where a number belongs ({self.where(row)}, column '
                    f"{self.label(column)}); {'write decimal degrees or, ' * are_angles}{advice}"
                )
            return number

        values = np.empty((len(self), len(columns)))
        for index, column in enumerate(columns):
            cells = self.cells[column]
            if cells.dtype.kind in "Mm":
                raise InputError(f"has times where numbers belong (column {self.label(column)})")
            is_numeric = cells.dtype.kind in "iuf"
            values[:, index] = cells if is_numeric else list(map(parsed, cells.tolist()))
        return values

    @functools.cached_property
    def _missing(self) -> frozenset[str]:
        return missing_words(self.keys)

    def _texts(self, columns: Sequence[int]) -> Iterator[str]:
        """The distinct cells of each column, where they are text."""
        for column in (self.cells[c] for c in columns if self.cells[c].dtype == object):
            yield from (cell for cell in dict.fromkeys(column.tolist()) if isinstance(cell, str))


def missing_words(keys: ReadKeys) -> frozenset[str]:
    words = (mark.strip().casefold() for mark in keys.missing if isinstance(mark, str))
    return frozenset((*NO_READING, *words))


def _plain_array(column: pd.Series) -> Array:
    """A column in one of NumPy's own types, with its times in UTC."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        column = column.dt.tz_convert(None)
    cells = column.to_numpy()
    if cells.dtype.kind in "iufMm":
        return cells
    is_nested = not all(isinstance(cell, Hashable) for cell in column.dropna().iloc[:1])
    return (column.map(str) if is_nested else column).to_numpy(object, na_value=None)


def _text(cell: object) -> str:
    """A name that was stored as a number, such as 42.0 or 4.2e+01, is spelled 42."""
    text = str(cell).strip()
    return station_key(text) if re.fullmatch(r"\d+\.0+|\d\.\d+e\+\d+", text) else text
