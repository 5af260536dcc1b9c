"""The fusion center: from the raw channel output to an observation in the field's units.

It has the channel's statistics, the declared side information and any pilots. It is never
handed a draw or a node's state.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.projection import Points, Projection
from ensemble_sim.ensemble.budget import Budget
from ensemble_sim.ensemble.pilots import pilot_weights
from ensemble_sim.ensemble.setup import Setup
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.clipping import Digitized, expected_clipping
from ensemble_sim.radio.propagation import inversion

_LEAST_GAIN = 1e-6  # below this nothing of the field is left


@dataclass(frozen=True, eq=False)
class _Gains:
    """A node's gain is the product of three independent factors: whether it sends with the
    right weights, its carrier, and its clipping. `*_power` is a mean square."""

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


def observe(
    setup: Setup,
    budget: Budget,
    received: Digitized,
    pilots: Array | None,
    time: float,
    stale: bool,
) -> Observation | None:
    """`time` is the middle of the burst in seconds. `stale` says that a node that missed the
    beacon sends with the wrong weights."""
    channel, weights = setup.channel, budget.weights
    scale = budget.gain * received.gain
    samples = received.output / scale
    noise: Array | float = channel.noise_power / budget.gain**2 + received.noise_variance / scale**2
    gains = _expected_gains(setup, budget, time, stale)
    wrong_weights = channel.stale_probability / (1 - channel.stale_probability) * stale

    lone = isinstance(weights, Points)
    apart = lone and not stale  # stale point samples collide, so slots cannot be judged singly
    heard = None
    if pilots is not None and not apart:
        gains = _measure_sum(channel, budget, gains, pilots / budget.gain, wrong_weights)
    if wrong_weights:
        noise += np.mean(budget.slot_variance(wrong_weights * gains.power * budget.mean_square))
    sent = gains  # by all senders, whether their own slots are kept or not
    if apart and pilots is not None:
        gains, heard = _measure_each(channel, budget, gains, pilots / budget.gain)
    elif apart and not channel.timing_error and np.min(gains.presence) < 1:
        gains, heard = _detect_silence(budget, gains, samples, float(noise))

    gain = gains.mean if lone else budget.average(gains.mean)
    if np.max(gain) < _LEAST_GAIN or (heard is not None and not heard.any()):
        return None
    gain = np.maximum(gain, _LEAST_GAIN)
    own_share = 1 - channel.timing_error / 2
    power = gains.power * (1 + channel.timing_error**2 / 12 / own_share**2) / gain**2
    held = np.maximum(power - 2 * gains.mean / gain + 1, 0.0)

    slot_gain = gain[weights.indices] if np.ndim(gain) else gain
    if channel.timing_error:
        spill = np.mean(budget.slot_variance(sent.power * budget.mean_square))
        samples, noise = _undo_spill(channel.timing_error, samples, noise, spill)
    drift_gain, drift_spread = _drift(channel, weights.slots)
    slot_gain = slot_gain * drift_gain
    samples, noise = samples / slot_gain, noise / slot_gain**2
    if channel.drifts:
        noise = noise + drift_spread * budget.slot_variance(power * budget.mean_square)

    sensor_noise = setup.network.sensor_noise_variance
    if setup.network.sensor_noise == "slot":
        noise = noise + budget.slot_variance(np.full(setup.nodes, sensor_noise) * power)
        held_noise = held * setup.scene.known.mean_square if np.any(held) else 0.0
    else:
        held_noise = sensor_noise + (held * budget.mean_square if np.any(held) else 0.0)
    if heard is not None and not heard.all():
        samples, weights = samples[heard], Points(weights.indices[heard], weights.nodes)
        noise = np.broadcast_to(noise, heard.shape)[heard]
    return observation_of(setup, samples, weights, held_noise, noise)


def observation_of(
    setup: Setup,
    samples: Array,
    weights: Projection,
    held_noise: Array | float,
    fresh_noise: Array | float,
) -> Observation:
    known = setup.scene.known
    return Observation(
        samples,
        weights,
        setup.scene.deployment,
        known.offset,
        _one_if_alike(held_noise),
        _one_if_alike(fresh_noise),
        known.training,
    )


def _one_if_alike(variance: Array | float) -> Array | float:
    """A single number where it says as much, as decoders are quicker with one."""
    if not isinstance(variance, np.ndarray):
        return float(variance)
    return float(variance.max()) if variance.min() >= variance.max() * (1 - 1e-12) else variance


def _expected_gains(setup: Setup, budget: Budget, time: float, stale: bool) -> _Gains:
    channel = setup.channel
    active_share, inversion_power = inversion(channel)
    harmful_miss = channel.beacon_miss_probability * (stale or channel.missed_beacon == "silent")
    presence = active_share * (1 - harmful_miss) * math.exp(-channel.failure_rate * time)
    if np.any(gap_rates := setup.scene.known.gap_rates):
        # A node that never read in training may yet read now.
        presence = presence * (1 - np.minimum(gap_rates, 0.9))  # type: ignore[assignment]
    spread = channel.phase_error_std**2
    estimation = channel.estimation_error / 2 * inversion_power / active_share
    gains = _Gains(presence, math.exp(-spread / 2), (1 + math.exp(-2 * spread)) / 2 + estimation)
    if channel.peak_power is None:
        return gains
    mean_power = budget.gain**2 * budget.demand / np.maximum(budget.active_slots, 1)
    with np.errstate(divide="ignore"):
        headroom = _one_if_alike(channel.peak_power / (mean_power * setup.path_loss))
    clipped, pilot = expected_clipping(channel, np.asarray(headroom))
    return replace(gains, clip=clipped.gain, clip_power=clipped.power, pilot_clip=pilot)


def _measure_sum(
    channel: Channel, budget: Budget, gains: _Gains, pilots: Array, wrong_weights: float
) -> _Gains:
    """Pilots that add up weaker than expected mean that fewer nodes are sending."""
    weights = pilot_weights(budget.weights, 1)
    sent = weights.adjoint(np.full(weights.slots, 1 / weights.slots)) * np.sqrt(budget.mean_square)
    expected = float(np.sum(sent * gains.presence * gains.carrier * gains.pilot_clip))
    expected *= 1 + wrong_weights
    if not expected:
        return gains
    doubt = channel.noise_power / budget.gain**2 / len(pilots) / expected**2
    ratio = 1 + (pilots.mean() / expected - 1) / (1 + doubt)  # a noisy pilot counts for less
    return replace(gains, presence=gains.presence * max(ratio, 0.0))


def _measure_each(
    channel: Channel, budget: Budget, gains: _Gains, pilots: Array
) -> tuple[_Gains, Array]:
    """Each lone sender's own pilots show whether it is there, and its carrier's gain."""
    who, nodes = budget.weights.indices, budget.weights.nodes
    counts = np.maximum(budget.active_slots, 1)
    sent = np.sqrt(budget.mean_square) * gains.pilot_clip
    measured = np.bincount(who, pilots.reshape(len(who), -1).mean(axis=1), nodes) / counts / sent
    doubt = channel.noise_power / budget.gain**2 / (channel.pilot_slots * counts * sent**2)
    spread = np.maximum(gains.carrier_power - gains.carrier**2, 0.0)
    trust = np.divide(spread, spread + doubt, out=np.ones(nodes), where=spread + doubt > 0)
    carrier = gains.carrier + trust * (measured - gains.carrier)
    heard = (measured > np.minimum(gains.carrier / 2, 4 * np.sqrt(doubt))) & (carrier > 0)
    carrier = np.where(heard & (budget.active_slots > 0), carrier, gains.carrier)
    known = replace(gains, presence=1.0, carrier=carrier, carrier_power=carrier**2 + trust * doubt)
    return known, heard[who]


def _detect_silence(
    budget: Budget, gains: _Gains, samples: Array, noise: float
) -> tuple[_Gains, Array | None]:
    """A lone sender's slot that more likely holds noise alone than a reading is dropped.

    Far more quiet slots than silent nodes are expected mean that the field lies at its offset,
    and then quiet proves nothing.
    """
    who, nodes = budget.weights.indices, budget.weights.nodes
    presence = np.clip(np.broadcast_to(gains.presence, nodes)[who], 1e-300, 1.0)
    signal = (gains.carrier_power * gains.clip_power * budget.mean_square)[who]
    floor = np.maximum(noise, 1e-24 * signal)
    with np.errstate(divide="ignore"):
        log_odds = np.log((1 - presence) / presence) + np.log1p(signal / floor) / 2
    log_odds -= samples**2 / 2 * (1 / floor - 1 / (floor + signal))
    heard = log_odds < 0
    expected = float(np.sum(1 - presence))
    if np.count_nonzero(~heard) > 2 * expected + 4 * math.sqrt(expected) + 1:
        return gains, None
    posterior = np.ones(nodes)
    posterior[who[heard]] = 1 / (1 + np.exp(log_odds[heard]))
    return replace(gains, presence=posterior), heard


def _undo_spill(
    most: float, samples: Array, noise: Array | float, slot_power: float
) -> tuple[Array, Array | float]:
    """On average a quarter of the largest timing error spills into each neighboring slot. That
    part is equalized, and its spread is noise."""
    from scipy.linalg import solve_banded

    bands = np.repeat([[most / 4], [1 - most / 2], [most / 4]], len(samples), axis=1)
    spread = 2 * (most**2 / 6 - most**2 / 16) * slot_power
    amplification = (1 - most / 2) / (1 - most) ** 1.5
    return solve_banded((1, 1), bands, samples), (noise + spread) * amplification


def _drift(channel: Channel, slots: int) -> tuple[Array | float, Array | float]:
    """Each slot's mean gain under drift, and what it adds to the relative mean square."""
    if not channel.drifts:
        return 1.0, 0.0
    age = (np.arange(slots) % (channel.resync_interval or slots) + 1) * channel.slot_duration
    spread = (2 * math.pi * channel.frequency_offset_std * age) ** 2
    spread += 2 * math.pi * channel.linewidth * age
    gain = np.maximum(np.exp(-spread / 2), _LEAST_GAIN)
    held = math.exp(-2 * channel.phase_error_std**2)
    return gain, (1 + held * gain**4) / (1 + held) / gain**2 - 1
