"""What every kind of field offers to a study."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.network import Network
from ensemble_sim.model.key_types import Range
from ensemble_sim.model.scene import Scene
from ensemble_sim.model.settings import Settings, setting


@dataclass(frozen=True)
class Outline:
    """A field's size, known before anything is allocated for it."""

    nodes: int
    units: str = ""
    # Held-out snapshots of a recording, which every trial shares. None if rounds never run out.
    recorded_rounds: int | None = None
    notes: tuple[str, ...] = ()  # what the user should be told, such as stations dropped
    # Whether there are training snapshots, and all trials have the same ones at the same nodes.
    shares_training: bool = False
    training_snapshots: int = 0
    # When each held-out snapshot was taken: as datetime64[ms] if the recording has dates, or as
    # timedelta64 if its times are numbers in a known unit.
    dates: Array | None = field(default=None, compare=False)
    recorded_values: int = 0  # how many the file or array holds, at whichever nodes


class FieldSettings(Settings):
    """The [field] table."""

    path_keys: ClassVar[tuple[str, ...]] = ()  # keys whose text names a file

    kind: str
    offset: float | None = setting(
        None,
        "What nodes subtract before sending. If unset, each node's training mean. Without "
        "training, the mean over all nodes and snapshots, or 0 for `hotspots` and `compressible`. "
        "For `spikes`, and for `blocks` and its kin, it is 0 either way.",
        "field",
    )
    rms: float | None = setting(
        None,
        "The RMS about the offset that decoders are told. If unset, each node's own in training, "
        "or else that of the whole field.",
        "field",
        gt=0,
    )
    value_range: Range | None = setting(
        None,
        "The [low, high] that a digital node's quantizer spans. If unset, the training range and "
        "a tenth more each way, or else the field's own range.",
        "field",
    )

    @abstractmethod
    def outline(self, network: Network) -> Outline:
        """Raise InputError if this field cannot be laid on this network."""

    @abstractmethod
    def stage(self, network: Network, seed: int, rounds: int) -> Callable[[int], Scene]:
        """Do the work that trials share, and return a function from a trial to its scene.

        `rounds` is the length of a trial, over which a field that evolves is averaged.
        """
