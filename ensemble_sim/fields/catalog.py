"""The built-in fields, by kind."""

from typing import Any

from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.model.catalog import Catalog

FIELDS = Catalog(
    "field",
    "ensemble_sim.fields",
    {
        "blocks": "signals:Blocks",
        "bumps": "signals:Bumps",
        "doppler": "signals:Doppler",
        "heavisine": "signals:HeaviSine",
        "spikes": "peaks:Spikes",
        "hotspots": "peaks:Hotspots",
        "gaussian": "gaussian:Gaussian",
        "terrain": "terrain:Terrain",
    },
)


def as_field(choice: Any) -> FieldSettings:
    """A field from its kind, or a table of its settings."""
    return choice if isinstance(choice, FieldSettings) else FIELDS.build(choice)
