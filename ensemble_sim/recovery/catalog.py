"""The built-in decoders, by kind."""

from typing import Any

from ensemble_sim.model.catalog import Catalog
from ensemble_sim.model.protocols import Decoder

DECODERS = Catalog(
    "decoder",
    "ensemble_sim.recovery",
    {
        "auto": "auto:Auto",
        "amp": "amp.decoder:Amp",
        "coordinate-descent": "thresholding.decoders:CoordinateDescent",
        "iht": "thresholding.decoders:Iht",
        "kriging": "kriging.decoder:Kriging",
        "linear": "linear:Linear",
        "mean": "mean:Mean",
        "map": "trained.exhaustive:Map",
        "wiener": "trained.wiener:Wiener",
        "mixture": "trained.mixture:Mixture",
        "kalman": "trained.kalman:Kalman",
    },
)


def as_decoder(choice: Any) -> Decoder:
    """A decoder from its kind, a table of its settings, or a function of an observation."""
    return choice if callable(choice) else DECODERS.build(choice)
