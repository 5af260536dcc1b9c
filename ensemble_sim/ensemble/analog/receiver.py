"""The fusion center's receiver, which turns the channel's output into an observation.

It works from the samples, any pilots and its `Belief`, and is never handed a random draw or a
node's state. It undoes the mean effect of each impairment, and adds the spread that is left to the
noise that the decoder is told of.
"""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.core.operators.stack import Stack
from ensemble_sim.ensemble.analog.belief import Belief
from ensemble_sim.ensemble.analog.pilot_slots import measure_each, measure_sum
from ensemble_sim.ensemble.analog.silence import detect_silence, detect_silent_senders
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.noise import Noise, Variance
from ensemble_sim.model.observation import Observation
from ensemble_sim.radio.clipping import Digitized

_LEAST_GAIN = 1e-6  # below this, nothing of the field is left in a slot


def observe(
    knowledge: Knowledge, belief: Belief, received: Digitized, pilots: Array | None
) -> Observation | None:
    """The observation of one burst, or None if nothing of the field arrived.

    `received` and `pilots` are in √W, and hold each real part of each slot in turn. All that
    follows is in the field's units.
    """
    channel, transmit, weights = knowledge.channel, belief.transmit, belief.transmit.weights
    if transmit.node_gains is not None and not transmit.node_gains.any():
        return None
    if measured := belief.measured:
        weights = measured.rows(transmit.symbols, knowledge.quadrature)
    parts = len(received.restored) // transmit.symbols.slots
    samples = received.restored[: weights.slots] / transmit.gain  # an odd row leaves a part empty
    by_slot = (channel.noise_power + received.noise_variance) / transmit.gain**2
    by_slot = by_slot[: weights.slots] if isinstance(by_slot, np.ndarray) else by_slot

    # First find out who sent. Point samples with stale seeds collide, and so count as sums.
    senders, heard = None if belief.missed.stale else weights.sampled_nodes, None
    pilot_noise = channel.noise_power / transmit.gain**2
    if pilots is not None and senders is None:
        belief = measure_sum(belief, pilots / transmit.gain, pilot_noise)
    sent_power = belief.power * transmit.mean_square  # also of the slots that are dropped next
    if belief.slot_clip:
        kept, power = (np.repeat(each, parts)[: weights.slots] for each in belief.slot_clip)
        distortion = (power / kept**2 - 1) * weights.row_variance(sent_power)
        samples, by_slot = samples / kept, by_slot / kept**2 + distortion
    if belief.missed.stale:
        by_slot += float(np.mean(weights.row_variance(belief.missed.stale_odds * sent_power)))
    crosstalk: Variance = 0.0
    if parts > 1:
        leaking = belief.presence * belief.crosstalk * belief.clip_power * transmit.mean_square
        crosstalk = _leaked(weights, leaking)
    if senders is not None and pilots is not None:
        belief, heard = measure_each(belief, senders, pilots / transmit.gain, pilot_noise)
    elif np.min(belief.presence) < 1 and not (channel.timing_error or belief.missed.stale):
        if senders is not None:
            belief, heard = detect_silence(belief, weights, samples, np.min(by_slot + crosstalk))
        elif measured and transmit.symbols.nonzeros:  # slots may have only a few senders
            noise, powers = Noise(by_slot=by_slot + crosstalk), leaking + sent_power
            noise = measured.with_unexplained(noise, transmit.symbols, powers, weights, samples)
            seen = knowledge.observation(samples, weights, noise)
            belief, silent = detect_silent_senders(belief, seen)
            if silent.any():
                measured = measured._replace(gains=measured.gains * ~silent)
                weights = measured.rows(transmit.symbols, knowledge.quadrature)
    # In a sum, only the average of the nodes' gains can be undone.
    gain = transmit.average(belief.mean) if weights.sampled_nodes is None else belief.mean
    if np.max(gain) < _LEAST_GAIN or (heard is not None and not heard.any()):
        return None

    # Slots spill into each other at the receiver, after all else, so that is undone first.
    if most := channel.timing_error:
        slot_power = float(np.mean(weights.row_variance(sent_power)))
        samples, by_slot = _equalized(samples, by_slot, most, slot_power, parts)

    # Then divide by the mean gain. How far a node's own gain is from that acts as sensor noise.
    gain = np.maximum(gain, _LEAST_GAIN)
    gain_power = belief.power * (1 + most**2 / 12 / (1 - most / 2) ** 2) / gain**2
    gain_error = np.maximum(gain_power - 2 * belief.mean / gain + 1, 0.0)
    slot_gain = gain[weights.sampled_nodes] if np.ndim(gain) else gain
    samples, by_slot = samples / slot_gain, (by_slot + crosstalk) / slot_gain**2
    if belief.drift.moves:
        powers = weights.row_variance(gain_power * transmit.mean_square)
        samples, by_slot = _without_drift(belief, samples, by_slot, powers)

    mean_square, by_node = transmit.mean_square, knowledge.sensor_noise_variance
    if knowledge.network.sensor_noise == "slot":
        by_slot = by_slot + weights.row_variance(np.full(weights.nodes, by_node) * gain_power)
        mean_square, by_node = np.maximum(mean_square - by_node, 0.0), 0.0
    noise = Noise(by_node + gain_error * mean_square if np.any(gain_error) else by_node, by_slot)
    if measured:
        powers = (leaking + (1 + belief.missed.stale_odds) * sent_power) / gain**2
        noise = measured.with_unexplained(noise, transmit.symbols, powers, weights, samples)

    if transmit.node_gains is not None and weights.sampled_nodes is not None:
        # The slot of a node that power control silenced holds only noise.
        sent = transmit.node_gains[weights.sampled_nodes] > 0
        heard = sent if heard is None else heard & sent
    if heard is not None and not heard.all():
        samples, weights, noise = samples[heard], weights.subset(heard), noise.subset(heard)
    return knowledge.observation(samples, weights, noise)


