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

    @property
    def smooths(self) -> bool:
        """Whether later rounds can revise its estimates."""
        return False

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        """Raise InputError, before any work, if this decoder cannot serve."""
