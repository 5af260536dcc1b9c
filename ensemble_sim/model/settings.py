"""The base class of every table in a scenario, and the helpers that declare its keys.

Settings are frozen pydantic models. Each part of the simulator declares its own, beside its logic.
"""

import math
from collections.abc import Mapping
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import numpy as np
import pydantic

_LONGEST_RANGE = 10**6  # more is a slip, and takes seconds to turn into a list
_LARGEST = 1e100  # a float holds up to 1e308, which leaves room for sums of such numbers' squares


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

    @pydantic.field_validator("*", mode="before")
    @classmethod
    def _refuse_the_enormous(cls, value: Any, key: pydantic.ValidationInfo) -> Any:
        """Whatever its own bounds, no key takes what would overflow or fill the memory."""
        for item in value if isinstance(value, tuple) else (value,):
            if isinstance(item, range):
                raise ValueError(f"has more than {_LONGEST_RANGE:,} entries")
            is_huge = isinstance(item, float) and _LARGEST < abs(item) < math.inf
            if is_huge and not _holds_marks(cls.model_fields[key.field_name or ""]):
                raise ValueError(f"is too large to square and add up; the limit is {_LARGEST:g}")
            if isinstance(item, int) and abs(item) >= 2**63:
                raise ValueError(f"is too large; whole numbers must be below {2**63:,}")
        return value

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


def _holds_marks(key: pydantic.fields.FieldInfo) -> bool:
    """A list with no unit, such as a file's fill values, holds numbers that are only compared."""
    is_list = any(get_origin(form) is tuple for form in forms_of(key.annotation))
    return is_list and key.json_schema_extra == {"unit": ""}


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

    1e6 and 7.999999999999999 become ints where only an int will do, an array becomes a tuple where
    one is expected, and "Max-Error" becomes the choice "max_error".
    """
    forms = forms_of(annotation)
    if isinstance(value, float) and int in forms and math.isfinite(value):
        is_whole = math.isclose(value, round(value), rel_tol=1e-12)
        return (float if float in forms else int)(round(value)) if is_whole else value
    lists = [get_args(form) for form in forms if get_origin(form) is tuple]
    if lists and isinstance(value, np.ndarray):
        value = _plain(value.tolist())
    if lists and isinstance(value, tuple) and forms_of(lists[0][0]) == [int]:
        return tuple(_coerced(item, int) for item in value)
    if isinstance(value, str):
        choices = (c for form in forms if get_origin(form) is Literal for c in get_args(form))
        return next((c for c in choices if key_name(str(c)) == key_name(value)), value)
    return value


def forms_of(annotation: Any) -> list[Any]:
    """The types that a key takes, without their constraints."""
    if get_origin(annotation) is Annotated:
        return forms_of(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [form for member in get_args(annotation) for form in forms_of(member)]
    return [annotation]


def _plain(value: Any) -> Any:
    """NumPy scalars as Python numbers, sequences as tuples, and paths as text."""
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, range) and value[_LONGEST_RANGE:]:
        return value  # to be refused under its key's name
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
