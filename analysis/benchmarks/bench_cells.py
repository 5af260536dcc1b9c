"""Chips that a cell's nodes share: their power law, their lead when dense, and their cost."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ensemble_sim as es
from analysis.benchmarks.harness import Finding

OWN_CHIPS = ("rademacher", "walsh")
# The least power for an error at the nodes of Blocks, against their number. Aligning is free.
BLOCKS = {
    "seed": 1,
    "trials": 20,
    "slots": 200,
    "metric": "mse",
    "field": "blocks",
    "network": {"sensor_noise_variance": 0.05},
    "channel": {"noise_power": "-90 dBm"},
    "power": {"total": "-80 dBm"},
    "schemes": {kind: kind for kind in ("rademacher", "cells", "matched", "points")},
    "sweep": {"network.nodes": [256, 1024, 4096, 16_384, 65_536]},
    "search": {"target_mse": 0.8},
}
# Each study's changes to that one, and the least lead that it should show.
DENSE: dict[str, tuple[dict[str, Any], float | None]] = {
    "Blocks, 16,384 nodes": ({"network.nodes": 16_384}, 60),
    "terrain, 128 × 128 nodes, 90 m RMS": (
        {"field": "terrain", "network": {"grid": [128, 128]}, "slots": 256}
        | {"search.target_mse": 90.0**2, "trials": 8},
        100,
    ),
    "HeaviSine, 10,000 nodes, 150 slots (not tuned on)": (
        {"field": "heavisine", "network.nodes": 10_000, "slots": 150, "search.target_mse": 0.2},
        None,
    ),
}


def measure(data: Path | None) -> Iterator[Finding]:
    study = es.load(BLOCKS)
    exponents = es.run(study.replace({"schemes": {"cells": "cells"}}), workers=1).exponents
    name = "Exponent of a node's power on Blocks, 256 to 65,536 nodes"
    yield Finding(name, exponents["peak_node"].iloc[0], "", -2.1, -1.9)

    schemes: dict[str, Any] = {kind: kind for kind in (*OWN_CHIPS, "cells", "matched")}
    schemes["sums"] = {"kind": "cells", "chips": "none"}
    for title, (changes, lead) in DENSE.items():
        scenario = study.replace({"sweep": None, "schemes": schemes, **changes})
        total = es.run(scenario, workers=1).required.set_index("scheme")["total"]
        ratio = total[list(OWN_CHIPS)].min() / total["cells"]
        matched, sums = total[["matched", "sums"]] / total["cells"]
        note = f"matched needs {matched:.2g} times the power of cells, and plain sums {sums:.2g}"
        yield Finding(f"{title}: own chips' power over cells'", ratio, "×", lead, note=note)

    yield _scattered()
    cells = _warm_trial("cells", 1000)
    walsh = _warm_trial({"kind": "walsh", "decoder": "amp"}, 2**20 // 10)
    name = "A million nodes, 1,000 slots: time over walsh with amp at k = n/10"
    yield Finding(name, cells / walsh, "×", at_most=1, note=f"{cells:.2f} s against {walsh:.2f} s")


def _scattered() -> Finding:
    scenario = {
        "trials": 10,
        "slots": 256,
        "field": "terrain",
        "network": {"nodes": 16_384, "layout": "random"},
        "channel": {"noise_power": 1.0, "phase_error_std": 1.0},
        "power": {"total": 1.0},
        "schemes": {"cells": "cells", "points": "points"},
    }
    mse = es.run(scenario, workers=1).summary().set_index("scheme")["mse"]
    name = "16,384 scattered nodes, 0 dB, 1 rad of phase error: points' mse over cells'"
    return Finding(name, mse["points"] / mse["cells"], "×", at_least=1.7)


def _warm_trial(scheme: Any, slots: int) -> float:
    """The least processor seconds for a round and its decoding, on a million nodes of terrain."""
    changes = {"network.grid": [1024, 1024], "slots": slots, "schemes": {"only": scheme}}
    scenario, seconds = es.load("terrain").replace(changes), []
    for trial in range(4):
        start = time.process_time()
        es.simulate(scenario, trial=trial).reconstruct()
        seconds.append(time.process_time() - start)
    return min(seconds)
