"""Sorting a file's rows into tables of data and lines to pass over.

A file gives several tables where files with different headers were joined end to end.
"""

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import kind_of, role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.dialect import HEAD_LINES, Dialect, Row, fitted, sniff
from ensemble_sim.readers.tables.table import Table, missing_words

_NOT_DATA = "titles, comments, closing lines and repeated headers"


@dataclass
class _Block:
    """The rows under one header, with their cells in one flat list."""

    headings: list[str] | None
    width: int
    cells: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)

    def table(self, keys: ReadKeys, delimiter: str, suffix: str) -> Table:
        columns = list(np.array(self.cells, object).reshape(-1, self.width).T)
        headings, lines = self.headings, np.array(self.lines)
        # A delimiter at the end of every row makes a last column with nothing in it.
        if len(columns) > 1 and not (headings and headings[-1]) and not any(columns[-1]):
            columns, headings = columns[:-1], headings and headings[:-1]
        return Table(columns, headings, lambda row: f"line {lines[row]}{suffix}", keys, delimiter)


def tables_from(
    rows: Iterator[Row], keys: ReadKeys, delimiter: str, suffix: str, skipped: Counter[str]
) -> list[Table]:
    """`suffix` follows a line's number in messages. `skipped` counts what is passed over."""
    missing = missing_words(keys)
    head: list[Row] = []
    data_lines = itertools.count(1)
    for row in rows:
        head.append(row)
        if not row.is_comment and next(data_lines) == HEAD_LINES:
            break
    dialect = sniff(head, keys.header, missing)
    skipped[_NOT_DATA] += dialect.first - (dialect.headings is not None)
    above = [row.cells for row in head[: dialect.first] if not row.is_comment]
    headings = dialect.headings or []
    # A later row is a header if it has headings again where the first had a time or a station.
    words = [column for column, heading in enumerate(headings) if kind_of(heading) == "word"]
    marks = [c for c in words if role_of(headings[c]) in ("time", "station")] or words
    blocks = [block := _Block(dialect.headings, len(dialect.sample))]
    for row in itertools.chain(head[dialect.first :], rows):
        line, cells, is_comment = row
        if is_comment or (cells in above and block.headings == dialect.headings):
            skipped[_NOT_DATA] += 1
        elif marks and len(cells) > marks[-1] and all(cells[c] in headings for c in marks):
            skipped[_NOT_DATA] += 1
            is_as_wide = len(cells) == len(headings) or cells in above
            fitting = fitted(row, dialect.sample) if is_as_wide else cells
            blocks.append(block := _Block(fitting, len(fitting)))
        elif (len(cells) != block.width or not any(cells[1:])) and _is_text(row, dialect, missing):
            skipped[_NOT_DATA] += 1
        elif len(cells) < block.width and keys.short_rows == "skip":
            skipped["short rows"] += 1
        elif len(cells) < block.width or any(cells[block.width :]):
            raise InputError(
                f"has {len(cells)} cells on line {line}, where other rows have {block.width} "
                f'("{delimiter.join(cells)[:40]}"); if the file is cut short, copy it again, or '
                "else mend that line" + ' or set short_rows = "skip"' * (len(cells) < block.width)
            )
        else:
            block.cells += cells[: block.width]
            block.lines.append(line)
    return [block.table(keys, delimiter, suffix) for block in blocks if block.lines]


def _is_text(row: Row, dialect: Dialect, missing: frozenset[str]) -> bool:
    """Whether a row that does not fill the table is a remark, such as "EOF", and not data."""
    kinds = ["empty" if cell.casefold() in missing else kind_of(cell) for cell in row.cells]
    if kinds[0] != "word" or len(dialect.sample) == 1:
        return False
    if dialect.kinds[0] != "word" or row.cells[0].endswith(":"):
        return True
    # Rows of data start with a word too. In a table of positions, one may have nothing else.
    may_be_station = len(kinds) == len(dialect.sample) and "time" not in dialect.kinds
    return not ({"number", "time"} & set(kinds) or (may_be_station and " " not in row.cells[0]))
