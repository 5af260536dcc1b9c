"""The scenario reference, from the settings classes.

python -m ensemble_sim.scenario.reference > docs/reference.md
"""

import inspect
import json
import types
from collections.abc import Container, Iterator
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.fields.catalog import FIELDS
from ensemble_sim.model.catalog import Catalog
from ensemble_sim.model.settings import Settings
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import DECODERS
from ensemble_sim.scenario.files import writable
from ensemble_sim.scenario.metrics import MetricSettings
from ensemble_sim.scenario.scenario import TABLES, Scenario
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.catalog import SCHEMES

_HEADER = """# Scenario reference

Every key, with its unit and default. [Scenarios](scenarios.md) explains the file.
The unit "field" is the field's own. A key in W also takes text such as `"5 mW"` or `"-90 dBm"`.

This page is generated: `python -m ensemble_sim.scenario.reference > docs/reference.md`.
"""
_TYPES = {
    int: "whole number",
    float: "number",
    str: "text",
    bool: "true or false",
    tuple: "list",
    dict: "table",
}
_BOUNDS = {"gt": ">", "ge": "≥", "lt": "<", "le": "≤"}


def reference() -> str:
    lines = [_HEADER, "## Top level", *_keys(Scenario)]
    lines += _kinds("`[field]`", FIELDS, FieldSettings)
    for name, table in TABLES.items():
        lines += [f"## `[{name}]`", _purpose(table), *_keys(table)]
    lines += ["## `[metrics.NAME]`", _purpose(MetricSettings), *_keys(MetricSettings)]
    lines += _kinds("`[schemes.NAME]`", SCHEMES, SchemeSettings)
    lines += _kinds("Decoders", DECODERS, DecoderSettings)
    return "\n".join(lines)


def _kinds(title: str, catalog: Catalog, base: type[Settings]) -> Iterator[str]:
    yield from (f"## {title}\n\nChosen by `kind`.", *_keys(base))
    for kind in catalog.places:
        yield from (f"### `{kind}`", _purpose(catalog[kind]))
        yield from _keys(catalog[kind], base.model_fields)


def _purpose(settings: type[Settings]) -> str:
    return "\n" + " ".join((inspect.getdoc(settings) or "").split("\n\n")[0].split())


def _keys(settings: type[Settings], shown: Container[str] = ()) -> list[str]:
    rows = [
        f"| `{name}` | {_takes(key)} | {_default(key)} | {_unit(key)} | {key.description} |"
        for name, key in settings.model_fields.items()
        if key.description and name not in shown
    ]
    heading = ["", "| Key | Takes | Default | Unit | Meaning |", "|---|---|---|---|---|"]
    return [*(heading if rows else []), *rows, ""]


def _unit(key: FieldInfo) -> str:
    return str(key.json_schema_extra["unit"]) if isinstance(key.json_schema_extra, dict) else ""


def _default(key: FieldInfo) -> str:
    if key.is_required():
        return "required"
    if key.default in (None, (), {}):
        return "unset"
    return f"`{json.dumps(writable(key.default))}`"


def _takes(key: FieldInfo) -> str:
    bounds = [
        f"{sign} {getattr(rule, name):.10g}"
        for rule in key.metadata
        for name, sign in _BOUNDS.items()
        if hasattr(rule, name)
    ]
    return ", ".join(filter(None, [" or ".join(dict.fromkeys(_forms(key.annotation))), *bounds]))


def _forms(annotation: Any) -> Iterator[str]:
    origin, members = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from (f"`{choice}`" for choice in members)
    elif origin is Annotated:
        yield from _forms(members[0])
    elif origin in (Union, types.UnionType):
        for member in members:
            yield from _forms(member)
    elif (origin or annotation) in _TYPES:
        yield _TYPES[origin or annotation]


if __name__ == "__main__":
    print(reference(), end="")
