"""One stage of a round on the air: its pilots, its burst, and what the receiver makes of them."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.paired import in_parts
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.belief import Belief
from ensemble_sim.ensemble.analog.burst import Burst
from ensemble_sim.ensemble.analog.link import Link
from ensemble_sim.ensemble.analog.pilot_slots import pilot_weights
from ensemble_sim.ensemble.analog.receiver import observe
from ensemble_sim.ensemble.analog.sending import send
from ensemble_sim.ensemble.analog.slotwise import make_burst
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.nodes import Nodes
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.clipping import digitize
from ensemble_sim.radio.impairments import NO_DRIFT


@dataclass(frozen=True, eq=False)
class PlayedStage:
    """`received` is in √W, `radiated` in W·slots and `peak_power` in W."""

    received: Array
    observation: Observation | None
    radiated: float
    peak_power: float
    senders: Array  # a mask


def play_stage(
    knowledge: Knowledge,
    nodes: Nodes,
    weights: Projection,
    values: Array,
    fresh_noise_std: Array | float,
    link: Link,
    belief: Belief,
    first_slot: int,
) -> Activity[PlayedStage]:
    """Play the stage whose first slot is number `first_slot` of the round.

    `weights` are what the nodes really send with, which differ from the planned ones for a node
    with a stale seed. `values` are their readings less the offsets, and `fresh_noise_std` is that
    of sensor noise which is new in each slot.
    """
    timeline, channel, transmit = nodes.timeline, knowledge.channel, belief.transmit
    pilots, peak_power = None, 0.0
    if channel.pilot_slots:
        known = transmit.amplitudes(np.sqrt(transmit.mean_square))
        symbols = knowledge.symbols(
            pilot_weights(weights, channel.pilot_slots * (1 + link.is_complex))
        )
        # Pilots are too brief to drift. They are constant, so a timing error does not change them.
        burst = make_burst(symbols, replace(link, drift=NO_DRIFT, delay=None), known)
        timeline.record("pilots", slots=symbols.slots)
        yield from send(nodes, burst, 0, symbols.slots)
        pilots, peak_power = in_parts(burst.arrivals), burst.peak_power()
        if channel.noise_power:
            pilots = _with_noise(pilots, channel.noise_power, link.generator("pilot noise"))

    amplitudes, noise_std = transmit.amplitudes(values), transmit.amplitudes(fresh_noise_std)
    burst = make_burst(knowledge.symbols(weights), link, amplitudes, noise_std)
    start = timeline.now
    senders = link.ready & nodes.working & (transmit.column_peak > 0)
    yield from _send_with_resyncs(nodes, burst, first_slot, knowledge.beacon_slots)
    arrivals = in_parts(burst.arrivals)
    if channel.noise_power:
        # Slot j of a round meets the same noise however the round is cut into stages.
        generator = link.draws.generator("channel noise")
        skipped = first_slot * (knowledge.rows // knowledge.slots)
        arrivals = _with_noise(arrivals, channel.noise_power, generator, skipped)
    received = digitize(channel, arrivals)

    midway = (start + timeline.now) / 2 * timeline.slot_duration
    # Measured gains already show who had failed by the time of the pilots.
    unseen = midway - (belief.measured.time if belief.measured else 0.0)
    survival = math.exp(-channel.failure_rate * unseen)
    observation = observe(knowledge, belief.thinned(survival), received, pilots)
    peak_power = max(peak_power, burst.peak_power())
    output = received.output.view(burst.arrivals.dtype).reshape(burst.arrivals.shape)
    return PlayedStage(output, observation, burst.radiated_total, peak_power, senders)


def _send_with_resyncs(nodes: Nodes, burst: Burst, first: int, beacon_slots: int) -> Activity[None]:
    timeline, slots = nodes.timeline, burst.weights.slots
    interval = burst.link.drift.resync_interval or slots
    for start in range(0, slots, interval):
        stop = min(start + interval, slots)
        if start:
            listening: Array | float = 0.0
            if beacon_slots:
                due = burst.link.ready & (burst.weights.active_slots(start, stop) > 0)
                listening = beacon_slots * due
            yield from nodes.wait("resync", beacon_slots, listening)
            burst.resync()
        timeline.record("burst", f"slots {first + start} to {first + stop - 1}", stop - start)
        yield from send(nodes, burst, start, stop, first)
    yield from timeline.reach(first + slots)


def _with_noise(
    signal: Array, power: float, generator: np.random.Generator, skipped: int = 0
) -> Array:
    """The signal plus noise, from the generator's draw number `skipped` on."""
    return signal + generator.normal(0.0, math.sqrt(power), skipped + len(signal))[skipped:]
