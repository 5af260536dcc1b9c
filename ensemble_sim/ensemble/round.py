"""What one round leaves behind."""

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
    """`truth` and `readings` are NaN at gaps. `observation` is None if nothing arrived.

    `received` is the raw channel output in √W; for a digital scheme, the values delivered.
    `accounts` holds each node's joules by radio state, which add up to `node_energy`. `parents`
    is a digital scheme's routing tree: −1 is the fusion center, and −2 means no route.
    `field_time` is the round's `Observation.time`, which passes even if nothing arrived.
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
