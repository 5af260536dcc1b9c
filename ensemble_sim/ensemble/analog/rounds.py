"""A round over the air: the beacon, and then one or more stages that the channel adds up.

Between two stages the fusion center may broadcast feedback, from which the nodes get their next
weights. A plan with fixed weights is the case of one stage.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.burst import Senders
from ensemble_sim.ensemble.analog.receiver import joined
from ensemble_sim.ensemble.analog.sending import send
from ensemble_sim.ensemble.analog.slotwise import make_burst
from ensemble_sim.ensemble.analog.stage import PlayedStage, StagePlayer
from ensemble_sim.ensemble.analog.stale import BeaconHistory
from ensemble_sim.ensemble.analog.transmit_gain import Load, TransmitGain, controlled, inverting
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.round import Delivery
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Plan, Stage, Stages
from ensemble_sim.model.scene import FieldPower
from ensemble_sim.radio.impairments import Impairments
from ensemble_sim.radio.propagation import inversion


class AnalogRounds:
    """The rounds of one trial. The beacons that the nodes have heard carry over between them."""

    def __init__(self, world: World, plan: Plan, nodes: Nodes) -> None:
        knowledge = world.knowledge
        knowledge.check_analog()
        self.world, self.knowledge, self.plan = world, knowledge, plan
        self.nodes, self.timeline = nodes, nodes.timeline
        self._inverts = knowledge.power.control == "inversion"
        self._history = BeaconHistory(plan, world.streams, nodes.count)
        self._trial_load = Load(knowledge.reading_mean_square, True, plan.mean_column_energy)
        if knowledge.power.gain == "measured":
            is_public = world.field_power.is_of_family
            self._trial_load = Load(world.true_mean_square, is_public, plan.mean_column_energy)
        self._last: tuple[TransmitGain, Load] | None = None

    def collect(
        self, truth: Array, readings: Array, previous: Estimate | None
    ) -> Activity[Delivery]:
        """Play one round. `previous` is the last round's estimate, for a plan with stages."""
        world, index = self.world, self.timeline.round
        seed = world.streams.word("beacon", index)
        draws = Impairments(self.knowledge.channel, self.nodes.count, world.streams, index)
        stages = self.plan.stages_of(seed, index, previous)
        if (stage := _next_stage(stages, None)) is None:
            raise InputError("stages must yield at least one es.Stage in every round")

        channel = self._history.channel_for(draws.channel, stage.weights, index)
        draws = replace(draws, channel=channel)
        yield from self._beacon(seed, stage.weights)
        ready = self._who_is_ready(truth, draws)
        weights = stage.weights
        if channel.stale_probability:
            weights = self._history.weights_in_use(weights, index, ready)
        channel_peak = yield from self._measure_channels(draws, ready)

        played: list[PlayedStage] = []
        has_read, expected_peak, observation = np.zeros(len(truth), bool), 0.0, None
        while stage is not None:
            first_slot = sum(len(done.received) for done in played)
            self._check_slots(first_slot + stage.weights.slots)
            stage_draws, sending = yield from self._feedback(stage, draws, len(played), ready)
            follows_readings = bool(played or stage.feedback_bits or previous)
            load = self._load(truth, readings) if follows_readings else self._trial_load
            transmit = self._transmit_gain(stage.weights, load, draws)
            self._take_readings(sending, weights, has_read)
            senders = self._senders(truth, readings, transmit, draws, sending)
            player = StagePlayer(
                self.knowledge, self.nodes, stage_draws, transmit, weights, senders, first_slot
            )
            played.append((yield from player.play()))
            expected_peak = max(expected_peak, self._expected_peak(transmit, load, senders))
            observation = joined(observation, played[-1].observation)
            if (stage := _next_stage(stages, observation)) is not None:
                weights = stage.weights

        received = np.concatenate([done.received for done in played])
        metrics = {
            "radiated_power": sum(done.radiated for done in played) / len(received),
            "peak_node_power": expected_peak,
            "realized_peak_power": max(channel_peak, *(done.peak_power for done in played)),
            "transmissions": float(sum(np.count_nonzero(done.senders) for done in played)),
        }
        return Delivery(received, observation, metrics)

    def _beacon(self, seed: int, weights: Projection) -> Activity[None]:
        """Broadcast the seed. A node with no weight sleeps if the weights ignore the seed."""
        slots = self.knowledge.beacon_slots
        listening: Array | float = slots
        if slots and self.plan.follows_seed is False and not self.plan.stages:
            listening = slots * (weights.column_peak() > 0)
        yield from self.nodes.wait("beacon", slots, listening, f"seed {seed}")

    def _who_is_ready(self, truth: Array, draws: Impairments) -> Array:
        """The nodes that have a reading, weights to send it with, and a usable channel."""
        channel, working, missed = draws.channel, self.nodes.working, draws.missed_beacon
        ready = working & ~np.isnan(truth)
        if self.knowledge.channel.stale_probability:
            self._history.hear(
                working if missed is None else working & ~missed, self.timeline.round
            )
        if channel.stale_probability:
            ready &= self._history.can_send()
        elif missed is not None:
            ready &= ~missed
        if channel.fades and self._inverts:
            ready &= draws.fade_power > channel.fading_cutoff
        return ready

    def _measure_channels(self, draws: Impairments, ready: Array) -> Activity[float]:
        """Measure the channel gains for a power control policy: each node in turn sends a pilot.

        This is needed once a trial under shadowing, and in every round under fading. Returns the
        power of the strongest pilot, in watts.
        """
        channel, nodes = draws.channel, self.nodes
        is_new = channel.fades or (channel.shadowing_std_db and self.timeline.round == 0)
        if self._inverts or not is_new:
            return 0.0
        pilots = Senders(np.sqrt(self.knowledge.power_limits), 1.0, 1.0, ready)
        burst = make_burst(Points(np.arange(nodes.count), nodes.count), pilots, draws, pilot=True)
        self.timeline.record("channel pilots", slots=nodes.count)
        yield from send(nodes, burst, 0, nodes.count)
        if self.knowledge.power.control != "full":  # the nodes must be told the result
            slots = self.knowledge.beacon_slots
            yield from nodes.wait("power control", slots, slots * ready)
        return burst.peak_power()

    def _feedback(
        self, stage: Stage, draws: Impairments, number: int, ready: Array
    ) -> Activity[tuple[Impairments, Array]]:
        """Broadcast the stage's feedback. Returns its draws, and the nodes that send in it."""
        channel = draws.channel if stage.weights.sampled_nodes is None else draws.channel.locked()
        if stage.feedback_bits:
            slots = int(self.knowledge.hardware.slots_for(stage.feedback_bits))
            detail = f"{stage.feedback_bits:g} bits"
            yield from self.nodes.wait("feedback", slots, slots * ready, detail)
            if chance := self.knowledge.channel.beacon_miss_probability:
                generator = draws.streams.generator(f"missed feedback {number}", draws.round_index)
                ready = ready & (generator.random(len(ready)) >= chance)
                # To the receiver, missing the feedback is one more way to miss the beacon.
                either = 1 - (1 - channel.beacon_miss_probability) * (1 - chance)
                channel = channel.model_copy(update={"beacon_miss_probability": either})
        return draws.for_stage(number, channel), ready

    def _load(self, truth: Array, readings: Array) -> Load:
        """What the nodes have to send in a stage whose weights were chosen by feedback.

        Such weights favor the nodes with large readings. A gain that was set from long-run mean
        squares would then overshoot the budget, so it is set from this round's readings.
        """
        knowledge = self.knowledge
        if knowledge.power.gain == "declared":
            return self._trial_load._replace(mean_column_energy=None)
        offset = knowledge.side_information.offset
        if knowledge.network.sensor_noise == "round":
            return Load(FieldPower.of([readings], offset).mean_square, False)
        noise = knowledge.sensor_noise_variance
        return Load(FieldPower.of([truth], offset).with_sensor_noise(noise), False)

    def _transmit_gain(self, weights: Projection, load: Load, draws: Impairments) -> TransmitGain:
        if not self._inverts:
            estimated = draws.estimated_fade / np.sqrt(self.world.uplink_loss)
            return controlled(self.knowledge, weights, load, estimated)
        if self._last is None or self._last[0].weights is not weights or self._last[1] is not load:
            last_gain = self._last[0].gain if self._last and load is not self._trial_load else None
            self._last = inverting(self.knowledge, weights, load, last_gain), load
        return self._last[0]

    def _take_readings(self, sending: Array, weights: Projection, has_read: Array) -> None:
        """A node reads once a round, before the first stage that it sends in."""
        if self.nodes.hardware.sensing_energy:
            due = sending & (weights.column_peak() > 0) & ~has_read
            self.nodes.take_readings(due)
            has_read |= due
        if self.timeline.tracing:
            count = np.count_nonzero(sending & self.nodes.working)
            self.timeline.record("sample", f"{count} nodes ready")

    def _senders(
        self,
        truth: Array,
        readings: Array,
        transmit: TransmitGain,
        draws: Impairments,
        ready: Array,
    ) -> Senders:
        knowledge, boost = self.knowledge, self.world.uplink_loss / draws.fade_power
        offset = knowledge.side_information.offset
        if transmit.node_gains is not None:
            ready = ready & (transmit.node_gains > 0)
        if knowledge.network.sensor_noise == "round":
            return Senders(readings - offset, transmit.gain, boost, ready)
        fresh_std = np.sqrt(knowledge.sensor_noise_variance)
        return Senders(truth - offset, transmit.gain, boost, ready, fresh_std)

    def _expected_peak(self, transmit: TransmitGain, load: Load, senders: Senders) -> float:
        """The largest expected power of one node in one slot, in watts."""
        channel, boost = self.knowledge.channel, senders.boost
        if self._inverts:  # a node does not know its fade in advance
            boost = self.world.uplink_loss * inversion(channel).mean_power
        peaks = transmit.column_peak * load.mean_square
        largest = (peaks * boost).max() if np.ndim(boost) else peaks.max() * boost
        return min(transmit.gain**2 * float(largest), channel.peak_power or math.inf)

    def _check_slots(self, used: int) -> None:
        if used > self.knowledge.slots:
            raise InputError(
                f"the stages of a round take {used:,} slots or more, but slots = "
                f"{self.knowledge.slots:,}; raise slots, or yield fewer rows"
            )


def _next_stage(stages: Stages, seen: Observation | None) -> Stage | None:
    try:
        return stages.send(seen)
    except StopIteration:
        return None
