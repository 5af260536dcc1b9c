"""The keys that every scheme has."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.radio.channel import Channel, SyncName
from ensemble_sim.radio.control import Control
from ensemble_sim.radio.links import DigitalLink
from ensemble_sim.recovery.catalog import as_decoder

MAX_SLOTS = 2**24


class SchemeSettings(Settings):
    """The base of every scheme. One class holds both a scheme's keys and its `plan` method.

    `sampling` tells the checks what kind of rows a decoder will get. `uses_slots` is False for a
    scheme whose round lasts as long as its packets do.
    """

    sampling: ClassVar[Sampling] = "weights"
    uses_slots: ClassVar[bool] = True

    kind: str
    slots: int | None = setting(
        None, "Channel uses a round, if not the scenario's.", gt=0, le=MAX_SLOTS
    )
    decoder: Annotated[Any, pydantic.BeforeValidator(as_decoder)] = setting(
        "auto", "A decoder's kind, or a table of its settings.", validate_default=True
    )
    control: Control | None = setting(None, "Power control for this scheme, if not power.control.")
    sync: SyncName | None = setting(None, "How its nodes align their phases, if not channel.sync.")
    coherence_rounds: int | None = setting(
        None, "How long its channel holds, if not as the channel says.", "rounds", gt=0, le=10**12
    )
    quadrature: bool | None = setting(
        None, "Whether it uses both parts of a slot, if not as channel.quadrature says."
    )
    every: int = setting(
        1, "Collect in one round of this many, and sleep through the others.", "rounds", gt=0
    )

    @abstractmethod
    def plan(self, briefing: Briefing) -> Plan: ...

    def variants(self, briefing: Briefing, tracked_rounds: int) -> list[dict[str, Any]]:
        """Values for the keys that the user left open, to try on held-out snapshots.

        The cheapest comes first. `tracked_rounds` is the number of rounds that the decoder follows
        the field through, which is 1 unless it is a Kalman filter.
        """
        return [{}]

    def own_channel(self, channel: Channel) -> Channel:
        """The scenario's channel, as this scheme meets it."""
        keys = ("sync", "quadrature", "coherence_rounds")
        own = {key: value for key in keys if (value := getattr(self, key)) is not None}
        return channel.model_copy(update=own) if own else channel

    @property
    def sends(self) -> Literal["sums", "points", "packets"]:
        if isinstance(self, DigitalLink):
            return "packets"
        return "points" if self.sampling == "points" else "sums"

    def check(self, briefing: Briefing) -> None:
        """Raise InputError, before any work, if this scheme cannot run."""
