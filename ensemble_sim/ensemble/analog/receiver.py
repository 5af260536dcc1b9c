"""The fusion center: from the raw channel output to an observation in the field's units.

It has the channel's statistics, the declared side information and any pilots. It is never
handed a draw or a node's state.
"""

import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.node_gains import (
    detect_silence,
    expected_gains,
    measure_each,
    measure_sum,
    one_if_alike,
)
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.setup import Setup
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.clipping import Digitized

_LEAST_GAIN = 1e-6  # below this nothing of the field is left


def observe(
    setup: Setup,
    budget: TransmitGain,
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
    gains = expected_gains(setup, budget, time, stale)
    wrong_weights = channel.stale_probability / (1 - channel.stale_probability) * stale

    lone = isinstance(weights, Points)
    apart = lone and not stale  # stale point samples collide, so slots cannot be judged singly
    heard = None
    if pilots is not None and not apart:
        gains = measure_sum(channel, budget, gains, pilots / budget.gain, wrong_weights)
    if wrong_weights:
        noise += np.mean(budget.slot_variance(wrong_weights * gains.power * budget.mean_square))
    sent = gains  # by all senders, whether their own slots are kept or not
    if apart and pilots is not None:
        gains, heard = measure_each(channel, budget, gains, pilots / budget.gain)
    elif apart and not channel.timing_error and np.min(gains.presence) < 1:
        gains, heard = detect_silence(budget, gains, samples, float(noise))

    gain = gains.mean if lone else budget.average(gains.mean)
    if np.max(gain) < _LEAST_GAIN or (heard is not None and not heard.any()):
        return None
    gain = np.maximum(gain, _LEAST_GAIN)
    own_share = 1 - channel.timing_error / 2
    power = gains.power * (1 + channel.timing_error**2 / 12 / own_share**2) / gain**2
    held = np.maximum(power - 2 * gains.mean / gain + 1, 0.0)

    slot_gain = gain[weights.indices] if np.ndim(gain) else gain
    if channel.timing_error:
        spill = float(np.mean(budget.slot_variance(sent.power * budget.mean_square)))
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
        one_if_alike(held_noise),
        one_if_alike(fresh_noise),
        known.training,
        mean_square=known.mean_square,
    )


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
