"""The default decoder, which picks its method from what it is handed."""

from functools import partial
from typing import Literal

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.balancing import decode_either_way
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.amp.race import decode_blind
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import DECODERS
from ensemble_sim.recovery.credibility import credible


class Auto(DecoderSettings):
    """Chooses by validation snapshots where there are any, and otherwise by held-back slots."""

    kind: Literal["auto"] = "auto"

    def __call__(self, observation: Observation, /) -> Estimate:
        if observation.training is None:
            return untrained(observation)
        from ensemble_sim.recovery.trained.selection import choose_on_validation

        return choose_on_validation(observation, untrained, self)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        from ensemble_sim.recovery.trained.selection import selection_bytes

        return 500.0 * (nodes + slots) + 100e6 + selection_bytes(nodes, slots)


def untrained(observation: Observation) -> Estimate:
    """The best estimate that uses no training data."""
    projections = observation.projections
    if projections.sampled_nodes is not None:
        return DECODERS.build("kriging")(observation)
    if projections.basis_functions is not None:
        return DECODERS.build({"kind": "linear", "shrink": True})(observation)
    sparse = partial(Amp().decode_in, basis="pixel")
    return credible(observation, decode_either_way(observation, decode_blind, sparse))
