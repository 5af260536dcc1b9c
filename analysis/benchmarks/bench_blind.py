"""`auto` on the paper's experiments, and whole trials of a million nodes."""

import time
from collections.abc import Iterator
from pathlib import Path

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, in_fresh_process

# Bundled scenario, slots, and the error to stay under.
EXPERIMENTS = (("blocks", 200, 0.014), ("spikes", 250, 0.005), ("blocks", 1000, 0.005))
SIDE = 1024


def measure(data: Path | None) -> Iterator[Finding]:
    for name, slots, most in EXPERIMENTS:
        table = es.load(name).replace({"slots": slots, "schemes": {"auto": {"kind": "rademacher"}}})
        errors = es.run(table, workers=1).trials["mse"]
        note = f"{len(errors)} trials, the worst {errors.max():.2g}"
        yield Finding(f"auto's mse on {name}, {slots} slots", errors.mean(), "", None, most, note)

    for decoder, seconds, megabytes in (("amp", 1.0, 500.0), ("auto", None, None)):
        (taken, nmse), peak = in_fresh_process(_million_nodes, decoder)
        title = f"Walsh and {decoder}, {SIDE**2:,} nodes, a tenth as many slots"
        note = f"terrain, nmse {nmse:.2g}"
        yield Finding(f"{title}: a warm trial", taken, "s", None, seconds, note)
        yield Finding(f"{title}: peak memory", peak / 1e6, "MB", None, megabytes)


def _million_nodes(decoder: str) -> tuple[float, float]:
    """A warm trial's seconds, and its normalized error."""
    scheme = {"kind": "walsh", "decoder": decoder}
    scenario = es.load("terrain").replace(
        {"network.grid": [SIDE, SIDE], "slots": SIDE**2 // 10, "schemes": {"walsh": scheme}}
        | {"power.total": "-60 dBm"}
    )
    times = []
    for trial in range(4 if decoder == "amp" else 2):
        start = time.process_time()
        one = es.simulate(scenario, "walsh", trial=trial)
        nmse = ((one.reconstruct().field - one.truth) ** 2).mean() / one.truth.var()
        times.append(time.process_time() - start)
        del one
    return min(times[1:]), float(nmse)
