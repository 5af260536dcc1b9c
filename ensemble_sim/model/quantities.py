"""Powers, times and energies as people write them, such as "-90 dBm", "10 min" or "2 Wh"."""

import math
import re
from typing import Annotated, Any

import pydantic

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_QUANTITY = re.compile(rf"\s*{_NUMBER}\s*([^\d\s]*?)\s*(?:(?:at|@)\s*{_NUMBER}\s*V)?\s*", re.I)
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_DECIBELS = {"dbm": 1e-3, "dbw": 1.0}
_HOUR, _DAY = 3600.0, 86_400.0
YEAR = 365.25 * _DAY
_TIME_WORDS = {
    **dict.fromkeys(("sec", "second"), 1.0),
    **dict.fromkeys(("min", "minute"), 60.0),
    **dict.fromkeys(("h", "hr", "hour"), _HOUR),
    **dict.fromkeys(("d", "day"), _DAY),
    "week": 7 * _DAY,
    **dict.fromkeys(("y", "yr", "year"), YEAR),
}
# For each base unit: the symbols that take a prefix, and those that also need a voltage.
_SYMBOLS = {"W": {"w": 1.0}, "s": {"s": 1.0}, "J": {"j": 1.0, "wh": _HOUR}}
_TIMES_VOLTS = {"W": {"a": 1.0}, "s": {}, "J": {"ah": _HOUR, "c": 1.0}}
_REMEDIES = {
    "W": 'a power; write watts as a number, or text such as "5 mW", "-100 dBm" or "4.6 mA at 3 V" '
    "(units: kW, W, mW, uW, nW, pW, dBm, dBW)",
    "s": 'a time; write seconds as a number, or text such as "16 us" or "10 min" (units: ns, us, '
    "ms, s, min, h, d, weeks, years)",
    "J": 'an energy; write joules as a number, text such as "5 mJ" or "2 Wh", or a charge with its '
    'voltage, such as "2400 mAh at 3 V"',
}


def in_unit(value: Any, base: str) -> Any:
    """Text with a unit as a number of `base`, if that is "W", "s" or "J". Numbers stay."""
    if not isinstance(value, str) or base not in _SYMBOLS:
        return value
    if match := _QUANTITY.fullmatch(value.replace("−", "-")):
        number, unit, volts = float(match[1]), match[2] or base, match[3]
        word = unit.lower()
        if base == "W" and word in _DECIBELS and not volts:
            return _DECIBELS[word] * 10 ** (number / 10) if number < 3000 else math.inf
        if base == "s" and word.removesuffix("s") in _TIME_WORDS and not volts:
            return number * _TIME_WORDS[word.removesuffix("s")]
        for symbol, size in (_TIMES_VOLTS if volts else _SYMBOLS)[base].items():
            # The prefix is case-sensitive, so that "MW" is never read as "mW".
            if word.endswith(symbol) and (prefix := unit[: -len(symbol)]) in _PREFIXES:
                return number * _PREFIXES[prefix] * size * float(volts or 1)
    raise ValueError(f'"{value}" is not {_REMEDIES[base]}')


def watts(value: Any) -> Any:
    return in_unit(value, "W")


Watts = Annotated[float, pydantic.BeforeValidator(watts)]
Seconds = Annotated[float, pydantic.BeforeValidator(lambda value: in_unit(value, "s"))]
Joules = Annotated[float, pydantic.BeforeValidator(lambda value: in_unit(value, "J"))]
