"""Measuring one case's metric at the values that a search tries.

Nothing here runs a trial. Each step yields the trials that it needs, and reads them from the store
when it is resumed, so that many searches can share the workers.
"""

import math
from collections.abc import Generator
from typing import Any, TypeVar

import numpy as np

from ensemble_sim.model.metric import Metric
from ensemble_sim.study.cases import Case
from ensemble_sim.study.checks import check_case
from ensemble_sim.study.results.intervals import Interval, mean_interval
from ensemble_sim.study.results.summary import Measured, bounds_of
from ensemble_sim.study.search.crossing import Probe
from ensemble_sim.study.storage.store import Store

Wanted = tuple[Case, int]  # a case, and how many of its trials
Found = TypeVar("Found")
Steps = Generator[Wanted, None, Found]

POWERS = {"total": "radiated_power", "peak_node": "peak_node_power"}


class TrialFailedError(Exception):
    pass


class Prober:
    """A probe's errors are the metric's values, with the sign that makes less better."""

    def __init__(self, case: Case, metric: Metric, store: Store) -> None:
        self._case, self._metric, self._store = case, metric, store
        self.saw_a_value = False

    def turned(self, interval: Interval) -> Interval:
        """The interval of the error from that of the metric, or the other way round."""
        mean, low, high = interval
        return Interval(-mean, -high, -low) if self._metric.higher_is_better else interval

    def probe(self, value: float, changes: dict[str, Any], trials: int) -> Steps[Probe]:
        """The first `trials` trials of the case with `changes`, which set it to `value`."""
        measured = yield from self.measured(changes, trials)
        samples = measured.samples(self._metric)
        error = self.turned(mean_interval(samples, bounds_of(self._metric, samples)))
        if math.isnan(error.mean):  # a metric with no value, such as an event never seen, misses
            error = Interval(math.inf, math.inf, math.inf)
        else:
            self.saw_a_value = True
        powers = {column: measured.trials[column] for column in POWERS.values()}
        return Probe(value, self._metric.loss(samples), error, powers)

    def measured(self, changes: dict[str, Any], trials: int) -> Steps[Measured]:
        case = self._case.varied(changes)
        check_case(case)
        yield case, trials
        # The relative errors on a recording are made from these three.
        of_rounds = {self._metric.name, "mse", "nmse", "signal_power"}
        names = {*of_rounds, "channel_snr_db", *POWERS.values()}
        rows, rounds = [], []
        for _, error, row, played in self._store.trials(case.key, trials):
            if error:
                raise TrialFailedError(error)
            rows.append(row)
            if case.shares_snapshots:
                rounds.append({name: played[name] for name in of_rounds & played.keys()})
        by_trial = {name: np.array([row.get(name, math.nan) for row in rows]) for name in names}
        if not rounds:
            return Measured(by_trial)
        kept = (name for name in of_rounds if all(name in played for played in rounds))
        return Measured(by_trial, {n: np.array([played[n] for played in rounds]) for n in kept})
