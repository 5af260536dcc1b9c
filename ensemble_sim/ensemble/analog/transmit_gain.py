"""The transmit gain α, which makes a burst radiate the power budget.

    α² = total power / mean_j Σ_i w_ji²·D_i·boost_i

D_i is node i's mean square about its offset, and boost_i is the power that it radiates for each
watt that arrives. The measured gain takes D_i from the true field, as a slow power control loop
would. The declared gain takes it from the side information, and is right only as far as that is.

Nodes may have limits of their own on their mean power. Channel inversion needs them all to arrive
with the same α, so α is then lowered until every node is within its limit.
"""

import math
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.knowledge import Knowledge


class TransmitGain:
    """What the nodes and the fusion center both know of a burst before it is sent.

    It is built from the D_i that `power.gain` asks for, and keeps only α: `gain`, in √W for each
    unit of the field. The attribute `mean_square` is the declared D_i, scaled by the one factor
    that α reveals, so that the receiver expects as much power as is really sent. For random
    weights, `mean_column_energy` is each node's Σ_j w_ji², averaged over the seeds.
    """

    def __init__(
        self,
        knowledge: Knowledge,
        weights: Projection,
        mean_square: Array,
        mean_column_energy: Array | None,
    ) -> None:
        self.weights = weights
        self.column_energy = weights.column_energy()
        self.column_peak = weights.column_peak()
        self.mean_square = knowledge.reading_mean_square
        boost = knowledge.expected_boost
        cost = _radiated(self.column_energy, self.mean_square, boost)
        if not 0 < cost < math.inf:
            raise InputError(
                "the weights cannot be scaled to the power budget: they must be finite and not all "
                "zero, and so must field.rms"
            )
        energy = self.column_energy if mean_column_energy is None else mean_column_energy
        measured = knowledge.power.gain == "measured"
        # Where the nodes have nothing to send, no gain meets the budget, and any will do.
        if measured and (true_cost := _radiated(energy, mean_square, boost)):
            expected = self.mean_square * knowledge.expected_presence
            factor = true_cost / _radiated(energy, expected, boost)
            cost, self.mean_square = true_cost, factor * self.mean_square
        self.gain = math.sqrt(knowledge.total_power * weights.slots / cost)
        if knowledge.deployment.power is not None:
            mean_power = self.gain**2 * energy * mean_square * boost / weights.slots
            excess = np.max(mean_power / knowledge.deployment.each("power", math.inf))
            self.gain /= math.sqrt(max(excess, 1.0))

    @cached_property
    def demand(self) -> Array:
        """Each node's share of the received energy, up to a common factor of α²."""
        return self.column_energy * self.mean_square

    @cached_property
    def active_slots(self) -> Array:
        return self.weights.active_slots()

    def average(self, values: Array | float) -> float:
        """The mean of one value a node, in which each counts by its share of the received power."""
        return float(self.demand @ values / self.demand.sum() if np.ndim(values) else values)


def _radiated(column_energy: Array, mean_square: Array, boost: Array | float) -> float:
    """The expected energy of a whole burst at a gain of 1."""
    if np.ndim(boost):
        return float(column_energy * mean_square @ boost)
    return float(column_energy @ mean_square * boost)
