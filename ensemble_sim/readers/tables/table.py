"""A table of cells, from a text file or a pandas frame, whose columns convert on request."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.readers.headings import GROUPED, NO_READING, Kind, kind_of, plain
from ensemble_sim.readers.keys import Column


@dataclass
class Table:
    """`frame`'s columns are numbered from 0. `place` words a row's label for a message."""

    frame: pd.DataFrame
    headings: list[str] | None
    place: Callable[[int], str]
    decimal: str = "."
    missing: frozenset[str] = frozenset(NO_READING)
    is_decimal_sure: bool = False
    notes: list[str] = field(default_factory=list)
    _factorized: dict[int, tuple[Array, pd.Index]] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, frame: pd.DataFrame, missing: Sequence[Any] = ()) -> "Table":
        """A frame's index becomes a column, unless it only counts the rows."""
        if isinstance(frame.columns, pd.MultiIndex):
            raise InputError("has headings on several levels; pick one variable, as in frame['t']")
        if not isinstance(frame.index, pd.RangeIndex) or frame.index.name:
            names = ["" if name is None else name for name in frame.index.names]
            frame = frame.reset_index(names=names, allow_duplicates=True)
        numbered = isinstance(frame.columns, pd.RangeIndex)
        headings = None if numbered else [str(heading).strip() for heading in frame.columns]
        frame = frame.set_axis(range(frame.shape[1]), axis=1).reset_index(drop=True)
        return cls(frame, headings, lambda row: f"row {row}", missing=missing_words(missing))

    @property
    def columns(self) -> range:
        return range(self.frame.shape[1])

    def heading(self, column: int) -> str:
        return self.headings[column] if self.headings else ""

    def label(self, column: int) -> str:
        return f'"{self.heading(column)}"' if self.heading(column) else str(column + 1)

    def where(self, row: int) -> str:
        return self.place(self.frame.index[row])

    def keep_rows(self, rows: Array | slice) -> None:
        self.frame = self.frame.iloc[rows]
        self._factorized.clear()

    def first(self, column: int) -> str:
        """The first cell that is not empty, as text."""
        return str(self.distinct(column)[1][0]).strip()

    def find(self, wanted: Column, key: str) -> int:
        """The column that the user's key names."""
        if isinstance(wanted, int) and wanted - 1 in self.columns:
            return wanted - 1
        for spelling in (str.strip, plain):
            name = spelling(str(wanted))
            found = [column for column in self.columns if spelling(self.heading(column)) == name]
            if len(found) == 1 and self.headings:
                return found[0]
        mend = f"count its columns from 1 to {len(self.columns)}"
        if self.headings:
            mend = suggest(str(wanted), self.headings[:20])
        raise InputError(f"has no single column {wanted!r} for the key {key}; {mend}")

    @functools.cached_property
    def _numeric(self) -> set[int]:
        return {column for column, dtype in self.frame.dtypes.items() if dtype.kind in "iuf"}

    def kind(self, column: int) -> Kind:
        """The kind of a column's cells; "number" if any is one."""
        if column in self._numeric:
            return "number"
        cells = self.distinct(column)[1]
        if cells.dtype.kind in "Mm":
            return "time"
        kinds = {kind_of(str(cell)) for cell in cells[:50].tolist()}
        ranked: tuple[Kind, ...] = ("time", "number", "word")
        return next((kind for kind in ranked if kind in kinds), "empty")

    def distinct(self, column: int) -> tuple[Array, pd.Index]:
        """A code for each row, −1 where it is empty, and the cell that each code stands for."""
        if column not in self._factorized:
            self._factorized[column] = self._factorize(self.frame[column])
        return self._factorized[column]

    @staticmethod
    def _factorize(cells: pd.Series) -> tuple[Array, pd.Index]:
        if cells.dtype != "category":
            # Only a plain array heeds the hint, without which the hash table is as long as it.
            is_plain = isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iuf"
            codes, found = pd.factorize(cells.to_numpy() if is_plain else cells, size_hint=1024)
            return codes, pd.Index(found)
        codes, found = pd.factorize(cells.array.codes, size_hint=1024)
        filled = found >= 0
        renumbered = np.where(filled, np.cumsum(filled) - 1, -1)
        return renumbered[codes], cells.cat.categories[found[filled]]

    def labels(self, column: int) -> tuple[Array, list[str]]:
        """As `distinct`, with the cells as text."""
        codes, cells = self.distinct(column)
        return codes, list(map(_text, cells.tolist()))

    def sample(self, column: int) -> list[str]:
        """Some cells from all down a column, as text."""
        rows = np.unique(np.linspace(0, len(self.frame) - 1, 64).astype(int))
        return [_text(cell) for cell in set(self.frame[column].array[rows].dropna().tolist())]

    def numbers(self, columns: Sequence[int]) -> Array:
        """A new float64 array of rows × columns, with NaN where there is no reading."""
        frame = self.frame
        if unparsed := [column for column in columns if column not in self._numeric]:
            frame = frame.copy(deep=False)
            for column in unparsed:
                frame[column] = self._converted(column)
        if len(columns) <= 2:
            return np.column_stack([frame[column].to_numpy(float) for column in columns])
        return frame[list(columns)].to_numpy(float, copy=True)

    def _converted(self, column: int) -> Array:
        codes, cells = self.distinct(column)
        numbers = np.full(len(cells) + 1, np.nan)
        for code, cell in enumerate(cells.tolist()):
            if isinstance(cell, int | float) and not isinstance(cell, bool):
                numbers[code] = cell
            elif (text := str(cell).strip()).casefold() not in self.missing:
                number = parse_number(text, self.decimal)
                may_be_decimal = self.decimal not in text and GROUPED.fullmatch(text)
                if number is None or (may_be_decimal and not self.is_decimal_sure):
                    raise self._not_a_number(text, int(np.argmax(codes == code)), column)
                numbers[code] = number
        return numbers[codes]

    def _not_a_number(self, text: str, row: int, column: int) -> InputError:
        mend = f'if it means no reading, add it to missing, as in missing = "{text[:40]}"'
        if kind_of(text) == "number":
            mend = f'the decimal mark is taken to be "{self.decimal}"; mend the cell or set decimal'
        return InputError(
            f'has "{text[:40]}" where a number belongs ({self.where(row)}, column '
            f"{self.label(column)}); {mend}"
        )


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip()


def missing_words(missing: Sequence[Any]) -> frozenset[str]:
    return frozenset(NO_READING) | {m.strip().casefold() for m in missing if isinstance(m, str)}


@functools.cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), rf"[{',' if decimal == '.' else '.'}'’\s]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}({point}\d*)?|{point}\d+)([eE][-+−]?\d+)?")


def parse_number(text: str, decimal: str) -> float | None:
    """A number as people write it, with its thousands grouped or a typographic minus."""
    if not _number_pattern(decimal).fullmatch(text):
        return None
    digits = re.sub(rf"[^-+\deE{decimal}]", "", text.replace("−", "-"))
    return float(digits.replace(",", "."))
