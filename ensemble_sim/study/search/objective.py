"""The column that a design should be best in, and what is known of it before any trial."""

import bisect
import math
from dataclasses import dataclass

import numpy as np

from ensemble_sim.model.metric import Metric
from ensemble_sim.study.search.crossing import Probe
from ensemble_sim.study.search.probing import TrialFailedError, hoped_for

# Sums over all nodes, so that more nodes cost more however little they radiate.
_TOTALS = ("energy", "energy_per_round")
# More slots make these no better, at a power that is fixed or negligible.
_GROW_WITH_SLOTS = (
    *(*_TOTALS, "worst_node_energy", "projected_lifetime"),
    *("latency", "channel_uses", "nodes", "slots"),
)
# For an analog scheme, more power makes these no better.
GROW_WITH_POWER = (
    *(*_GROW_WITH_SLOTS, "radiated_energy", "amplifier_energy"),
    *("radiated_power", "peak_node_power", "realized_peak_power"),
)


@dataclass(frozen=True)
class DesignObjective:
    """A cost is the column's value, with the sign that makes less better."""

    metric: Metric

    @property
    def grows_with_slots(self) -> bool:
        return self.metric.name in _GROW_WITH_SLOTS

    @property
    def grows_with_power(self) -> bool:
        return self.metric.name in GROW_WITH_POWER

    def cost(self, probe: Probe, all_trials: int = 0) -> float:
        """The probe's mean or, with `all_trials`, the least that the mean of those may well be."""
        values = probe.measured.trials[self.metric.name]
        if np.isnan(values).all():
            raise TrialFailedError(
                f'search.objective: no trial has a "{self.metric.name}"; some columns need several '
                "rounds, or another kind of scheme"
            )
        return hoped_for(self.metric.loss(values), all_trials)

    def cost_of_density(self, probe: Probe) -> float:
        """The part of the cost that a denser network has too: what its circuits draw."""
        trials = probe.measured.trials
        if self.metric.name in _TOTALS and (energy := trials["energy"].sum()):
            return self.cost(probe) * (1 - trials["amplifier_energy"].sum() / energy)
        return self.cost(probe) if self.metric.name == "nodes" else -math.inf


def between(budget: float, budgets: list[float], costs: list[float]) -> float:
    """The cost at a budget, on the straight line through those at the two nearest budgets.

    An energy is exactly such a line. A cost that is negative, as a lifetime's is, has one for its
    reciprocal.
    """
    upper = min(max(bisect.bisect_left(budgets, budget), 1), len(budgets) - 1)
    left, right, first, second = budgets[upper - 1], budgets[upper], costs[upper - 1], costs[upper]
    if left == right or not math.isfinite(budget + first + second):
        return second if math.isfinite(budget) else math.inf
    share = (budget - left) / (right - left)
    if max(first, second) < 0:
        return 1 / ((1 - share) / first + share / second)
    return (1 - share) * first + share * second
