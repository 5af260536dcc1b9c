"""What every kind of field offers to a study."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from pydantic import field_validator

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.network import Network
from ensemble_sim.model.scene import Scene
from ensemble_sim.model.settings import Settings, setting


@dataclass(frozen=True)
class Outline:
    """A field's size, known before anything is allocated for it."""

    nodes: int
    bytes_needed: float  # roughly, for a trial's scene
    units: str = ""
    # Held-out snapshots of a recording, which every trial shares. None if rounds never run out.
    recorded_rounds: int | None = None
    notes: tuple[str, ...] = ()  # what the user should be told, such as stations dropped
    # Whether there are training snapshots, and all trials have the same ones at the same nodes.
    shares_training: bool = False
    training_snapshots: int = 0
    # The date of each held-out snapshot, as datetime64[ms], if the recording has dates.
    dates: Array | None = field(default=None, compare=False)


class FieldSettings(Settings):
    """The [field] table."""

    path_keys: ClassVar[tuple[str, ...]] = ()  # keys whose text names a file

    kind: str
    offset: float | None = setting(
        None, "What nodes subtract before sending, if not the field's own default.", "field"
    )
    rms: float | None = setting(
        None, "The declared RMS about the offset, which decoders are told.", "field", gt=0
    )
    value_range: tuple[float, float] | None = setting(
        None, "The declared [low, high], which a digital node's quantizer spans.", "field"
    )

    @field_validator("value_range")
    @classmethod
    def _check_range(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("write [low, high], with low below high")
        return ends

    @abstractmethod
    def outline(self, network: Network) -> Outline:
        """Raise InputError if this field cannot be laid on this network."""

    @abstractmethod
    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        """Do the work that trials share, and return a function from a trial to its scene.

        `rounds` is the length of a trial, over which a field that evolves is averaged.
        """
