"""Hands jobs to a pool in short batches, and runs again what a dying worker lost."""

import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from dataclasses import dataclass, replace
from typing import Any

from ensemble_sim import __version__
from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.pools import Pool
from ensemble_sim.study.execution.worker import BATCH_SECONDS, Batch, Failure, Job

# A trial fails once this many workers have died while running it. The first death may be the fault
# of another trial in its batch, and the second may be bad luck.
_DEATHS_ALLOWED = 3
_FIRST_BATCH = 4  # trials, before a case's pace is known
_WORTH_WORKERS_SECONDS = 6.0  # the work left that repays starting worker processes
_WAKE_SECONDS = 0.2

# A function that takes finished work: a case, each trial's result or Failure by the trial's number,
# and the versions of the libraries that computed them.
Receiver = Callable[[Case, dict[int, Any], Mapping[str, str]], None]


@dataclass(frozen=True)
class Work:
    """A job to run on some trials of a case, and what to do with its results."""

    case: Case
    job: Job
    trials: Array
    receive: Receiver
    with_study: bool = False
    deaths: int = 0  # how often a worker has died while it had these trials


class Dispatcher:
    """Runs work on `pool`. `larger_pool()`, if given, takes over once the run proves long."""

    def __init__(self, pool: Pool, larger_pool: Callable[[], Pool] | None = None) -> None:
        self._pool = pool
        self._larger_pool = larger_pool
        self._waiting: deque[Work] = deque()
        self._running: dict[Future[Batch | None], Work] = {}
        self._left = 0  # trials that wait or run
        self._pace: dict[tuple[int, str], float] = {}  # seconds a trial, by point and scheme
        self._recent: deque[float] = deque(maxlen=5)

    def close(self) -> None:
        for future in self._running:
            future.cancel()
        self._pool.close()

    def finish(self, works: Iterable[Work], tick: Callable[[], None], later: int = 0) -> None:
        """Run all the work, and call `tick` several times a second meanwhile.

        `later` is about how many more trials the run will ask for after these.
        """
        self._waiting.extend(work for work in works if len(work.trials))
        self._left = sum(len(work.trials) for work in self._waiting)
        while self._waiting or self._running:
            tick()
            self._grow_if_worthwhile(self._left + later)
            self._pool.watch()
            self._submit()
            finished, _ = wait(self._running, timeout=_WAKE_SECONDS, return_when=FIRST_COMPLETED)
            for future in finished:
                if future in self._running:  # unless a death has just put it back in line
                    self._collect(future)

    def _grow_if_worthwhile(self, left: int) -> None:
        if not self._larger_pool or len(self._recent) < 3 or self._running or left < 2:
            return
        # The median passes over the trials that compiled a kernel or learned something.
        if left * statistics.median(self._recent) > _WORTH_WORKERS_SECONDS:
            self._pool.close()
            self._pool, self._larger_pool = self._larger_pool(), None

    def _submit(self) -> None:
        while self._waiting and len(self._running) < self._pool.capacity:
            work = self._waiting[0]
            # Once a worker has died, trials run singly, to show which one kills it.
            if self._running and any(w.deaths for w in (work, *self._running.values())):
                return
            trials = work.trials[: self._batch_size(work)]
            try:
                future = self._pool.submit(
                    work.case, work.job, trials.tolist(), work.with_study or work.deaths > 0
                )
            except BrokenExecutor:
                self._recover()
                continue
            self._running[future] = replace(work, trials=trials)
            self._waiting.popleft()
            self._put_back(replace(work, trials=work.trials[len(trials) :], with_study=False))

    def _batch_size(self, work: Work) -> int:
        if work.deaths:
            return 1
        pace = self._pace.get((work.case.point, work.case.scheme))
        fitting = int(BATCH_SECONDS / pace) if pace else _FIRST_BATCH
        # Near the end batches shrink, so that no worker is left with all that remains.
        return max(1, min(fitting, math.ceil(self._left / self._pool.capacity)))

    def _put_back(self, work: Work) -> None:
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
            self._count_death(self._running.pop(future))
            return
        work = self._running.pop(future)
        if batch is None:
            self._put_back(replace(work, with_study=True))
            return
        if (theirs := batch.versions["ensemble-sim"]) != __version__:
            raise InputError(
                f"a worker has ensemble-sim {theirs} and this machine has {__version__}; "
                "install the same version on every machine"
            )
        count = len(batch.results)
        self._deliver(work, batch.results, batch.versions)
        self._put_back(replace(work, trials=work.trials[count:], with_study=False))
        self._pace[work.case.point, work.case.scheme] = batch.seconds / count
        self._recent.append(batch.seconds / count)

    def _recover(self) -> None:
        """One death takes a whole process pool down, with all that it was running."""
        lost, self._running = self._running.values(), {}
        self._pool.restart()
        for work in lost:
            self._count_death(work)

    def _count_death(self, work: Work) -> None:
        if work.deaths + 1 < _DEATHS_ALLOWED:
            self._put_back(replace(work, deaths=work.deaths + 1))
        else:
            cause = "its worker died each time it ran (a crash, or out of memory)"
            self._deliver(work, [Failure(cause)], {})

    def _deliver(self, work: Work, results: list[Any], versions: Mapping[str, str]) -> None:
        self._left -= len(results)
        trials = work.trials[: len(results)].tolist()
        work.receive(work.case, dict(zip(trials, results, strict=True)), versions)
