"""The record of one round: what was read, what arrived, and what it cost."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.timeline import Event
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.impairments import Impairments


@dataclass(frozen=True, eq=False)
class Delivery:
    """The part of a round that depends on how the readings travel."""

    received: Array
    observation: Observation | None
    metrics: dict[str, float]
    parents: Array | None = None
    routing_slots: int = 0  # spent building a tree, before any reading was taken
    # These three are as in `Round`. With no `link_loss`, all send straight to the fusion center.
    quiet: bool = False
    sent: Array | bool = False
    link_loss: Array | None = None


@dataclass(frozen=True, eq=False)
class Round:
    """One played round. Users see it as `Simulated`, which describes the attributes.

    `field_time` is when the readings were taken, in the unit of `Observation.time`. It is kept here
    too because a round in which nothing arrives has no observation. `quiet` says that nothing
    arrived, and that the fusion center takes this for a planned silence. `can_send` is whether any
    node sent in this round, or still could at its end. `start` is in seconds since the trial began.
    """

    truth: Array
    readings: Array
    received: Array
    observation: Observation | None
    metrics: dict[str, float]
    node_energy: Array
    accounts: dict[str, Array]
    trace: list[Event] | None
    parents: Array | None
    field_time: float
    draws: Impairments
    uplink_loss: Array | float
    quiet: bool
    can_send: bool
    sent: Array | bool  # a mask of the nodes that sent data
    link_loss: Array | float  # from each node to the one that it sends to, as a power ratio
    start: float

    @property
    def gains(self) -> Array:
        """Each node's complex channel gain. It is worked out only when it is asked for."""
        return self.draws.true_fades / np.sqrt(self.uplink_loss)