def _leaked(weights: Projection, powers: Array) -> Variance:
    """The variance that each row gets from its sample's other row, out of these powers."""
    variances = weights.row_variance(powers) if powers.any() else 0.0
    if not isinstance(variances, np.ndarray):
        return variances
    return np.append(variances, 0.0)[np.arange(weights.slots) ^ 1]


def _without_drift(
    belief: Belief, samples: Array, variance: Variance, powers: Variance
) -> tuple[Array, Variance]:
    """Phases spread out with the time since the last resync, so later slots are weaker.

    Returns the restored samples, whose signals have these `powers`, with their noise variance.
    """
    left = np.maximum(belief.drift.mean_gain(len(samples)), _LEAST_GAIN)
    # E cos²θ = (1 + E cos 2θ)/2, where θ is the phase error plus the drift.
    steady = belief.transmit.average(belief.phase.double_cosine)
    spread = (1 + steady * left**4) / (1 + steady) / left**2 - 1
    return samples / left, variance / left**2 + spread * powers


def _equalized(
    samples: Array, variance: Variance, most: float, slot_power: float, parts: int
) -> tuple[Array, Variance]:
    """Undo timing errors of up to `most` slots, and return the samples with their noise variance.

    On average, a quarter of `most` spills into each neighboring slot. That mean spill is equalized,
    which amplifies the noise, and its spread is more noise. A slot has so many `parts`.
    """
    from scipy.linalg import solve_banded

    bands = np.repeat([[most / 4], [1 - most / 2], [most / 4]], len(samples), axis=1)
    spread = 2 * (most**2 / 6 - most**2 / 16) * slot_power
    amplification = (1 - most / 2) / (1 - most) ** 1.5
    equalized = np.empty_like(samples)
    for part in range(min(parts, len(samples))):
        own = samples[part::parts]
        equalized[part::parts] = solve_banded((1, 1), bands[:, : len(own)], own)
    return equalized, (variance + spread) * amplification


def joined(first: Observation | None, second: Observation | None) -> Observation | None:
    """The observation of two stages together. Each node gets the larger of its two noises."""
    if first is None or second is None:
        return first or second
    parts = first.projections, second.projections
    weights: Projection = Stack(parts)
    if weights.sampled_nodes is not None:
        weights = Points(weights.sampled_nodes, weights.nodes, weights.sample_scales)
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
