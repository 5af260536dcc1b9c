"""The record of one round: what was read, what arrived, and what it cost."""

from collections.abc import Callable
from dataclasses import dataclass

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.timeline import Event
from ensemble_sim.model.observation import Observation


@dataclass(frozen=True, eq=False)
class Delivery:
    """The part of a round that depends on how the readings travel."""

    received: Array
    observation: Observation | None
    metrics: dict[str, float]
    parents: Array | None = None
    routing_slots: int = 0  # spent building a tree, before any reading was taken


@dataclass(frozen=True, eq=False)
class Round:
    """One played round. Users see it as `Simulated`, which describes the attributes.

    `field_time` is when the readings were taken, in the unit of `Observation.time`. It is kept here
    too because a round in which nothing arrives has no observation.
    """

    truth: Array
    readings: Array
    received: Array
    observation: Observation | None
    metrics: dict[str, float]
    node_energy: Array
    accounts: dict[str, Array]
    trace: list[Event] | None = None
    parents: Array | None = None
    field_time: float = 0.0
    find_gains: Callable[[], Array] | None = None

    @property
    def gains(self) -> Array | None:
        """Each node's complex channel gain. It is worked out only when it is asked for."""
        return self.find_gains() if self.find_gains else None
