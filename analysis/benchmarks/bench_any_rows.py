"""`auto` on matched projections and point samples, and on chips as the nodes grow denser."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import ensemble_sim as es
from analysis.benchmarks.harness import Finding

# The decoder's constants were chosen on the first set of fields and sizes, and not on the second.
# Each is its fields, the grid's side, and the slots with their SNR in decibels.
Cases = tuple[tuple[str, ...], int, tuple[tuple[int, int], ...]]
TUNED: Cases = (
    ("terrain", "camera", "shepp_logan_phantom", "front", "hot spots"),
    64,
    ((256, 30), (256, 10), (1024, 30), (1024, 10)),
)
FRESH: Cases = (("coins", "moon", "horse", "brick", "rings"), 90, ((150, 20), (1500, 15)))
SHRUNK = {"kind": "linear", "shrink": True}
TRIALS = 4


def measure(data: Path | None) -> Iterator[Finding]:
    for title, cases in (("tuned fields", TUNED), ("other fields", FRESH)):
        gains = _gains("matched", SHRUNK, cases)
        mean = float(np.exp(np.mean(np.log(list(gains.values())))))
        name = f"matched, {title}: times below the linear decoder"
        yield Finding(f"{name}, geometric mean", mean, at_least=2.2 if cases is TUNED else None)
        yield _least(name, gains)

        gains = _gains("points", "kriging", cases)
        name = f"points, {title}: times below kriging"
        yield _least(name, gains)
        for (field, slots, decibels), gain in gains.items():
            if field == "front" and decibels == 30:
                yield Finding(f"{name}, on the front with {slots} slots", gain, at_least=1.4)

    start = time.process_time()
    scenario = es.load("power-vs-density").replace({"schemes": {"chips": "rademacher"}})
    exponent = es.run(scenario, workers=1).exponents["total"].iloc[0]
    note = f"{time.process_time() - start:.0f} s"
    yield Finding("Rademacher: exponent of total power on Blocks", exponent, "", -0.1, 0.1, note)


def _least(name: str, gains: dict[tuple[str, int, int], float]) -> Finding:
    case = min(gains, key=gains.__getitem__)
    note = "{}, {} slots, {} dB".format(*case)
    return Finding(f"{name}, at the least", gains[case], at_least=1 / 1.03, note=note)


def _gains(scheme: str, linear: Any, cases: Cases) -> dict[tuple[str, int, int], float]:
    """The linear decoder's mean error over `auto`'s, on the same rounds, for each case."""
    names, side, settings = cases
    gains = {}
    for name in names:
        field = _field(name, side)
        for slots, decibels in settings:
            scenario = {
                "slots": slots,
                "field": (field - field.mean()) / field.std(),
                "network": {"grid": [side, side], "sensor_noise_variance": 0.001},
                "channel": {"noise_power": 1.0},
                "power": {"total": 10 ** (decibels / 10)},
                "schemes": {scheme: scheme},
            }
            errors = np.zeros(2)
            for trial in range(TRIALS):
                played = es.simulate(scenario, trial=trial)
                estimates = played.reconstruct(linear), played.reconstruct()
                errors += [np.mean((each.field - played.truth) ** 2) for each in estimates]
            gains[name, slots, decibels] = float(errors[0] / errors[1])
    return gains


def _field(name: str, side: int) -> NDArray[np.float64]:
    from skimage import data, transform

    y, x = (np.indices((side, side)) + 0.5) / side
    if name == "terrain":
        scenario = es.load("terrain").replace({"network.grid": [side, side]})
        return es.simulate(scenario, "points").truth.reshape(side, side)
    if name == "front":
        return np.tanh(80 * (y - 0.5 - 0.2 * np.sin(7 * x))) + 0.5 * np.sin(3 * x + 2 * y)
    if name == "rings":
        return np.tanh(4 * np.sin(22 * np.hypot(x - 0.3, y - 0.4)))
    if name == "hot spots":
        centers = np.random.default_rng(0).uniform(0.1, 0.9, (4, 2, 1, 1))
        squares = (x - centers[:, 0]) ** 2 + (y - centers[:, 1]) ** 2
        return np.exp(-squares / 2 / 0.02**2).sum(axis=0)
    return transform.resize(getattr(data, name)().astype(float), (side, side), anti_aliasing=True)
