"""The price of adding in phase: the energy that plain cell sums need, and the time of pilots."""

from collections.abc import Iterator
from pathlib import Path

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side

SLOTS, NODES = 64, (256, 4096, 65_536, 1_048_576)
STUDY = {
    "trials": 100,
    "slots": SLOTS,
    "metric": "mse",
    "field": {"kind": "gaussian", "length": 30.0, "train": 0},
    "network": {"sensor_noise_variance": 0.01},
    "channel": {"noise_power": 1.0},
    "power": {"total": 1.0},
    "schemes": {"sums": {"kind": "cells", "chips": "none"}},
}
# Slots × SNR for an mse of 0.05, with 8 × 8 cells and the Wiener filter of the true covariance. The
# keys are the rounds for which the phases hold, or None if aligning them is free.
WIENER = {
    None: (318, 19, 1.2, 0.074),
    10_000: (324, 25, 9.8, 9.1),
    100: (386, 116, 105, 104),
    1: (1840, 2300, 2430, 2430),
}


def measure(data: Path | None) -> Iterator[Finding]:
    for column, nodes in enumerate(NODES):
        for rounds, least in WIENER.items():
            search = _scenario(nodes, rounds).replace({"search.target_mse": 0.05})
            found = es.run(search, workers=1).required.iloc[0]
            energy, low, high = SLOTS * found[["total", "total_low", "total_high"]]
            alignment = f"pilots once in {rounds:,} rounds" if rounds else "free alignment"
            name = f"Energy over the Wiener filter's: {nodes:,} nodes, {alignment}"
            note = f"{energy:.3g} [{low:.3g}, {high:.3g}]"
            yield Finding(name, energy / least[column], "×", 1 / 1.6, 1.6, note)

    free, paid = (_scenario(NODES[-1], rounds).replace({"trials": 2}) for rounds in (None, 100))
    without, with_pilots = side_by_side(
        lambda: es.run(free, workers=1), lambda: es.run(paid, workers=1), repeats=3
    )
    name = "A trial of a million nodes: time with pilots over without"
    yield Finding(name, with_pilots / without, "×", at_most=2, note=f"{without / 2:.2f} s without")


def _scenario(nodes: int, rounds: int | None) -> es.Scenario:
    pilots = {"channel.sync": "pilots", "channel.coherence_rounds": rounds} if rounds else {}
    return es.load(STUDY).replace({"network.nodes": nodes, **pilots})
