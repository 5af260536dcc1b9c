"""Sorting a file's rows into tables of data and lines to pass over.

A file gives several tables where files with different headers were joined end to end.
"""

import array
import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import SUMMARIES, kind_of, role_of, seconds_in
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.dialect import HEAD_LINES, Dialect, NoRowsError, Row, fitted, sniff
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.units import are_units, is_label, is_unit, with_unit

_NOT_DATA = "titles, comments, closing lines and repeated headers"


@dataclass
class Reading:
    """What the reader of one file is told, and where it counts the lines that it passes over."""

    keys: ReadKeys
    names: set[str] = field(default_factory=set)  # of the stations, as `station_key` spells them
    suffix: str = ""  # follows a line's number in messages
    skipped: Counter[str] = field(default_factory=Counter)
    unread: list[int] = field(default_factory=list)  # lines between the headings and the data


@dataclass
class _Block:
    """The rows under one header, with their cells in one flat list."""

    headings: list[str] | None
    width: int
    units: Row | None = None
    cells: list[str] = field(default_factory=list)
    lines: array.array = field(default_factory=lambda: array.array("q"))

    def table(self, keys: ReadKeys, delimiter: str, suffix: str) -> Table:
        columns = list(np.array(self.cells, object).reshape(-1, self.width).T)
        headings, lines = self.headings, self.lines
        notes = []
        if headings and self.units:
            line, units, _ = self.units
            if len(units) == self.width or delimiter != " ":
                # The first cell may only label the row.
                first = units[0] if is_unit(units[0]) or seconds_in(units[0].strip("()[]")) else ""
                headings = list(map(with_unit, headings, [first, *units[1:], *[""] * self.width]))
            else:
                notes.append(_remark_on_loose_units(line, headings))
        # A delimiter at the end of every row makes a last column with nothing in it.
        if len(columns) > 1 and not (headings and headings[-1]) and not any(columns[-1]):
            columns, headings = columns[:-1], headings and headings[:-1]
        table = Table(columns, headings, lambda row: f"line {lines[row]}{suffix}", keys, delimiter)
        return replace(table, notes=notes)


def _remark_on_loose_units(line: int, headings: list[str]) -> str:
    """Blanks cannot show whose cell is empty. Positions need their units, so they are refused."""
    problem = (
        f"units on line {line} that do not line up with the columns; write one word for each, or "
        'put the units in the headings, as in "x(km)"'
    )
    if "x" in map(role_of, headings):
        raise InputError(f"has {problem}")
    return f"no use is made of the {problem}"


def tables_from(rows: Iterator[Row], delimiter: str, reading: Reading) -> list[Table]:
    keys, skipped, missing = reading.keys, reading.skipped, reading.keys.missing_words
    head: list[Row] = []
    data_lines = itertools.count(1)
    for row in rows:
        head.append(row)
        if not row[2] and next(data_lines) == HEAD_LINES:
            break
    dialect = sniff(head, keys.header, missing, reading.names)
    skipped[_NOT_DATA] += dialect.first - (dialect.headings is not None)
    above = [cells for _, cells, commented in head[: dialect.first] if not commented]
    is_header = _header_test(dialect)
    # Where rows have a time or a station, one with only marks such as "-" is no snapshot.
    roles = set(map(role_of, dialect.headings or ()))
    is_labeled = "time" in dialect.kinds or bool(roles & {"time", "station", "year"})
    units = _row_of_units(head[: dialect.first], dialect, delimiter)
    below = (row for row in head[: dialect.first] if row[0] > dialect.line > 0 and not row[2])
    reading.unread += [row[0] for row in below if row != units]
    blocks = [block := _Block(dialect.headings, len(dialect.sample), units)]
    was_header = False
    for row in itertools.chain(head[dialect.first :], rows):
        line, cells, commented = row
        # Where files were joined, each header may have its own row of units.
        follows_header, was_header = was_header, not commented and is_header(cells)
        if follows_header and not (commented or was_header) and are_units(cells):
            skipped[_NOT_DATA] += 1
            blocks.append(block := _Block(block.headings, block.width, row))
        elif commented or (cells in above and block.headings == dialect.headings):
            skipped[_NOT_DATA] += 1
        elif was_header:
            skipped[_NOT_DATA] += 1
            is_as_wide = len(cells) == len(dialect.sample) or cells in above
            fitting = fitted(row, dialect.sample) if is_as_wide else cells
            blocks.append(block := _Block(fitting, len(fitting)))
        elif (is_labeled and missing.issuperset(cells)) or _is_text(cells, block, dialect, missing):
            skipped[_NOT_DATA] += 1
        elif len(cells) >= block.width and not any(cells[block.width :]):
            block.cells += cells[: block.width]
            block.lines.append(line)
        elif len(cells) < block.width and keys.short_rows == "skip":
            skipped["short rows"] += 1
        else:
            raise InputError(
                f"has {len(cells)} cells on line {line}, where other rows have {block.width} "
                f'("{delimiter.join(cells)[:40]}"); if the file is cut short, copy it again, or '
                "else mend that line" + ' or set short_rows = "skip"' * (len(cells) < block.width)
            )
    if not any(block.lines for block in blocks):
        raise NoRowsError("holds no rows of data")
    return [block.table(keys, delimiter, reading.suffix) for block in blocks if block.lines]


