"""The fusion center's receiver, which turns the channel's output into an observation.

It works from the channel's statistics, the declared side information and any pilots. It is never
handed a random draw or a node's state. Each step undoes the mean effect of an impairment, and adds
the spread that is left to the noise that the decoder is told of.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import ScaledPoints
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.core.operators.stack import Stack
from ensemble_sim.ensemble.analog.node_gains import (
    detect_silence,
    expected_gains,
    measure_each,
    measure_sum,
)
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.noise import Noise
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.clipping import Digitized

_LEAST_GAIN = 1e-6  # below this, nothing of the field is left in a slot


def observe(
    knowledge: Knowledge,
    channel: Channel,
    transmit: TransmitGain,
    received: Digitized,
    pilots: Array | None,
    time: float,
) -> Observation | None:
    """The observation of one burst, or None if nothing of the field arrived.

    `received` and `pilots` are in √W, and `time` is the middle of the burst in seconds. `channel`
    has the impairments that act on this burst.
    """
    receiver = _Receiver(knowledge, channel, transmit, received, time)
    receiver.measure_node_gains(pilots)
    if receiver.heard_nothing():
        return None
    receiver.undo_timing_error()
    receiver.undo_node_gains()
    receiver.undo_drift()
    receiver.add_sensor_noise()
    return receiver.observation()


def joined(first: Observation | None, second: Observation | None) -> Observation | None:
    """The observation of two stages together. Each node gets the larger of its two noises."""
    if first is None or second is None:
        return first or second
    parts = first.projections, second.projections
    weights: Projection = Stack(parts)
    if parts[0].sampled_nodes is not None and parts[1].sampled_nodes is not None:
        senders = np.concatenate([parts[0].sampled_nodes, parts[1].sampled_nodes])
        scales = np.concatenate([np.broadcast_to(part.sample_scales, part.slots) for part in parts])
        weights = ScaledPoints(senders, weights.nodes, scales)
    elif parts[0].matrix is not None and parts[1].matrix is not None:
        weights = Dense(np.vstack([parts[0].matrix, parts[1].matrix]))
    by_slot = [np.broadcast_to(one.noise.by_slot, len(one.centered)) for one in (first, second)]
    noise = Noise(np.maximum(first.noise.by_node, second.noise.by_node), np.concatenate(by_slot))
    noise = noise.simplified()
    return replace(
        first,
        centered=np.concatenate([first.centered, second.centered]),
        projections=weights,
        sensor_noise_variance=noise.by_node,
        channel_noise_variance=noise.by_slot,
    )


class _Receiver:
    """The samples and their noise, in the field's units, as the steps work on them."""

    def __init__(
        self,
        knowledge: Knowledge,
        channel: Channel,
        transmit: TransmitGain,
        received: Digitized,
        time: float,
    ) -> None:
        self.knowledge, self.channel = knowledge, channel
        self.transmit, self.weights = transmit, transmit.weights
        self.samples = received.restored / transmit.gain
        noise_power = self.channel.noise_power + received.noise_variance
        self.noise = Noise(by_slot=noise_power / transmit.gain**2)
        self.gains = expected_gains(knowledge, channel, transmit, time)
        self.heard: Array | None = None  # a mask of the slots that held a reading, where known

    def measure_node_gains(self, pilots: Array | None) -> None:
        """Improve on the expected gains with the pilots, or by noticing silent slots."""
        channel, transmit = self.channel, self.transmit
        # Point samples with stale seeds collide, so a slot no longer speaks for a single node.
        senders = None if channel.stale_probability else self.weights.sampled_nodes
        stale_odds = channel.stale_probability / (1 - channel.stale_probability)
        if pilots is not None and senders is None:
            pilots = pilots / transmit.gain
            self.gains = measure_sum(channel, transmit, self.gains, pilots, stale_odds)
        # The power of all that was sent, including the slots that are dropped later.
        self._sent_power = self.gains.power * transmit.mean_square
        if stale_odds:
            interference = np.mean(self.weights.row_variance(stale_odds * self._sent_power))
            self.noise = self.noise.plus(by_slot=float(interference))
        if senders is None:
            return
        if pilots is not None:
            pilots = pilots / transmit.gain
            self.gains, self.heard = measure_each(channel, transmit, senders, self.gains, pilots)
        elif not channel.timing_error and np.min(self.gains.presence) < 1:
            self.gains, self.heard = detect_silence(
                transmit, senders, self.gains, self.samples, float(np.min(self.noise.by_slot))
            )

    def heard_nothing(self) -> bool:
        all_silent = self.heard is not None and not self.heard.any()
        return bool(all_silent or np.max(self._mean_gain()) < _LEAST_GAIN)

    def undo_timing_error(self) -> None:
        """On average, a quarter of the largest timing error spills into each neighboring slot.

        That mean spill is equalized, which amplifies the noise, and its spread is more noise.
        """
        if not (most := self.channel.timing_error):
            return
        from scipy.linalg import solve_banded

        bands = np.repeat([[most / 4], [1 - most / 2], [most / 4]], len(self.samples), axis=1)
        self.samples = solve_banded((1, 1), bands, self.samples)
        slot_power = float(np.mean(self.weights.row_variance(self._sent_power)))
        spread = 2 * (most**2 / 6 - most**2 / 16) * slot_power
        amplification = (1 - most / 2) / (1 - most) ** 1.5
        self.noise = replace(self.noise, by_slot=(self.noise.by_slot + spread) * amplification)

    def undo_node_gains(self) -> None:
        """Divide by the mean gain. How far a node's own gain is from that acts as sensor noise."""
        gain, most = np.maximum(self._mean_gain(), _LEAST_GAIN), self.channel.timing_error
        timing_spread = most**2 / 12 / (1 - most / 2) ** 2
        self._gain_power = self.gains.power * (1 + timing_spread) / gain**2
        self._gain_error = np.maximum(self._gain_power - 2 * self.gains.mean / gain + 1, 0.0)
        self._divide(gain[self.weights.sampled_nodes] if np.ndim(gain) else gain)

    def undo_drift(self) -> None:
        """Phases spread out with the time since the last resync, so later slots are weaker."""
        channel, slots = self.channel, self.weights.slots
        if not channel.drifts:
            return
        age = (np.arange(slots) % (channel.resync_interval or slots) + 1) * channel.slot_duration
        phase_variance = (2 * math.pi * channel.frequency_offset_std * age) ** 2
        phase_variance += 2 * math.pi * channel.linewidth * age
        gain = np.maximum(np.exp(-phase_variance / 2), _LEAST_GAIN)
        self._divide(gain)
        # E cos²θ = (1 + E cos 2θ)/2, where θ is the phase error plus the drift.
        steady = math.exp(-2 * channel.phase_error_std**2)
        spread = (1 + steady * gain**4) / (1 + steady) / gain**2 - 1
        slot_power = self.weights.row_variance(self._gain_power * self.transmit.mean_square)
        self.noise = self.noise.plus(by_slot=spread * slot_power)

    def add_sensor_noise(self) -> None:
        """The sensors' own noise, and the error that a node's gain makes of its reading."""
        network, mean_square = self.knowledge.network, self.transmit.mean_square
        variance = self.knowledge.sensor_noise_variance
        if network.sensor_noise == "slot":
            each_node = np.full(self.weights.nodes, variance) * self._gain_power
            self.noise = self.noise.plus(by_slot=self.weights.row_variance(each_node))
            mean_square = np.maximum(mean_square - variance, 0.0)
        else:
            self.noise = self.noise.plus(by_node=variance)
        if np.any(self._gain_error):
            self.noise = self.noise.plus(by_node=self._gain_error * mean_square)

    def observation(self) -> Observation:
        """The result, without the slots that held no reading."""
        samples, weights, noise, kept = self.samples, self.weights, self.noise, self.heard
        if (
            node_gains := self.transmit.node_gains
        ) is not None and weights.sampled_nodes is not None:
            # The slot of a node that power control silenced holds only noise.
            sent = node_gains[weights.sampled_nodes] > 0
            kept = sent if kept is None else kept & sent
        if kept is not None and not kept.all():
            samples, weights, noise = samples[kept], weights.subset(kept), noise.subset(kept)
        return self.knowledge.observation(samples, weights, noise)

    def _mean_gain(self) -> Array | float:
        """Each node's mean gain for point samples. In a sum, only their average can be undone."""
        if self.weights.sampled_nodes is not None:
            return self.gains.mean
        return self.transmit.average(self.gains.mean)

    def _divide(self, slot_gain: Array | float) -> None:
        self.samples = self.samples / slot_gain
        self.noise = replace(self.noise, by_slot=self.noise.by_slot / slot_gain**2)
