"""Turning pydantic's validation errors into one sentence that names the key and the remedy."""

import contextlib
import reprlib
from collections.abc import Iterator, Mapping
from typing import Any

import pydantic

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.settings import UnknownKeyError, key_name

_WORDING = {
    "finite_number": "must be a finite number",
    "int_type": "must be a whole number",
    "float_type": "must be a number",
    "bool_type": "must be true or false",
    "string_type": "must be text in quotes",
    "tuple_type": "must be a list, such as [1, 2]",
    "model_type": "must be a table of keys",
    "dict_type": "must be a table of keys",
}


@contextlib.contextmanager
def explained(prefix: str = "", homes: Mapping[str, str] | None = None) -> Iterator[None]:
    """Turn a validation error inside the block into an InputError about its first failure.

    `prefix` is the dotted path of the table that is being validated. `homes` maps a key that users
    often misplace to the words that say where it belongs.
    """
    try:
        yield
    except pydantic.ValidationError as failure:
        raise InputError(_sentence(failure.errors()[0], prefix, homes or {})) from None


def _sentence(error: Mapping[str, Any], prefix: str, homes: Mapping[str, str]) -> str:
    # Pydantic's location also holds indices into sequences, and the member of a union that it
    # tried. Neither is part of the key that the user wrote.
    path = [prefix, *(part for part in error["loc"] if isinstance(part, str))]
    while len(path) > 1 and _is_type_label(path[-1]):
        path.pop()
    key = ".".join(filter(None, path))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        home = homes.get(key_name(cause.key))
        remedy = f"it belongs {home}" if home else suggest(cause.key, cause.owner.model_fields)
        return f"{'.'.join(filter(None, (key, cause.key)))}: unknown key; {remedy}"
    if cause is not None:
        return f"{key}: {cause}" if key and not str(cause).startswith(f"{key}.") else str(cause)
    if error["type"] == "missing":
        if isinstance(error["loc"][-1], int):
            return f"{key}: has too few entries"
        return f"{key}: is required; add it"
    rule = _WORDING.get(error["type"], error["msg"].replace("Input should", "must"))
    return f"{key}: {rule}, not {reprlib.repr(error['input'])}"


def _is_type_label(part: str) -> bool:
    return part in ("int", "float", "str", "bool") or "[" in part or part.startswith("constrained-")