def _row_of_units(rows: list[Row], dialect: Dialect, delimiter: str) -> Row | None:
    """Of the rows above the data, the one that is labeled so or has the most familiar units."""
    headings = dialect.headings or []

    def is_no_remark(line: int, cells: list[str], commented: bool) -> bool:
        if line >= dialect.line:
            return len(cells) == len(headings) or not commented
        # A title may be prose between blanks, or a key and its value, as in "Unit,mm,,".
        words = [cell for cell in cells if kind_of(cell) != "empty" and not is_label(cell)]
        is_row = delimiter != " " and len(cells) == len(headings)
        return is_row and len(words) >= min(2, len(cells) - 1) and all(map(is_unit, words))

    # The stations' names may look like units, and may come from another row than the time's.
    named = int(len(headings) > 1)
    others = (row for row in rows if headings and row[1][named:] != headings[named:])
    found = (row for row in others if are_units(row[1]) and is_no_remark(*row))
    return max(found, key=lambda r: (is_label(r[1][0]), sum(map(is_unit, r[1]))), default=None)


def _header_test(dialect: Dialect) -> Callable[[list[str]], bool]:
    """A later row is a header if it repeats the first header's headings for the time and the
    station, unless it is as wide as the other rows and has data in those columns."""
    headings = dialect.headings or []
    words = [column for column, heading in enumerate(headings) if kind_of(heading) == "word"]
    columns = [c for c in words if role_of(headings[c]) in ("time", "station")] or words
    needed = [headings[column] for column in columns]
    return lambda cells: (
        bool(needed)
        and needed[0] in cells
        and set(needed) <= set(cells)
        and (len(cells) != len(headings) or all(cells[column] in headings for column in columns))
    )


def _is_text(cells: list[str], block: _Block, dialect: Dialect, missing: frozenset[str]) -> bool:
    """Whether a row is a remark such as "EOF", or a spreadsheet's total, and not data."""
    if cells[0].casefold() in SUMMARIES and (dialect.kinds[0] != "word" or "" in cells):
        return True
    if len(cells) == block.width and any(cells[1:]):
        return False
    kinds = ["empty" if cell.casefold() in missing else kind_of(cell) for cell in cells]
    if kinds[0] != "word" or block.width == 1:
        return False
    if dialect.kinds[0] != "word" or cells[0].endswith(":"):
        return True
    # Here the rows of data start with a word too. In a table of positions, a row with no numbers
    # may be a station whose coordinates are missing.
    may_be_station = len(cells) == block.width and "time" not in dialect.kinds
    return not ({"number", "time"} & set(kinds) or (may_be_station and " " not in cells[0]))
