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
Show = Callable[[int, int, str], None]  # the same, and a line that says so
_LOG_SECONDS = 10.0
_NOTEBOOK_SECONDS = 0.25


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
    """A bar with the time left, or in a log file a line every few seconds."""
    console = Console(stderr=True)
    if not shown:
        yield lambda done, total: None
    elif console.is_jupyter:
        yield _now_and_then(_notebook_bar(), _NOTEBOOK_SECONDS, at_the_end=True)
    elif console.is_terminal:
        columns = Progress.get_default_columns()[:2]
        with Progress(
            *columns, MofNCompleteColumn(), TimeRemainingColumn(), console=console
        ) as bar:
            task = bar.add_task("Trials", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
    else:
        yield _now_and_then(lambda done, total, text: say(text), _LOG_SECONDS, at_the_end=False)


def _now_and_then(show: Show, seconds: float, at_the_end: bool) -> Report:
    """Show the progress at most once in that many seconds, and if asked when all is done."""
    start = shown = time.monotonic()

    def report(done: int, total: int) -> None:
        nonlocal shown
        now = time.monotonic()
        if done and (now - shown > seconds or (at_the_end and done == total)):
            shown = now
            left = timedelta(seconds=round((now - start) * (total - done) / done))
            text = f"{done:,} of {total:,} trials"
            show(done, total, f"{text}, about {left} left" if done < total else text)

    return report


def _notebook_bar() -> Show:
    """A plain HTML bar that is updated in place. Rich's bar would need the ipywidgets package."""
    from IPython.display import DisplayHandle

    handle, started = DisplayHandle(), False

    def show(done: int, total: int, text: str) -> None:
        nonlocal started
        bar = f'<progress value="{done}" max="{total}"></progress> {text}'
        send = handle.update if started else handle.display
        send({"text/html": bar, "text/plain": text}, raw=True)
        started = True

    return show
