"""Hands trials to a pool in short batches, stores what comes back, and retries what was lost."""

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.pools import BATCH_SECONDS, Pool
from ensemble_sim.study.execution.progress import Report
from ensemble_sim.study.execution.worker import Batch
from ensemble_sim.study.storage.store import Store, StoredTrial

_DEATHS_ALLOWED = 3
# In a larger sweep, only the first point keeps a round for the figures.
_EXAMPLES, _EXAMPLE_NODES = 200, 500_000
_WORTH_WORKERS_SECONDS = 6.0  # work left that repays starting worker processes


@dataclass(frozen=True)
class _Work:
    case: Case
    trials: Array
    keep_example: bool = False
    with_parcel: bool = False
    deaths: int = 0


class Runner:
    """`larger_pool`, if given, takes over from `pool` once the run proves long enough."""

    def __init__(
        self, store: Store, pool: Pool, report: Report, larger_pool: Callable[[], Pool] | None
    ) -> None:
        self._store = store
        self._pool = pool
        self._report = report
        self._larger_pool = larger_pool
        self._waiting: deque[_Work] = deque()
        self._running: dict[Future[Batch | None], _Work] = {}
        self._pace: dict[tuple[int, str], float] = {}  # seconds a trial, by point and scheme
        self._recent: deque[float] = deque(maxlen=5)
        self.done = 0
        self.foreseen = 0  # trials in all, where more will be asked for than have been
        self._total = 0

    def report(self) -> None:
        self._report(self.done, max(self._total, self.foreseen))

    def close(self) -> None:
        for future in self._running:
            future.cancel()
        self._pool.close()

    def complete(self, wanted: Iterable[tuple[Case, int]]) -> None:
        """Run whichever of each case's first so many trials are not in the store."""
        most: dict[str, tuple[Case, int]] = {}
        for case, count in wanted:
            if count > most.get(case.key, (case, 0))[1]:
                most[case.key] = case, count
        nodes = sum(case.outline.nodes for case, _ in most.values())
        all_fit = len(most) <= _EXAMPLES and nodes <= _EXAMPLE_NODES
        for case, count in most.values():
            keep_example = (all_fit or case.point == 0) and not case.changes
            stored = self._store.stored_trials(case.key)
            missing = np.setdiff1d(np.arange(count), stored, assume_unique=True)
            if len(missing):
                self._waiting.append(_Work(case, missing, keep_example))
                self._total += len(missing)
        while self._waiting or self._running:
            self.report()
            self._grow_if_worthwhile()
            self._submit()
            finished, _ = wait(self._running, timeout=0.2, return_when=FIRST_COMPLETED)
            for future in finished:
                if future in self._running:
                    self._collect(future)
        self.report()

    def _grow_if_worthwhile(self) -> None:
        # The median passes over the trials that compiled or learned something.
        if self._larger_pool and len(self._recent) >= 3 and not self._running:
            left = max(self._total, self.foreseen) - self.done
            if left > 1 and left * statistics.median(self._recent) > _WORTH_WORKERS_SECONDS:
                self._pool.close()
                self._pool, self._larger_pool = self._larger_pool(), None

    def _submit(self) -> None:
        while self._waiting and len(self._running) < self._pool.capacity:
            work = self._waiting[0]
            # After a death trials run alone, so that the next death has one suspect.
            if self._running and any(w.deaths for w in (work, *self._running.values())):
                return
            pace = self._pace.get((work.case.point, work.case.scheme), BATCH_SECONDS / 4)
            share = math.ceil((self._total - self.done) / self._pool.capacity)
            size = 1 if work.deaths else max(1, min(int(BATCH_SECONDS / pace), share))
            trials = work.trials[:size]
            try:
                future = self._pool.submit(
                    work.case, trials.tolist(), work.keep_example, work.with_parcel
                )
            except BrokenExecutor:
                self._recover()
                continue
            self._running[future] = replace(work, trials=trials)
            self._waiting.popleft()
            self._requeue(replace(work, trials=work.trials[size:]))

    def _requeue(self, work: _Work) -> None:
        if len(work.trials):
            self._waiting.appendleft(work)

    def _collect(self, future: Future[Batch | None]) -> None:
        try:
            batch = future.result()
        except CancelledError:
            raise InputError(
                "the cluster dropped the work; finished trials are kept, so run again to resume"
            ) from None
        except BrokenExecutor:
            self._recover()
            return
        except Exception as error:
            if type(error).__name__ != "KilledWorker":  # Dask's, after its own retries
                raise
            self._blame(self._running.pop(future))
            return
        work = self._running.pop(future)
        if batch is None:
            self._requeue(replace(work, with_parcel=True))
            return
        count = len(batch.outcomes)
        self._record(work.case, batch.outcomes)
        self._requeue(replace(work, trials=work.trials[count:]))
        self._pace[work.case.point, work.case.scheme] = batch.seconds / count
        self._recent.append(batch.seconds / count)

    def _recover(self) -> None:
        """One death takes a whole process pool down, with all that it was running."""
        lost, self._running = self._running.values(), {}
        self._pool.restart()
        for work in lost:
            self._blame(work)

    def _blame(self, work: _Work) -> None:
        if work.deaths + 1 < _DEATHS_ALLOWED:
            self._requeue(replace(work, deaths=work.deaths + 1))
        else:
            cause = "its worker died each time it ran (a crash, or out of memory)"
            self._record(work.case, [StoredTrial(int(work.trials[0]), cause)])

    def _record(self, case: Case, outcomes: list[StoredTrial]) -> None:
        self._store.add(case.key, outcomes)
        self.done += len(outcomes)
