"""Every scheme, decoder, field kind and figure, at one size and at about ten times that.

Sizes are awkward on purpose, so that nothing is tuned to them. Each figure is the growth in time
over the growth of the job's arithmetic, so 1 is in proportion and more than 2 is flagged.
"""

import io
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import tomli_w

import ensemble_sim as es
from analysis.benchmarks.bench_command import seconds as command_seconds
from analysis.benchmarks.harness import Finding

GRIDS = ([29, 41], [97, 123])
LINES = ("blocks", "bumps", "doppler", "heavisine")
TRAINED = {"kind": "hotspots", "count": 3, "train": 300}
# A job takes a seed, so that one call cannot reuse what another has learned.
Job = Callable[[int], object]


def base_scenario(grid: list[int]) -> dict[str, Any]:
    """Slots are fixed, so ten times the nodes is ten times the job for every scheme."""
    return {
        "trials": 1,
        "slots": 150,
        "field": "terrain",
        "network": {"grid": grid, "sensor_noise_variance": 0.001},
        "channel": {"noise_power": "-60 dBm"},
        "schemes": {"it": "rademacher"},
    }


def scenario(grid: list[int], changes: dict[str, Any]) -> es.Scenario:
    return es.load(base_scenario(grid)).replace(changes)


def trial(study: es.Scenario, seed: int) -> object:
    return es.simulate(study.replace({"seed": seed})).reconstruct()


def drawing(results: es.Results, kind: str, seed: int) -> None:
    figure = results.plot(kind)
    figure.savefig(io.BytesIO(), format="png")
    plt.close(figure)


def cost(job: Job) -> tuple[float, float]:
    """Processor seconds and peak bytes. The traced call also warms the timed one."""
    tracemalloc.start()
    job(1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.process_time()
    job(2)
    return time.process_time() - start, peak


def growth(name: str, jobs: list[Job]) -> Finding:
    jobs[0](0)  # loads or compiles the kernels
    (short, light), (long, heavy) = map(cost, jobs)
    note = f"{1e3 * short:,.0f} → {1e3 * long:,.0f} ms, {light / 1e6:.1f} → {heavy / 1e6:.1f} MB"
    return Finding(name, long / short / 10, "×", at_most=2, note=note)


def studies() -> Iterator[tuple[str, dict[str, Any]]]:
    def run_with(scheme: str, decoder: str, **more: Any) -> dict[str, Any]:
        return {"schemes.it": {"kind": scheme, "decoder": decoder, **more}}

    for kind in ("rademacher", "walsh", "cells", "matched", "points", "tdma", "tree", "hybrid"):
        relayed = {"link_range": 6.0} if kind in ("tree", "hybrid") else {}
        yield f"`{kind}` with `auto`", run_with(kind, "auto", **relayed)
    for kind in ("placed", "pca", "ica", "uca"):
        learned = {"field": TRAINED, "slots": 8}
        yield f"`{kind}`, learning included", run_with(kind, "wiener") | learned
    for decoder in ("amp", "coordinate-descent", "iht", "linear"):
        yield f"`{decoder}`", run_with("rademacher", decoder)
    for decoder in ("map", "wiener", "mixture", "auto"):
        yield (
            f"`{decoder}`, training included",
            run_with("rademacher", decoder) | {"field": TRAINED},
        )
    moving = {"field": {"kind": "gaussian", "train": 300}}
    yield "`kalman`, training included", run_with("rademacher", "kalman") | moving
    yield "`auto` on scattered nodes", {"network.layout": "random"}
    yield "`cells` on clustered nodes", run_with("cells", "auto") | {"network.layout": "clustered"}
    faded = {"channel.fading": "rayleigh", "channel.fading_cutoff": 0.01, "field.offset": 500.0}
    for control in ("inversion", "optimal", "full"):
        yield f"`mean` with `{control}`", run_with("mean", "mean", control=control) | faded
    for kind in (*LINES, "spikes", "hotspots", "gaussian", "front", "compressible"):
        yield f"field `{kind}`", run_with("points", "linear") | {"field": kind}


def sized(grid: list[int], changes: dict[str, Any]) -> es.Scenario:
    on_a_line = changes.get("field") in LINES
    by_count = on_a_line or "network.layout" in changes
    return scenario(grid, changes | ({"network.nodes": grid[0] * grid[1]} if by_count else {}))


def measure(data: Path | None) -> Iterator[Finding]:
    for name, changes in studies():
        yield growth(name, [partial(trial, sized(grid, changes)) for grid in GRIDS])

    drawn = {
        "rounds": 3,
        "metrics": {"max_error": "max_error"},
        "schemes.it": {"kind": "tree", "decoder": "linear", "link_range": 6.0},
        "sweep": {"seed": [0, 1], "slots": [10, 20]},
    }
    results = [es.run(scenario(grid, drawn), workers=1) for grid in GRIDS]
    for kind in ("fields", "topology", "timeline", "time", "error", "heatmap", "metrics"):
        yield growth(f"figure `{kind}`", [partial(drawing, each, kind) for each in results])

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "survey.toml")
        for grid in GRIDS:
            schemes = {kind: kind for kind in ("rademacher", "cells", "matched", "points")}
            path.write_text(tomli_w.dumps(base_scenario(grid) | {"schemes": schemes}), "utf-8")
            name = f"The command, four schemes on {grid[0]} × {grid[1]}"
            yield Finding(name, command_seconds("run", str(path)), "s", note="with figures")
