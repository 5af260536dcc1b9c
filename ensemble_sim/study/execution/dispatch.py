"""Hands jobs to a pool in short tasks, and runs again what a dying worker lost."""

import itertools
import math
import statistics
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from dataclasses import dataclass, replace

from ensemble_sim import __version__
from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.pools import Pool
from ensemble_sim.study.execution.worker import TASK_SECONDS, Batch, Job
from ensemble_sim.study.storage.store import StoredTrial

# A trial fails once this many workers have died while running it. The first death may be the fault
# of another trial in its task, and the second may be bad luck.
_DEATHS_ALLOWED = 3
_FIRST_TASK = 4  # trials, before any pace is known
_WORTH_WORKERS_SECONDS = 6.0  # the work left that repays starting worker processes
_QUICKEST_SECONDS = 1e-5  # under any real trial's time; a coarse clock may report none at all
_WAKE_SECONDS = 0.2


@dataclass(frozen=True)
class Work:
    """A job to run on some trials of a case."""

    case: Case
    job: Job
    trials: Array
    with_study: bool = False
    deaths: int = 0  # how often a worker has died while it had these trials


class Dispatcher:
    """Runs work on `pool`. `larger_pool()`, if given, takes over once the run proves long."""

    def __init__(self, pool: Pool, larger_pool: Callable[[], Pool] | None = None) -> None:
        self.pool = pool
        self._larger_pool = larger_pool
        self._waiting: deque[Work] = deque()
        self._running: dict[Future[list[Batch] | None], list[Work]] = {}
        self._finished: list[tuple[Case, Batch]] = []
        self._left = 0  # trials that wait or run
        self._pace: dict[tuple[int, str], float] = {}  # seconds a trial, by point and scheme
        self._recent: deque[float] = deque(maxlen=5)

    def close(self) -> None:
        for future in self._running:
            future.cancel()
        self.pool.close()

    def finish(self, works: Iterable[Work], later: int = 0) -> Iterator[list[tuple[Case, Batch]]]:
        """Run all the work, and yield the batches that have finished several times a second.

        `later` is about how many more trials the run will ask for after these.
        """
        self._waiting.extend(work for work in works if len(work.trials))
        self._left = sum(len(work.trials) for work in self._waiting)
        while self._waiting or self._running:
            self._grow_if_worthwhile(self._left + later)
            self.pool.watch()
            self._submit()
            finished, _ = wait(self._running, timeout=_WAKE_SECONDS, return_when=FIRST_COMPLETED)
            for future in finished:
                if future in self._running:  # unless a death has just put it back in line
                    self._collect(future)
            batches, self._finished = self._finished, []
            self._left -= sum(len(batch.results) for _, batch in batches)
            yield batches

    @property
    def _capacity(self) -> int:
        return self.pool.workers * self.pool.tasks_a_worker

    def _grow_if_worthwhile(self, left: int) -> None:
        if not self._larger_pool or len(self._recent) < 3 or self._running or left < 2:
            return
        # The median passes over the trials that compiled a kernel or learned something.
        if left * statistics.median(self._recent) > _WORTH_WORKERS_SECONDS:
            self.pool.close()
            self.pool, self._larger_pool = self._larger_pool(), None

    def _submit(self) -> None:
        while self._waiting and len(self._running) < self._capacity:
            # Once a worker has died, trials run singly, to show which one kills it.
            firsts = [self._waiting[0], *(task[0] for task in self._running.values())]
            if self._running and any(work.deaths for work in firsts):
                return
            task = self._next_task()
            parts = [(work.case, work.job, work.trials.tolist()) for work in task]
            try:
                future = self.pool.submit(parts, any(w.with_study or w.deaths for w in task))
            except BrokenExecutor:
                self._put_back(task)
                self._recover()
                continue
            self._running[future] = task

    def _next_task(self) -> list[Work]:
        """Take about `TASK_SECONDS` of work from the front of the line."""
        if self._waiting[0].deaths:
            return [self._take(1)]
        # Near the end tasks shrink, so that no worker is left with all that remains.
        trials_left, seconds_left = math.ceil(self._left / self._capacity), TASK_SECONDS
        usual = statistics.median(self._recent or [TASK_SECONDS / _FIRST_TASK])
        task: list[Work] = []
        while self._waiting and len(task) < self.pool.parts_a_task:
            work = self._waiting[0]
            pace = max(
                self._pace.get((work.case.point, work.case.scheme), usual), _QUICKEST_SECONDS
            )
            fitting = min(int(seconds_left / pace), trials_left)
            if task and (fitting < 1 or work.deaths):
                break
            task.append(self._take(max(fitting, 1)))
            trials_left -= len(task[-1].trials)
            seconds_left -= len(task[-1].trials) * pace
        return task

    def _take(self, count: int) -> Work:
        work = self._waiting.popleft()
        self._put_back([replace(work, trials=work.trials[count:], with_study=False)])
        return replace(work, trials=work.trials[:count])

    def _put_back(self, works: list[Work]) -> None:
        self._waiting.extendleft(work for work in reversed(works) if len(work.trials))

    def _collect(self, future: Future[list[Batch] | None]) -> None:
        try:
            batches = future.result()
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
            for work in self._running.pop(future):
                self._count_death(work)
            return
        task = self._running.pop(future)
        if batches is None:
            self._put_back([replace(task[0], with_study=True), *task[1:]])
            return
        self._put_back(task[len(batches) :])
        for work, batch in zip(task, batches, strict=False):
            self._keep(work, batch)

    def _keep(self, work: Work, batch: Batch) -> None:
        if (theirs := batch.versions["ensemble-sim"]) != __version__:
            raise InputError(
                f"a worker has ensemble-sim {theirs} and this machine has {__version__}; "
                "install the same version on every machine"
            )
        count = len(batch.results)
        self._finished.append((work.case, batch))
        self._put_back([replace(work, trials=work.trials[count:], with_study=False)])
        self._pace[work.case.point, work.case.scheme] = batch.seconds / count
        self._recent.append(batch.seconds / count)

    def _recover(self) -> None:
        """One death takes a whole process pool down, with all that it was running."""
        lost, self._running = self._running.values(), {}
        self.pool.restart()
        for work in itertools.chain(*lost):
            self._count_death(work)

    def _count_death(self, work: Work) -> None:
        if work.deaths + 1 < _DEATHS_ALLOWED:
            self._put_back([replace(work, deaths=work.deaths + 1)])
        else:
            cause = "its worker died each time it ran (a crash, or out of memory)"
            self._finished.append(
                (work.case, Batch([StoredTrial(int(work.trials[0]), cause)], 0, {}))
            )
