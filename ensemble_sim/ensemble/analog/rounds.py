"""A round over the air: beacon, sampling, pilots, and a burst that the channel adds up."""

import math
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.burst import Burst, Senders
from ensemble_sim.ensemble.analog.pilots import pilot_weights
from ensemble_sim.ensemble.analog.receiver import observe
from ensemble_sim.ensemble.analog.sending import send
from ensemble_sim.ensemble.analog.slotwise import make_burst
from ensemble_sim.ensemble.analog.stale import follows_seed, with_stale_seeds
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.round import Delivery
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.protocols import Plan
from ensemble_sim.radio.clipping import digitize
from ensemble_sim.radio.impairments import Impairments
from ensemble_sim.radio.propagation import inversion


class AnalogRounds:
    """The rounds of one trial. The seeds that nodes last heard carry over between them."""

    def __init__(self, world: World, plan: Plan, nodes: Nodes) -> None:
        world.knowledge.check_analog()
        self.world = world
        self.knowledge = world.knowledge
        self.plan = plan
        self.nodes = nodes
        self.timeline = nodes.timeline
        measured = world.knowledge.power.gain == "measured"
        declared = world.knowledge.reading_mean_square
        self._gain_mean_square = world.true_mean_square if measured else declared
        self._transmit: TransmitGain | None = None
        self._last_heard = (
            np.full(nodes.count, -1) if world.knowledge.channel.stale_probability else None
        )

    def collect(self, truth: Array, readings: Array) -> Activity[Delivery]:
        """Play one round, from the beacon to the fusion center's observation."""
        world, timeline = self.world, self.timeline
        seed = world.streams.word("beacon", timeline.round)
        planned = self.plan.weights(seed, timeline.round)
        sums = planned.sampled_nodes is None
        knowledge = self.knowledge if sums else self.knowledge.for_lone_senders
        channel = knowledge.channel
        draws = Impairments(channel, knowledge.nodes, world.streams, timeline.round)
        transmit = self._transmit_gain_for(planned)

        yield from self._beacon(seed, transmit)
        weights, ready = self._wake(transmit, draws, truth)
        boost = world.uplink_loss / draws.fade_power

        pilots, pilot_peak = None, 0.0
        if channel.pilot_slots:
            known = Senders(np.sqrt(transmit.mean_square), transmit.gain, boost, ready)
            symbols = pilot_weights(weights, channel.pilot_slots)
            pilot_burst = make_burst(symbols, known, draws, pilot=True)
            timeline.record("pilots", slots=symbols.slots)
            yield from send(self.nodes, pilot_burst, 0, symbols.slots, data=False)
            pilots = self._add_noise(pilot_burst.arrivals, "pilot noise")
            pilot_peak = pilot_burst.peak_power()

        burst = make_burst(weights, self._senders(truth, readings, transmit, boost, ready), draws)
        start = timeline.now
        senders = np.count_nonzero(ready & self.nodes.working & (transmit.column_peak > 0))
        yield from self._burst(burst, channel.resync_interval or weights.slots)
        received = digitize(channel, self._add_noise(burst.arrivals, "channel noise"))

        midway = (start + timeline.now) / 2 * timeline.slot_duration
        stale = bool(channel.stale_probability) and self._follows_seed
        metrics = {
            "radiated_power": burst.radiated_total / weights.slots,
            "peak_node_power": self._peak_node_power(transmit),
            "realized_peak_power": max(burst.peak_power(), pilot_peak),
            "transmissions": float(senders),
        }
        observation = observe(knowledge, transmit, received, pilots, midway, stale)
        return Delivery(received.output, observation, metrics)

    @cached_property
    def _follows_seed(self) -> bool:
        return follows_seed(self.plan)

    def _transmit_gain_for(self, weights: Projection) -> TransmitGain:
        if self._transmit is None or self._transmit.weights is not weights:
            self._transmit = TransmitGain(
                self.knowledge, weights, self._gain_mean_square, self.plan.mean_column_energy
            )
        return self._transmit

    def _beacon(self, seed: int, transmit: TransmitGain) -> Activity[None]:
        """A node that never sends, whatever the seed, sleeps through it."""
        slots = self.knowledge.beacon_slots
        listening: Array | float = slots
        if slots and not transmit.column_peak.all() and not self._follows_seed:
            listening = slots * (transmit.column_peak > 0)
        yield from self.nodes.wait("beacon", slots, listening, f"seed {seed}")

    def _wake(
        self, transmit: TransmitGain, draws: Impairments, truth: Array
    ) -> tuple[Projection, Array]:
        """The weights that the nodes really use, and which nodes have something to send."""
        nodes, channel = self.nodes, self.knowledge.channel
        weights, ready = transmit.weights, nodes.working & ~np.isnan(truth)
        if draws.missed_beacon is not None:
            if self._last_heard is None:
                ready &= ~draws.missed_beacon
            elif self._follows_seed:
                now = self.timeline.round
                self._last_heard[nodes.working & ~draws.missed_beacon] = now
                ages = (now - self._last_heard) * ready
                weights = with_stale_seeds(weights, self.plan, self.world.streams, now, ages)
        if channel.fades:
            ready &= draws.fade_power > channel.fading_cutoff
        if nodes.hardware.sensing_energy:
            nodes.take_readings(ready & (weights.column_peak() > 0))
        if self.timeline.tracing:
            self.timeline.record("sample", f"{np.count_nonzero(ready & nodes.working)} nodes ready")
        return weights, ready

    def _senders(
        self,
        truth: Array,
        readings: Array,
        transmit: TransmitGain,
        boost: Array | float,
        ready: Array,
    ) -> Senders:
        network, offset = self.knowledge.network, self.knowledge.side_information.offset
        if network.sensor_noise == "round":
            return Senders(readings - offset, transmit.gain, boost, ready)
        fresh_std = np.sqrt(self.knowledge.sensor_noise_variance)
        return Senders(truth - offset, transmit.gain, boost, ready, fresh_std)

    def _burst(self, burst: Burst, interval: int) -> Activity[None]:
        """Send all the slots, with a resync after each `interval` of them."""
        slots = burst.weights.slots
        for start in range(0, slots, interval):
            stop = min(start + interval, slots)
            if start:
                listening: Array | float = 0.0
                if self.knowledge.beacon_slots:
                    due = burst.senders.ready & (burst.weights.active_slots(start, stop) > 0)
                    listening = self.knowledge.beacon_slots * due
                yield from self.nodes.wait("resync", self.knowledge.beacon_slots, listening)
                burst.resync()
            self.timeline.record("burst", f"slots {start} to {stop - 1}", stop - start)
            yield from send(self.nodes, burst, start, stop, data=True)
        yield from self.timeline.reach(slots)

    def _add_noise(self, signal: Array, source: str) -> Array:
        if not (power := self.knowledge.channel.noise_power):
            return signal
        generator = self.world.streams.generator(source, self.timeline.round)
        return signal + generator.normal(0.0, math.sqrt(power), len(signal))

    def _peak_node_power(self, transmit: TransmitGain) -> float:
        """The largest expected power of one node in one slot."""
        world = self.world
        peaks = transmit.column_peak * self._gain_mean_square
        loss = world.uplink_loss
        largest = (peaks * loss).max() if np.ndim(loss) else peaks.max() * loss
        expected = transmit.gain**2 * inversion(self.knowledge.channel).mean_power * float(largest)
        return min(expected, self.knowledge.channel.peak_power or math.inf)
