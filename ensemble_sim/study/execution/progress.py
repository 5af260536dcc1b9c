"""What a run says while it works."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from numba.core import event
from rich.console import Console
from rich.progress import BarColumn, Progress

Report = Callable[[int, int, float | None], None]  # trials done, trials in all, seconds left
Show = Callable[[int, int, str], None]  # the same, but with a line that says it all
_LOG_SECONDS, _BAR_SECONDS = 10.0, 0.25  # between updates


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
        yield lambda *_: None
    elif console.is_jupyter:
        yield _now_and_then(_notebook_bar(), _BAR_SECONDS, at_the_end=True)
    elif console.is_terminal:
        with Progress(BarColumn(), "{task.description}", console=console) as bar:
            task = bar.add_task("", total=None)

            def show(done: int, total: int, text: str) -> None:
                bar.update(task, completed=done, total=total, description=text)

            yield _now_and_then(show, _BAR_SECONDS, at_the_end=True)
    else:
        yield _now_and_then(lambda done, total, text: say(text), _LOG_SECONDS, at_the_end=False)


def _now_and_then(show: Show, seconds: float, at_the_end: bool) -> Report:
    """Show the progress at most once in that many seconds, and if asked when all is done."""
    shown = time.monotonic()

    def report(done: int, total: int, left: float | None) -> None:
        nonlocal shown
        now = time.monotonic()
        if done and (now - shown > seconds or (at_the_end and done == total)):
            shown = now
            text = f"{done:,} of {total:,} trials"
            if left is not None and done < total:
                text += f", about {timedelta(seconds=round(left))} left"
            show(done, total, text)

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
