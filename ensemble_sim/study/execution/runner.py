"""Runs the trials that the store lacks, and stores them as they come."""

import functools
import time
from collections.abc import Iterable, Mapping

import numpy as np

from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.dispatch import Dispatcher, Work
from ensemble_sim.study.execution.progress import Report
from ensemble_sim.study.execution.worker import Batch, Job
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
        self._versions: list[Mapping[str, str]] = []
        self._seconds, self._slowest = 0.0, (0.0, 0)  # of all batches, and that one's with its size
        self._choices: dict[str, Choice | None] = {}
        self._asked = 0
        self.done = 0  # new trials, failed ones included
        self.foreseen = 0  # trials in all, where a search will ask for more than it has so far

    def report(self) -> None:
        total, (seconds, trials) = max(self._asked, self.foreseen), self._slowest
        left = None
        # The slowest batch is left out of the pace, since it may have loaded the libraries.
        if self.done > trials:
            pace = (self._seconds - seconds) / (self.done - trials)
            left = (total - self.done) * pace / self._dispatcher.pool.workers
        self._report(self.done, total, left)

    def _tune(self, cases: Iterable[Case]) -> None:
        """Choose the settings and the decoder of each case once, so that no worker does it again.

        Where trials do not share their training data, each makes its own choice. So does each trial
        of a case whose choice failed, and it then reports the cause as its own failure.
        """
        new = [c for c in cases if c.outline.shares_training and c.key not in self._choices]
        for case, batch in self._each([Work(case, _choice, np.array([0])) for case in new]):
            (found,) = batch.results
            self._choices[case.key] = found if isinstance(found, Choice) else None

    def _job(self, case: Case, keep_example: bool = False) -> Job:
        choice = self._choices.get(case.key)
        return functools.partial(_trial, keep_example=keep_example, choice=choice)

    def _each(self, works: list[Work]) -> list[tuple[Case, Batch]]:
        return [done for batches in self._dispatcher.finish(works) for done in batches]

    def again(self, trials: Mapping[Case, int]) -> list[tuple[Case, Batch]]:
        """Run one trial of each case, and store nothing."""
        self._tune(trials)
        return self._each([Work(c, self._job(c), np.array([trial])) for c, trial in trials.items()])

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
        self._tune(case for case, _ in unfinished)
        works = []
        for case, missing in unfinished:
            keep_example = (all_fit or case.point == 0) and not case.changes
            works.append(Work(case, self._job(case, keep_example), missing))
        unwritten: list[tuple[str, StoredTrial]] = []
        next_write = 0.0
        try:
            for batches in self._dispatcher.finish(works, max(self.foreseen - self._asked, 0)):
                for case, batch in batches:
                    self._count(batch)
                    unwritten += [(case.key, result) for result in batch.results]
                self.report()
                if unwritten and time.monotonic() >= next_write:
                    ready, unwritten = unwritten, []
                    self._store.add(ready)
                    next_write = time.monotonic() + _WRITE_SECONDS
        finally:
            if unwritten:
                self._store.add(unwritten)

    def _count(self, batch: Batch) -> None:
        self.done += len(batch.results)
        self._seconds += batch.seconds
        self._slowest = max(self._slowest, (batch.seconds, len(batch.results)))
        if batch.versions not in self._versions and not all(row.error for row in batch.results):
            self._versions.append(batch.versions)
            record_versions(self._store, batch.versions)


def _trial(case: Case, trial: int, keep_example: bool, choice: Choice | None) -> StoredTrial:
    return run_trial(case, trial, keep_example and trial == 0, choice)


def _choice(case: Case, trial: int) -> Choice:
    return choice_of(case, world_of(case, trial).knowledge)
