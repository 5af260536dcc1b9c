"""UCA: its speed against dense NumPy, its memory, and its error against its rivals'."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, in_fresh_process, side_by_side
from analysis.uca_signals import patches, principal, random_orthonormal
from ensemble_sim.learning.weights.uca_objective import Objective, climb_lbfgs

NOISE_STD = np.sqrt(0.05)  # the paper's, and here the kernel's width too
FIELDS: dict[str, dict[str, Any]] = {
    "one-node spikes": {"kind": "spikes", "count": 1, "amplitude": [0.5, 1.5]},
    "narrow hot spots": {"kind": "hotspots", "width": 6.0},
    "a smooth Gaussian field": {"kind": "gaussian", "length": 50.0, "time_correlation": 0.0},
}
# Four ±1 chips give 64 nodes only 16 signatures. Real-valued random rows are the harder rival;
# each round takes one of six sets, since the decoder prepares for every new dense matrix.
SCHEMES = {
    "UCA": "uca",
    "PCA": "pca",
    "Rademacher": "rademacher",
    "random orthonormal rows": lambda seed, _: random_orthonormal(4, 64, seed % 6),
}


class DenseObjective(Objective):
    """The same objective by BLAS in float64. Blocks that stay in the cache make this about twice
    as fast as one N×N matrix."""

    def __call__(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        points = self.snapshots @ weights.T / self.width
        halves = np.square(points).sum(axis=1) / 2
        total, gradient = 0.0, np.zeros_like(points)
        for start in range(0, len(points), 32):
            rows = slice(start, start + 32)
            kernel = points[rows] @ points.T
            kernel -= halves
            kernel -= halves[rows, None]
            np.exp(np.maximum(kernel, -100, out=kernel), out=kernel)  # clear of subnormals
            sums = kernel.sum(axis=1, keepdims=True)
            kernel /= sums
            total += np.log(sums).sum()
            gradient[rows] += points[rows] - kernel @ points
            gradient += kernel.sum(axis=0)[:, None] * points - kernel.T @ points[rows]
        return -total / len(points), gradient.T @ self.snapshots / (len(points) * self.width)


def against_dense() -> Iterator[Finding]:
    signals = patches(10_000, 15)
    centered = signals - signals.mean(axis=0)
    ours = es.UCA(16, NOISE_STD, kernel_width=NOISE_STD, restarts=0, batch_size=len(signals))
    ours.fit(signals[:100])
    reached = []

    def dense() -> None:
        objective = DenseObjective(centered, 16, NOISE_STD)
        reached.append(climb_lbfgs(objective, principal(signals, 16), ours.settings.iterations))

    fast, slow = side_by_side(lambda: ours.fit(signals), dense, repeats=1, warm=False)
    name = "Fit to 10,000 patches of 15×15, 16 projections"
    yield Finding(f"{name}: speed over dense NumPy", slow / fast, "×", 10, note=f"{fast:.1f} s")
    gap = abs(DenseObjective(centered, 16, NOISE_STD)(ours.weights)[0] - reached[0].objective)
    yield Finding(f"{name}: gap between the objectives", gap, "nats", at_most=0.01)
    for width, remark in ((0.05, "most pairs are skipped"), (5.0, "no pair is skipped")):
        pair = Objective(centered, 16, width), DenseObjective(centered, 16, width)
        jobs = (lambda objective=objective: objective(ours.weights) for objective in pair)
        fast, slow = side_by_side(*jobs, repeats=1, warm=False)
        yield Finding(f"One gradient at width {width:g}, over dense", slow / fast, "×", note=remark)


def scenario(field: dict[str, Any]) -> dict[str, Any]:
    """8×8 nodes and 4 slots at 16 dB, with one decoder for every scheme."""
    return {
        "slots": 4,
        "trials": 4,
        "rounds": 100,
        "field": field,
        "network": {"grid": [8, 8]},
        "channel": {"noise_power": "-16 dBm"},
        "schemes": {name: {"kind": kind, "decoder": "mixture"} for name, kind in SCHEMES.items()},
    }


def fit_many_hot_spots() -> float:
    """The seconds that this process has used by the end of the fit."""
    hot_spots = scenario(FIELDS["narrow hot spots"] | {"train": 100_000})
    snapshots = es.simulate(hot_spots, "Rademacher").observation.training.snapshots
    assert snapshots.shape == (100_000, 64)
    # An infinite width would mean that UCA settled for PCA, and skipped the fit to all snapshots.
    assert np.isfinite(es.UCA(4, 0.02).fit(snapshots).kernel_width)
    return time.process_time()


def at_scale() -> Iterator[Finding]:
    seconds, peak = in_fresh_process(fit_many_hot_spots)
    name, note = "Fit to 100,000 snapshots of 64 nodes", "the whole process, default options"
    yield Finding(f"{name}: time", seconds, "s", at_most=60, note=note)
    yield Finding(f"{name}: peak memory", peak / 1e9, "GB", at_most=1, note=note)


def against_rivals() -> Iterator[Finding]:
    for name, field in FIELDS.items():
        errors = es.run(scenario(field), workers=1).trials.groupby("scheme")["mse"].mean()
        bound = None if field["kind"] == "gaussian" else 0.5
        for rival in list(SCHEMES)[1:]:
            ratio = errors["UCA"] / errors[rival]
            yield Finding(f"mse of UCA over that of {rival}, on {name}", ratio, at_most=bound)


def measure(data: Path | None) -> Iterator[Finding]:
    yield from against_dense()
    yield from at_scale()
    yield from against_rivals()
