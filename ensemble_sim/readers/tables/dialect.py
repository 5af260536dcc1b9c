"""How a text table is laid out: its delimiter, its header, and where its rows begin."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import CLOCK, NUMBER, Kind, kind_of, role_of

_HEAD_LINES = 64  # titles and headings must lie within these, comments aside
_SAMPLE_ROWS = 16
_JUDGED_COLUMNS = 24
_LINE = re.compile(rb"[^\r\n]+")
_FILLER = ' \t\r,;|"'


class Line(NamedTuple):
    number: int  # counted from 1
    start: int  # in bytes
    text: str


@dataclass(frozen=True)
class Dialect:
    delimiter: str  # " " is any run of blanks
    headings: list[str] | None
    first: Line  # the first row of data
    sample: list[list[str]]  # some typical rows
    title_lines: int

    @property
    def width(self) -> int:
        return len(self.sample[0])


def lines_of(data: bytes, start: int = 0) -> Iterator[Line]:
    """The lines that are not blank."""
    number, counted = 1, 0
    for match in _LINE.finditer(data, start):
        skipped = data[counted : match.start()]
        number += max(skipped.count(b"\n"), skipped.count(b"\r"))
        counted = match.end()
        if (text := match[0].decode()).strip(" \t"):
            yield Line(number, match.start(), text)


def cells_of(text: str, delimiter: str) -> list[str]:
    if '"' not in text:
        return text.split(None if delimiter == " " else delimiter)
    text = text.replace("\t", " ").strip() if delimiter == " " else text
    try:
        return next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:
        return [text]


def sniff(
    data: bytes, delimiter: str | None, header: int | None, missing: frozenset[str]
) -> Dialect:
    """Learn from the last rows of the file's head what a row looks like, then find the first."""
    filled = (line for line in lines_of(data) if line.text.strip(_FILLER))
    below = (line for line in filled if line.number >= (header or 0))
    counts = itertools.count()
    lines = list(
        itertools.takewhile(lambda line: line.text[0] == "#" or next(counts) < _HEAD_LINES, below)
    )
    body = [line.text for line in lines[bool(header) :] if not line.text.startswith("#")]
    if not body:
        raise InputError("holds no rows of data")
    body = body[len(body) // 2 :][-_SAMPLE_ROWS:]
    delimiter = delimiter or _find_delimiter(body)
    rows = [cells_of(text, delimiter) for text in body]
    width = max(Counter(map(len, rows)).items(), key=lambda item: item[::-1])[0]
    sample = [row for row in rows if len(row) == width]
    kinds = [column_kind(sample, column) for column in range(min(width, _JUDGED_COLUMNS))]

    def split(line: Line) -> list[str]:
        return [cell.strip() for cell in cells_of(line.text.removeprefix("#"), delimiter)]

    if header is None:
        heading, first = _find_header(lines, delimiter, width, kinds, missing)
    else:
        heading, first = (0, 1) if header else (None, 0)
    headings = (
        None if heading is None else _fitted(split(lines[heading]), sample[0], lines[heading])
    )
    return Dialect(delimiter, headings, lines[first], sample, first - (heading is not None))


def column_kind(sample: list[list[str]], column: int) -> Kind:
    counts = Counter(kind_of(row[column]) for row in sample)
    counts.pop("empty", None)
    return max(counts, key=lambda kind: (counts[kind], kind == "number"), default="empty")


def _find_delimiter(body: list[str]) -> str:
    bare = [re.sub(r'"[^"]*"', "q", text) for text in body]
    for mark in "\t;|,":
        if 2 * sum(mark in text for text in bare) <= len(bare):
            continue
        if mark in ";|":
            return mark
        words = [text.split(maxsplit=_JUDGED_COLUMNS)[:_JUDGED_COLUMNS] for text in bare]
        if mark == "\t" and _is_alignment(bare, words):
            return " "
        decimal_commas = (
            len(row) > 1 and all(re.fullmatch(r"[-+−]?\d+,[\deE+-]+", w) for w in row if "," in w)
            for row in words
        )
        return " " if mark == "," and all(decimal_commas) else mark
    return " "


def _is_alignment(body: list[str], words: list[list[str]]) -> bool:
    """Whether tabs only line up columns, mixed with spaces or several in a run."""
    tabs = {text.count("\t") for text in body}
    spaced = any(re.search(r"\.\d+ +-?\d+\.", text) for text in body)
    return (len(tabs) > 2 or spaced) and len(set(map(len, words))) == 1


def _find_header(
    lines: list[Line], delimiter: str, width: int, kinds: list[Kind], missing: frozenset[str]
) -> tuple[int | None, int]:
    """Indices into `lines` of the header, if there is one, and of the first row of data."""
    above: list[list[str]] = []
    data_like = []
    for index, line in enumerate(lines):
        cells = [cell.strip() for cell in cells_of(line.text.removeprefix("#"), delimiter)]
        found: list[Kind] = [
            "empty" if c.casefold() in missing else kind_of(c) for c in cells[: len(kinds)]
        ]
        if (
            len(cells) == width
            and line.text[0] != "#"
            and _is_like_data(cells, found, kinds, not above)
        ):
            data_like.append(index)
            # A title may look a little like data; a row with no word out of place is the first.
            if all(
                kind == "word" for cell, kind in zip(found, kinds, strict=True) if cell == "word"
            ):
                break
        above.append(cells)
    if not data_like:
        raise InputError(
            "holds no rows of readings; if it is a table that has some, set delimiter and header"
        )
    fitting = [
        index
        for index, cells in enumerate(above[: data_like[-1]])
        if index not in data_like and _may_head(cells, width, lines[index])
    ]

    def merit(index: int) -> tuple[bool, int, int]:
        cells = above[index][:_JUDGED_COLUMNS]
        is_wordy = index == fitting[-1] or "number" not in map(kind_of, cells)
        return is_wordy and any(map(role_of, cells)), len(set(above[index]) - {""}), index

    heading = max(fitting, key=merit, default=None)
    # Only titles, comments and a row of units are passed over, and never a row of numbers.
    for index in range(0 if heading is None else heading + 1, len(above)):
        present = set(map(kind_of, above[index])) - {"empty"}
        is_title = heading is None and "word" in present and index not in data_like
        if present - {"word"} and not is_title and lines[index].text[0] != "#":
            return heading, index
    return heading, min(len(above), data_like[-1])


def _is_like_data(cells: list[str], found: list[Kind], kinds: list[Kind], is_first: bool) -> bool:
    pairs = list(zip(found, kinds, strict=True))
    if cells[0].endswith(":"):  # as in "Exported:,2024-01-01"
        return False
    if ("time", "time") in pairs or set(found) == {"empty"}:
        return True
    if "time" in kinds or ("number", "number") not in pairs:
        return False
    roles = ((role_of(cell), kind) for cell, kind in zip(cells, kinds, strict=False))
    if any(role == "station" or (role and kind != "word") for role, kind in roles):
        return False
    # pandas writes ",0,1,2" above an index and numbered columns.
    numbered = all(map(str.isdigit, cells[1:])) and len(set(cells)) == len(cells) > 2
    return not (is_first and not cells[0] and numbered)


def _may_head(cells: list[str], width: int, line: Line) -> bool:
    named = [cell for cell in cells if cell]
    if not named or named[0].endswith(":") or max(len(cells), 2) < width - 1 or len(named) > width:
        return False
    if len(cells) != width or line.text.startswith("#"):
        # A title or a comment may have about as many words by chance.
        return any(map(role_of, named)) or all(re.search(r"\d", cell) for cell in named)
    return 2 * len(named) >= width and (len(named) > 1 or width == 1 or not cells[0])


def _fitted(headings: list[str], row: list[str], line: Line) -> list[str]:
    """One heading for each cell of a row."""
    while len(headings) > len(row) and not headings[-1]:
        headings.pop()
    if len(headings) == len(row) - 1:
        clocks = [index for index, cell in enumerate(row) if index and CLOCK.fullmatch(cell)]
        if clocks and kind_of(row[clocks[0] - 1]) == "time":  # blanks cut a time from its date
            headings.insert(clocks[0], "time")
        elif not row[-1].strip():  # a delimiter ends each row
            headings.append("")
        elif role_of(headings[0]) and NUMBER.fullmatch(row[-1].strip()):
            raise InputError(
                f"has {len(headings)} headings on line {line.number}, but rows of {len(row)} "
                "cells; if its decimal mark is also its delimiter, save it with semicolons"
            )
        else:  # R gives row names no heading
            headings.insert(0, "")
    if len(headings) != len(row):
        raise InputError(
            f"has {len(headings)} headings on line {line.number}, but rows of {len(row)} cells; "
            "mend the file, or set header or delimiter"
        )
    return headings
