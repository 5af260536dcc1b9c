"""What a run says while it works."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from numba.core import event
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeRemainingColumn

Report = Callable[[int, int], None]  # trials done, trials known so far
_LOG_SECONDS = 10.0


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


class _CompileNotice(event.Listener):
    said = False

    def on_start(self, _: event.Event) -> None:
        if not self.said:
            self.said = True
            say("Compiling kernels; later runs reuse them if a cache folder can be written.")

    def on_end(self, _: event.Event) -> None:
        pass


_notice = _CompileNotice()


def announce_compiling() -> None:
    """Say so, once, when Numba first has to compile rather than load from its cache."""
    with contextlib.suppress(ValueError):
        event.unregister("numba:compile", _notice)
    event.register("numba:compile", _notice)


@contextlib.contextmanager
def progress_report(shown: bool) -> Iterator[Report]:
    """A bar with the time left; in a log file, a line every few seconds."""
    console = Console(stderr=True)
    if not shown:
        yield lambda done, total: None
    elif console.is_terminal or console.is_jupyter:
        columns = Progress.get_default_columns()[:2]
        with Progress(
            *columns, MofNCompleteColumn(), TimeRemainingColumn(), console=console
        ) as bar:
            task = bar.add_task("Trials", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        start = logged = time.monotonic()

        def log(done: int, total: int) -> None:
            nonlocal logged
            now = time.monotonic()
            if done and now - logged > _LOG_SECONDS:
                logged = now
                left = timedelta(seconds=round((now - start) * (total - done) / done))
                say(f"{done:,} of {total:,} trials, about {left} left")

        yield log
