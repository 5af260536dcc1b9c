"""`auto` on the paper's experiments, and whole trials of a million nodes."""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import ensemble_sim as es
from analysis.benchmarks.harness import Finding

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
        # A process of its own, so that the peak memory is the trial's.
        command = [sys.executable, "-m", __name__, decoder]
        found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        title = f"Walsh and {decoder}, {SIDE**2:,} nodes, a tenth as many slots"
        note = f"terrain, nmse {found['nmse']:.2g}"
        yield Finding(f"{title}: a warm trial", found["seconds"], "s", None, seconds, note)
        yield Finding(f"{title}: peak memory", found["megabytes"], "MB", None, megabytes)


def _million_nodes(decoder: str) -> dict[str, float]:
    scheme = {"kind": "walsh", "decoder": decoder}
    scenario = es.load("terrain").replace(
        {"network.grid": [SIDE, SIDE], "slots": SIDE**2 // 10, "schemes": {"walsh": scheme}}
    )
    times = []
    for trial in range(4 if decoder == "amp" else 2):
        start = time.process_time()
        one = es.simulate(scenario, "walsh", trial=trial)
        nmse = ((one.reconstruct().field - one.truth) ** 2).mean() / one.truth.var()
        times.append(time.process_time() - start)
        del one
    return {"seconds": min(times[1:]), "nmse": float(nmse), "megabytes": _peak_megabytes()}


def _peak_megabytes() -> float:
    """From /proc, since getrusage reports the parent's peak if that was higher."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(_million_nodes(sys.argv[1])))
