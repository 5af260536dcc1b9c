"""The search over nodes, slots and power together, for one scheme at one sweep point.

Nodes and slots come from ladders that double. The candidate that may yet be the cheapest is always
refined next, as in branch and bound, so most get a few trials or none. The best of many noisy
candidates looks better than it is, so the winner is measured again on fresh draws.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.metric import METRICS
from ensemble_sim.scenario.scenario import objective_of
from ensemble_sim.study.cases import Case
from ensemble_sim.study.results.designs import TIE
from ensemble_sim.study.results.intervals import Interval
from ensemble_sim.study.results.summary import Measured
from ensemble_sim.study.search.candidates import (
    BestPower,
    Candidate,
    DesignProblem,
    LeastPower,
    without_noise,
)
from ensemble_sim.study.search.ladder import design_powers, sizes_of
from ensemble_sim.study.search.objective import DesignObjective
from ensemble_sim.study.search.probing import Prober, Steps, TrialFailedError
from ensemble_sim.study.storage.store import Store
from ensemble_sim.study.trial import world_of

# Denser networks are skipped once their circuits alone cost this many times the best design. Any
# factor from 1 up is sound, and this one lets the figure show the cost rise past the winner.
_SHOWN_RISE = 3.0
# If fresh trials clearly miss the target, the search goes on with twice the trials. The next
# fresh trials may be unlucky too, so it does that twice; each time takes as long as all before it.
_SECOND_CHANCES = 2
_FRESH_SEEDS = 2**32  # apart, so that they are none of those that a user sweeps


@dataclass
class Design:
    """What the search found. `measured` holds the fresh trials' columns, and `seed` is theirs.

    If the target is out of reach, `chosen` is the candidate that came closest. `edges` names the
    keys whose limit it stands at.
    """

    status: str
    candidates: list[Candidate]
    chosen: Candidate | None = None
    budget: float = math.nan
    measured: dict[str, Interval] = field(default_factory=dict)
    seed: int | None = None
    edges: list[str] = field(default_factory=list)


class Designer:
    def __init__(self, case: Case, store: Store) -> None:
        scenario, scheme = case.scenario, case.scenario.schemes[case.scheme]
        assert scenario.search
        self.search, self.prober = scenario.search, Prober(case, store)
        objective = DesignObjective(objective_of(scenario))
        powers = design_powers(case) if "power" in self.search.varied else None
        self.problem = DesignProblem(case, store, objective, powers, scenario.trials)
        wants_least = powers and scheme.sends != "packets" and objective.grows_with_power
        kind = LeastPower if wants_least else BestPower
        self.candidates: list[Candidate] = [kind(self.problem, *size) for size in sizes_of(case)]

    def run(self) -> Steps[Design]:
        yield from self._survey()
        for attempt in range(1 + _SECOND_CHANCES):
            best = yield from self._cheapest(self.candidates, self.problem.trials)
            design = yield from (
                self._on_fresh_draws("found", best, best.budget, attempt)
                if best
                else self._closest()
            )
            if design.status != "unconfirmed":
                break
            self.problem.trials *= 2
        return design

    def _survey(self) -> Steps[None]:
        """Estimate the best cost at each number of nodes, from the fewest up."""
        least = math.inf
        for nodes in dict.fromkeys(candidate.nodes for candidate in self.candidates):
            row = [candidate for candidate in self.candidates if candidate.nodes == nodes]
            if best := (yield from self._cheapest(row, 1)):
                least = min(least, best.cost)
            floor = min((one.density_floor for one in row if one.is_tried), default=-math.inf)
            if floor > _SHOWN_RISE * least > 0:
                for denser in (one for one in self.candidates if one.nodes > nodes):
                    denser.bound = floor
                return

    def _cheapest(self, rivals: list[Candidate], trials: int) -> Steps[Candidate | None]:
        """Refine until the rival with the least bound has an estimate from so many trials."""
        while hopeful := [one for one in rivals if one.bound < math.inf]:
            guide = self._guide(hopeful[0].nodes if trials == 1 else math.inf)
            first = _most_promising(hopeful, guide)
            is_settled = first.cost < math.inf or first.trials == self.problem.trials
            if first.trials >= trials and is_settled:
                return first
            if guide and not first.trials:
                first.start_near(guide)
            yield from self._refine(first)
        return None

    def _guide(self, nodes: float) -> Candidate | None:
        """The cheapest estimate so far at this many nodes, or else at the most below it."""
        known = [one for one in self.candidates if one.status == "estimated" and one.nodes <= nodes]
        return min(known, key=lambda one: (-one.nodes, one.cost), default=None)

    def _refine(self, candidate: Candidate) -> Steps[None]:
        """Refine it, and draw the consequences for the others with as many nodes."""
        yield from _guarded(candidate, candidate.refine())
        row = [one for one in self.candidates if one.nodes == candidate.nodes]
        # More slots can let in more noise. So fewer are hopeless only once more have done better.
        is_too_few = candidate.status == "out of reach" and any(
            one.is_tried and one.slots > candidate.slots and one.miss < candidate.miss
            for one in row
        )
        for other in (one for one in row if not one.is_tried):
            if other.slots > candidate.slots:
                other.bound = max(other.bound, candidate.floor)
            elif is_too_few:
                other.rule_out("out of reach")

    def _closest(self) -> Steps[Design]:
        """No candidate meets the target, so say how near one comes."""
        is_limited = world_of(self.problem.case, 0).knowledge.peak_power < math.inf
        while (best := min(self.candidates, key=lambda one: one.miss)).closest:
            # Only an amplifier with no limit can drown out the channel's noise.
            if not (is_limited and isinstance(best, LeastPower) and best.closest.value == math.inf):
                break
            yield from _guarded(best, best.face_noise())
        # A design whose trials failed may have met it. One that was refused cannot be built.
        for one in reversed(self.candidates):
            kind, _, cause = one.status.partition(": ")
            if kind == "failed" or (kind == "refused" and not best.closest):
                return Design(f"failed: {cause}", [])
        if not best.closest or best.miss == math.inf:
            return Design(f'failed: search.metric: no trial has a "{self.prober.metric.name}"', [])
        return (yield from self._on_fresh_draws("out of reach", best, best.closest.value, 0))

    def _on_fresh_draws(
        self, status: str, best: Candidate, budget: float, attempt: int
    ) -> Steps[Design]:
        """An infinite budget stands for a channel without noise."""
        problem, powers = self.problem, self.problem.powers
        seed = (problem.case.scenario.seed + (attempt + 1) * _FRESH_SEEDS) % 2**63
        changes: dict[str, float] = {**best.changes, "seed": seed}
        if powers:
            changes |= without_noise(powers) if budget == math.inf else powers.changes(budget)
        try:
            trials = yield from self.prober.measured(changes, problem.trials)
        except (TrialFailedError, InputError) as failure:
            return Design(f"failed: {failure}", self.candidates)
        columns = [self.prober.metric]
        if status == "found":
            columns += [problem.objective.metric, METRICS["projected_lifetime"]]
            # The trials alone decide, since the interval that allows for a longer recording can be
            # too wide for any miss to show. One trial has no interval, so its own error decides.
            error = self.prober.turned(Measured(trials.trials).interval(self.prober.metric))
            if not np.fmin(error.mean, error.low) <= self.prober.target:
                status = "unconfirmed"
        measured = {column.name: trials.interval(column) for column in columns}
        edges = self._edges(best, budget)
        return Design(status, self.candidates, best, budget, measured, seed, edges)

    def _edges(self, best: Candidate, budget: float) -> list[str]:
        search, case, powers = self.search, self.problem.case, self.problem.powers
        most_slots = max(one.slots for one in self.candidates if one.nodes == best.nodes)
        # All nodes are as many reporters as there can be, which is no limit of the search.
        could_send_more = case.scenario.schemes[case.scheme].uses_slots or best.slots < best.nodes
        at_edge = {
            "nodes": best.nodes == self.candidates[-1].nodes,
            "slots": best.slots == most_slots and could_send_more,
            "power": powers and budget <= powers.values[0],
        }
        return [name for name in search.varied if at_edge[name]]


def _guarded(candidate: Candidate, steps: Steps[None]) -> Steps[None]:
    """A candidate that cannot run is ruled out, and the search goes on without it."""
    try:
        yield from steps
    except InputError as refusal:
        candidate.rule_out(f"refused: {refusal}")
    except TrialFailedError as failure:
        candidate.rule_out(f"failed: {failure}")


def _most_promising(hopeful: list[Candidate], guide: Candidate | None) -> Candidate:
    """The candidate with the least bound. Of those that tie, it is the smallest design."""
    if (least := min(one.bound for one in hopeful)) > -math.inf:
        return next(one for one in hopeful if one.bound <= least + TIE * abs(least))
    # With nothing to go by, the most slots come first, since they are the likeliest to do.
    near = guide.slots if guide else hopeful[-1].slots
    unknown = (one for one in hopeful if one.bound == least)
    return min(unknown, key=lambda one: 0 if one.is_tried else abs(math.log(one.slots / near)))
