"""Write reference.md, from the settings classes, the radio presets and the docstrings.

python -m docs.reference
"""

import inspect
import itertools
import json
import math
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

import ensemble_sim as es
from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.fields.catalog import FIELDS
from ensemble_sim.model.catalog import Catalog
from ensemble_sim.model.settings import Settings, forms_of
from ensemble_sim.radio.hardware import PRESETS, Radio
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import DECODERS
from ensemble_sim.scenario.leaves import writable
from ensemble_sim.scenario.metrics import MetricSettings
from ensemble_sim.scenario.scenario import TABLES, Scenario
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.catalog import SCHEMES

PAGE = Path(__file__).with_suffix(".md")
_HEADER = """# Reference

Every key of a [scenario](tutorial.md), the [radio presets](#radio-presets) and the
[Python names](#python-names). The unit "field" is the field's own, and a key in W, s or J may
[state another](tutorial.md#units). Keys and kinds may be in any letter case.

This page is generated: `python -m docs.reference`.
"""
_NAMES = """## Python names

Everything is under `import ensemble_sim as es`. `help(es.run)`, and the same for any other name or
method, gives its parameters, shapes, units and an example. Notes on the input are Python warnings.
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
    return "\n".join([*lines, *_presets(), *_names(), ""])


def _presets() -> Iterator[str]:
    yield "## Radio presets\n"
    yield f"| Key | Unit | {' | '.join(f'`{name}`' for name in PRESETS)} |"
    yield "|---" * (2 + len(PRESETS)) + "|"
    for name, key in Radio.model_fields.items():
        if hasattr(PRESETS["ideal"], name) and name != "amplifier_efficiency":
            values = " | ".join(f"{getattr(preset, name):.5g}" for preset in PRESETS.values())
            yield f"| `{name}` | {_unit(key)} | {values} |"
    yield "\nA sending node draws for the lowest output level that allows its packet or burst:\n"
    for name, preset in PRESETS.items():
        draws = [
            f"{1e3 * (preset.transmit_power + draw):.4g} mW "
            f"at {10 * math.log10(1e3 * output):.0f} dBm"
            for output, draw in preset.output_levels
        ]
        if draws:
            yield f"- `{name}`: {', '.join(draws)}."
    yield ""


def _names() -> Iterator[str]:
    yield from (_NAMES, "| Name | Purpose |", "|---|---|")
    for name in sorted(es.__all__, key=str.lower):
        yield f"| `es.{name}` | {_paragraphs(getattr(es, name))[0]} |"


def _kinds(title: str, catalog: Catalog, base: type[Settings]) -> Iterator[str]:
    yield from (f"## {title}\n\nChosen by `kind`.", *_keys(base))
    for kind in catalog.places:
        yield from (f"### `{kind}`", _purpose(catalog[kind]))
        shown = catalog["file"] if kind == "array" else base
        yield from _keys(catalog[kind], shown.model_fields)


def _purpose(settings: type[Settings]) -> str:
    return "\n" + "\n\n".join(_paragraphs(settings))


def _paragraphs(documented: object) -> list[str]:
    """A docstring's prose, up to its first heading or example."""
    paragraphs = (inspect.getdoc(documented) or "").split("\n\n")
    prose = itertools.takewhile(lambda text: "\n---" not in text and ">>>" not in text, paragraphs)
    return [" ".join(text.split()) for text in prose]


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
        f"{sign} {_number(getattr(rule, name))}"
        for rule in key.metadata
        for name, sign in _BOUNDS.items()
        if hasattr(rule, name)
    ]
    return ", ".join(filter(None, [" or ".join(dict.fromkeys(_forms(key.annotation))), *bounds]))


def _number(bound: float) -> str:
    return "2⁶³" if bound == 2**63 else f"{bound:.10g}"


def _forms(annotation: Any) -> Iterator[str]:
    for form in forms_of(annotation):
        if (origin := get_origin(form) or form) is Literal:
            yield from (f"`{choice}`" for choice in get_args(form))
        elif origin in _TYPES:
            yield _TYPES[origin]


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
