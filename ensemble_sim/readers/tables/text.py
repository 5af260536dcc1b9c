"""Reading a text file into a `Table`, with pandas' parser, and refusing rows that it would pad."""

import codecs
import io
import itertools
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import GROUPED, NO_READING, Kind, kind_of, role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.dialect import Dialect, cells_of, lines_of, sniff
from ensemble_sim.readers.tables.table import Table, missing_words

MAX_TABLE_BYTES = 2**31
_PLAIN_NUMBER = re.compile(r"\s*[-+\d]\d*([.,]\d*)?([eE][-+]?\d+)?\s*|")
_HUNDREDS = re.compile(r"[-+−]?\d{3}")
_DECIMAL_COMMA = rb"(?<![\d.,])-?(\d+,(\d\d?|\d{4,})|0,\d+)(?![\d.,])"
_PADDED = re.compile(r"\s*0\d+\s*")
_NARROW = 12  # columns
_SMALL_BYTES = 2**16
_ONE_PIECE_BYTES = 2**23


def read_table(path: Path, keys: ReadKeys) -> Table:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(
            f"is past the limit of {MAX_TABLE_BYTES >> 30} GB for a table; cut it to a shorter "
            "period, or save it as NetCDF"
        )
    try:
        # pandas parses UTF-8 bytes, and refuses those that are not.
        is_utf8 = keys.encoding == "utf-8"
        data = path.read_bytes() if is_utf8 else path.read_text(keys.encoding).encode()
        if b"\0" not in data:
            return _parse(data.removeprefix(codecs.BOM_UTF8), path, keys)
    except UnicodeError:
        pass
    raise InputError(
        f"is not NetCDF, .npy, .npz or {keys.encoding} text; save it as one of those or, if it is "
        'text, name its encoding, as in encoding = "utf-16" or "cp1252"'
    )


def _parse(data: bytes, path: Path, keys: ReadKeys) -> Table:
    missing = missing_words(keys.missing)
    dialect = sniff(data, keys.delimiter, keys.header, missing)
    text_columns = _text_columns(dialect)
    numbers = [column for column in range(dialect.width) if column not in text_columns]
    decimal = keys.decimal or _find_decimal(data, dialect, numbers)
    frame = _cells(path, data, dialect, text_columns, decimal, keys)

    def place(row: int) -> str:
        # To pandas, a line of tabs is a row where tabs part the cells.
        counted = data.replace(b"\t", b",") if dialect.delimiter == "\t" else data
        lines = lines_of(counted, dialect.first.start)
        return f"line {next(itertools.islice(lines, row, None), dialect.first).number}"

    last = frame[dialect.width - 1]
    if last.hasnans:
        if _count_cells(data, dialect, len(frame)) != frame.size:
            _refuse_ragged_row(data, dialect)
        if frame[0].hasnans:
            frame = frame.dropna(how="all")
        is_unused = not (dialect.headings and dialect.headings[-1]) and last.isna().all()
        if is_unused and not dialect.sample[0][-1].strip():  # a delimiter ends each row
            frame = frame.iloc[:, :-1]
    table = Table(frame, dialect.headings, place, decimal, missing, keys.decimal is not None)
    if not data.endswith((b"\n", b"\r")):
        _refuse_cut_number(table)
    if dialect.title_lines:
        table.notes.append(f"{path.name}: the data start on line {dialect.first.number}")
    return table


def _cells(
    path: Path,
    data: bytes,
    dialect: Dialect,
    text_columns: dict[int, Kind],
    decimal: str,
    keys: ReadKeys,
) -> pd.DataFrame:
    words = [mark for mark in keys.missing if isinstance(mark, str)]
    gaps: Any = [*NO_READING, "NaN", "NA", "N/A", "#N/A", "NULL", "None", *words]
    if "word" in text_columns.values():  # a station may well be called NA
        gaps = {c: [""] if c in text_columns else gaps for c in range(dialect.width)}
    # Categories suit a long table, whose names and times repeat. In a wide one, pandas is quicker
    # with no types given, and in one piece.
    is_narrow = dialect.width <= _NARROW
    kept = [column for column, kind in text_columns.items() if is_narrow or kind != "time"]
    is_quoted = b'"' in data
    source, start = _source(path, data, dialect, is_quoted or keys.encoding != "utf-8")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                source,
                sep=r"\s+" if dialect.delimiter == " " else dialect.delimiter,
                compression=None,
                decimal=decimal,
                skipinitialspace=is_quoted or any(" " in cell[:1] for cell in dialect.sample[0]),
                keep_default_na=False,
                na_values=gaps,
                dtype=dict.fromkeys(kept, "category" if len(data) > _SMALL_BYTES else object)
                or None,
                low_memory=is_narrow or len(data) > _ONE_PIECE_BYTES,
                **start,
            )
        if frame.shape[1] == dialect.width:
            return frame.set_axis(range(dialect.width), axis=1)
    except pd.errors.ParserError:
        pass
    _refuse_ragged_row(data, dialect)
    raise InputError("has a quotation mark that is never closed; is it cut short?")


