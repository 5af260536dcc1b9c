"""Units that a table states in a row or a column. They join its headings, as in "x (km)", so that
they mean what they would there."""

import re
from collections.abc import Iterable

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import kind_of, meters_in, plain, role_and_unit, seconds_in
from ensemble_sim.readers.keys import ReadKeys

LENGTH = re.compile(r"[kcm]?m|(kilo|centi|milli)?met(er|re)s?|ft|feet|mi(les?)?|yd|in(ch)?", re.I)
_DEGREE = r"[°º]|deg(?:ree)?s?[ _]?"
_SYMBOL = (
    rf"{LENGTH.pattern}|({_DEGREE})[a-z]*|[CFK%]|celsius|fahrenheit|kelvin|percent|rad(ians?)?|"
    r"[nuµμmk]?([gsvwjl]|wh|mol|volts?)|h|[hk]?pa|m?bar|mb|pp[mb]|db[mi]?|knots?|kts?|mph|lux"
)
_POWER = r"\^?-\d|\^\d|[²³]|(?<=m)[23]"  # s1 and V2 are names, so a bare digit follows only m
_CODE = r"(?-i:(?![CFKVW]$)[A-Z]\d?$)"  # M, L and M2 are likelier to name a sensor or a plot
# Symbols with powers, as in "km/h" and "W m-2".
_UNIT = re.compile(rf"(?!{_CODE})(({_SYMBOL})({_POWER})?([ /·*]+|$)){{1,6}}", re.I)
_SYMBOL_OF = {"celsius": "C", "fahrenheit": "F", "kelvin": "K", "percent": "%"}


def is_label(text: str) -> bool:
    """Whether it heads a row or a column of units."""
    return plain(text) in ("unit", "units")


def is_unit(text: str) -> bool:
    return bool(_UNIT.fullmatch(text.strip("()[] ")))


def are_units(cells: list[str]) -> bool:
    """Whether these words are labeled as units, or half of them are familiar ones. The first may
    be any other label."""
    words = [cell for cell in cells if kind_of(cell) != "empty"]
    if not words or any(kind_of(word) != "word" for word in words):
        return False
    has_label = words[0] == cells[0] and not is_unit(cells[0])
    return is_label(cells[0]) or 0 < 2 * sum(map(is_unit, words)) >= len(words) - has_label


def with_unit(heading: str, cell: str) -> str:
    """The heading, with the unit that `cell` states for its column."""
    unit, own = re.sub(r"[()\[\]]", "", cell).strip(), role_and_unit(heading)[1]
    if not heading or kind_of(unit) == "empty":
        return heading
    if is_unit(own) and unit_key(own) != unit_key(unit):
        raise InputError(f'heads a column "{heading}", but gives it the unit "{unit}"; keep one')
    return heading if is_unit(own) else f"{heading} ({unit})"


def one_unit(units: Iterable[str], keys: ReadKeys) -> str:
    """Of those that the stations state. With the key `units`, the user says that they agree."""
    stated = sorted({unit_key(unit): unit for unit in units if unit}.values())
    if len(stated) > 1 and not keys.units:
        raise InputError(f"mixes the units {stated[:2]}; convert them or, if they agree, set units")
    return "".join(stated[:1])


def with_stated(own: str, stated: list[str], keys: ReadKeys) -> str:
    """The unit once a column has `stated` some. Brackets such as "(2 m)" held none of its `own`."""
    return one_unit([own if is_unit(own) else "", *stated], keys)


def unit_key(unit: str) -> object:
    """Equal for two spellings of a unit, such as "°C" and "deg C"."""
    if meters_in(unit) or seconds_in(unit):
        return meters_in(unit), seconds_in(unit)
    bare = re.sub(rf"(?i)({_DEGREE})((east|north|e|n)$)?| ", "", unit)
    return _SYMBOL_OF.get(bare.casefold(), bare)
