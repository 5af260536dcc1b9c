"""The world that a trial is played in: the true field, and the source of every random draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.scene import FieldPower
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.impairments import Impairments
from ensemble_sim.radio.propagation import uplink_shadowing


@dataclass(frozen=True, eq=False)
class World:
    """Only the engine and the scoring may see this. The fusion center gets `knowledge` alone.

    `snapshots()` yields the noiseless field of round 0, 1, …, with NaN where a node has no reading.
    `time_of(round_index)` is when that snapshot was taken, in the unit of the training's times.
    """

    knowledge: Knowledge
    snapshots: Callable[[], Iterator[Array]]
    field_power: FieldPower
    streams: Streams
    time_of: Callable[[int], float] = float

    @cached_property
    def true_mean_square(self) -> Array:
        """Each node's mean square about its offset over the trial, with its sensor noise."""
        return self.field_power.with_sensor_noise(self.knowledge.sensor_noise_variance)

    @cached_property
    def uplink_loss(self) -> Array | float:
        """Each node's power loss with this trial's shadowing, which only the node can measure."""
        knowledge = self.knowledge
        shadowing = uplink_shadowing(knowledge.channel, knowledge.nodes, self.streams)
        return knowledge.path_loss * shadowing

    def channel_gains(self, round_index: int) -> Array:
        """Each node's true complex channel gain in a round: its fade, path loss and shadowing."""
        draws = Impairments(self.knowledge.channel, self.knowledge.nodes, self.streams, round_index)
        return draws.fade / np.sqrt(self.uplink_loss)
