"""`auto` with no training, against a published deep network and the Bayes limit, and at scale.

The row against LDAMP needs `decoding/` in the data folder. `fields.npz` there holds the fields, and
`peers.csv` has the columns field, slots and ldamp_mse, for Rademacher chips of seed 1 and no noise.
"""

import csv
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.stats import gmean

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, in_fresh_process

# Matérn's covariance at each smoothness ν is this polynomial in z times exp(−z).
MATERN = {0.5: [1], 1.5: [1, 1], 2.5: [1 / 3, 1, 1]}
MATERN_SIDE, MATERN_LENGTHS, MATERN_FIELDS = 64, (5, 10, 20), 4


def measure(data: Path | None, release: Path | None = None) -> Iterator[Finding]:
    if data and (data / "decoding").is_dir():
        yield _mean_ratio("mse over LDAMP's", list(over_ldamp(data / "decoding")), 1.03)
    yield _mean_ratio("mse over the Wiener filter's, on Matérn fields", list(matern_fields()))
    for name in ("blocks", "terrain"):
        yield from large_fields(name, release)


def _mean_ratio(name: str, ratios: list[float], most: float | None = None) -> Finding:
    note = f"{len(ratios)} cases, from {min(ratios):.2f} to {max(ratios):.2f}"
    return Finding(f"{name}, geometric mean", gmean(ratios), "×", at_most=most, note=note)


def over_ldamp(folder: Path) -> Iterator[float]:
    fields = np.load(folder / "fields.npz")
    for case in csv.DictReader((folder / "peers.csv").read_text(encoding="utf-8").splitlines()):
        field = fields[case["field"]].astype(float)
        chips = es.Rademacher(1, field.size, int(case["slots"]))
        estimate = es.reconstruct(chips @ field.ravel(), chips, shape=field.shape)
        yield np.mean((estimate.field - field.ravel()) ** 2) / float(case["ldamp_mse"])


def matern_fields() -> Iterator[float]:
    """The error over that of the Wiener filter that knows the covariance, on the same samples."""
    nodes, shape = MATERN_SIDE**2, (MATERN_SIDE, MATERN_SIDE)
    distances = np.hypot(*(axis[:, None] - axis for axis in np.indices(shape).reshape(2, -1)))
    random = np.random.default_rng(2)
    for smoothness, polynomial in MATERN.items():
        for length in MATERN_LENGTHS:
            z = (2 * smoothness) ** 0.5 / length * distances
            covariance = np.polyval(polynomial, z) * np.exp(-z) + 1e-12 * np.eye(nodes)
            fields = np.linalg.cholesky(covariance) @ random.normal(size=(nodes, MATERN_FIELDS))
            for share in (10, 4):
                chips = es.Rademacher(share, nodes, nodes // share)
                matrix = chips.toarray()
                across, samples = matrix @ covariance, matrix @ fields
                wiener = across.T @ np.linalg.solve(across @ matrix.T, samples)
                ours = [es.reconstruct(each, chips, shape=shape).field for each in samples.T]
                yield np.sum((ours - fields.T) ** 2) / np.sum((wiener - fields) ** 2)


def large_fields(name: str, release: Path | None) -> Iterator[Finding]:
    """Whole trials with Walsh chips and a tenth as many slots as nodes."""
    (seconds, nmse), peak = in_fresh_process(_large_trial, name, 1000, 3)
    note = f"nmse {nmse:.3g}, {peak / 1e6:.0f} MB"
    yield Finding(f"{name}, a million nodes: a warm trial", seconds, "s", note=note)
    if release:
        (before, error), _ = in_fresh_process(_large_trial, name, 1000, 3, release=release)
        note = f"mse {nmse / error:.2f} times the release's"
        yield Finding("Time over the release's", seconds / before, "×", note=note)
    (longer, nmse), peak = in_fresh_process(_large_trial, name, 3162, 1)
    note = f"nmse {nmse:.3g}, {peak / 1e9:.2g} GB"
    yield Finding(f"{name}, ten million nodes: a first trial", longer, "s", note=note)


def _large_trial(name: str, side: int, trials: int) -> tuple[float, float]:
    """The quickest trial's seconds, and the last one's normalized error."""
    sizes = {
        "blocks": {"network.nodes": side**2},
        "terrain": {"network.grid": [side, side], "power.total": "-60 dBm"},
    }
    scenario = es.load(name).replace(
        sizes[name] | {"slots": side**2 // 10, "schemes": {"walsh": "walsh"}}
    )
    times = []
    for trial in range(trials):
        start = time.process_time()
        one = es.simulate(scenario, "walsh", trial=trial)
        nmse = ((one.reconstruct().field - one.truth) ** 2).mean() / one.truth.var()
        times.append(time.process_time() - start)
        del one
    return min(times), float(nmse)
