"""The transmit gain that makes a round's weights meet the power budget."""

import math
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.knowledge import Knowledge


class TransmitGain:
    """α² = total power / mean_j Σ_i w_ij²·D_i·boost_i, from what is known before the round."""

    def __init__(self, knowledge: Knowledge, weights: Projection) -> None:
        self.weights = weights
        self.column_energy = weights.column_energy()
        self.column_peak = weights.column_peak()
        self.mean_square = knowledge.reading_mean_square
        self.demand = self.column_energy * self.mean_square
        boost = knowledge.expected_boost
        cost = self.demand @ boost if np.ndim(boost) else self.demand.sum() * boost
        if not 0 < cost < math.inf:
            raise InputError(
                "the weights cannot be scaled to the power budget: they must be finite and not all "
                "zero, and so must field.rms"
            )
        self.gain = math.sqrt(knowledge.total_power * weights.slots / cost)  # α, √W a field unit

    @cached_property
    def active_slots(self) -> Array:
        return self.weights.active_slots()

    def average(self, values: Array | float) -> float:
        """Over the nodes, by their share of the received power."""
        return float(self.demand @ values / self.demand.sum() if np.ndim(values) else values)
