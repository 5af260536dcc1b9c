"""Opening files of tables: text (compressed or not), workbooks and Parquet."""

import bz2
import csv
import functools
import gzip
import io
import itertools
import lzma
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import READ, opening
from ensemble_sim.readers.headings import COORDINATES, kind_of, role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import check_size
from ensemble_sim.readers.tables.dialect import HEAD_LINES, NoRowsError, Row, find_delimiter
from ensemble_sim.readers.tables.rows import tables_from
from ensemble_sim.readers.tables.table import Table

MAX_TABLE_BYTES = 2**31
_FILLER = ' \t\r\n,;|"'
_END = "\0"  # follows the last line, so that a cell whose quote is never closed will hold it


def read_tables(
    path: Path,
    format_name: str,
    keys: ReadKeys,
    skipped: Counter[str],
    suffix: str = "",
    of_positions: bool = False,
) -> list[Table]:
    """`skipped` counts the lines passed over, and `suffix` follows a line's number in messages."""
    if format_name == "Excel":
        return tables_from(_sheet_rows(path, keys, of_positions), keys, ",", suffix, skipped)
    if format_name == "Parquet":
        with opening("Parquet"):
            import pyarrow.parquet

            file = pyarrow.parquet.read_metadata(path)
            check_size((file.num_rows, file.num_columns))
            table = Table.of(pd.read_parquet(path), keys)
        table.where = lambda row: f"row {row + 1}{suffix}"
        return [table]
    data = _unpacked(path)
    try:
        delimiter = keys.delimiter or _delimiter(_lines(data, keys))
        rows = _text_rows(_lines(data, keys), delimiter)
        tables = tables_from(rows, keys, delimiter, suffix, skipped)
    except UnicodeError:
        raise InputError(
            f"is not {keys.encoding} text, nor in one of the formats {', '.join(READ[1:])}; if it "
            'is text, name its encoding, as in encoding = "utf-16" or "cp1252"'
        ) from None
    if tables and not data.rstrip(b"\0").endswith((b"\n", b"\r")):
        _refuse_cut_number(tables[-1])
    return tables


def _zip_member(path: Path, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if len(names) != 1:
            raise InputError(f"holds {len(names)} files; unpack it, and name the folder in path")
        return archive.open(names[0])


_UNPACKERS: dict[str, Callable[[Path, str], Any]]
_UNPACKERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zip": _zip_member}


def _unpacked(path: Path) -> bytes:
    data, size = io.BytesIO(), path.stat().st_size
    with opening(path.suffix), _UNPACKERS.get(path.suffix.lower(), open)(path, "rb") as file:
        while size <= MAX_TABLE_BYTES and data.write(file.read(2**20)):
            size = max(size, data.tell())
    if size > MAX_TABLE_BYTES:
        raise InputError(
            f"is past the limit of {MAX_TABLE_BYTES >> 30} GB for a table; cut it to a shorter "
            "period, or save it as NetCDF"
        )
    if not data.tell():
        raise NoRowsError("is empty")
    return data.getvalue()


def _lines(data: bytes, keys: ReadKeys) -> Iterator[tuple[int, str]]:
    """The numbered lines from the header on, less those that are empty."""
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), keys.encoding), 1):
        if _END in line:
            raise UnicodeError
        # Each of several files that were joined may start with a byte-order mark.
        line = line.lstrip("\ufeff")
        if number >= (keys.header or 0) and line.strip(_FILLER):
            yield number, line


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not line.startswith("#N/A")


def _delimiter(lines: Iterator[tuple[int, str]]) -> str:
    data = (line for _, line in lines if not _is_comment(line))
    return find_delimiter(list(itertools.islice(data, HEAD_LINES)))


def _text_rows(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    # Through this cache equal cells share one string, which saves most of a table's memory.
    stripped = functools.lru_cache(maxsize=2**16)(str.strip)
    for number, line in lines:
        if is_comment := _is_comment(line):
            line = line.lstrip().removeprefix("#").replace('"', "")
        if '"' in line:
            # A quoted cell may run on into the lines that follow.
            line = line.replace("\t", " ").lstrip().rstrip(" \n") if delimiter == " " else line
            text = itertools.chain([line], (more for _, more in lines), [_END])
            try:
                cells = next(csv.reader(text, delimiter=delimiter, skipinitialspace=True))
            except csv.Error:  # the cell has grown past the csv module's limit
                cells = [_END]
            if cells[-1].endswith(_END):
                raise InputError(
                    f"has a quotation mark on line {number} that is never closed; is it cut short?"
                )
        else:
            cells = line.split(None if delimiter == " " else delimiter)
        yield Row(number, list(map(stripped, cells)), is_comment)


def _sheet_rows(path: Path, keys: ReadKeys, of_positions: bool) -> Iterator[Row]:
    with opening("Excel"):
        book = pd.read_excel(
            path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine"
        )
    chosen = [name for place, name in enumerate(book, 1) if keys.sheet in (place, name)]
    if keys.sheet is None:
        # Sheets of notes have no numbers, and a sheet of positions has headings for coordinates.
        filled = [name for name in book if book[name].size]
        heads = {name: book[name].head(HEAD_LINES).to_numpy().ravel().tolist() for name in filled}
        numeric = [n for n in filled if any(kind_of(str(cell)) == "number" for cell in heads[n])]
        placed = [n for n in numeric if any(role_of(str(c)) in COORDINATES for c in heads[n])]
        chosen = (placed or numeric or filled)[:1] if of_positions else numeric or filled
    if len(chosen) != 1:
        raise InputError(f"has the sheets {', '.join(book)}; choose one with sheet, by its name")
    for number, values in enumerate(book[chosen[0]].to_numpy().tolist(), 1):
        cells = [str(value).strip() for value in values]
        if any(cells) and number >= (keys.header or 0):
            is_comment = _is_comment(cells[0])
            yield Row(number, [cells[0][is_comment:].strip(), *cells[1:]], is_comment)


def _refuse_cut_number(table: Table) -> None:
    """A file that stops in mid-line with a number far smaller than any above it has lost digits."""
    sizes = pd.to_numeric(pd.Series(table.cells[-1][-1000:]), errors="coerce").abs()
    last, above = sizes.iloc[-1], sizes.iloc[:-1]
    if len(sizes) >= 8 and 5 * last < above.min() and above.max() < 2 * above.min():
        raise InputError(
            f"stops at {table.cells[-1][-1]}, far from the values above it, and seems cut short "
            f"({table.where(-1)}); copy it again or, if it is whole, end it with a line break"
        )
