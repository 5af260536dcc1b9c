"""The keys that every scheme has."""

from abc import abstractmethod
from typing import Annotated, Any, ClassVar

import pydantic

from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.radio.control import Control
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

    @abstractmethod
    def plan(self, briefing: Briefing) -> Plan: ...

    def variants(self, briefing: Briefing, tracked_rounds: int) -> list[dict[str, Any]]:
        """Values for the keys that the user left open, to try on held-out snapshots.

        The cheapest comes first. `tracked_rounds` is the number of rounds that the decoder follows
        the field through, which is 1 unless it is a Kalman filter.
        """
        return [{}]

    def check(self, briefing: Briefing) -> None:
        """Raise InputError, before any work, if this scheme cannot run."""

    def bytes_needed(self, nodes: int, slots: int) -> float:
        """Roughly the bytes that one round's weights need."""
        return 8.0 * nodes * slots

    def cycle_bytes(self, nodes: int, slots: int, rounds: int) -> float:
        """The most bytes that a cycle of weight sets adds to those of one round."""
        return 0.0

    def learning_bytes(self, nodes: int, snapshots: int) -> float:
        """The most bytes that learning from the training snapshots takes, besides the snapshots."""
        return 0.0
