"""One stage of a round on the air: its pilots, its burst, and what the receiver makes of them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.burst import Burst, Senders
from ensemble_sim.ensemble.analog.pilots import pilot_weights
from ensemble_sim.ensemble.analog.receiver import observe
from ensemble_sim.ensemble.analog.sending import send
from ensemble_sim.ensemble.analog.slotwise import make_burst
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.clipping import digitize
from ensemble_sim.radio.impairments import Impairments


@dataclass(frozen=True, eq=False)
class PlayedStage:
    """`received` is in √W, `radiated` in W·slots and `peak_power` in W. `senders` is a mask."""

    received: Array
    observation: Observation | None
    radiated: float
    peak_power: float
    senders: Array


@dataclass(frozen=True, eq=False)
class StagePlayer:
    """Plays one stage, whose first slot is number `first_slot` of the round.

    `weights` are what the nodes really send with, which differ from the planned ones for a node
    with a stale seed. `senders` holds their readings, less their offsets.
    """

    knowledge: Knowledge
    nodes: Nodes
    draws: Impairments
    transmit: TransmitGain
    weights: Projection
    senders: Senders
    first_slot: int

    def play(self) -> Activity[PlayedStage]:
        timeline, channel, weights = self.nodes.timeline, self.draws.channel, self.weights
        node_gains = 1.0 if self.transmit.node_gains is None else self.transmit.node_gains
        pilots, peak_power = None, 0.0
        if channel.pilot_slots:
            known = np.sqrt(self.transmit.mean_square) * node_gains
            symbols = pilot_weights(weights, channel.pilot_slots)
            pilot_senders = replace(self.senders, values=known, fresh_noise_std=0.0)
            burst = make_burst(symbols, pilot_senders, self.draws, pilot=True)
            timeline.record("pilots", slots=symbols.slots)
            yield from send(self.nodes, burst, 0, symbols.slots)
            pilots = self._with_noise(burst.arrivals, self.draws.source_in_stage("pilot noise"))
            peak_power = burst.peak_power()

        burst = make_burst(weights, self.senders.scaled(self.transmit.node_gains), self.draws)
        start = timeline.now
        sent = self.senders.ready & self.nodes.working & (self.transmit.column_peak > 0)
        yield from self._send_with_resyncs(burst)
        # Slot j of a round meets the same noise however the round is cut into stages.
        noisy = self._with_noise(burst.arrivals, "channel noise", self.first_slot)
        received = digitize(channel, noisy)

        midway = (start + timeline.now) / 2 * timeline.slot_duration
        observation = observe(self.knowledge, channel, self.transmit, received, pilots, midway)
        peak_power = max(peak_power, burst.peak_power())
        return PlayedStage(received.output, observation, burst.radiated_total, peak_power, sent)

    def _send_with_resyncs(self, burst: Burst) -> Activity[None]:
        timeline, first, slots = self.nodes.timeline, self.first_slot, burst.weights.slots
        interval = self.draws.channel.resync_interval or slots
        beacon_slots = self.knowledge.beacon_slots
        for start in range(0, slots, interval):
            stop = min(start + interval, slots)
            if start:
                listening: Array | float = 0.0
                if beacon_slots:
                    due = burst.senders.ready & (burst.weights.active_slots(start, stop) > 0)
                    listening = beacon_slots * due
                yield from self.nodes.wait("resync", beacon_slots, listening)
                burst.resync()
            timeline.record("burst", f"slots {first + start} to {first + stop - 1}", stop - start)
            yield from send(self.nodes, burst, start, stop, first)
        yield from timeline.reach(first + slots)

    def _with_noise(self, signal: Array, source: str, skipped: int = 0) -> Array:
        """The signal plus the noise of stream `source`, from its draw number `skipped` on."""
        if not (power := self.draws.channel.noise_power):
            return signal
        generator = self.draws.streams.generator(source, self.draws.round_index)
        return signal + generator.normal(0.0, math.sqrt(power), skipped + len(signal))[skipped:]
