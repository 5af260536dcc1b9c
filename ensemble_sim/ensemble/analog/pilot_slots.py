"""`channel.pilot_slots`: known symbols from which the receiver measures the nodes' gains.

They are sent before each burst, at its mean power. `pilot_sync` has the pilots that align phases.
The `pilots` that are measured here are in the field's units, and `noise` is each one's variance.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.core.operators.spliced import Spliced
from ensemble_sim.ensemble.analog.belief import Belief

_SURE = 4  # standard errors, which noise exceeds once in 30,000 times


def pilot_weights(weights: Projection, pilot_slots: int) -> Projection:
    """The weights of the pilot slots. In place of a reading, a node sends its declared RMS.

    Nodes that send sums also send their pilots together. Each point sample gets pilots of its own.
    """
    if isinstance(weights, Spliced):
        return Spliced([pilot_weights(part, pilot_slots) for part in weights.parts], weights.choice)
    if weights.sampled_nodes is not None:
        sizes = np.abs(np.broadcast_to(weights.sample_scales, weights.slots))
        senders = np.repeat(weights.sampled_nodes, pilot_slots)
        return Points(senders, weights.nodes, np.repeat(sizes, pilot_slots))
    rms_weights = np.sqrt(weights.column_energy() / weights.slots)
    return Dense(np.broadcast_to(rms_weights, (pilot_slots, weights.nodes)))


def measure_sum(belief: Belief, pilots: Array, noise: float) -> Belief:
    """Correct the share of nodes that are present, from pilots that all of them sent at once.

    Pilots that add up to less than expected mean that fewer nodes are sending.
    """
    transmit = belief.transmit
    weights = pilot_weights(transmit.weights, 1)
    mean_weights = weights.backward(np.full(weights.slots, 1 / weights.slots))
    sent = mean_weights * np.sqrt(transmit.mean_square)
    expected = float(np.sum(sent * belief.presence * belief.carrier * belief.pilot_clip))
    expected *= 1 + belief.missed.stale_odds
    if not expected:
        return belief
    error_variance = noise / len(pilots) / expected**2
    if _holds_only_noise(pilots.mean() / expected, math.sqrt(error_variance)):
        return belief.thinned(0.0)
    # The noisier the pilots are, the less they move the estimate.
    ratio = 1 + (pilots.mean() / expected - 1) / (1 + error_variance)
    # Pilots that cannot rule out a sender leave a share that is small next to their own error.
    return belief.thinned(max(ratio, math.sqrt(error_variance / (1 + error_variance)) / _SURE))


def _holds_only_noise(share: float, error: float) -> bool:
    """Whether pilots that reach this share of what was expected show that nobody sent.

    They must be both close to nothing and far from the expected, given their standard `error`.
    """
    return share <= min(_SURE * error, 1 - _SURE * error)


def measure_each(
    belief: Belief, senders: Array, pilots: Array, noise: float
) -> tuple[Belief, Array]:
    """Measure the gain of each point sample's sender from its own pilots.

    Returns the new belief, and a mask of the slots whose sender was heard.
    """
    transmit, nodes = belief.transmit, belief.transmit.weights.nodes
    energy = np.where(transmit.column_energy > 0, transmit.column_energy, 1.0)
    sent = np.sqrt(transmit.mean_square) * belief.pilot_clip
    by_slot = pilots.reshape(len(senders), -1).mean(axis=1)
    measured = pilot_weights(transmit.weights, 1).backward(by_slot) / energy / sent
    count = len(pilots) // len(senders)
    error_variance = noise / (count * energy * sent**2)
    spread = np.maximum(belief.carrier_power - belief.carrier**2, 0.0)
    trust = np.divide(
        spread, spread + error_variance, out=np.ones(nodes), where=spread + error_variance > 0
    )
    carrier = belief.carrier + trust * (measured - belief.carrier)
    # A sender is heard if its pilots reach half the expected gain, or four standard errors.
    threshold = np.minimum(belief.carrier / 2, _SURE * np.sqrt(error_variance))
    heard = (measured > threshold) & (carrier > 0)
    # Faint pilots are sometimes outdone by noise, so all of them together must show a sender too.
    polled = np.unique(senders)
    largest = math.sqrt(_SURE**2 + 2 * math.log(len(polled)))  # as rare among so many pilots
    if noise and np.all(measured[polled] <= largest * error_variance[polled] ** 0.5):
        precision = 1 / error_variance[polled]
        expected = np.broadcast_to(belief.presence * belief.carrier, nodes)[polled]
        total = max(float(precision @ expected**2), 1e-300)
        heard &= not _holds_only_noise(precision * expected @ measured[polled] / total, total**-0.5)
    carrier = np.where(heard & (transmit.active_slots > 0), carrier, belief.carrier)
    known = replace(
        belief, presence=1.0, carrier=carrier, carrier_power=carrier**2 + trust * error_variance
    )
    return known, heard[senders]
