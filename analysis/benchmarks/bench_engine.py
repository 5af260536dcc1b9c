"""A round of the engine against a SimPy process for each node, and the engine's fixed costs."""

import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from analysis.benchmarks.harness import Finding, side_by_side
from tests.ensemble.oracle import ideal_round
from tests.ensemble.worlds import make_world, play_one

NOISY = {"noise_power": 1e-9, "network": {"sensor_noise_variance": 0.05}}


def measure(data: Path | None) -> Iterator[Finding]:
    world = make_world(10_000, 1_000, **NOISY)
    (before,) = side_by_side(lambda: play_one(world))
    start = time.process_time()
    expected = ideal_round(world).received
    oracle = time.process_time() - start
    engine = min(before, *side_by_side(lambda: play_one(world)))
    note = f"{engine * 1e3:.2f} ms against {oracle:.1f} s, events and chips included"
    name = "Round of 10,000 nodes × 1,000 slots, against a process for each node"
    yield Finding(name, oracle / engine, "×", at_least=3000, note=note)
    gap = np.abs(play_one(world).received - expected).max() / np.sqrt(np.mean(expected**2))
    yield Finding("Largest difference between the two, over the RMS", gap, at_most=1e-12)

    small = make_world(1024, 200, **NOISY)
    (seconds,) = side_by_side(lambda: play_one(small))
    yield Finding("Round of 1,024 nodes × 200 slots", seconds * 1e3, "ms")

    large = make_world(2**20, 2**20 // 10, **NOISY)
    (seconds,) = side_by_side(lambda: play_one(large, "walsh"), repeats=3)
    yield Finding("Walsh round of 1,048,576 nodes, k = n/10", seconds, "s", at_most=0.25)
    tracemalloc.start()
    play_one(large, "walsh")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Finding("Its peak memory", peak / 1e6, "MB", at_most=200)
