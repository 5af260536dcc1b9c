"""How strongly the nodes send in a burst: the common gain α, and any gain of a node's own.

Under channel inversion every node arrives with the same α, which is set by the power budget:

    α² = total power / (factor · mean_j Σ_i w_ji²·D_i·boost_i)

D_i is node i's declared mean square about its offset, and boost_i is the power that it radiates for
each watt that arrives. Under any other power control a policy picks each node's power, and α is the
receiver's best scale.

The receiver knows α exactly, so whatever α depends on reaches it outside the channel. All of the
above is known to it already, except the factor that makes up for a wrong D_i. That is therefore the
same in every round.
"""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.protocols import Plan
from ensemble_sim.radio.power import Calibration, Factor

MOST_DRAWS = 1000  # rounds that a factor is averaged over, which leaves an error of 1% to 3%


@dataclass(frozen=True, eq=False)
class TransmitGain:
    """What the nodes and the fusion center both know of a burst before it is sent.

    The burst arrives as `gain` × `weights`, where `gain` is α, in √W for each unit of the field.
    `symbols` are the same weights by slot, which differs under quadrature. Both include
    `node_gains`, which is None where all nodes arrive alike. `mean_square` is the declared D_i,
    scaled by the factor, so that the receiver expects as much power as is really sent. `loss` is
    each node's power loss, as far as the receiver knows it.
    """

    weights: Projection
    symbols: Projection
    gain: float
    mean_square: Array
    loss: Array | float
    node_gains: Array | None = None

    @cached_property
    def column_energy(self) -> Array:
        return self.weights.column_energy()

    @cached_property
    def column_peak(self) -> Array:
        return self.symbols.column_peak()

    @cached_property
    def active_slots(self) -> Array:
        return self.symbols.active_slots()

    @cached_property
    def demand(self) -> Array:
        """Each node's share of the received energy, up to a common factor of α²."""
        return self.column_energy * self.mean_square

    def amplitudes(self, values: Any) -> Any:
        """The √W with which nodes that hold these values aim to arrive, at a weight of 1."""
        return self.gain * (values if self.node_gains is None else values * self.node_gains)

    def average(self, values: Array | float) -> float:
        """The mean of one value a node, in which each counts by its share of the received power."""
        return float(self.demand @ values / self.demand.sum() if np.ndim(values) else values)


def inverting(
    knowledge: Knowledge, weights: Projection, energy: Array, factor: Factor
) -> TransmitGain:
    """The gain that meets the budget. `energy` is each node's Σ_j w_ji², or its mean over seeds."""
    declared, presence = knowledge.reading_mean_square, knowledge.expected_presence
    cost, level = burst_cost(knowledge, energy, declared), factor.level
    symbols = knowledge.symbols(weights)
    gain = math.sqrt(knowledge.total_power * symbols.slots / (cost * factor.backoff))
    if np.any(presence != 1) and knowledge.power.gain == "measured":
        level *= cost / burst_cost(knowledge, energy, declared * presence)  # gaps send nothing
    return TransmitGain(weights, symbols, gain, declared * level, knowledge.path_loss)


def unit_loads(knowledge: Knowledge, energy: Array) -> Array:
    """Each node's load at a factor of 1, for each unit of the mean square that it really sends.

    A load is the node's share of the budget or, under a policy, of the power that it was given.
    """
    declared = knowledge.reading_mean_square
    cost = burst_cost(knowledge, energy, declared)
    return (
        energy * (knowledge.expected_boost / cost) if knowledge.inverts else (energy > 0) / declared
    )


def level_of(knowledge: Knowledge, loads: Array) -> float:
    """How many times too much power these loads take: in all, or at the node that takes most."""
    return float(loads.sum() if knowledge.inverts else loads.max())


def factor_for(knowledge: Knowledge, loads: Array, unit: Array) -> Factor:
    """The factor that brings these mean loads within the budget and every node's own limit.

    `unit` is the mean of `unit_loads` over the same rounds.
    """
    backoff = level = level_of(knowledge, loads) or 1.0  # with nothing to send, as declared
    if not knowledge.inverts and loads.any():  # most nodes send less than the one that takes most
        level = float(loads.sum() / (unit @ knowledge.reading_mean_square))
    elif knowledge.inverts and knowledge.deployment.power is not None:
        limits = knowledge.deployment.each("power", math.inf)
        backoff = max(level, knowledge.total_power * float(np.max(loads / limits)))
    return Factor(level, backoff)


def calibration_for(world: World, plan: Plan, rounds: int) -> Calibration:
    """The factors of a trial: by a formula if there is one, and otherwise from separate draws."""
    knowledge, true = world.knowledge, world.true_mean_square
    has_formula = plan.weights is not None and plan.mean_column_energy is not None
    if knowledge.calibrate and knowledge.sync != "ideal" and not has_formula:
        return knowledge.calibrate()  # whatever the gain, the pilots depend on who sends, and when
    if knowledge.power.gain == "declared":
        return Calibration()
    if plan.weights is None:
        return knowledge.calibrate() if knowledge.calibrate else Calibration()
    if plan.mean_column_energy is not None:
        loads = unit_loads(knowledge, plan.mean_column_energy)
    elif knowledge.calibrate:
        ratios = true / knowledge.reading_mean_square
        if np.ptp(ratios) > 1e-12 * ratios[0] or knowledge.deployment.power is not None:
            return knowledge.calibrate()
        level = float(ratios[0]) or 1.0  # it is the same whichever nodes the weights pick
        return Calibration([Factor(level, level)])
    else:
        # A built-in scheme's seed changes only the signs, unless its plan has the mean energy.
        count = 1 if plan.follows_seed else min(math.ceil(rounds / knowledge.every), MOST_DRAWS)
        cycle = Counter(plan.weights(0, index) for index in range(count))
        each = (
            unit_loads(knowledge.about(w), w.column_energy()) * (n / count)
            for w, n in cycle.items()
        )
        loads = sum(each, next(each))
    return Calibration([factor_for(knowledge, loads * true, loads)])


def burst_cost(knowledge: Knowledge, energy: Array, mean_square: Array) -> float:
    """The expected energy of a whole burst at a gain of 1, if every node inverts its channel."""
    boost = knowledge.expected_boost if knowledge.inverts else 1.0
    cost = float(energy * mean_square @ boost if np.ndim(boost) else energy @ mean_square * boost)
    if not 0 < cost < math.inf:
        raise InputError(
            "the weights cannot be scaled to the power budget: they must be finite and not all "
            "zero, and so must field.rms"
        )
    return cost
