"""What every kind of field offers to a study."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from ensemble_sim.fields.network import Network
from ensemble_sim.model.scene import Scene
from ensemble_sim.model.settings import Settings, setting


@dataclass(frozen=True)
class Outline:
    """A field's size, known before anything is allocated for it."""

    nodes: int
    memory: float  # roughly the bytes that a trial's scene needs
    units: str = ""
    # Held-out snapshots of a recording, which every trial shares. None if rounds never run out.
    recorded_rounds: int | None = None
    notes: tuple[str, ...] = ()  # what the user should be told, such as stations dropped


class FieldSettings(Settings):
    """The [field] table."""

    kind: str
    offset: float | None = setting(
        None, "What nodes subtract before sending, if not the field's own default.", "field"
    )
    rms: float | None = setting(
        None, "The declared RMS about the offset, which sets the transmit gain.", "field", gt=0
    )

    @abstractmethod
    def outline(self, network: Network) -> Outline:
        """Raise InputError if this field cannot be laid on this network."""

    @abstractmethod
    def stage(self, network: Network, seed: int) -> Callable[[int], Scene]:
        """Do the work that trials share, and return a function from a trial to its scene."""
