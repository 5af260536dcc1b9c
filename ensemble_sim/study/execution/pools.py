"""Where trials run: this process, local workers, a user's executor, or a Dask cluster."""

import contextlib
import faulthandler
import os
import signal
import threading
import time
import uuid
from concurrent.futures import Executor, Future
from dataclasses import replace
from typing import Any

import cloudpickle

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.execution.progress import announce_compiling, say
from ensemble_sim.study.execution.worker import Batch, Part, Study, run_remotely, run_task

_STANDARD_ERROR = 2  # its descriptor, since a notebook's sys.stderr may have none
_CLUSTER_CHECK_SECONDS = 2.0
_ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)


class Pool:
    """Runs tasks in this process. Its subclasses send them to others."""

    workers = 1
    tasks_a_worker = 1  # under way at once
    parts_a_task = 1  # nothing is sent to this process, so joining cases would save nothing

    def submit(self, parts: list[Part], with_study: bool) -> Future[list[Batch] | None]:
        """Start a task. A result of None asks for it again, `with_study`."""
        ((case, _, _),) = parts
        future: Future[list[Batch] | None] = Future()

        def call() -> None:
            future.set_result(run_task(parts))

        # After a crash in compiled code no Python can run. All that is printed is faulthandler's
        # list of the functions that were running, so this one's name is the message.
        call.__code__ = call.__code__.replace(
            co_name=f"a trial of schemes.{case.scheme}, which crashed. Stored trials are kept; "
            "with workers=2 or more, a crash only fails its own trial"
        )
        with contextlib.ExitStack() as stack:
            if not faulthandler.is_enabled():
                faulthandler.enable(_STANDARD_ERROR, all_threads=False)
                stack.callback(faulthandler.disable)
            call()
        return future

    def watch(self) -> None:
        """Called often during a run, for a pool whose workers come and go."""

    def restart(self) -> None:
        """Make the pool usable again after a worker died."""

    def close(self) -> None:
        """End whatever the pool started. An executor of the user's stays open."""


class ExecutorPool(Pool):
    """The workers of a `concurrent.futures` executor."""

    tasks_a_worker = 2  # one runs and one waits, so that the worker is never idle
    parts_a_task = 100  # sending a task costs about as much as one tiny case, and so then 1% of it

    def __init__(self, executor: Executor, workers: int, study: Study) -> None:
        self._executor, self.workers = executor, workers
        self._name = uuid.uuid4().hex
        try:
            self._study = cloudpickle.dumps(study)
        except Exception as error:
            raise InputError(
                f"the scenario cannot be sent to workers ({error}); run it with workers=1"
            ) from None

    def submit(self, parts: list[Part], with_study: bool) -> Future[list[Batch] | None]:
        named = [
            ((case.point, case.scheme, case.changes), play, trials) for case, play, trials in parts
        ]
        study = self._study if with_study else None
        return self._executor.submit(run_remotely, self._name, study, named)

    def restart(self) -> None:
        try:
            self._executor.submit(int).cancel()
        except RuntimeError:
            raise InputError(
                "the executor stopped working; finished trials are kept, so rerun with a new one"
            ) from None


class LocalPool(ExecutorPool):
    """Worker processes on this machine, with one thread each."""

    def __init__(self, workers: int, study: Study, verbose: bool) -> None:
        import loky

        self._start = lambda: loky.ProcessPoolExecutor(
            workers, initializer=_prepare_worker, initargs=(os.getpid(), verbose), env=_ONE_THREAD
        )
        super().__init__(self._start(), workers, study)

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


class ClusterPool(ExecutorPool):
    """A Dask client's workers, which may join and leave during the run."""

    def __init__(self, client: Any, workers: int | None, study: Study) -> None:
        super().__init__(client.get_executor(pure=False), workers or 1, study)
        self._client = client
        self._stated_workers = workers
        self._threads: int | None = None
        self._next_check = 0.0

    def watch(self) -> None:
        if time.monotonic() < self._next_check:
            return
        self._next_check = time.monotonic() + _CLUSTER_CHECK_SECONDS
        try:
            threads = sum(self._client.nthreads().values())
        except (OSError, RuntimeError):  # the scheduler is gone, which the tasks will report
            return
        if threads == 0 and self._threads != 0:
            address = self._client.scheduler.address
            say(
                f"The scheduler at {address} has no workers, so the run waits for one. "
                f"Start one with: dask worker {address} --nthreads 1"
            )
        self._threads = threads
        self.workers = self._stated_workers or threads or 1


def borrowed_pool(executor: Any, workers: int | None, study: Study) -> Pool:
    """A pool on the user's executor or Dask client, whose workers are sent the input files."""
    study = replace(study, contents=study.files.contents())
    if hasattr(executor, "get_executor"):
        return ClusterPool(executor, workers, study)
    return ExecutorPool(executor, workers or os.cpu_count() or 1, study)


def connect(scheduler: str) -> Any:
    """A Dask client for the scheduler at this address."""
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
