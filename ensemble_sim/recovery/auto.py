"""The default decoder, which picks its method from what it is handed."""

from functools import partial
from typing import Literal

from ensemble_sim.core.bases import BasisRows
from ensemble_sim.core.projection import Points
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp import Amp
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.blind.balancing import decode_either_way
from ensemble_sim.recovery.blind.search import decode_blind
from ensemble_sim.recovery.catalog import DECODERS


class Auto(DecoderSettings):
    """Chooses by validation snapshots where there are any, and otherwise by held-back slots."""

    kind: Literal["auto"] = "auto"

    def __call__(self, observation: Observation, /) -> Estimate:
        if observation.training is None:
            return untrained(observation)
        from ensemble_sim.recovery.selection import choose_on_validation

        return choose_on_validation(observation, untrained, self)

    def memory(self, nodes: int, slots: int) -> float:
        from ensemble_sim.recovery.selection import selection_memory

        return 500.0 * (nodes + slots) + 100e6 + selection_memory(nodes, slots)


def untrained(observation: Observation) -> Estimate:
    """The best estimate that uses no training data."""
    projections = observation.projections
    if isinstance(projections, Points):
        return DECODERS.build("kriging")(observation)
    if isinstance(projections, BasisRows):
        return DECODERS.build({"kind": "linear", "shrink": True})(observation)
    return decode_either_way(observation, decode_blind, partial(Amp().decode_in, basis="pixel"))
