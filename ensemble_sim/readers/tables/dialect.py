"""How a table is laid out: its delimiter, its header, and where its rows begin."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import CLOCK, NUMBER, Kind, kind_of, role_of, station_key
from ensemble_sim.readers.units import are_units

HEAD_LINES = 64  # titles and headings must lie within these, comments aside
_SAMPLE_ROWS = 16
_JUDGED_COLUMNS = 24  # enough to tell a header from a row, however wide the table is


class NoRowsError(InputError):
    """The file has no readings. In a folder, such a file is passed over."""


# A line's number counted from 1, its cells, and whether it is a comment. There is one for each
# line of a file, and a plain tuple is made several times faster than a named one.
Row = tuple[int, list[str], bool]


@dataclass(frozen=True)
class Dialect:
    headings: list[str] | None
    first: int  # the index of the first row of data
    sample: list[str]  # a typical row
    kinds: list[Kind]  # of the first columns
    line: int = 0  # that of the headings


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not line.startswith("#N/A")


def typical(lines: list[str]) -> list[int]:
    """The indices of some lines that are most likely data: those in the latter half of the file's
    head, leaving out repeated headers and closing lines that have no digit."""
    firsts = sorted({line: index for index, line in reversed(list(enumerate(lines)))}.values())
    while len(firsts) > 1 and not re.search(r"\d", lines[firsts[-1]]):
        firsts.pop()
    return firsts[len(firsts) // 2 :][-_SAMPLE_ROWS:]


def find_delimiter(lines: list[str]) -> str:
    """ " " stands for any run of blanks."""
    bare = [re.sub(r'"[^"]*"|(?<=POINT).*?\)', "q", lines[index]) for index in typical(lines)]
    words = [text.split(maxsplit=_JUDGED_COLUMNS)[:_JUDGED_COLUMNS] for text in bare]
    mark = next((m for m in "\t;|," if 2 * sum(m in text for text in bare) >= len(bare)), " ")
    if mark == "\t":
        # Tabs may only line up columns, mixed with spaces or several in a run.
        is_uneven = len({text.count("\t") for text in bare}) > 2
        is_spaced = any(re.search(r"\.\d+ +-?\d+\.", text) for text in bare)
        return " " if (is_uneven or is_spaced) and len(set(map(len, words))) == 1 else mark
    are_decimal_commas = all(
        len(row) > 1 and all(re.fullmatch(r"[-+−]?[\d:]+,[\deE+-]+", w) for w in row if "," in w)
        for row in words
    )
    return " " if mark == "," and are_decimal_commas else mark


def sniff(head: list[Row], header: int | None, missing: frozenset[str], names: set[str]) -> Dialect:
    """Learn from the last rows of the file's head what a row looks like, then find the first.

    `names` are the stations that have positions, as `station_key` spells them.
    """
    head = _first_file(head)
    body = [cells for _, cells, commented in head[bool(header) :] if not commented]
    if not body:
        raise NoRowsError("is empty, or holds no rows of data")
    rows = [body[index] for index in typical(list(map(",".join, body)))]
    rows = [row for row in rows if {"number", "time"} & set(map(kind_of, row))] or rows
    widths = Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width))
    sample = [row for row in rows if len(row) == width]
    kinds = [_column_kind(sample, column) for column in range(min(width, _JUDGED_COLUMNS))]
    if header == 0:
        return Dialect(None, 0, sample[0], kinds)
    heading, first = (0, len(head)) if header else _find_header(head, width, kinds, missing, names)
    below = range(0 if heading is None else heading + 1, first)
    first = next((i for i in below if not _describes_data(head[i], kinds, heading is None)), first)
    _check_titles(head[: first if heading is None else heading + 1])
    headings = None if heading is None else fitted(head[heading], sample[0])
    if headings and not header:
        headings = _with_station_names(headings, head[:first], names)
    return Dialect(headings, first, sample[0], kinds, 0 if heading is None else head[heading][0])


def _first_file(head: list[Row]) -> list[Row]:
    """Where short files were joined, the head ends where the time's heading comes again."""
    rows = {index: cells for index, (_, cells, commented) in enumerate(head) if not commented}
    for index, below in itertools.pairwise(rows):
        for heading, cell in zip(rows[index], rows[below], strict=False):
            if role_of(heading) == "time" and kind_of(cell) in ("number", "time"):
                return head[: next((i for i in rows if i > below and heading in rows[i]), None)]
    return head


def _check_titles(titles: list[Row]) -> None:
    """Rows of another width than the later ones must not be lost as titles."""
    rows = [row for row in titles if not row[2] and len(set(row[1]) - {""}) > 1]
    for (line, cells, _), (_, below, _) in itertools.pairwise(rows):
        if len(cells) == len(below) and "word" not in map(kind_of, cells + below):
            raise InputError(
                f"has rows of numbers from line {line}, above a table that is laid out "
                "differently; split the file or, if they are no readings, set header"
            )


def _column_kind(sample: list[list[str]], column: int) -> Kind:
    counts = Counter(kind_of(row[column]) for row in sample)
    counts.pop("empty", None)
    return max(counts, key=lambda k: (counts[k], k == "number", k == "time"), default="empty")


