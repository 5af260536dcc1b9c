"""Timing and reporting that the benchmarks share."""

import inspect
import multiprocessing
import re
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")


@dataclass(frozen=True)
class Finding:
    """One measured figure. With neither bound it is reported, not judged."""

    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None
    note: str = ""

    @property
    def met(self) -> bool:
        return (self.at_least is None or self.value >= self.at_least) and (
            self.at_most is None or self.value <= self.at_most
        )

    @property
    def target(self) -> str:
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        return ", ".join(f"{sign} {bound:g}" for sign, bound in bounds if bound is not None)


def side_by_side(*jobs: Callable[[], object], repeats: int = 5, warm: bool = True) -> list[float]:
    """Each job's best processor time in seconds. Jobs take turns, so they meet the same machine."""
    best = [float("inf")] * len(jobs)
    if warm:
        for job in jobs:
            job()
    for _ in range(repeats):
        for index, job in enumerate(jobs):
            calls, start = 0, time.process_time()
            while calls == 0 or time.process_time() - start < 0.02:
                job()
                calls += 1
            best[index] = min(best[index], (time.process_time() - start) / calls)
    return best


def fresh_process(release: Path | None = None) -> ProcessPoolExecutor:
    """One new process. It imports ensemble_sim from the folder `release`, if that is given."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prefer, (release,))


def study_beside_release(scenario: Any, release: Path) -> tuple[float, float]:
    """A study's processor time and mean error, each over the release's.

    Each side runs in a new process, which first runs the study in small, with another seed,
    so that importing, compiling and reading files do not count. The error is the geometric mean
    over the schemes.
    """
    with fresh_process() as ours, fresh_process(release) as theirs:
        jobs = [pool.submit(_timed_study, scenario) for pool in (ours, theirs)]
        (seconds, error, source), (release_seconds, release_error, release_source) = (
            job.result() for job in jobs
        )
    if source == release_source:
        raise RuntimeError(f"both sides imported {source}")
    return seconds / release_seconds, error / release_error


def _timed_study(table: dict[str, Any]) -> tuple[float, float, str]:
    import ensemble_sim as es

    warnings.simplefilter("ignore")  # the notes on the recordings
    scenario = es.load(table)
    es.run(scenario.replace({"seed": 99, "rounds": 3, "field.train": 40}), workers=1)
    start = time.process_time()
    errors = es.run(scenario, workers=1).trials.groupby("scheme").mse.mean()
    return time.process_time() - start, statistics.geometric_mean(errors), inspect.getfile(es)


def _prefer(folder: Path | None) -> None:
    if folder:
        sys.path.insert(0, str(folder))


def in_fresh_process(
    job: Callable[..., Any], *arguments: Any, release: Path | None = None
) -> tuple[Any, float]:
    """The job's result, and the most bytes that its process held. Needs Linux."""
    with fresh_process(release) as pool:
        return pool.submit(_with_peak_memory, job, *arguments).result()


def _with_peak_memory(job: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    result = job(*arguments)
    # Not ru_maxrss, which starts at the parent's.
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return result, 1024.0 * int(kibibytes)
