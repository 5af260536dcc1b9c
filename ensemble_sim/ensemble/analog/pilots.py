"""Pilots: known symbols from which the receiver measures the nodes' gains.

They are sent before the burst, at the burst's mean power.
"""

import numpy as np

from ensemble_sim.core.operators.points import ScaledPoints
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.core.operators.spliced import Spliced


def pilot_weights(weights: Projection, pilot_slots: int) -> Projection:
    """The weights of the pilot slots. In place of a reading, a node sends its declared RMS.

    Nodes that send sums also send their pilots together. Each point sample gets pilots of its own.
    """
    if isinstance(weights, Spliced):
        return Spliced([pilot_weights(part, pilot_slots) for part in weights.parts], weights.choice)
    if weights.sampled_nodes is not None:
        sizes = np.abs(np.broadcast_to(weights.sample_scales, weights.slots))
        senders = np.repeat(weights.sampled_nodes, pilot_slots)
        return ScaledPoints(senders, weights.nodes, np.repeat(sizes, pilot_slots))
    rms_weights = np.sqrt(weights.column_energy() / weights.slots)
    return Dense(np.broadcast_to(rms_weights, (pilot_slots, weights.nodes)))
