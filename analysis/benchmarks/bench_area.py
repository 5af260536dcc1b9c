"""The error over the area: how near its rule comes to the best one, and what it adds to a trial."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side
from ensemble_sim.study.cases import Case
from ensemble_sim.study.trial import run_trial

# The mean variance of the default `gaussian` given every node of a grid, with noise of 0.01.
EXACT = {4: 0.671, 9: 0.429, 16: 0.267, 36: 0.114, 64: 0.0584, 256: 0.0133, 1024: 0.0048}
IMAGE = np.sin(np.arange(400) / 30) * np.cos(np.arange(300) / 20)[:, None]
FIELDS = {"terrain": "terrain", "gaussian": "gaussian", "blocks": "blocks", "an image": IMAGE}
TIMED = [
    *((field, 4096, "grid", scheme) for field in FIELDS for scheme in ("rademacher", "cells")),
    *(("terrain", 4096, layout, "cells") for layout in ("random", "clustered")),
    *((field, 65_536, "grid", "cells") for field in ("terrain", "gaussian")),
    ("gaussian", 2**17, "random", "cells"),
    *((field, 2**20, "grid", "cells") for field in FIELDS),
    *(("terrain", 2**20, layout, "cells") for layout in ("random", "clustered")),
]


def measure(data: Path | None) -> Iterator[Finding]:
    for field, nodes, layout, scheme in TIMED:
        scenario = {
            "slots": 256,
            "field": FIELDS[field],
            "network": {"nodes": nodes, "layout": layout},
            "channel": {"noise_power": 1.0},
            "power": {"total": 100.0},
            "schemes": {"only": scheme},
        }
        jobs = _trials(scenario), _trials(scenario | {"metrics": ["map_mse"]})
        plain, mapped = side_by_side(*jobs, repeats=9 if nodes == 4096 else 2)
        name = f"Time added: {field}, {nodes:,} nodes, {layout}, {scheme}"
        yield Finding(name, 100 * (mapped / plain - 1), "%", at_most=20, note=f"{plain / 2:.3f} s")

    study = {
        "trials": 200,
        "field": {"kind": "gaussian", "train": 0},
        "network": {"sensor_noise_variance": 0.01},
        "schemes": {"all": "points"},
        "sweep": {"network.nodes, slots": [[nodes, nodes] for nodes in EXACT]},
    }
    for row in es.run(study, workers=1).summary().itertuples():
        name = f"map_mse over the least possible, {row.nodes:,} nodes"
        yield Finding(name, row.map_mse / EXACT[row.nodes], "×", at_most=1.2)


def _trials(scenario: dict[str, Any]) -> Callable[[], object]:
    """Two trials, so that a random layout is laid out anew each time."""
    case = Case.of(es.load(scenario), "only")
    return lambda: [run_trial(case, trial) for trial in (0, 1)]
