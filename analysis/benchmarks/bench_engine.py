"""A round of the engine against a SimPy process for each node, and the engine's fixed costs.

The engine's times are those of a whole call to `es.simulate`, with its checks and its set-up.
"""

import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import simpy

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side
from analysis.benchmarks.rounds import timing_scenario


def process_for_each_node(readings: np.ndarray, seed: int, slots: int) -> np.ndarray:
    """The projections, the obvious way: each node derives its chips, and sends one in each slot."""
    env, scale = simpy.Environment(), len(readings) ** -0.5
    medium, energy = [0.0] * slots, [0.0] * len(readings)

    def node(address: int, reading: float) -> Iterator[simpy.Event]:
        stream = np.random.Philox(key=np.array([seed, address], np.uint64))
        words = stream.random_raw(-(-slots // 64)).tolist()
        for slot in range(slots):
            sent = reading * (scale - 2 * scale * (words[slot // 64] >> slot % 64 & 1))
            medium[slot] += sent
            energy[address] += sent * sent  # the engine keeps this account too
            yield env.timeout(1)

    for address, reading in enumerate(readings.tolist()):
        env.process(node(address, reading))
    env.run()
    return np.array(medium)


def against_processes(nodes: int, slots: int) -> Iterator[Finding]:
    # Without channel noise the samples are the projections themselves, so the two must agree.
    scenario = timing_scenario(nodes, slots, changes={"channel.noise_power": 0.0})
    played = es.simulate(scenario)
    (before,) = side_by_side(lambda: es.simulate(scenario))
    start = time.process_time()
    expected = process_for_each_node(played.readings, played.observation.projections.seed, slots)
    obvious = time.process_time() - start
    engine = min(before, *side_by_side(lambda: es.simulate(scenario)))
    note = f"{engine * 1e3:.2f} ms against {obvious:.1f} s, events and chips included"
    name = f"Round of {nodes:,} nodes × {slots:,} slots, against a process for each node"
    yield Finding(name, obvious / engine, "×", at_least=3000, note=note)
    gap = np.abs(played.observation.samples - expected).max() / np.sqrt(np.mean(expected**2))
    yield Finding("Largest difference between the two, over the RMS", gap, at_most=1e-12)


def fixed_costs() -> Iterator[Finding]:
    small = timing_scenario(1024, 200)
    (seconds,) = side_by_side(lambda: es.simulate(small))
    yield Finding("Round of 1,024 nodes × 200 slots", seconds * 1e3, "ms")

    large = timing_scenario(2**20, 2**20 // 10, "walsh")
    (seconds,) = side_by_side(lambda: es.simulate(large), repeats=3)
    yield Finding("Walsh round of 1,048,576 nodes, k = n/10", seconds, "s", at_most=0.25)
    tracemalloc.start()
    es.simulate(large)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    yield Finding("Its peak memory", peak / 1e6, "MB", at_most=200)


def measure(data: Path | None) -> Iterator[Finding]:
    yield from against_processes(10_000, 1_000)
    yield from fixed_costs()