def _describes_data(row: Row, kinds: list[Kind], may_be_title: bool) -> bool:
    """Whether a row above the data says more about it, as one of units does. It has only words, or
    a word for a time, as in "height, 2, 10, 2". A title may have numbers among its words."""
    _, cells, commented = row
    found = list(map(kind_of, cells))
    if commented or not {"number", "time"} & set(found):
        return True
    if may_be_title:
        return "word" in found and not _is_like_data(cells, found, kinds)
    for_times = "".join(cell for cell, kind in zip(cells, kinds, strict=False) if kind == "time")
    return bool(for_times) and not re.search(r"\d", for_times)


def _with_station_names(headings: list[str], block: list[Row], names: set[str]) -> list[str]:
    """Of several rows of headings, one may name the stations and another the times."""
    if names.intersection(map(station_key, headings)) or "station" in map(role_of, headings[1:]):
        return headings
    rows = (cells for _, cells, _ in block if len(cells) == len(headings))
    named = [cells for cells in rows if len(names.intersection(map(station_key, cells))) > 1]
    # Numbers may only count the columns, so a row of words is preferred.
    best = min(named, key=lambda cells: cells[-1].isdigit(), default=headings)
    return [own if role_of(own) else name for own, name in zip(headings, best, strict=True)]


def _find_header(
    head: list[Row], width: int, kinds: list[Kind], missing: frozenset[str], names: set[str]
) -> tuple[int | None, int]:
    """Indices into `head` of the header, if there is one, and of a row that is surely data."""
    data_like = []
    opening = next((i for i, row in enumerate(head) if not row[2] and _may_head(row, width)), -1)
    for index, (_, cells, commented) in enumerate(head):
        found = [kind_of("" if c.casefold() in missing else c) for c in cells[: len(kinds)]]
        if commented or (index == opening < len(head) - 1 and _is_header_of_numbers(cells, names)):
            continue
        if len(cells) == width and _is_like_data(cells, found, kinds):
            data_like.append(index)
            # A title may look a little like data; a row with no word out of place is the first.
            if all(usual == "word" for k, usual in zip(found, kinds, strict=True) if k == "word"):
                break
    if not data_like:
        # Only a file with no numbers at all is surely without readings.
        has_numbers = any(kind_of(cells[-1]) == "number" for _, cells, _ in head[1:])
        raise (InputError if has_numbers else NoRowsError)(
            "holds no rows of numbers; if it is a table that has some, set delimiter and header"
        )
    above = head[: data_like[-1]]
    fitting = [i for i, row in enumerate(above) if i not in data_like and _may_head(row, width)]

    def merit(index: int) -> tuple[bool, int, bool, int]:
        """A header with familiar headings is best, then one with many, then one that is no row of
        units, then a late one."""
        cells = above[index][1]
        is_wordy = index == fitting[-1] or "number" not in map(kind_of, cells[:_JUDGED_COLUMNS])
        is_familiar = is_wordy and any(map(role_of, cells[:_JUDGED_COLUMNS]))
        return is_familiar, len(set(cells) - {""}), not are_units(cells), index

    return max(fitting, key=merit, default=None), len(above)


def _is_like_data(cells: list[str], found: list[Kind], kinds: list[Kind]) -> bool:
    """`found` holds the kinds of these cells, and `kinds` those of a typical row."""
    pairs = list(zip(found, kinds, strict=False))
    if min(len(cells), _JUDGED_COLUMNS) != len(kinds) or cells[0].endswith(":"):  # as "Exported:"
        return False
    if ("time", "time") in pairs or set(found) == {"empty"}:
        return True
    if "time" in kinds or ("number", "number") not in pairs:
        return False
    roles = ((role_of(cell), kind) for cell, kind in zip(cells, kinds, strict=False))
    return not any(role == "station" or (role and kind != "word") for role, kind in roles)


def _is_header_of_numbers(cells: list[str], names: set[str]) -> bool:
    """The stations' names, or ",0,1,2" as pandas writes above an index and numbered columns."""
    keys = set(map(station_key, cells))
    is_numbered = not cells[0] and all(map(str.isdigit, cells[1:])) and len(cells) > 2
    return len(keys) == len(cells) > 1 and (is_numbered or len(keys & names) > 0.9 * len(keys))


def _may_head(row: Row, width: int) -> bool:
    _, cells, commented = row
    named = [cell for cell in cells if cell]
    if not named or named[0].endswith(":") or max(len(cells), 2) < width - 1 or len(named) > width:
        return False
    if len(cells) != width or commented:
        # A title or a comment may have about as many words by chance.
        return any(map(role_of, named)) or all(re.search(r"\d", cell) for cell in named)
    return 2 * len(named) >= width and (len(named) > 1 or width == 1 or not cells[0])


def fitted(header: Row, row: list[str]) -> list[str]:
    """One heading for each cell of a row."""
    headings, mend = list(header[1]), "mend the file, or set header or delimiter"
    while len(headings) > len(row) and not headings[-1]:
        headings.pop()
    if len(headings) == len(row) - 1:
        clocks = [index for index, cell in enumerate(row) if index and CLOCK.fullmatch(cell)]
        if clocks and kind_of(row[clocks[0] - 1]) == "time":  # blanks cut a time from its date
            headings.insert(clocks[0], "time")
        elif not row[-1]:  # a delimiter ends each row
            headings.append("")
        elif role_of(headings[0]) and NUMBER.fullmatch(row[-1]):
            mend = "if its decimal mark is also its delimiter, save it with semicolons"
        else:  # R gives row names no heading
            headings.insert(0, "")
    if len(headings) != len(row):
        raise InputError(
            f"has {len(headings)} headings on line {header[0]}, but rows of {len(row)} cells; "
            f"{mend}"
        )
    return headings
