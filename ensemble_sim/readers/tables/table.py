"""A table of cells, from a file or a pandas frame, whose columns convert on request."""

import functools
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast, get_args

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import POINT, Kind, kind_of, role_of, station_key
from ensemble_sim.readers.keys import Column, ReadKeys, find_name
from ensemble_sim.readers.places import Where
from ensemble_sim.readers.recording import end_to_end
from ensemble_sim.readers.tables import numerals


@dataclass
class Table:
    """`cells` has an array for each column. A file's cells are text, with "" where one is empty.

    A column of times that has a zone is a `DatetimeIndex`. Where the table comes from one of
    several files, `paths` gives each row its file's path. `from_path` lists the columns that were
    made from those, which are never readings. `crs` is the coordinate system of x and y, if stated.
    """

    cells: list[Array]
    headings: list[str] | None
    where: Where
    keys: ReadKeys
    delimiter: str = ","
    paths: Array | None = None
    from_path: list[int] = field(default_factory=list)
    crs: Any = None
    notes: list[str] = field(default_factory=list)
    _factorized: dict[int, tuple[Array, Array]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frame: pd.DataFrame, keys: ReadKeys, where: Where = "row {}".format) -> "Table":
        """A frame's index becomes a column, unless it only counts the rows."""
        if isinstance(frame.columns, pd.MultiIndex):
            raise InputError("has headings on several levels; pick one variable, as in frame['t']")
        if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
            names = ["" if name is None else name for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        numbered = isinstance(frame.columns, pd.RangeIndex)
        headings = None if numbered else [str(heading).strip() for heading in frame.columns]
        cells = [_plain_array(column) for _, column in frame.items()]
        return cls(cells, headings, where, keys)

    @classmethod
    def stacked(cls, tables: list["Table"]) -> list["Table"]:
        """Tables with the same headings as one, so that each helps to tell how to read the rest."""
        groups: dict[tuple[str, ...], list[Table]] = {}
        for table in tables:
            headings = tuple(table.heading(column).casefold() for column in table.columns)
            kinds = tuple(f"{cells.dtype.kind} {getattr(cells, 'tz', '')}" for cells in table.cells)
            groups.setdefault((*headings, *kinds, table.delimiter), []).append(table)
        for first, *rest in (group for group in groups.values() if len(group) > 1):
            group = [first, *rest]
            first.where = end_to_end([table.where for table in group], list(map(len, group)))
            first.paths = None if first.paths is None else _joined([t.paths for t in group])
            first.cells = list(map(_joined, zip(*(table.cells for table in group), strict=True)))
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

    def add_from_path(self, heading: str, cells: Array) -> int:
        self.from_path.append(len(self.cells))
        self.cells.append(cells)
        self.headings = self.headings and [*self.headings, heading]
        return self.from_path[-1]

    def keep_rows(self, kept: Array) -> None:
        rows, where = np.flatnonzero(kept), self.where
        self.cells = [column[rows] for column in self.cells]
        self.paths = None if self.paths is None else self.paths[rows]
        self.where = lambda row: where(rows[row])
        self._factorized.clear()

    def find(self, wanted: Column, key: str) -> int:
        """The column that the user's key names. Digits are a place if no heading has them."""
        is_place = isinstance(wanted, int) or wanted not in (self.headings or ())
        if is_place and str(wanted).isdecimal() and int(wanted) - 1 in self.columns:
            return int(wanted) - 1
        return find_name(wanted, self.headings or list(map(self.label, self.columns)), key)

    def kind(self, column: int) -> Kind:
        """The kind of a column's cells; "number" if any is one."""
        if self.cells[column].dtype.kind in "Mm":
            return "time"
        texts, missing = map(str, self.distinct(column)[1][:50].tolist()), self.keys.missing_words
        kinds = {kind_of(t) for t in texts if not (t.casefold() in missing or POINT.match(t))}
        return next((kind for kind in get_args(Kind) if kind in kinds), "empty")

    def distinct(self, column: int) -> tuple[Array, Array]:
        """A code for each row, −1 where it is empty, and the cell that each code stands for."""
        if column not in self._factorized:
            cells = self.cells[column]
            cells = np.where(cells == "", np.nan, cells) if cells.dtype == object else cells
            # Without the hint, pandas makes room for every cell to be different.
            self._factorized[column] = pd.factorize(cells, size_hint=1024)
        return self._factorized[column]

    def labels(self, column: int, most: int | None = None) -> tuple[Array, list[str]]:
        """As `distinct`, with the cells as text, or only the first `most` of them."""
        codes, cells = self.distinct(column)
        return codes, [_text(cell) for cell in pd.Index(cells[:most]).tolist()]

    def is_whole(self, column: int) -> bool:
        """Whether a column holds only whole numbers, as a row counter does."""
        return self.kind(column) == "number" and all(map(str.isdecimal, self.labels(column)[1]))

    @functools.cached_property
    def decimal(self) -> str | None:
        """The decimal mark, if the user gave it or any number in the table shows it."""
        cells = self._cells_in([c for c in self.columns if self.role(c) != "station"])
        return self.keys.decimal or numerals.evident_decimal(cells, self.delimiter)

    def numbers(self, columns: Sequence[int], are_angles: bool = False) -> Array:
        """A new float64 array of rows × columns, with NaN where there is no reading."""
        decimal = self.decimal or numerals.usual_decimal(self._cells_in(columns), self.delimiter)
        missing = self.keys.missing_words

        @functools.lru_cache(maxsize=2**16)
        def parsed(cell: object) -> float:
            if cell is None or (text := str(cell).strip()).casefold() in missing:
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

    def _cells_in(self, columns: Sequence[int]) -> Iterator[str]:
        """The distinct cells of each column, where they are text."""
        for column in (self.cells[c] for c in columns if self.cells[c].dtype == object):
            yield from (cell for cell in dict.fromkeys(column.tolist()) if isinstance(cell, str))


def _joined(parts: Sequence[Any]) -> Array:
    return parts[0].append([*parts[1:]]) if hasattr(parts[0], "tz") else np.concatenate(parts)


def _plain_array(column: pd.Series) -> Array:
    """A column in one of NumPy's own types, unless it has times in a zone."""
    if isinstance(column.dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return cast(Array, pd.DatetimeIndex(column))
    cells = column.to_numpy()
    if cells.dtype.kind in "iufMm":
        return cells
    is_nested = not all(isinstance(cell, Hashable) for cell in column.dropna().iloc[:1])
    return (column.map(str) if is_nested else column).to_numpy(object, na_value=None)


def _text(cell: object) -> str:
    """A name that was stored as a number, such as 42.0 or 4.2e+01, is spelled 42."""
    text = str(cell).strip()
    return station_key(text) if re.fullmatch(r"\d+\.0+|\d\.\d+e\+\d+", text) else text
