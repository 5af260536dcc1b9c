"""Known symbols, sent before the burst at its mean power, from which the gain is measured."""

import numpy as np

from ensemble_sim.core.operators.points import ScaledPoints
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.core.operators.spliced import Spliced


def pilot_weights(weights: Projection, pilot_slots: int) -> Projection:
    """Senders of a sum send their pilots together, and a lone sender sends its own.

    In place of a reading, a node sends its declared RMS.
    """
    if isinstance(weights, Spliced):
        return Spliced([pilot_weights(part, pilot_slots) for part in weights.parts], weights.choice)
    if weights.sampled_nodes is not None:
        sizes = np.abs(np.broadcast_to(weights.sample_scales, weights.slots))
        senders = np.repeat(weights.sampled_nodes, pilot_slots)
        return ScaledPoints(senders, weights.nodes, np.repeat(sizes, pilot_slots))
    rms_weights = np.sqrt(weights.column_energy() / weights.slots)
    return Dense(np.broadcast_to(rms_weights, (pilot_slots, weights.nodes)))
