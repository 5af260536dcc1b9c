"""What the runner and the store add to the trials, and what a second worker gains."""

import multiprocessing
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.bench_command import seconds as command_seconds
from analysis.benchmarks.harness import Finding, in_fresh_process

TRIALS = 100_000
BARE_TRIALS = 5_000  # before the run and again after it; a bare loop's pace does not change


def paper_blocks(trials: int) -> es.Scenario:
    """Only the paper's scheme: the cheaper the trial, the more the runner shows."""
    return es.load("blocks").replace({"trials": trials, "schemes.points": None})


def bare_seconds_a_trial() -> float:
    """The time to play and decode one round, with no runner, store or table.

    The loop is over the rounds of one trial. A call to `es.simulate` for each trial would check the
    scenario every time, and that slower baseline would flatter the runner.
    """
    es.run(paper_blocks(2), workers=1)  # a run tunes the allocator, and the bare loop gains too
    rounds = es.simulate_rounds(paper_blocks(1).replace({"rounds": 1 + BARE_TRIALS}), "paper")
    next(rounds).reconstruct()
    start = time.perf_counter()
    for played in rounds:
        played.reconstruct()
    return (time.perf_counter() - start) / BARE_TRIALS


def stored_run(trials: int, workers: int) -> tuple[float, float]:
    """Seconds for the whole run with its CSV files, and the bytes of its table."""
    es.run(paper_blocks(2), workers=1)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        results = es.run(paper_blocks(trials), out=folder, workers=workers, figures=False)
        return time.perf_counter() - start, float(np.sum(results.trials.memory_usage(deep=True)))


def sweep_seconds(points: int, trials: int, workers: int) -> float:
    """Seconds for a sweep of tiny trials, so that the overhead shows."""
    tiny = {"network.nodes": 32, "slots": 8, "schemes.paper.decoder": "linear"}
    scenario = paper_blocks(trials).replace({**tiny, "sweep.seed": range(points)})
    start = time.perf_counter()
    es.run(scenario, workers=workers)
    return time.perf_counter() - start


def sweep_findings() -> Iterator[Finding]:
    few, many = (sweep_seconds(points, 1, workers=1) for points in (1_000, 5_000))
    repeated = sweep_seconds(1_000, 20, workers=1)
    note = f"{many:.1f} s against {few:.1f} s"
    yield Finding("A sweep of 5,000 points against 1,000", many / few, "×", at_most=6, note=note)
    for points, trials, one in ((5_000, 1, many), (1_000, 20, repeated)):
        two = sweep_seconds(points, trials, workers=2)
        name = f"Two workers against one, tiny trials, {trials} at each of {points:,} points"
        yield Finding(name, one / two, "×", at_least=1, note=f"{two:.1f} s against {one:.1f} s")


def measure(data: Path | None) -> Iterator[Finding]:
    before = bare_seconds_a_trial()
    (one, table), peak = in_fresh_process(stored_run, TRIALS, 1)
    bare = TRIALS * (before + bare_seconds_a_trial()) / 2
    note = f"{one:.0f} s against {bare:.0f} s"
    yield Finding(
        "Added to a bare loop, 100,000 trials", 100 * (one / bare - 1), "%", at_most=20, note=note
    )
    (_, small_table), small_peak = in_fresh_process(stored_run, TRIALS // 10, 1)
    note = f"the table grows by {(table - small_table) / 1e6:.0f} MB"
    yield Finding(
        "Peak memory, 100,000 trials over 10,000", (peak - small_peak) / 1e6, "MB", note=note
    )
    two, _ = stored_run(TRIALS, 2)
    yield Finding("Two workers against one", one / two, "×", at_least=1.7, note=f"{two:.0f} s")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        together = [pool.submit(bare_seconds_a_trial) for _ in range(2)]
        pace = sum(1 / loop.result() for loop in together)
    yield Finding(
        "Two bare loops against one", pace * bare / TRIALS, "×", note="the machine's limit"
    )
    one, two = (command_seconds("run", "power-vs-density", "--workers", n) for n in "12")
    note = f"{two:.0f} s against {one:.0f} s, start-up and figures included"
    yield Finding("Two workers against one, `power-vs-density`", one / two, "×", note=note)
    yield from sweep_findings()
