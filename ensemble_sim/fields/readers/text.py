"""Reading a text file into a `Table`, with pandas' parser, and refusing rows that it would pad."""

import codecs
import io
import itertools
import re
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.readers.dialect import Dialect, cells_of, lines_of, sniff
from ensemble_sim.fields.readers.keys import ReadKeys
from ensemble_sim.fields.readers.table import Table, missing_words
from ensemble_sim.fields.readers.words import NO_READING, kind_of, role_of

MAX_TABLE_BYTES = 2**31
_SIGNED = r"[-+−]?"
_GROUPED = re.compile(rf"{_SIGNED}[1-9]\d{{0,2}}[.,]\d{{3}}")  # 1,234 may be a thousand or one
_PLAIN_ROW = re.compile(rf"(\s*({_SIGNED}(0|[1-9]\d*)([.,]\d*)?([eE][-+]?\d+)?|NaN|NA)?\s*\0)*")


def read_table(path: Path, keys: ReadKeys) -> Table:
    data = _utf8(path, keys.encoding)
    dialect = sniff(data, keys.delimiter, keys.header)
    text_columns = _text_columns(dialect)
    numbers = [column for column in range(dialect.width) if column not in text_columns]
    decimal = keys.decimal or _find_decimal(data, dialect, numbers)
    words = [mark for mark in keys.missing if isinstance(mark, str)]
    gaps = [*NO_READING, "NaN", "NA", "N/A", "#N/A", "NULL", "None", *words]
    source = io.BytesIO(data)
    source.seek(dialect.first.start)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                source,
                sep=r"\s+" if dialect.delimiter == " " else dialect.delimiter,
                names=range(dialect.width),
                index_col=False,
                decimal=decimal,
                skipinitialspace=True,
                keep_default_na=False,
                # A station may well be called NA.
                na_values=_na_values(dialect, text_columns, gaps),
                dtype=dict.fromkeys(text_columns, "category") or None,
            )
    except (pd.errors.ParserError, pd.errors.ParserWarning):
        _refuse_ragged_row(data, dialect)
        raise InputError("has a quotation mark that is never closed; is it cut short?") from None

    def place(row: int) -> str:
        lines = lines_of(data, dialect.first.start)
        if dialect.delimiter == "\t":  # to pandas, a line of tabs is a row
            lines = lines_of(data.replace(b"\t", b","), dialect.first.start)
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
    table = Table(frame, dialect.headings, place, decimal, missing_words(words))
    if not data.endswith(b"\n"):
        _refuse_cut_number(table)
    if dialect.title_lines:
        table.notes.append(f"{path.name}: the data start on line {dialect.first.number}")
    return table


def _utf8(path: Path, encoding: str) -> bytes:
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(
            f"is past the limit of {MAX_TABLE_BYTES >> 30} GB for a table; cut it to a shorter "
            "period, or save it as NetCDF"
        )
    try:
        data = path.read_text(encoding).encode().removeprefix(codecs.BOM_UTF8)
    except UnicodeError:
        data = b"\0"
    if b"\0" in data:
        raise InputError(
            f"is not NetCDF, .npy, .npz or {encoding} text; save it as one of those or, if it is "
            'text, name its encoding, as in encoding = "utf-16" or "cp1252"'
        )
    return data


def _text_columns(dialect: Dialect) -> set[int]:
    """Those to keep as they are spelled: names, times, and digits with a zero in front."""
    columns = set()
    for column, cells in enumerate(zip(*dialect.sample, strict=True)):
        if _PLAIN_ROW.fullmatch("\0".join(cells[-3:]) + "\0") and column > 8:
            continue
        named = dialect.headings and role_of(dialect.headings[column]) == "station"
        kinds = set(map(kind_of, cells))
        padded = any(re.fullmatch(r"0\d+", cell.strip()) for cell in cells)
        if named or padded or "time" in kinds or ("word" in kinds and "number" not in kinds):
            columns.add(column)
    return columns


def _na_values(dialect: Dialect, text_columns: set[int], gaps: list[str]) -> object:
    if all(kind_of(dialect.sample[0][column]) == "time" for column in text_columns):
        return gaps
    return {column: [""] if column in text_columns else gaps for column in range(dialect.width)}


def _find_decimal(data: bytes, dialect: Dialect, columns: list[int]) -> str:
    """A mark is the decimal one unless it could just as well be grouping thousands."""
    if dialect.delimiter == "," and b'"' not in data:
        return "."
    doubtful = None
    for column in columns:
        cells = [row[column].strip() for row in dialect.sample]
        for cell in cells:
            if ("," not in cell and "." not in cell) or kind_of(cell) != "number":
                continue
            mark = max(",.", key=cell.rfind)
            if cell.count(mark) > 1:
                return "," if mark == "." else "."
            if not _GROUPED.fullmatch(cell):
                return mark
            beside_hundreds = any(re.fullmatch(rf"{_SIGNED}\d{{3}}", other) for other in cells)
            if not beside_hundreds and (mark == "." or dialect.delimiter == ";"):
                return mark
            doubtful = cell
    quote = b'"' if dialect.delimiter == "," else b""
    if doubtful is None and data.find(quote or b",", dialect.first.start) < 0:
        return "."
    # The sample is silent or in doubt: look for any number further down that settles it.
    if quote or b"," in data:
        settled = re.compile(quote + rb"(?<![\d.,])-?(\d+,(\d\d?|\d{4,})|0,\d+)(?![\d.,])" + quote)
        if settled.search(data, dialect.first.start):
            return ","
    if doubtful is None:
        later = re.compile(quote + rb"-?\d+,\d{3}" + quote).search(data, dialect.first.start)
        if later is None or dialect.delimiter == ";":
            return "," if later else "."
        doubtful = later[0].decode().strip('"')
    mark = max(",.", key=doubtful.rfind)
    raise InputError(
        f'has numbers such as {doubtful}, where "{mark}" may be a decimal mark or may group '
        'thousands; set decimal = "," or decimal = "."'
    )


def _count_cells(data: bytes, dialect: Dialect, rows: int) -> int:
    if dialect.delimiter != " ":
        return data.count(dialect.delimiter.encode(), dialect.first.start) + rows
    ink = np.frombuffer(data, np.uint8, offset=dialect.first.start) > ord(" ")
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
