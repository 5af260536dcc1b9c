"""Opening files of tables: text (compressed or not), workbooks and Parquet."""

import bz2
import csv
import functools
import gzip
import io
import itertools
import lzma
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import READ, check_table_size, opening
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import check_size, numbered
from ensemble_sim.readers.tables.dialect import (
    HEAD_LINES,
    Row,
    find_delimiter,
    is_comment,
)
from ensemble_sim.readers.tables.rows import Reading, tables_from
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.workbooks import read_sheets, sheet_of_readings

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_PIECE = 2**26  # bytes unpacked between checks of the size, which takes a fraction of a second
_FILLER = ' \t\r\n,;|"'
_END = "\0"  # follows the last line, so that a cell whose quote is never closed will hold it


def read_tables(path: Path, format_name: str, reading: Reading) -> list[Table]:
    keys = reading.keys
    if format_name == "Excel":
        return tables_from(iter(sheet_of_readings(read_sheets(path), keys)), ",", reading)
    if format_name == "Parquet":
        with opening("Parquet"):
            import pyarrow.parquet

            with pyarrow.parquet.ParquetFile(path) as file:
                check_size((file.metadata.num_rows, file.metadata.num_columns))
                return [Table.of(file.read().to_pandas(), keys, numbered("row", reading.suffix))]
    data = _unpacked(path)
    try:
        lines = (line for _, line in _lines(data, keys) if not is_comment(line))
        delimiter = keys.delimiter or find_delimiter(list(itertools.islice(lines, HEAD_LINES)))
        tables = tables_from(_text_rows(_lines(data, keys), delimiter), delimiter, reading)
    except UnicodeError:
        raise InputError(
            f"is not {keys.encoding} text, nor in one of the formats {', '.join(READ[1:])}; "
            'convert it or, if it is text, name its encoding, as in encoding = "utf-16" or "cp1252"'
        ) from None
    if not data.rstrip(b"\0").endswith((b"\n", b"\r")):
        _refuse_cut_number(tables[-1])
    return tables


def _zip_member(packed: IO[bytes]) -> IO[bytes]:
    archive = zipfile.ZipFile(packed)
    names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    if len(names) != 1:
        raise InputError(f"holds {len(names)} files; unpack it, and name the folder in path")
    return archive.open(names[0])


def _unpacked(path: Path) -> bytes:
    size, ending = path.stat().st_size, path.suffix.lower()
    if not (unpack := _zip_member if ending == ".zip" else _UNPACKERS.get(ending)):
        return path.read_bytes()
    data = io.BytesIO()
    with opening(ending), path.open("rb") as packed, unpack(packed) as file:
        while data.write(file.read(_PIECE)):
            # The rest is expected to unpack as this much did, so a huge table is refused early.
            check_table_size(data.tell() * size / packed.tell())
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


def _text_rows(lines: Iterator[tuple[int, str]], delimiter: str) -> Iterator[Row]:
    # Through this cache equal cells share one string, which saves most of a table's memory.
    stripped = functools.lru_cache(maxsize=2**16)(str.strip)
    for number, line in lines:
        if commented := "#" in line and is_comment(line):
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
        yield number, list(map(stripped, cells)), commented


def _refuse_cut_number(table: Table) -> None:
    """A file that stops in mid-line with a number far smaller than any above it has lost digits."""
    sizes = pd.to_numeric(pd.Series(table.cells[-1][-1000:]), errors="coerce").abs()
    last, above = sizes.iloc[-1], sizes.iloc[:-1]
    if len(sizes) >= 8 and 5 * last < above.min() and above.max() < 2 * above.min():
        raise InputError(
            f"stops at {table.cells[-1][-1]}, far from the values above it, and seems cut short "
            f"({table.where(-1)}); copy it again or, if it is whole, end it with a line break"
        )
