"""Runs the trials that the store lacks, and stores them as they come."""

import functools
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.dispatch import Dispatcher, Work
from ensemble_sim.study.execution.progress import Report
from ensemble_sim.study.execution.worker import Failure, Job
from ensemble_sim.study.storage.manifest import record_versions
from ensemble_sim.study.storage.store import Store, StoredTrial
from ensemble_sim.study.trial import choice_of, run_trial, world_of
from ensemble_sim.study.tuning import Choice

# Each case keeps one round for the figures. In a sweep of more cases than this, or more nodes in
# all, only the first point does, so that the store stays small.
_EXAMPLES, _EXAMPLE_NODES = 200, 500_000
# Each write waits for the disk, so trials that finish within this time are written together.
_WRITE_SECONDS = 0.1


class Runner:
    """Runs trials through `dispatcher`, and tells `report` how many are done."""

    def __init__(self, store: Store, dispatcher: Dispatcher, report: Report) -> None:
        self._store = store
        self._dispatcher = dispatcher
        self._report = report
        self._unwritten: list[tuple[str, StoredTrial]] = []
        self._next_write = 0.0
        self._versions: list[Mapping[str, str]] = []
        self._choices: dict[str, Choice | None] = {}
        self._asked = 0
        self.done = 0  # new trials, failed ones included
        self.foreseen = 0  # trials in all, where a search will ask for more than it has so far

    def report(self) -> None:
        self._report(self.done, max(self._asked, self.foreseen))

    def tune(self, cases: Iterable[Case]) -> None:
        """Choose the settings and the decoder of each case once, so that no worker does it again.

        Where trials do not share their training data, each makes its own choice. So does each trial
        of a case whose choice failed, and it then reports the cause as its own failure.
        """
        new = [c for c in cases if c.outline.shares_training and c.key not in self._choices]
        for case, found in zip(new, self.call([(c, _choice, 0) for c in new]), strict=True):
            self._choices[case.key] = None if isinstance(found, Failure) else found

    def trial_job(self, case: Case, keep_example: bool = False) -> Job:
        """The job that computes a trial of this case, whether it is to be stored or replayed."""
        return functools.partial(
            _trial, keep_example=keep_example, choice=self._choices.get(case.key)
        )

    def call(self, calls: Sequence[tuple[Case, Job, int]]) -> list[Any]:
        """Each `job(case, trial)`, run on the workers and not stored, or else its Failure."""
        results: list[Any] = [None] * len(calls)

        def keep(index: int, _: Case, found: dict[int, Any], __: object) -> None:
            (results[index],) = found.values()

        works = (
            Work(case, job, np.array([trial]), functools.partial(keep, index))
            for index, (case, job, trial) in enumerate(calls)
        )
        self._dispatcher.finish(works, self.report)
        return results

    def complete(self, wanted: Iterable[tuple[Case, int]]) -> None:
        """Run and store whichever of each case's first so many trials are not in the store."""
        most: dict[str, tuple[Case, int]] = {}
        for case, count in wanted:
            if count > most.get(case.key, (case, 0))[1]:
                most[case.key] = case, count
        nodes = sum(case.outline.nodes for case, _ in most.values())
        all_fit = len(most) <= _EXAMPLES and nodes <= _EXAMPLE_NODES
        unfinished = []
        for case, count in most.values():
            stored = self._store.stored_trials(case.key)
            missing = np.setdiff1d(np.arange(count), stored, assume_unique=True)
            if len(missing):
                unfinished.append((case, missing))
                self._asked += len(missing)
        self.tune(case for case, _ in unfinished)
        works = []
        for case, missing in unfinished:
            keep_example = (all_fit or case.point == 0) and not case.changes
            works.append(Work(case, self.trial_job(case, keep_example), missing, self._keep))
        try:
            self._dispatcher.finish(works, self._tick, max(self.foreseen - self._asked, 0))
        finally:
            self._write()
        self.report()

    def _keep(self, case: Case, results: dict[int, Any], versions: Mapping[str, str]) -> None:
        for trial, result in results.items():
            if isinstance(result, Failure):
                result = StoredTrial(trial, result.cause)
            elif versions not in self._versions:
                self._versions.append(versions)
                record_versions(self._store, versions)
            self._unwritten.append((case.key, result))
        self.done += len(results)

    def _tick(self) -> None:
        self.report()
        if time.monotonic() >= self._next_write:
            self._write()

    def _write(self) -> None:
        trials, self._unwritten = self._unwritten, []
        if trials:
            self._store.add(trials)
            self._next_write = time.monotonic() + _WRITE_SECONDS


def _trial(case: Case, trial: int, keep_example: bool, choice: Choice | None) -> StoredTrial:
    return run_trial(case, trial, keep_example and trial == 0, choice)


def _choice(case: Case, trial: int) -> Choice:
    return choice_of(case, world_of(case, trial).knowledge)
