"""Measuring one case's metric at the values that a search tries.

Nothing here runs a trial. Each step yields the trials that it needs, and reads them from the store
when it is resumed, so that many searches can share the workers.
"""

import math
from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.scenario.scenario import metric_of, objective_of
from ensemble_sim.study.cases import Case
from ensemble_sim.study.checks import check_case
from ensemble_sim.study.results.intervals import Interval
from ensemble_sim.study.results.summary import Measured
from ensemble_sim.study.search.crossing import Probe
from ensemble_sim.study.search.ladder import slots_of
from ensemble_sim.study.storage.store import Store

Wanted = tuple[Case, int]  # a case, and how many of its trials
Found = TypeVar("Found")
Steps = Generator[Wanted, None, Found]

POWERS = {"total": "radiated_power", "peak_node": "peak_node_power"}
# Besides the metric and the objective, the searches look at these columns.
_READ = (
    *(*POWERS.values(), "channel_snr_db"),
    *("energy", "amplifier_energy", "coherence_time", "projected_lifetime"),
)
# A few trials are given the benefit of this many standard errors, which is about 95% on two sides.
_DOUBT = 2.0


class TrialFailedError(Exception):
    pass


class Prober:
    """A probe's errors are the metric's values, with the sign that makes less better.

    So is `target`. With `all_trials`, a probe that has fewer gets the benefit of the doubt: in the
    place of its mean error stands the least that the mean of all may well be.
    """

    def __init__(self, case: Case, store: Store, all_trials: int = 0) -> None:
        assert case.scenario.search
        self.case, self._store, self._all_trials = case, store, all_trials
        self.metric = metric_of(case.scenario, "search")
        self.target = self.metric.loss(case.scenario.search.level)
        self.saw_a_value = False

    def meets(self, probe: Probe) -> bool:
        return probe.error.mean <= self.target

    def turned(self, interval: Interval) -> Interval:
        """The interval of the error from that of the metric, or the other way round."""
        mean, low, high = interval
        return Interval(-mean, -high, -low) if self.metric.higher_is_better else interval

    def probe(self, value: float, changes: dict[str, Any], trials: int) -> Steps[Probe]:
        """The first `trials` trials of the case with `changes`, which set it to `value`."""
        measured = yield from self.measured(changes, trials)
        error = self.turned(measured.interval(self.metric))
        if math.isnan(error.mean):  # a metric with no value, such as an event never seen, misses
            error = Interval(math.inf, math.inf, math.inf)
        else:
            self.saw_a_value = True
        errors = self.metric.loss(measured.samples(self.metric))
        if trials < self._all_trials:
            error = error._replace(mean=hoped_for(errors, self._all_trials))
        return Probe(value, errors, error, measured)

    def measured(self, changes: dict[str, Any], trials: int) -> Steps[Measured]:
        case = self.case.varied(changes)
        check_case(case)
        yield case, trials
        # The relative errors on a recording are made from these three.
        of_rounds = {self.metric.name, "mse", "nmse", "signal_power"}
        if (search := case.scenario.search) and search.finds_design:
            of_rounds.add(objective_of(case.scenario).name)
        names = {*of_rounds, *_READ}
        sizes = {"nodes": case.outline.nodes, "slots": slots_of(case, case.outline.nodes)}
        rows, rounds = [], []
        for _, error, row, played in self._store.trials(case.key, trials):
            if error:
                raise TrialFailedError(error)
            rows.append(row | sizes)
            if case.shares_snapshots:
                rounds.append({name: played[name] for name in of_rounds & played.keys()})
        by_trial = {name: np.array([row.get(name) for row in rows], float) for name in names}
        if not rounds:
            return Measured(by_trial)
        kept = (name for name in of_rounds if all(name in played for played in rounds))
        return Measured(by_trial, {n: np.array([played[n] for played in rounds]) for n in kept})


def hoped_for(losses: Array, all_trials: int) -> float:
    """The least that the mean of `all_trials` may well be, given these first ones.

    `losses` has a row for each trial. With no value at all, the mean counts as infinite.
    """
    by_trial = np.ma.masked_array(losses, np.isnan(losses)).reshape(len(losses), -1).mean(axis=1)
    if not len(known := by_trial.compressed()):
        return math.inf
    unseen = 1 - len(losses) / all_trials if all_trials else 0.0
    if unseen <= 0 or not np.isfinite(known).all():
        return float(known.mean())
    if len(known) < 2:
        return -math.inf
    return float(known.mean() - _DOUBT * known.std(ddof=1) * math.sqrt(unseen / len(known)))
