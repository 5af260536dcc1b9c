"""The command as a user meets it, by the wall clock."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from analysis.benchmarks.harness import ONE_THREAD, Finding

COMMAND = [sys.executable, "-m", "ensemble_sim"]
AS_INSTALLED = {name: value for name, value in os.environ.items() if name not in ONE_THREAD}


def seconds(*arguments: str, cache: str | None = None) -> float:
    """One run in an empty folder. `cache` stands in for Numba's and matplotlib's cache folders."""
    caches = {"NUMBA_CACHE_DIR": cache, "MPLCONFIGDIR": cache} if cache else {}
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        subprocess.run(
            [*COMMAND, *arguments],
            cwd=folder,
            env=AS_INSTALLED | caches,
            check=True,
            capture_output=True,
        )
        return time.perf_counter() - start


def seconds_to_stop() -> float:
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [*COMMAND, "run", "blocks", "--set", "trials=100000", "--workers", "2"],
            cwd=folder,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        ) as process,
    ):
        time.sleep(8)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        process.wait()
        return time.perf_counter() - start


def measure(data: Path | None) -> Iterator[Finding]:
    yield Finding("`--help`", min(seconds("--help") for _ in range(5)), "s", at_most=0.3)
    with tempfile.TemporaryDirectory() as cache:
        first = seconds("run", "terrain", cache=cache)
        yield Finding("`terrain`, first run", first, "s", at_most=30, note="empty caches")
        warm = sorted(seconds("run", "terrain", cache=cache) for _ in range(3))[1]
        yield Finding("`terrain`, later runs", warm, "s", at_most=4, note="median of 3")
        first = seconds("run", "power-vs-density", cache=cache)
        yield Finding("`power-vs-density`", first, "s", at_most=60, note="after `terrain` only")
    yield Finding("Ctrl-C to exit, two workers", seconds_to_stop(), "s", at_most=2)
