"""Numbers as people write them: with decimal commas, grouped thousands, or minutes and seconds."""

import functools
import re
from collections.abc import Iterable

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import ANGLE, NUMBER, kind_of

GROUPED = re.compile(r"[-+−]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 may be a thousand or about one
_FLAGGED = re.compile(r"[-+]0\d{3},\w")  # a value and its flag, as in NOAA's +0056,1


def evident_decimal(cells: Iterable[str], delimiter: str) -> str | None:
    """The decimal mark of the first number in which a mark cannot be grouping thousands."""
    for cell in cells:
        if ("." in cell or "," in cell) and NUMBER.fullmatch(cell):
            if delimiter == "," and _FLAGGED.fullmatch(cell):
                return "."
            if kind_of(cell) == "number" and not GROUPED.fullmatch(cell):
                last = max(",.", key=cell.rfind)
                return last if cell.count(last) == 1 else ",.".replace(last, "")
    return None


def usual_decimal(spellings: Iterable[str], delimiter: str) -> str:
    """The decimal mark where none is evident: the one that goes with the delimiter."""
    grouped = sorted(filter(GROUPED.fullmatch, cells := set(spellings)))
    mark = "," if grouped and "," in grouped[0] else "."
    # 998 beside 1.013 suggests grouping, but 280 beside 280.125 does not.
    is_short = any(len(cell.lstrip("-")) < 7 for cell in grouped)
    is_beside_hundreds = is_short and any(re.fullmatch(r"[-+−]?\d{3}", cell) for cell in cells)
    if (mark == "," and delimiter != ";") or (is_beside_hundreds and delimiter != ","):
        raise InputError(
            f'has numbers such as {grouped[0]}, where "{mark}" may be a decimal mark or may group '
            'thousands; set decimal = "," or decimal = "."'
        )
    return mark


@functools.cache
def _number_pattern(decimal: str) -> re.Pattern[str]:
    point, group = re.escape(decimal), rf"[{',' if decimal == '.' else '.'}'’\s]"
    whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}({point}\d*)?|{point}\d+)([eE][-+−]?\d+)?")


def parse_number(text: str, decimal: str) -> float | None:
    """None if the text is no number with this decimal mark."""
    if "_" not in text and ("," if decimal == "." else ".") not in text:
        try:
            return float(text.replace(",", "."))
        except ValueError:
            pass  # it may still have spaces between its thousands, or a typographic minus
    if not _number_pattern(decimal).fullmatch(text):
        return None
    return float(re.sub(rf"[^-+\deE{decimal}]", "", text.replace("−", "-")).replace(",", "."))


def parse_angle(text: str) -> float | None:
    """Decimal degrees from 47°30'00"N and the like. South and west are negative."""
    if not (match := ANGLE.fullmatch(text)) or not re.search("[°ºNSEW]", text, re.I):
        return None
    sign, *parts, compass = match.groups("0")
    degrees, minutes, seconds = (float(part.replace(",", ".")) for part in parts)
    if max(minutes, seconds) >= 60:
        return None
    is_negative = set((sign + compass).upper()) & set("-−SW")
    return (degrees + minutes / 60 + seconds / 3600) * (-1 if is_negative else 1)


def advice_on(text: str, decimal: str, delimiter: str) -> str:
    """What to do about a cell that should have been a number."""
    if delimiter == "," and _FLAGGED.fullmatch(text):
        return "the cell holds a value and a quality flag, so split the column in two first"
    if NUMBER.fullmatch(text):
        return f'the decimal mark is taken to be "{decimal}"; mend the cell or set decimal'
    return f'if it means no reading, add it to missing, as in missing = "{text[:40]}"'
