"""How strongly the nodes send in a burst: the common gain α, and any gain of a node's own.

Under channel inversion every node arrives with the same α, which is set by the power budget:

    α² = total power / mean_j Σ_i w_ji²·D_i·boost_i

D_i is node i's mean square about its offset, and boost_i is the power that it radiates for each
watt that arrives. The measured gain takes D_i from the true field, as a slow power control loop
would. The declared gain takes it from the side information, and is right only as far as that is.
Where nodes have limits of their own, α is lowered until every node is within its limit.

Under any other power control a policy picks each node's power, and α is the receiver's best scale.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.operators.scaled_columns import scaled_columns
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.radio.control import Uplink, powers_under


class Load(NamedTuple):
    """What the nodes have to send. Only α, and not this, may reach the receiver.

    `mean_square` is D_i, in the field's units squared. `is_public` says that D_i reveals nothing of
    this trial's field. For random weights, `mean_column_energy` is each node's Σ_j w_ji², averaged
    over the seeds.
    """

    mean_square: Array
    is_public: bool
    mean_column_energy: Array | None = None


@dataclass(frozen=True, eq=False)
class TransmitGain:
    """What the nodes and the fusion center both know of a burst before it is sent.

    The burst arrives as `gain` × `weights`, where `gain` is α, in √W for each unit of the field.
    `weights` includes `node_gains`, which is None where all nodes arrive alike. `mean_square` is
    the declared D_i, scaled by the one factor that α reveals, so that the receiver expects as much
    power as is really sent. `loss` is each node's power loss, as far as the receiver knows it.
    """

    weights: Projection
    gain: float
    mean_square: Array
    loss: Array | float
    node_gains: Array | None = None

    @cached_property
    def column_energy(self) -> Array:
        return self.weights.column_energy()

    @cached_property
    def column_peak(self) -> Array:
        return self.weights.column_peak()

    @cached_property
    def active_slots(self) -> Array:
        return self.weights.active_slots()

    @cached_property
    def demand(self) -> Array:
        """Each node's share of the received energy, up to a common factor of α²."""
        return self.column_energy * self.mean_square

    def average(self, values: Array | float) -> float:
        """The mean of one value a node, in which each counts by its share of the received power."""
        return float(self.demand @ values / self.demand.sum() if np.ndim(values) else values)


def inverting(
    knowledge: Knowledge, weights: Projection, load: Load, last_gain: float | None = None
) -> TransmitGain:
    """The gain that meets the budget. With nothing to send, it is the last or the declared one."""
    declared, boost = knowledge.reading_mean_square, knowledge.expected_boost
    energy = _column_energy(weights, declared)
    budget = knowledge.total_power * weights.slots
    gain = last_gain or math.sqrt(budget / _radiated(energy, declared, boost))
    energy = energy if load.mean_column_energy is None else load.mean_column_energy
    if knowledge.power.gain == "declared":
        gain = math.sqrt(budget / _radiated(weights.column_energy(), declared, boost))
    elif cost := _radiated(energy, load.mean_square, boost):
        gain = math.sqrt(budget / cost)
        declared = declared * (
            cost / _radiated(energy, declared * knowledge.expected_presence, boost)
        )
    if knowledge.deployment.power is not None:
        mean_power = gain**2 * energy * load.mean_square * boost / weights.slots
        gain /= math.sqrt(max(np.max(mean_power / knowledge.deployment.each("power", math.inf)), 1))
    return TransmitGain(weights, gain, declared, knowledge.path_loss)


def controlled(
    knowledge: Knowledge, weights: Projection, load: Load, channel_gains: Array
) -> TransmitGain:
    """The gains that the power control policy gives, from the estimated complex channel gains."""
    declared = knowledge.reading_mean_square
    energy = _column_energy(weights, declared)
    # A gain that followed each node's true mean square would tell the decoder a fixed field. So the
    # declared ones are scaled by a single factor, which keeps every node within its limit.
    sizes = load.mean_square
    if not (load.is_public and sizes.all()):
        sizes = declared * (np.max((sizes / declared)[energy > 0]) or 1.0)
    mean_energy = energy if load.mean_column_energy is None else load.mean_column_energy
    demand = mean_energy / weights.slots * sizes
    uplink = Uplink(channel_gains, knowledge.power_limits, demand, knowledge.channel.noise_power)
    control = knowledge.power.control
    # A lone sender need not arrive as strongly as any other, so its best power is its limit.
    lone = control == "optimal" and weights.sampled_nodes is not None
    powers = powers_under("full" if lone else control, uplink)
    if math.isinf(gain := uplink.scale(powers)):
        raise InputError("control gave every node the power 0, so nothing would be sent")
    amplitudes = np.abs(channel_gains) * np.sqrt(powers) / gain
    node_gains = np.divide(amplitudes, np.sqrt(demand), out=np.zeros(len(demand)), where=demand > 0)
    loss = np.abs(channel_gains) ** -2
    return TransmitGain(scaled_columns(weights, node_gains), gain, sizes, loss, node_gains)


def _column_energy(weights: Projection, declared: Array) -> Array:
    energy = weights.column_energy()
    if not 0 < energy @ declared < math.inf:
        raise InputError(
            "the weights cannot be scaled to the power budget: they must be finite and not all "
            "zero, and so must field.rms"
        )
    return energy


def _radiated(column_energy: Array, mean_square: Array, boost: Array | float) -> float:
    """The expected energy of a whole burst at a gain of 1."""
    if np.ndim(boost):
        return float(column_energy * mean_square @ boost)
    return float(column_energy @ mean_square * boost)
