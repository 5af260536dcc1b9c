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
from ensemble_sim.ensemble.setup import Setup
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.model.protocols import Plan
from ensemble_sim.radio.clipping import digitize
from ensemble_sim.radio.impairments import Impairments
from ensemble_sim.radio.propagation import inversion


class AnalogRounds:
    def __init__(self, setup: Setup, plan: Plan, nodes: Nodes) -> None:
        setup.check_analog()
        self.setup = setup
        self.plan = plan
        self.nodes = nodes
        self.timeline = nodes.timeline
        self._budget: TransmitGain | None = None
        self._last_heard = np.full(nodes.count, -1) if setup.channel.stale_probability else None

    def collect(self, truth: Array, readings: Array) -> Activity[Delivery]:
        setup, timeline, channel = self.setup, self.timeline, self.setup.channel
        draws = Impairments(channel, setup.nodes, setup.streams, timeline.round)
        seed = setup.streams.word("beacon", timeline.round)
        budget = self._budget_for(self.plan.weights(seed, timeline.round))

        yield from self._beacon(seed, budget)
        weights, ready = self._wake(budget, draws, truth)
        boost = setup.uplink_loss / draws.fade_power

        pilots = None
        if channel.pilot_slots:
            known = Senders(np.sqrt(setup.reading_mean_square), budget.gain, boost, ready)
            symbols = pilot_weights(weights, channel.pilot_slots)
            pilot_burst = make_burst(symbols, known, draws, pilot=True)
            timeline.record("pilots", slots=symbols.slots)
            yield from send(self.nodes, pilot_burst, 0, symbols.slots, data=False)
            pilots = self._add_noise(pilot_burst.arrivals, "pilot noise")

        burst = make_burst(weights, self._senders(truth, readings, budget, boost, ready), draws)
        start = timeline.now
        senders = np.count_nonzero(ready & self.nodes.working & (budget.column_peak > 0))
        yield from self._burst(burst)
        received = digitize(channel, self._add_noise(burst.arrivals, "channel noise"))

        midway = (start + timeline.now) / 2 * timeline.slot_duration
        stale = bool(channel.stale_probability) and self._follows_seed
        metrics = {
            "radiated_power": burst.radiated_total / weights.slots,
            "peak_node_power": self._peak_node_power(budget),
            "transmissions": float(senders),
        }
        observation = observe(setup, budget, received, pilots, midway, stale)
        return Delivery(received.output, observation, metrics)

    @cached_property
    def _follows_seed(self) -> bool:
        return follows_seed(self.plan)

    def _budget_for(self, weights: Projection) -> TransmitGain:
        if self._budget is None or self._budget.weights is not weights:
            self._budget = TransmitGain(self.setup, weights)
        return self._budget

    def _beacon(self, seed: int, budget: TransmitGain) -> Activity[None]:
        """A node that never sends, whatever the seed, sleeps through it."""
        slots = self.setup.beacon_slots
        listening: Array | float = slots
        if slots and not budget.column_peak.all() and not self._follows_seed:
            listening = slots * (budget.column_peak > 0)
        yield from self.nodes.wait("beacon", slots, listening, f"seed {seed}")

    def _wake(
        self, budget: TransmitGain, draws: Impairments, truth: Array
    ) -> tuple[Projection, Array]:
        """The weights that the nodes really use, and which nodes have something to send."""
        nodes, channel = self.nodes, self.setup.channel
        weights, ready = budget.weights, nodes.working & ~np.isnan(truth)
        if draws.missed_beacon is not None:
            if self._last_heard is None:
                ready &= ~draws.missed_beacon
            elif self._follows_seed:
                now = self.timeline.round
                self._last_heard[nodes.working & ~draws.missed_beacon] = now
                ages = (now - self._last_heard) * ready
                weights = with_stale_seeds(weights, self.plan, self.setup.streams, now, ages)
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
        budget: TransmitGain,
        boost: Array | float,
        ready: Array,
    ) -> Senders:
        network, offset = self.setup.network, self.setup.scene.known.offset
        if network.sensor_noise == "round":
            return Senders(readings - offset, budget.gain, boost, ready)
        fresh_std = math.sqrt(network.sensor_noise_variance)
        return Senders(truth - offset, budget.gain, boost, ready, fresh_std)

    def _burst(self, burst: Burst) -> Activity[None]:
        setup, slots = self.setup, burst.weights.slots
        interval = setup.channel.resync_interval or slots
        for start in range(0, slots, interval):
            stop = min(start + interval, slots)
            if start:
                listening: Array | float = 0.0
                if setup.beacon_slots:
                    due = burst.senders.ready & (burst.weights.active_slots(start, stop) > 0)
                    listening = setup.beacon_slots * due
                yield from self.nodes.wait("resync", setup.beacon_slots, listening)
                burst.resync()
            self.timeline.record("burst", f"slots {start} to {stop - 1}", stop - start)
            yield from send(self.nodes, burst, start, stop, data=True)
        yield from self.timeline.reach(slots)

    def _add_noise(self, signal: Array, source: str) -> Array:
        if not (power := self.setup.channel.noise_power):
            return signal
        generator = self.setup.streams.generator(source, self.timeline.round)
        return signal + generator.normal(0.0, math.sqrt(power), len(signal))

    def _peak_node_power(self, budget: TransmitGain) -> float:
        """The largest expected power of one node in one slot."""
        setup = self.setup
        peaks = budget.column_peak * budget.mean_square
        loss = setup.uplink_loss
        largest = (peaks * loss).max() if np.ndim(loss) else peaks.max() * loss
        expected = budget.gain**2 * inversion(setup.channel).mean_power * float(largest)
        return min(expected, setup.channel.peak_power or math.inf)
