"""Running trials in the caller's process, and staying in control when one hangs or crashes."""

import ctypes
import faulthandler
import functools
import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from ensemble_sim.study.cases import Case
from ensemble_sim.study.execution.pools import Pool
from ensemble_sim.study.execution.worker import Batch, Job, run_batch

_STANDARD_ERROR = 2  # its descriptor, since a notebook's sys.stderr may have none


class ThisProcess(Pool):
    """Runs batches on a thread, so that Ctrl-C need not wait for a compiled kernel.

    Python waits for a ThreadPoolExecutor's threads before it exits, so a trial that hangs there
    would keep the program alive. This thread is a daemon, which Python does not wait for.
    """

    def __init__(self) -> None:
        self._batches: queue.SimpleQueue[
            tuple[Future[Batch | None], Case, Job, Sequence[int]] | None
        ] = queue.SimpleQueue()
        self._last: Future[Batch | None] | None = None
        self._reports_crashes = not faulthandler.is_enabled()
        if self._reports_crashes:
            faulthandler.enable(_STANDARD_ERROR, all_threads=False)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def submit(
        self, case: Case, job: Job, trials: Sequence[int], with_study: bool
    ) -> Future[Batch | None]:
        self._last = Future()
        self._batches.put((self._last, case, job, trials))
        return self._last

    def _serve(self) -> None:
        while batch := self._batches.get():
            future, case, job, trials = batch
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(_named_for_crashes(case.scheme)(case, job, trials))
                except BaseException as error:
                    future.set_exception(error)

    def close(self) -> None:
        self._batches.put(None)
        if self._last and self._last.running():
            # A notebook lives on after Ctrl-C, and the abandoned trial would go on using a core.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )
        if self._reports_crashes:
            faulthandler.disable()


@functools.lru_cache(maxsize=64)
def _named_for_crashes(scheme: str) -> Callable[[Case, Job, Sequence[int]], Batch]:
    """`run_batch`, called from a function whose name says which scheme it runs.

    After a crash in compiled code no Python can run, so nothing can print a message. All that is
    printed is `faulthandler`'s list of the functions that were running, and this one is in it.
    """

    def call(case: Case, job: Job, trials: Sequence[int]) -> Batch:
        return run_batch(case, job, trials)

    call.__code__ = call.__code__.replace(
        co_name=f"a trial of schemes.{scheme}, which crashed. Stored trials are kept; with "
        "workers=2 or more, a crash only fails its own trial"
    )
    return call
