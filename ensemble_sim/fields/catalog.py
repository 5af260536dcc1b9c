"""The built-in fields, by kind."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.model.catalog import Catalog
from ensemble_sim.model.field import Field

FIELDS = Catalog(
    "field",
    "ensemble_sim.fields",
    {
        "blocks": "synthetic.signals:Blocks",
        "bumps": "synthetic.signals:Bumps",
        "doppler": "synthetic.signals:Doppler",
        "heavisine": "synthetic.signals:HeaviSine",
        "spikes": "synthetic.spikes:Spikes",
        "hotspots": "synthetic.hotspots:Hotspots",
        "gaussian": "synthetic.gaussian:Gaussian",
        "compressible": "synthetic.compressible:Compressible",
        "front": "synthetic.front:Front",
        "terrain": "synthetic.terrain:Terrain",
        "file": "recorded.file:FileField",
        "array": "recorded.in_memory:ArrayField",
        "function": "synthetic.function:FunctionField",
    },
)


def as_field(choice: Any) -> FieldSettings:
    """A field from its kind, a table of its settings, recorded values or a function of position."""
    if isinstance(choice, FieldSettings):
        return choice
    if isinstance(choice, Path) or (isinstance(choice, str) and Path(choice).suffix):
        choice = {"path": choice}
    elif isinstance(choice, Field | list | tuple) or hasattr(choice, "__array__"):
        choice = {"values": choice}
    elif callable(choice):
        choice = {"function": choice}
    if isinstance(choice, Mapping) and "kind" not in choice:
        implied = {"path": "file", "values": "array", "function": "function"}
        choice = {"kind": next((implied[key] for key in implied if key in choice), None), **choice}
    return FIELDS.build(choice)
