"""How much each slot is worth, for decoders that would otherwise take all slots alike.

The receiver divides every slot by its gain. Where that gain has all but vanished, as it does when
the nodes' phases drift apart, what is left is greatly magnified noise.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.observation import Observation

# A slot is dropped only if it is this many times noisier than the best one, so that a round that is
# noisy throughout keeps its slots. The scorecard is level from 2 to 8.
_DROWNED = 4.0
# The share of a slot's signal that a decoder is expected to leave unexplained. Noise below this
# hardly lowers a slot's weight. The scorecard is level from 0.05 to 0.2.
_UNEXPLAINED = 0.1


def squared_lengths(rows: Projection) -> Array:
    """Each row's sum of squared weights. It is 0 for a slot in which no node is heard."""
    return np.broadcast_to(rows.row_variance(np.ones(rows.nodes)), rows.slots)


def expected_power(observation: Observation) -> Array:
    """The power that each slot would get from independent readings of the field's size.

    The size is the declared mean square or, where there is none, what the quietest slots show.
    """
    projections = observation.projections
    if observation.mean_square is not None:
        return np.broadcast_to(projections.row_variance(observation.mean_square), projections.slots)
    energies = squared_lengths(projections)
    if not (sending := energies > 0).any():
        return energies
    noise = (observation.noise.by_slot / np.where(sending, energies, 1.0))[sending]
    sizes = observation.centered[sending] ** 2 / energies[sending]
    return energies * np.median(sizes[noise <= _DROWNED * noise.min()])


def noise_to_signal(observation: Observation) -> Array:
    """Each slot's own noise over its expected power. It is infinite for a slot with no sender."""
    if not np.any(observation.noise.by_slot):
        return np.zeros(observation.projections.slots)
    power = expected_power(observation)
    noise = np.broadcast_to(observation.noise.by_slot, len(power))
    return np.divide(noise, power, out=np.where(noise > 0, np.inf, 0.0), where=power > 0)


def audible(observation: Observation) -> Array:
    """A mask of all slots but those that hold more noise than signal, and far more than others."""
    ratios, rows = noise_to_signal(observation), observation.projections
    kept = ratios <= max(1.0, _DROWNED * ratios.min(initial=np.inf))
    if rows.basis_functions is not None:
        # The first j functions can share the whole field's energy, which is far more than they
        # would get from independent readings.
        kept |= ratios * (rows.basis_functions.indices + 1) <= rows.nodes
    return kept


def gain_has_vanished(observation: Observation) -> bool:
    """Whether some slots have drowned, or the nodes' errors exceed the field's declared size."""
    sizes = observation.mean_square
    drowned_nodes = sizes is not None and np.mean(observation.noise.by_node) > sizes.mean()
    return bool(drowned_nodes or not audible(observation).all())


def slot_weights(observation: Observation) -> Array:
    """Factors for the slots that make their errors about equally large. The best slot gets 1."""
    noise = np.broadcast_to(observation.noise.by_slot, observation.projections.slots)
    if not len(noise) or noise.min() == noise.max():
        return np.ones(len(noise))
    errors = noise + _UNEXPLAINED * expected_power(observation).mean()
    return np.sqrt(np.divide(errors.min(), errors, out=np.ones(len(noise)), where=errors > 0))
