"""The sheets of an Excel or OpenDocument workbook, which calamine reads, as rows of text."""

import re
import zipfile
from pathlib import Path
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import check_table_size, opening
from ensemble_sim.readers.headings import kind_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import check_size
from ensemble_sim.readers.tables.dialect import HEAD_LINES, Row, is_comment

Sheets = dict[str, list[Row]]


def read_sheets(path: Path) -> Sheets:
    with opening("Excel"):
        import python_calamine as calamine

        _check_declared_size(path)
        has_merges = path.suffix.lower() != ".ods"  # calamine does not read them there
        with calamine.CalamineWorkbook.from_path(path) as book:
            worksheet = calamine.SheetTypeEnum.WorkSheet
            names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == worksheet]
            return {name: _rows(book, name, has_merges) for name in names}


def sheet_of_readings(sheets: Sheets, keys: ReadKeys) -> list[Row]:
    """The one that `sheet` names, or else the only one with numbers."""
    chosen = [name for place, name in enumerate(sheets, 1) if keys.sheet in (place, name)]
    if keys.sheet is None:
        heads = {name: rows[:HEAD_LINES] for name, rows in sheets.items() if rows}
        numeric = [n for n in heads if any("number" in map(kind_of, row[1]) for row in heads[n])]
        chosen = numeric or list(heads)
    if len(chosen) != 1:
        raise InputError(f"has the sheets {', '.join(sheets)}; choose one with sheet, by its name")
    return [row for row in sheets[chosen[0]] if row[0] >= (keys.header or 0)]


def _check_declared_size(path: Path) -> None:
    """calamine makes room for every cell up to the last, so one stray cell can fill the memory."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            check_table_size(member.file_size)
            with archive.open(member) as text:
                if last := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)', text.read(4096)):
                    columns = sum((code - 64) * 26**n for n, code in enumerate(last[1][::-1]))
                    check_size((int(last[2]), columns))


def _rows(book: Any, name: str, has_merges: bool) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
    grid = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (top, left), (bottom, right) in sheet.merged_cell_ranges if has_merges else ():
        # A merged cell fills its range, unless it is a title that has its row to itself.
        if top < len(grid) and (left == right or any(grid[top][:left] + grid[top][left + 1 :])):
            for row in grid[top : bottom + 1]:
                row[left : right + 1] = grid[top][left : left + 1] * len(row[left : right + 1])
    return [(n, cells, is_comment(cells[0])) for n, cells in enumerate(grid, 1) if any(cells)]


def _text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell).strip()
