"""The base class of the built-in decoders, which gives them validated settings."""

from abc import abstractmethod

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Briefing, Sampling
from ensemble_sim.model.settings import Settings


class DecoderSettings(Settings):
    """A decoder's settings, which are also the decoder: call them on an observation."""

    kind: str

    @abstractmethod
    def __call__(self, observation: Observation, /) -> Estimate: ...

    @property
    def needs_validation(self) -> bool:
        """Whether it leaves something to be chosen on held-out training snapshots."""
        return False

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        """Raise InputError, before any work, if this decoder cannot serve."""

    def bytes_needed(self, nodes: int, slots: int) -> float:
        """Roughly the bytes that one decoding needs."""
        return 200.0 * (nodes + slots)

    def learning_bytes(self, nodes: int, snapshots: int) -> float:
        """The most bytes that learning from the training snapshots takes, besides the snapshots."""
        return 0.0
