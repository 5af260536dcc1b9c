"""Whether the estimates that a run is refused by bound the memory that it really takes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, in_fresh_process

# The estimate is the one piece measured here, and no public name gives it.
from ensemble_sim.study.cases import cases_of
from ensemble_sim.study.sizes import table_need, worker_bytes

# Each has a grid's side, the training snapshots, slots, rounds, a scheme and its decoder,
# and some have antennas.
STUDIES = {
    "`kalman`, 400 nodes and 50,000 snapshots": (20, 50_000, 16, 2, "rademacher", "kalman"),
    "`pca`, 256 × 256 nodes and 500 snapshots": (256, 500, 100, 1, "pca", "linear"),
    "`auto`, 128 × 128 nodes and 500 snapshots": (128, 500, 16, 1, "rademacher", "auto"),
    "`auto`, a million nodes and no training": (1024, 0, 100_000, 1, "walsh", "auto"),
    "A trial of 50,000 rounds": (4, 0, 4, 50_000, "points", "linear"),
    "Unaligned chips at 128 antennas": (256, 0, 16, 1, "walsh", "auto", 128),
    "Unaligned cosines at 32 antennas": (256, 0, 8, 1, "matched", "auto", 32),
}


def study(
    side: int, train: int, slots: int, rounds: int, kind: str, decoder: str, antennas: int = 1
) -> es.Scenario:
    array = {"antennas": antennas, "sync": "none", "fading": "rayleigh"} if antennas > 1 else {}
    return es.load(
        {
            "trials": 1,
            "slots": slots,
            "rounds": rounds,
            "field": {"kind": "gaussian", "time_correlation": 0.9, "train": train},
            "network": {"grid": [side, side]},
            "channel": {"noise_power": "-90 dBm"} | array,
            "power": {"total": "-60 dBm"},
            "schemes": {kind: {"kind": kind, "decoder": decoder}},
        }
    )


def failures(*sizes: Any) -> int:
    return len(es.run(study(*sizes), workers=1).failures)


def measure(data: Path | None) -> Iterator[Finding]:
    for name, sizes in STUDIES.items():
        cases = cases_of(study(*sizes))
        estimate = worker_bytes(cases) + table_need(cases).size
        failed, peak = in_fresh_process(failures, *sizes)
        if failed:
            raise RuntimeError(f"the trial failed: {name}")
        note = f"{peak / 1e9:.2f} GB of {estimate / 1e9:.2f} GB"
        yield Finding(f"Peak over estimate: {name}", peak / estimate, "×", at_most=1, note=note)
