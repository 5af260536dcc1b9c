"""One number of nodes and slots, and what a search has learned of its cost so far.

A candidate starts with a few trials, and doubles them each time it is refined. Until it has them
all, its error and its cost get the benefit of the doubt, so its `bound` is the least that it may
yet turn out to cost.
"""

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.study.cases import Case
from ensemble_sim.study.results.designs import TIE
from ensemble_sim.study.results.goals import first_crossing
from ensemble_sim.study.search.crossing import Probe
from ensemble_sim.study.search.ladder import DECIBELS_A_RUNG, Ladder
from ensemble_sim.study.search.objective import GROW_WITH_POWER, DesignObjective, between
from ensemble_sim.study.search.probing import Prober, Steps, hoped_for
from ensemble_sim.study.search.seeker import QUIET, Seeker
from ensemble_sim.study.storage.store import Store

FIRST_TRIALS = 4  # with fewer, their spread says too little of what the others will show
_LONGEST_STEP = 5  # rungs, or 10 dB; a longer step could pass over a dip in the error


@dataclass
class DesignProblem:
    """What all the candidates of one scheme share. `trials` is the most that any gets."""

    case: Case
    store: Store
    objective: DesignObjective
    powers: Ladder | None  # None if the power is not varied
    trials: int


class Candidate(ABC):
    """Costs are signed so that less is better.

    Attributes
    ----------
    status
        "skipped" until it is "estimated", "out of reach", "refused: …" or "failed: …".
    trials, budget, cost
        The latest estimate: its number of trials, its `power.total` in watts, and its cost.
    bound
        The least that it may cost.
    floor, density_floor
        The least that a design may cost which has more slots, or more nodes.
    closest
        The probe with the least error, for a candidate that is out of reach.
    """

    def __init__(
        self, problem: DesignProblem, nodes: int, slots: int, changes: dict[str, int]
    ) -> None:
        self.problem, self.nodes, self.slots, self.changes = problem, nodes, slots, changes
        self.status, self.trials, self.budget, self.cost = "skipped", 0, math.nan, math.inf
        self.bound = self.floor = self.density_floor = -math.inf
        self.closest: Probe | None = None
        self.rung = problem.powers.start if problem.powers else 0  # where to look first
        self.is_tried = False

    @property
    def miss(self) -> float:
        """The least error of a candidate that is out of reach. One that cannot run has +∞, and
        one that may yet meet the target −∞."""
        if self.closest:
            return _mean_error(self.closest)
        return math.inf if self.bound == math.inf else -math.inf

    @abstractmethod
    def start_near(self, other: "Candidate") -> None:
        """Look first at the budget that another's estimate suggests."""

    def refine(self) -> Steps[None]:
        """Learn more: first whether the target is within reach, and then from twice the trials."""
        problem = self.problem
        doubled = max(2 * self.trials, FIRST_TRIALS)
        # A step that leaves only a few trials for the next one is not worth taking.
        trials = doubled if 1.5 * doubled <= problem.trials else problem.trials
        try:
            yield from self._refine(self._prober(), trials)
        finally:
            self.is_tried = True

    def _prober(self) -> Prober:
        problem = self.problem
        return Prober(problem.case.varied(self.changes), problem.store, problem.trials)

    def rule_out(self, status: str, probes: Iterable[Probe] = ()) -> None:
        self.status, self.bound, self.cost = status, math.inf, math.inf
        self.closest = min(probes, key=_mean_error, default=None)

    @abstractmethod
    def _refine(self, prober: Prober, trials: int) -> Steps[None]: ...

    def _estimate(self, trials: int, budget: float, cost: float, bound: float) -> None:
        self.status, self.trials = "estimated", trials
        self.budget, self.cost, self.bound = budget, cost, bound

    def _note_floors(self, probe: Probe) -> None:
        objective = self.problem.objective
        self.density_floor = objective.cost_of_density(probe)
        # With more slots, fewer nodes may share one, and so have to pay for aligning.
        aligns = not np.isnan(probe.measured.trials["coherence_time"]).all()
        if objective.grows_with_slots and not aligns:
            self.floor = objective.cost(probe, self.problem.trials)


def without_noise(powers: Ladder) -> dict[str, float]:
    """The keys for no noise and almost no power, at which both error and cost are least."""
    return QUIET | powers.changes(powers.values[0])


def _mean_error(probe: Probe) -> float:
    """The error without the benefit of any doubt."""
    return hoped_for(probe.errors, 0)


