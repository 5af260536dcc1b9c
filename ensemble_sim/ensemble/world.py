"""The world that a trial is played in: the true field, and the source of every random draw."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.protocols import Plan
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
    is_series: bool = False  # as in `Observation`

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

    def readings(self, truth: Array, round_index: int) -> Array:
        """What the sensors read of a round's true field."""
        variance = self.knowledge.sensor_noise_variance
        if not np.any(variance):
            return truth
        generator = self.streams.generator("sensor noise", round_index)
        readings = generator.normal(0.0, np.sqrt(variance), len(truth))
        readings += truth
        return readings

    def centered(self, truth: Array, readings: Array) -> tuple[Array, Array | float]:
        """What each node has to send, and the deviation of the noise that each slot adds to it."""
        knowledge, offset = self.knowledge, self.knowledge.side_information.offset
        if knowledge.network.sensor_noise == "round":
            return readings - offset, 0.0
        return truth - offset, np.sqrt(knowledge.sensor_noise_variance)

    def beacon_seed(self, plan: Plan, turn: int) -> int:
        """The seed of beacon number `turn`. Only the rounds that collect have a beacon."""
        round_index = 0 if plan.follows_seed == "first" else turn * self.knowledge.every
        return self.streams.word("beacon", round_index)

    def impairments(self, round_index: int) -> Impairments:
        knowledge = self.knowledge
        channel, is_free_running = knowledge.channel, knowledge.sync == "none"
        sines = knowledge.bearing_sines if channel.antennas > 1 else 0.0
        return Impairments(
            channel, knowledge.nodes, self.streams, round_index, sines, is_free_running
        )
