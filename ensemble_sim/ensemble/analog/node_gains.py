"""The receiver's estimate of the gain with which each node arrives.

Ideally that gain is 1. `expected_gains` predicts its mean and mean square from the channel's
statistics. The other functions improve on that with pilots, or with the samples themselves.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.analog.pilots import pilot_weights
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.noise import one_if_alike
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.clipping import expected_clipping
from ensemble_sim.radio.propagation import inversion


@dataclass(frozen=True, eq=False)
class Gains:
    """The mean and the mean square of each node's gain, a product of three independent factors.

    `presence` is the chance that the node sends with the right weights. `carrier` is the mean of
    the in-phase part of its carrier, and `clip` is its mean gain from clipping. `carrier_power` and
    `clip_power` are their mean squares. `pilot_clip` is the gain from clipping on a pilot.
    """

    presence: Array | float
    carrier: Array | float
    carrier_power: Array | float
    clip: Array | float = 1.0
    clip_power: Array | float = 1.0
    pilot_clip: Array | float = 1.0

    @property
    def mean(self) -> Array | float:
        return self.presence * self.carrier * self.clip

    @property
    def power(self) -> Array | float:
        return self.presence * self.carrier_power * self.clip_power


def expected_gains(
    knowledge: Knowledge, channel: Channel, transmit: TransmitGain, time: float
) -> Gains:
    """The gains that the channel's statistics predict, `time` seconds into the trial."""
    estimation: Array | float = 0.0
    if transmit.node_gains is not None:
        # The fades are known and are part of the weights, so only the error in them is left.
        estimation = channel.estimation_error / 2 * transmit.loss / knowledge.path_loss
        known = {"fading": "none", "shadowing_std_db": 0.0, "estimation_error": 0.0}
        channel = channel.model_copy(update=known)
    active_share, inversion_power = inversion(channel)
    sending = (
        active_share
        * (1 - channel.beacon_miss_probability)
        * math.exp(-channel.failure_rate * time)
    )
    presence = sending * knowledge.expected_presence
    spread = channel.phase_error_std**2
    estimation = estimation + channel.estimation_error / 2 * inversion_power / active_share
    gains = Gains(presence, math.exp(-spread / 2), (1 + math.exp(-2 * spread)) / 2 + estimation)
    if channel.peak_power is None:
        return gains
    mean_power = transmit.gain**2 * transmit.demand / np.maximum(transmit.active_slots, 1)
    with np.errstate(divide="ignore"):
        headroom = one_if_alike(channel.peak_power / (mean_power * transmit.loss))
    clipped, pilot = expected_clipping(channel, np.asarray(headroom))
    return replace(gains, clip=clipped.gain, clip_power=clipped.power, pilot_clip=pilot)


def measure_sum(
    channel: Channel, transmit: TransmitGain, gains: Gains, pilots: Array, stale_odds: float
) -> Gains:
    """Correct the share of nodes that are present, from pilots that all of them sent at once.

    Pilots that add up to less than expected mean that fewer nodes are sending. `stale_odds` is the
    expected number of nodes with an old seed for each node with the new one.
    """
    weights = pilot_weights(transmit.weights, 1)
    sent = weights.backward(np.full(weights.slots, 1 / weights.slots)) * np.sqrt(
        transmit.mean_square
    )
    expected = float(np.sum(sent * gains.presence * gains.carrier * gains.pilot_clip))
    expected *= 1 + stale_odds
    if not expected:
        return gains
    error_variance = channel.noise_power / transmit.gain**2 / len(pilots) / expected**2
    # The noisier the pilots are, the less they move the estimate.
    ratio = 1 + (pilots.mean() / expected - 1) / (1 + error_variance)
    return replace(gains, presence=gains.presence * max(ratio, 0.0))


def measure_each(
    channel: Channel, transmit: TransmitGain, senders: Array, gains: Gains, pilots: Array
) -> tuple[Gains, Array]:
    """Measure the gain of each point sample's sender from its own pilots.

    Returns the gains, and a mask of the slots whose sender was heard.
    """
    nodes = transmit.weights.nodes
    energy = np.where(transmit.column_energy > 0, transmit.column_energy, 1.0)
    sent = np.sqrt(transmit.mean_square) * gains.pilot_clip
    by_slot = pilots.reshape(len(senders), -1).mean(axis=1)
    measured = pilot_weights(transmit.weights, 1).backward(by_slot) / energy / sent
    error_variance = (
        channel.noise_power / transmit.gain**2 / (channel.pilot_slots * energy * sent**2)
    )
    spread = np.maximum(gains.carrier_power - gains.carrier**2, 0.0)
    trust = np.divide(
        spread, spread + error_variance, out=np.ones(nodes), where=spread + error_variance > 0
    )
    carrier = gains.carrier + trust * (measured - gains.carrier)
    # A sender is heard if its pilots reach half the expected gain, or four standard errors.
    heard = (measured > np.minimum(gains.carrier / 2, 4 * np.sqrt(error_variance))) & (carrier > 0)
    carrier = np.where(heard & (transmit.active_slots > 0), carrier, gains.carrier)
    known = replace(
        gains, presence=1.0, carrier=carrier, carrier_power=carrier**2 + trust * error_variance
    )
    return known, heard[senders]


def detect_silence(
    transmit: TransmitGain, senders: Array, gains: Gains, samples: Array, noise: float
) -> tuple[Gains, Array | None]:
    """Find the point samples that more likely hold only noise than a reading, without pilots.

    Returns the gains, and a mask of the slots that hold a reading. If far more slots are quiet than
    silent nodes could explain, the field itself lies at its offset, as a sparse field does. A quiet
    slot is then a valid reading, and the mask is None.
    """
    nodes = transmit.weights.nodes
    presence = np.clip(np.broadcast_to(gains.presence, nodes)[senders], 1e-300, 1.0)
    node_power = gains.carrier_power * gains.clip_power * transmit.mean_square
    signal = transmit.weights.row_variance(node_power)
    floor = np.maximum(noise, 1e-24 * signal)
    with np.errstate(divide="ignore"):
        log_odds = np.log((1 - presence) / presence) + np.log1p(signal / floor) / 2
    log_odds -= samples**2 / 2 * (1 / floor - 1 / (floor + signal))
    heard = log_odds < 0
    expected = float(np.sum(1 - presence))
    # The margin is wide, so that chance alone does not make a dense field look sparse.
    if np.count_nonzero(~heard) > 2 * expected + 4 * math.sqrt(expected) + 1:
        return gains, None
    posterior = np.ones(nodes)
    posterior[senders[heard]] = 1 / (1 + np.exp(log_odds[heard]))
    return replace(gains, presence=posterior), heard
