"""Telling from the samples alone which of the nodes stayed silent."""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.belief import Belief
from ensemble_sim.model.noise import Variance
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.separation import with_senders_separated


def detect_silence(
    belief: Belief, points: Projection, samples: Array, noise: Variance
) -> tuple[Belief, Array | None]:
    """Find the point samples that more likely hold only noise than a reading, without pilots.

    Returns the new belief, and a mask of the slots that hold a reading. If far more slots are quiet
    than silent nodes could explain, the field itself lies at its offset, as a sparse field does. A
    quiet slot is then a valid reading, and the mask is None.
    """
    transmit, nodes, senders = belief.transmit, points.nodes, points.sampled_nodes
    assert senders is not None
    presence = np.clip(np.broadcast_to(belief.presence, nodes)[senders], 1e-300, 1.0)
    node_power = belief.carrier_power * belief.clip_power * transmit.mean_square
    signal = points.row_variance(node_power)
    floor = np.maximum(noise, 1e-24 * signal)
    with np.errstate(divide="ignore"):
        log_odds = np.log((1 - presence) / presence) + np.log1p(signal / floor) / 2
    log_odds -= samples**2 / 2 * (1 / floor - 1 / (floor + signal))
    heard = log_odds < 0
    expected = float(np.sum(1 - presence))
    # The margin is wide, so that chance alone does not make a dense field look sparse.
    if np.count_nonzero(~heard) > 2 * expected + 4 * math.sqrt(expected) + 1:
        return belief, None
    posterior = np.ones(nodes)
    posterior[senders[heard]] = 1 / (1 + np.exp(log_odds[heard]))
    return replace(belief, presence=posterior), heard


def detect_silent_senders(belief: Belief, seen: Observation) -> tuple[Belief, Array]:
    """The same for nodes that share slots, if they are few enough for the antennas to separate.

    Returns the new belief, and a mask of the nodes that seem silent.
    """
    apart, silent = with_senders_separated(seen), np.zeros(seen.projections.nodes, bool)
    if (senders := apart.projections.sampled_nodes) is None:
        return belief, silent
    belief, heard = detect_silence(belief, apart.projections, apart.centered, apart.noise.by_slot)
    if heard is not None:
        silent[np.setdiff1d(senders, senders[heard])] = True
    return belief, silent