class BestPower(Candidate):
    """The budget with the least cost, among those that meet the target.

    That is not the least budget for a digital link, whose packets get slower as its limit falls.
    With no ladder of powers, there is just the scenario's own.
    """

    @property
    def _target_is_a_cost(self) -> bool:
        search = self.problem.case.scenario.search
        return bool(search and search.metric in GROW_WITH_POWER)

    def start_near(self, other: Candidate) -> None:
        # Another may have met a cost only by falling silent, and from there no step looks better.
        if not self._target_is_a_cost:
            self.rung = other.rung

    def _refine(self, prober: Prober, trials: int) -> Steps[None]:
        case, powers, objective = prober.case, self.problem.powers, self.problem.objective
        top, probes = len(powers.values) - 1 if powers else 0, {}

        def at(rung: int) -> Steps[Probe]:
            if rung not in probes:
                watts, changes = case.scenario.power.total_watts(case.outline.nodes), {}
                if powers:
                    changes = powers.changes(watts := powers.values[rung])
                probes[rung] = yield from prober.probe(watts, changes, trials)
            return probes[rung]

        best = yield from at(self.rung)
        self.density_floor = objective.cost_of_density(best)
        # Packets can only gain from a higher limit, but an analog signal may clip.
        step = top if case.scenario.schemes[case.scheme].sends == "packets" else _LONGEST_STEP
        if self._target_is_a_cost:
            step = -_LONGEST_STEP
        while not prober.meets(best) and self.rung != (rung := min(max(self.rung + step, 0), top)):
            self.rung, best = rung, (yield from at(rung))
        if not prober.meets(best):
            return self.rule_out("out of reach", probes.values())
        # The cost has plateaus, so the first look reaches further.
        steps, has_moved = (-1, 1) if self.trials else (-4, 4, -2, 2, -1, 1), True
        while has_moved:
            has_moved = False
            for step in steps:
                probe = yield from at(rung := min(max(self.rung + step, 0), top))
                cost = objective.cost(best)
                if prober.meets(probe) and objective.cost(probe) < cost - TIE / 2 * abs(cost):
                    self.rung, best, has_moved = rung, probe, True
        self._note_floors(best)
        bound = objective.cost(best, self.problem.trials)
        return self._estimate(trials, best.value, objective.cost(best), bound)


class LeastPower(Candidate):
    """The least budget that meets the target, as the search for power finds it."""

    def start_near(self, other: Candidate) -> None:
        """Start with the same radiated energy."""
        shift = round(10 * math.log10(other.slots / self.slots) / DECIBELS_A_RUNG)
        self.rung = min(max(other.rung + shift, 0), len(self._powers.values) - 1)

    @property
    def _powers(self) -> Ladder:
        assert self.problem.powers
        return self.problem.powers

    def _refine(self, prober: Prober, trials: int) -> Steps[None]:
        powers, objective = self._powers, self.problem.objective
        noiseless = yield from prober.probe(math.inf, without_noise(powers), trials)
        self._note_floors(noiseless)
        if not prober.meets(noiseless):
            return self.rule_out("out of reach", [noiseless])
        if not self.is_tried:
            self.bound = self.floor
            return None
        seeker = Seeker(prober, trials, replace(powers, start=self.rung))
        found = yield from seeker.power_above(noiseless)
        if found.status == "out of reach":
            return self.rule_out(found.status, found.probes)
        probes = sorted(seeker.probes.values(), key=lambda probe: probe.value)
        budgets = [probe.value for probe in probes]
        hoped = found.amounts["budget"].interval.mean if found.amounts else budgets[0]
        self.rung = bisect.bisect_left(powers.values, hoped)
        likely = hoped if trials == self.problem.trials else self._likely(prober, probes, noiseless)
        bound = between(hoped, budgets, [objective.cost(p, self.problem.trials) for p in probes])
        cost = between(likely, budgets, [objective.cost(probe) for probe in probes])
        return self._estimate(trials, likely, cost, bound)

    def face_noise(self) -> Steps[None]:
        """Replace the closest probe, which had no channel noise, by the best at any budget."""
        assert self.closest
        seeker = Seeker(self._prober(), len(self.closest.errors), self._powers)
        yield from seeker.power_above(self.closest)
        self.rule_out(self.status, seeker.probes.values())

    @staticmethod
    def _likely(prober: Prober, probes: list[Probe], noiseless: Probe) -> float:
        """The budget that a few trials point to, without the benefit of the doubt."""
        budgets, errors = [probe.value for probe in probes], list(map(_mean_error, probes))
        likely, floor = first_crossing(budgets, errors, prober.target), _mean_error(noiseless)
        if likely == math.inf and floor < prober.target:  # what is above the floor falls as 1/power
            return budgets[-1] * (errors[-1] - floor) / (prober.target - floor)
        return max(likely, budgets[0])
