"""Turning pydantic's validation errors into one sentence that names the key and the remedy."""

import contextlib
import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pydantic

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.settings import UnknownKeyError, key_name

# What a value should have been, by pydantic's name for the error.
_FORMS = {
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "string_type": "text in quotes",
    "tuple_type": "a list, such as [1, 2]",
    "model_type": "a table of keys",
    "dict_type": "a table of keys",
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
        raise InputError(_sentence(failure.errors(), prefix, homes or {})) from None


def _sentence(errors: Sequence[Mapping[str, Any]], prefix: str, homes: Mapping[str, str]) -> str:
    key = _key_of(errors[0], prefix)
    # A key that takes several forms, such as a number or a list, fails once for each of them.
    # The failure to report is that of the form which the user wrote.
    forms = [error for error in errors if _key_of(error, prefix) == key]
    error = next((error for error in forms if not _is_wrong_form(error)), forms[0])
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
    if error["type"] == "too_long":
        return f"{key}: has too many entries; give at most {error['ctx']['max_length']}"
    if _is_wrong_form(error):
        rule = "must be " + " or ".join(dict.fromkeys(_FORMS[form["type"]] for form in forms))
    elif error["type"] in _FORMS:
        rule = f"each entry must be {_FORMS[error['type']]}"
    else:
        rule = error["msg"].replace("Input should", "must")
    return f"{key}: {rule}, not {reprlib.repr(error['input'])}"


def _key_of(error: Mapping[str, Any], prefix: str) -> str:
    """The dotted key as the user wrote it.

    Pydantic's location also holds indices into lists, and the member of a union that it tried.
    """
    path = [prefix, *(part for part in error["loc"] if isinstance(part, str))]
    while len(path) > 1 and _is_type_label(path[-1]):
        path.pop()
    return ".".join(filter(None, path))


def _is_wrong_form(error: Mapping[str, Any]) -> bool:
    """Whether the value as a whole has the wrong type, and not just an entry of it."""
    return error["type"] in _FORMS and not any(isinstance(part, int) for part in error["loc"])


def _is_type_label(part: str) -> bool:
    return part in ("int", "float", "str", "bool") or "[" in part or part.startswith("constrained-")
