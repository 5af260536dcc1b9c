"""How much each slot is worth, for decoders that would otherwise take all slots alike.

The receiver divides every slot by its gain. Where that gain has all but vanished, as it does when
the nodes' phases drift apart, what is left is greatly magnified noise.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation

# A slot is dropped only if it is this many times noisier than the best one. A lower value would
# drop slots of a round that is noisy throughout, and a higher one would let more noise through.
_DROWNED = 4.0
# The share of a slot's signal that a decoder is expected to leave unexplained. Noise below this
# hardly lowers a slot's weight. A lower value leans harder on the few quietest slots.
_UNEXPLAINED = 0.1


def expected_power(observation: Observation) -> Array:
    """The power that each slot would get from independent readings of the field's size.

    The size is the declared mean square or, where there is none, what the quietest slots show.
    """
    projections = observation.projections
    if observation.mean_square is not None:
        return np.broadcast_to(projections.row_variance(observation.mean_square), projections.slots)
    energies = np.broadcast_to(
        projections.row_variance(np.ones(projections.nodes)), projections.slots
    )
    if not (sending := energies > 0).any():
        return energies
    noise = (observation.noise.by_slot / np.where(sending, energies, 1.0))[sending]
    sizes = observation.centered[sending] ** 2 / energies[sending]
    return energies * np.median(sizes[noise <= _DROWNED * noise.min()])


def noise_to_signal(observation: Observation) -> Array:
    """Each slot's own noise over its expected power. It is infinite for a slot with no sender."""
    power = expected_power(observation)
    noise = np.broadcast_to(observation.noise.by_slot, len(power))
    return np.divide(noise, power, out=np.where(noise > 0, np.inf, 0.0), where=power > 0)


def audible(observation: Observation) -> Array:
    """A mask of all slots but those that hold more noise than signal, and far more than others."""
    ratios = noise_to_signal(observation)
    return ratios <= max(1.0, _DROWNED * ratios.min(initial=np.inf))


def slot_weights(observation: Observation) -> Array:
    """Factors for the slots that make their errors about equally large. The best slot gets 1."""
    noise = np.broadcast_to(observation.noise.by_slot, observation.projections.slots)
    if not len(noise) or noise.min() == noise.max():
        return np.ones(len(noise))
    errors = noise + _UNEXPLAINED * expected_power(observation).mean()
    return np.sqrt(np.divide(errors.min(), errors, out=np.ones(len(noise)), where=errors > 0))
