"""The transmit gain that makes a round's weights meet the power budget."""

import math
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.dense import Dense
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.setup import Setup


class TransmitGain:
    """α² = total power / mean_j Σ_i w_ij²·D_i·boost_i, from what is known before the round."""

    def __init__(self, setup: Setup, weights: Projection) -> None:
        self.weights = weights
        self.column_energy = weights.column_energy()
        self.column_peak = weights.column_peak()
        self.mean_square = setup.reading_mean_square
        self.demand = self.column_energy * self.mean_square
        boost = setup.expected_boost
        cost = self.demand @ boost if np.ndim(boost) else self.demand.sum() * boost
        if not 0 < cost < math.inf:
            raise InputError(
                "the weights cannot be scaled to the power budget: they must be finite and not all "
                "zero, and so must field.rms"
            )
        self.gain = math.sqrt(setup.total_power * weights.slots / cost)  # α, √W a field unit

    @cached_property
    def active_slots(self) -> Array:
        return self.weights.active_slots()

    def average(self, values: Array | float) -> float:
        """Over the nodes, by their share of the received power."""
        return float(self.demand @ values / self.demand.sum() if np.ndim(values) else values)

    def slot_variance(self, variance: Array) -> Array | float:
        """Σ_i w_ij²·variance_i; the mean over slots where the weights are not held in full."""
        if isinstance(self.weights, Points):
            return variance[self.weights.indices]
        if isinstance(self.weights, Dense):
            return np.einsum("ji,ji,i->j", self.weights.matrix, self.weights.matrix, variance)
        return float(self.column_energy @ variance) / self.weights.slots
