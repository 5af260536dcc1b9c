"""The base class of every table in a scenario, and the helpers that declare its keys.

Settings are frozen pydantic models. Each part of the simulator declares its own, beside its logic.
"""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
import pydantic


class Settings(pydantic.BaseModel):
    """Refuses unknown keys, NaN, infinity and values of another type (`true` is not 1).

    Sequences arrive as tuples, so settings are hashable. A validator that raises ValueError
    should say how to mend the value; the key's name is added for it.
    """

    model_config = pydantic.ConfigDict(
        frozen=True,
        extra="forbid",
        strict=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        defer_build=True,
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _accept_python_values(cls, table: Any) -> Any:
        if not isinstance(table, Mapping):
            return table
        accepted = {}
        for written, value in table.items():
            key = key_name(str(written))
            if key not in cls.model_fields:
                raise UnknownKeyError(str(written), cls)
            if key in accepted:
                raise ValueError(f'"{key}" is given twice, in different spellings; keep one')
            accepted[key] = _coerced(_plain(value), cls.model_fields[key].annotation)
        return accepted


class UnknownKeyError(ValueError):
    """A key that `owner` does not have. `messages.explained` suggests the one that was meant."""

    def __init__(self, key: str, owner: type[Settings]) -> None:
        super().__init__(f'unknown key "{key}"')
        self.key = key
        self.owner = owner


def key_name(written: str) -> str:
    """A key's standard spelling. Users may write it in any letter case, and with hyphens."""
    return written.strip().lower().replace("-", "_")


def _coerced(value: Any, annotation: Any) -> Any:
    """Convert a value whose meaning is clear, but whose type strict validation would refuse.

    1e6 becomes an int where only an int will do, an array becomes a tuple where one is expected,
    and "Max-Error" becomes the choice "max_error".
    """
    forms = _forms(annotation)
    if isinstance(value, float) and value.is_integer() and int in forms and float not in forms:
        return int(value)
    if isinstance(value, np.ndarray) and any(get_origin(form) is tuple for form in forms):
        return _plain(value.tolist())
    if isinstance(value, str):
        choices = (c for form in forms if get_origin(form) is Literal for c in get_args(form))
        return next((c for c in choices if key_name(str(c)) == key_name(value)), value)
    return value


def _forms(annotation: Any) -> list[Any]:
    """The types that a key takes, without their constraints."""
    if get_origin(annotation) is Annotated:
        return _forms(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [form for member in get_args(annotation) for form in _forms(member)]
    return [annotation]


def _plain(value: Any) -> Any:
    """NumPy scalars as Python numbers, sequences as tuples, and paths as text."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list | tuple | range):
        return tuple(_plain(item) for item in value)
    return str(value) if isinstance(value, Path) else value


# The default of a key that has none, and must be given.
REQUIRED: Any = ...


def setting(default: Any, description: str, unit: str = "", **bounds: Any) -> Any:
    """Declare a key. `bounds` are pydantic's, such as ge=0.

    The description and the unit go into the scenario reference and onto the figures' axes.
    """
    return pydantic.Field(
        default, description=description, json_schema_extra={"unit": unit}, **bounds
    )


_POWER = re.compile(r"\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)\s*([^\d\s]*)\s*")
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e-3, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "n": 1e-9, "p": 1e-12}
_DECIBELS = {"dbm": 1e-3, "dbw": 1.0}


def watts(value: Any) -> Any:
    """Turn "-100 dBm" or "5 mW" into watts. Numbers are watts already."""
    if not isinstance(value, str):
        return value
    if match := _POWER.fullmatch(value.replace("−", "-")):
        number, unit = float(match[1]), match[2] or "W"
        if unit.lower() in _DECIBELS:
            return _DECIBELS[unit.lower()] * 10 ** (number / 10) if number < 3000 else math.inf
        # The prefix is case-sensitive, so that "MW" is never read as "mW".
        if unit[-1] in "wW" and unit[:-1] in _PREFIXES:
            return number * _PREFIXES[unit[:-1]]
    raise ValueError(
        f'"{value}" is not a power; write watts as a number, or text such as "5 mW" or '
        '"-100 dBm" (units: kW, W, mW, uW, nW, pW, dBm, dBW)'
    )


Watts = Annotated[float, pydantic.BeforeValidator(watts)]
