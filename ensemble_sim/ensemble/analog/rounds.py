"""A round over the air: the beacon, and then one or more stages that the channel adds up.

Between two stages the fusion center may broadcast feedback, from which the nodes get their next
weights. A plan with fixed weights is the case of one stage.
"""

import functools

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.drain import AnalogDrain
from ensemble_sim.ensemble.analog.pilot_sync import PilotSync
from ensemble_sim.ensemble.analog.power_control import PowerControl
from ensemble_sim.ensemble.analog.receiver import joined
from ensemble_sim.ensemble.analog.stage import PlayedStage, play_stage
from ensemble_sim.ensemble.analog.stale import BeaconHistory, Missed
from ensemble_sim.ensemble.analog.sync import Sync
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain, calibration_for
from ensemble_sim.ensemble.analog.unaligned import Unaligned
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.round import Delivery
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Plan, Stage, Stages
from ensemble_sim.radio.impairments import Impairments


class AnalogRounds:
    """The rounds of one trial. The beacons that the nodes have heard carry over between them."""

    def __init__(self, world: World, plan: Plan, nodes: Nodes, rounds: int) -> None:
        knowledge = world.knowledge
        knowledge.check_analog()
        self.world, self.knowledge, self.plan = world, knowledge, plan
        self.nodes, self.timeline = nodes, nodes.timeline
        by_name = {"ideal": Sync, "pilots": PilotSync, "none": Unaligned}
        procedure = by_name[knowledge.sync] if knowledge.inverts else PowerControl
        self.sync = procedure(world, plan, nodes, calibration_for(world, plan, rounds))
        self.drain = None if nodes.charge is None else AnalogDrain(self.sync)
        self._history = BeaconHistory(plan, world)
        # The nodes that the plan calls on. Unless a seed picks them, that shows round by round.
        self.senders = np.full(nodes.count, bool(plan.follows_seed))

    def collect(
        self, truth: Array, readings: Array, previous: Estimate | None
    ) -> Activity[Delivery]:
        """Play one round. `previous` is the last round's estimate, for a plan with stages."""
        knowledge, sync, index = self.knowledge, self.sync, self.timeline.round
        turn = index // knowledge.every
        seed, draws = self.world.beacon_seed(self.plan, turn), self.world.impairments(index)
        start, stages = self.timeline.now, self.plan.stages_of(seed, turn, previous)
        if (stage := _next_stage(stages, None)) is None:
            raise InputError("stages must yield at least one es.Stage in every round")

        weights, missed = stage.weights, self._history.missed(stage.weights, turn)
        if self.drain:
            self.drain.begin()
        yield from sync.before_beacon(draws, weights)
        yield from self._beacon(seed, weights)
        ready = yield from sync.after_beacon(self._who_is_ready(truth, draws, missed))
        if missed.stale:
            weights = self._history.weights_in_use(weights, turn, ready)
        values, fresh_noise_std = self.world.centered(truth, readings)

        played: list[PlayedStage] = []
        has_read, expected_peak, observation = np.zeros(len(truth), bool), 0.0, None
        while stage is not None:
            first_slot = sum(len(done.received) for done in played)
            self._check_slots(first_slot + knowledge.symbols(stage.weights).slots)
            told, untold = yield from self._feedback(stage, draws, len(played), ready, missed)
            told = sync.usable(told, knowledge.about(stage.weights).sends_sums)
            link, belief = sync.connect(stage.weights, told, untold, len(played))
            self.senders |= belief.transmit.column_peak > 0
            self._take_readings(told, weights, has_read)
            if self.drain:
                squares, heard = values**2 + fresh_noise_std**2, untold.stale or 1 - untold.chance
                self.drain.add_stage(stage.weights, belief.transmit, link, squares, heard)
            done = yield from play_stage(
                knowledge, self.nodes, weights, values, fresh_noise_std, link, belief, first_slot
            )
            played.append(done)
            is_steered = len(played) > 1 or previous is not None
            boost = sync.expected_boost(stage.weights, link)
            peak = self._expected_peak(belief.transmit, boost, is_steered)
            expected_peak = max(expected_peak, peak)
            observation = joined(observation, done.observation)
            if (stage := _next_stage(stages, observation)) is not None:
                weights = stage.weights

        if self.drain:
            self.drain.end(seed, turn)
        received = _all_samples([done.received for done in played])
        radiated = sync.radiated + sum(done.radiated for done in played)
        metrics = {
            **sync.metrics(self.timeline.now - start),
            "radiated_power": radiated / len(received),
            "peak_node_power": expected_peak,
            "realized_peak_power": max(sync.peak_power, *(done.peak_power for done in played)),
            "transmissions": float(sum(np.count_nonzero(done.senders) for done in played)),
        }
        sent = functools.reduce(np.logical_or, (done.senders for done in played))
        return Delivery(received, observation, metrics, sent=sent)

    def _beacon(self, seed: int, weights: Projection) -> Activity[None]:
        slots = self.knowledge.beacon_slots
        listening = slots and slots * self._history.listeners(weights)
        yield from self.nodes.wait("beacon", slots, listening, f"seed {seed}")

    def _who_is_ready(self, truth: Array, draws: Impairments, missed: Missed) -> Array:
        """The nodes that have a reading, and weights to send it with."""
        heard = working = self.nodes.working
        if missed.chance:
            heard = working & ~draws.missed_beacon
        self._history.hear(heard, draws.round_index // self.knowledge.every)
        return (working & self._history.can_send() if missed.stale else heard) & ~np.isnan(truth)

    def _feedback(
        self, stage: Stage, draws: Impairments, number: int, ready: Array, missed: Missed
    ) -> Activity[tuple[Array, Missed]]:
        """Broadcast a stage's feedback. Returns who knows its weights, and the chance not to."""
        if stage.feedback_bits:
            slots = int(self.knowledge.hardware.slots_for(stage.feedback_bits))
            detail = f"{stage.feedback_bits:g} bits"
            yield from self.nodes.wait("feedback", slots, slots * ready, detail)
            if chance := self.knowledge.channel.beacon_miss_probability:
                heard = draws.generator(f"missed feedback {number}").random(len(ready)) >= chance
                return ready & heard, Missed(1 - (1 - missed.chance) * (1 - chance))
        return ready, missed

    def _take_readings(self, sending: Array, weights: Projection, has_read: Array) -> None:
        """A node reads once a round, before the first stage that it sends in."""
        if self.nodes.hardware.sensing_energy:
            due = sending & (weights.column_peak() > 0) & ~has_read
            self.nodes.take_readings(due)
            has_read |= due
        if self.timeline.tracing:
            count = np.count_nonzero(sending & self.nodes.working)
            self.timeline.record("sample", f"{count} nodes ready")

    def _expected_peak(self, transmit: TransmitGain, boost: Array | float, steered: bool) -> float:
        """The largest expected power of one node in one slot, in watts.

        Weights that feedback has `steered` meet readings of the calibrated size, not the usual one.
        """
        is_usual = self.knowledge.power.gain == "measured" and not steered
        sizes = self.world.true_mean_square if is_usual else transmit.mean_square
        peaks = transmit.column_peak * sizes
        largest = (peaks * boost).max() if np.ndim(boost) else peaks.max() * boost
        return min(transmit.gain**2 * float(largest), self.knowledge.peak_power)

    def _check_slots(self, used: int) -> None:
        if used > self.knowledge.slots:
            raise InputError(
                f"the stages of a round take {used:,} slots or more, but slots = "
                f"{self.knowledge.slots:,}; raise slots, or yield fewer rows"
            )


def _all_samples(received: list[Array]) -> Array:
    """The samples of all stages. If only some keep every antenna's, the others fill column 0."""
    if len({part.shape[1:] for part in received}) > 1:
        first_only = np.eye(max(part.shape[1:] for part in received)[0])[0]
        received = [part if part.ndim > 1 else np.outer(part, first_only) for part in received]
    return np.concatenate(received)


def _next_stage(stages: Stages, seen: Observation | None) -> Stage | None:
    try:
        return stages.send(seen)
    except StopIteration:
        return None
