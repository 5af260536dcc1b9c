"""Where trials run: this process, local worker processes, or a user's executor or cluster."""

import os
import signal
import threading
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import cloudpickle

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.keys import input_files
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.progress import announce_compiling
from ensemble_sim.study.execution.worker import Batch, Study, Task, run_batch, run_task

BATCH_SECONDS = 0.25  # the most finished work that an interruption loses on each worker
_SMALL_PARCEL_BYTES = 2**16
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class Pool:
    """Runs trials in this process, on a thread, so that Ctrl-C need not wait for a kernel."""

    capacity = 1  # batches under way at once

    def __init__(self) -> None:
        self._executor: Executor = ThreadPoolExecutor(1)

    def submit(
        self, case: Case, trials: Sequence[int], keep_example: bool, with_parcel: bool
    ) -> Future[Batch | None]:
        return self._executor.submit(run_batch, case, trials, keep_example, BATCH_SECONDS)

    def restart(self) -> None:
        """Make the pool usable again after a worker died."""

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class ExecutorPool(Pool):
    """An executor that the user owns. Its workers are sent the input files."""

    def __init__(self, executor: Executor, workers: int, study: Study) -> None:
        self._executor = executor
        self.capacity = 2 * workers  # so that no worker waits for its next batch
        self._study = uuid.uuid4().hex
        try:
            self._parcel = cloudpickle.dumps(study)
        except Exception as error:
            raise InputError(
                f"the scenario cannot be sent to workers ({error}); run it with workers=1"
            ) from None

    def submit(
        self, case: Case, trials: Sequence[int], keep_example: bool, with_parcel: bool
    ) -> Future[Batch | None]:
        task = Task(
            self._study, case.point, case.scheme, case.changes, trials, keep_example, BATCH_SECONDS
        )
        if with_parcel or len(self._parcel) < _SMALL_PARCEL_BYTES:
            task = replace(task, parcel=self._parcel)
        return self._executor.submit(run_task, task)

    def restart(self) -> None:
        try:
            self._executor.submit(int).cancel()
        except RuntimeError:
            raise InputError(
                "the executor stopped working; finished trials are kept, so rerun with a new one"
            ) from None

    def close(self) -> None:
        """The executor stays open for its owner."""


class LocalPool(ExecutorPool):
    """Worker processes on this machine, one thread each."""

    def __init__(self, workers: int, scenario: Scenario, verbose: bool) -> None:
        import loky

        self._start = lambda: loky.ProcessPoolExecutor(
            workers, initializer=_prepare_worker, initargs=(os.getpid(), verbose), env=_ONE_THREAD
        )
        super().__init__(self._start(), workers, Study(scenario, {}))

    def restart(self) -> None:
        self.close()
        self._executor = self._start()

    def close(self) -> None:
        self._executor.shutdown(wait=True, kill_workers=True)  # type: ignore[call-arg]


def _prepare_worker(parent: int, verbose: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C means
    if verbose:
        announce_compiling()

    def end_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()


def borrowed_pool(
    executor: Any, workers: int | None, scenario: Scenario, cases: list[Case]
) -> Pool:
    """A pool on a `concurrent.futures` executor or a Dask client."""
    if hasattr(executor, "get_executor"):
        workers = workers or sum(executor.nthreads().values())
        executor = executor.get_executor(pure=False)
    paths = {path for case in cases for path in input_files(case.scenario).values()}
    study = Study(scenario, {path: Path(path).read_bytes() for path in paths})
    return ExecutorPool(executor, workers or os.cpu_count() or 1, study)


def connect(scheduler: str) -> Any:
    """A Dask client."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError(
            'a scheduler needs Dask; install it with: pip install ".[cluster]"'
        ) from None
    try:
        return Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {scheduler}: {error}") from None
