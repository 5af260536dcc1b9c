"""The default decoder, which picks its method from what it is handed."""

from ensemble_sim.core.bases import BasisRows
from ensemble_sim.core.projection import Points
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.catalog import DECODERS


class Auto(DecoderSettings):
    """Chooses by validation snapshots where there are any, and otherwise by held-back slots."""

    kind: str = "auto"

    def __call__(self, observation: Observation, /) -> Estimate:
        if observation.training is None:
            return untrained(observation)
        from ensemble_sim.recovery.selection import choose_on_validation

        return choose_on_validation(observation, untrained, self)


def untrained(observation: Observation) -> Estimate:
    """The best estimate that uses no training data."""
    if isinstance(observation.projections, Points):
        return DECODERS.build("kriging")(observation)
    if isinstance(observation.projections, BasisRows):
        return DECODERS.build({"kind": "linear", "shrink": True})(observation)
    from ensemble_sim.recovery.blind.search import decode_blind

    return decode_blind(observation)
