"""Validation failures as one sentence that names the key and the mend."""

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
    """Turn a validation failure into an InputError. `homes` says where misplaced keys belong."""
    try:
        yield
    except pydantic.ValidationError as failure:
        raise InputError(_sentence(failure.errors()[0], prefix, homes or {})) from None


def _sentence(error: Mapping[str, Any], prefix: str, homes: Mapping[str, str]) -> str:
    # Pydantic also lists positions in a sequence, and which member of a union it tried.
    path = [prefix, *(part for part in error["loc"] if isinstance(part, str))]
    while len(path) > 1 and _is_type_label(path[-1]):
        path.pop()
    key = ".".join(filter(None, path))
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, UnknownKeyError):
        home = homes.get(key_name(cause.key))
        mend = f"it belongs {home}" if home else suggest(cause.key, cause.owner.model_fields)
        return f"{'.'.join(filter(None, (key, cause.key)))}: unknown key; {mend}"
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