def _source(
    path: Path, data: bytes, dialect: Dialect, needs_bytes: bool
) -> tuple[Path | io.BytesIO, dict[str, Any]]:
    """What pandas should read, and where to start. It is quickest on a file's own path and header,
    but it miscounts the lines to skip if they hold a stray quote."""
    if needs_bytes or b"\n" not in data:
        return io.BytesIO(data[dialect.first.start :]), {"header": None}
    above = cells_of(data[: dialect.first.start].decode(), dialect.delimiter)
    if dialect.first.number == 2 and dialect.headings and len(above) == dialect.width:
        first_row = cells_of(dialect.first.text, dialect.delimiter)
        if len(first_row) == dialect.width:  # or pandas would take its first cell for an index
            return path.absolute(), {"header": 0}
    return path.absolute(), {"header": None, "skiprows": dialect.first.number - 1 or None}


def _text_columns(dialect: Dialect) -> dict[int, Kind]:
    """Those to keep as they are spelled: times, names, and digits with a zero in front."""
    columns: dict[int, Kind] = {}
    for column, cells in enumerate(zip(*dialect.sample, strict=True)):
        if column > _NARROW and _PLAIN_NUMBER.fullmatch(cells[-1]):
            continue
        kinds = set(map(kind_of, cells))
        is_named = dialect.headings and role_of(dialect.headings[column]) == "station"
        if "time" in kinds:
            columns[column] = "time"
        elif is_named or ("word" in kinds and "number" not in kinds):
            columns[column] = "word"
        elif any(map(_PADDED.fullmatch, cells)):
            columns[column] = "number"
    return columns


def _find_decimal(data: bytes, dialect: Dialect, columns: list[int]) -> str:
    """A mark is the decimal one unless it could just as well be grouping thousands."""
    if dialect.delimiter == "," and b'"' not in data:
        return "."
    grouped, is_beside_hundreds = "", False
    for column in columns[: 2 * _NARROW]:
        cells = [row[column].strip() for row in dialect.sample]
        marked = [cell for cell in cells if {",", "."} & set(cell) and kind_of(cell) == "number"]
        for cell in marked:
            mark = max(",.", key=cell.rfind)
            if cell.count(mark) > 1:
                return "," if mark == "." else "."
            if not GROUPED.fullmatch(cell):
                return mark
            grouped = cell
        hundreds = [cell for cell in cells if _HUNDREDS.fullmatch(cell)]
        # 998 beside 1.013 is suspect, but 280 beside 280.125 is not.
        is_beside_hundreds |= bool(hundreds) and any(len(cell.lstrip("-")) < 7 for cell in marked)

    # The sample is silent or in doubt, so look through the whole file for commas.
    quote, start = b'"' * (dialect.delimiter == ","), dialect.first.start
    if "." not in grouped and data.find(quote or b",", start) >= 0:
        if re.compile(quote + _DECIMAL_COMMA + quote).search(data, start):
            return ","
        if later := re.compile(quote + rb"(-?\d+,\d{3})" + quote).search(data, start):
            grouped = grouped or later[1].decode()
    mark = "," if "," in grouped else "."
    if is_beside_hundreds or (mark == "," and dialect.delimiter != ";"):
        raise InputError(
            f'has numbers such as {grouped}, where "{mark}" may be a decimal mark or may group '
            'thousands; set decimal = "," or decimal = "."'
        )
    return mark


def _count_cells(data: bytes, dialect: Dialect, rows: int) -> int:
    body = np.frombuffer(data, np.uint8, offset=dialect.first.start)
    if dialect.delimiter != " ":
        return int(np.count_nonzero(body == ord(dialect.delimiter))) + rows
    ink = body > ord(" ")
    return int(np.count_nonzero(ink[1:] > ink[:-1]) + ink[0])


def _refuse_ragged_row(data: bytes, dialect: Dialect) -> None:
    for line in lines_of(data, dialect.first.start):
        cells = cells_of(line.text, dialect.delimiter)
        if len(cells) != dialect.width and any(cell.strip() for cell in cells):
            raise InputError(
                f"has {len(cells)} cells on line {line.number}, where other rows have "
                f'{dialect.width} ("{line.text[:40]}"); if the file is cut short, copy it again, '
                "or else mend or delete that line"
            )


def _refuse_cut_number(table: Table) -> None:
    """A file that stops in mid-line with a number far smaller than any above it has lost digits."""
    column = table.frame.iloc[:, -1]
    if column.dtype.kind not in "if" or len(column) < 8:
        return
    last, above = abs(column.iloc[-1]), column.iloc[:-1].abs()
    if 5 * last < above.min() and above.max() < 2 * above.min():
        raise InputError(
            f"stops at {column.iloc[-1]:g}, far from the values above it, and seems cut short "
            f"({table.where(-1)}); copy it again or, if it is whole, end it with a line break"
        )
