"""`auto` with no training, against published decoders, the Bayes limit and an earlier release.

The rows against LDAMP need `decoding/` in the data folder. `fields.npz` there holds the fields, and
`peers.csv` has the columns field, slots and ldamp_mse, for Rademacher chips of seed 1 and no noise.
"""

import csv
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, fresh_process, in_fresh_process, side_by_side

# Bundled scenario, slots, and the error to stay under.
EXPERIMENTS = (("blocks", 200, 0.014), ("spikes", 250, 0.005), ("blocks", 1000, 0.005))
# Chips, and the sensor noise variance over the field's.
CONDITIONS = {
    "no noise": ("Rademacher", 0.0),
    "sensor noise at 20 dB": ("Rademacher", 0.01),
    "Walsh chips": ("Walsh", 0.0),
    "Walsh chips and sensor noise": ("Walsh", 0.01),
}
# Matérn's covariance at each smoothness ν is this polynomial in z times exp(−z).
MATERN = {0.5: [1], 1.5: [1, 1], 2.5: [1 / 3, 1, 1]}
MATERN_SIDE, MATERN_LENGTHS, MATERN_FIELDS = 64, (5, 10, 20), 8

# Runs a job here and then, if there is one, on the earlier release. Returns a row for each.
Both = Callable[..., np.ndarray]


def measure(data: Path | None, release: Path | None = None) -> Iterator[Finding]:
    with ExitStack() as stack:
        versions = [None, release] if release else [None]
        pools = [stack.enter_context(fresh_process(version)) for version in versions]

        def both(job: Callable[..., Any], *arguments: Any) -> np.ndarray:
            return np.array([pool.submit(job, *arguments).result() for pool in pools])

        if data and (data / "decoding").is_dir():
            yield from published_peers(data / "decoding", both)
        yield from experiments(both)
    yield from matern_fields()
    for name in ("blocks", "terrain"):
        yield from large_fields(name, release)


def published_peers(folder: Path, both: Both) -> Iterator[Finding]:
    fields = np.load(folder / "fields.npz")
    cases = list(csv.DictReader((folder / "peers.csv").read_text(encoding="utf-8").splitlines()))
    for title, condition in CONDITIONS.items():
        runs = [both(_decode, fields[c["field"]], int(c["slots"]), *condition) for c in cases]
        errors, seconds = np.transpose(runs)  # each is versions × cases
        is_published = title == "no noise"
        if is_published:
            ratios = errors[0] / [float(case["ldamp_mse"]) for case in cases]
            note = f"{len(cases)} cases, from {ratios.min():.2f} to {ratios.max():.2f}"
            yield Finding("mse over LDAMP's, geometric mean", gmean(ratios), "×", None, 1, note)
        if len(errors) == 1:
            continue
        gains, worst = errors[1] / errors[0], cases[np.argmax(errors[0] / errors[1])]
        yield Finding(f"{title}: the release's mse over ours", gmean(gains), "×", 1.2)
        most, note = 1.1 if is_published else None, f"{worst['field']}, {worst['slots']} slots"
        yield Finding(
            "The worst case's mse over the release's", 1 / min(gains), "×", None, most, note
        )
        most, note = 1.3 if is_published else None, f"{gmean(seconds[0]) * 1e3:.0f} ms"
        ratio = gmean(seconds[0] / seconds[1])
        yield Finding("Time over the release's", ratio, "×", None, most, note)


def _decode(field: np.ndarray, slots: int, chips: str, noise: float) -> tuple[float, float]:
    """The mse and the seconds. Sensor noise is stated, if there is any."""
    projections, truth = getattr(es, chips)(1, field.size, slots), field.ravel().astype(float)
    variance = noise * truth.var()
    samples = projections @ np.random.default_rng(1).normal(truth, variance**0.5)
    told = {"sensor_noise_variance": variance} if noise else {}

    def decode() -> np.ndarray:
        return es.reconstruct(samples, projections, shape=field.shape, **told).field

    return np.mean((decode() - truth) ** 2), side_by_side(decode, repeats=2, warm=False)[0]


def experiments(both: Both) -> Iterator[Finding]:
    for name, slots, most in EXPERIMENTS:
        (error, seconds), *earlier = both(_experiment, name, slots)
        note = f"{seconds:.2g} s" + "".join(
            f"; the release {e:.3g} in {s:.2g} s" for e, s in earlier
        )
        yield Finding(f"mse on {name}, {slots} slots", error, "", None, most, note)


def _experiment(name: str, slots: int) -> tuple[float, float]:
    table = es.load(name).replace({"slots": slots, "trials": 50, "schemes": {"auto": "rademacher"}})
    es.simulate(table).reconstruct()  # compiles the kernels
    start = time.process_time()
    return es.run(table, workers=1).trials["mse"].mean(), time.process_time() - start


def matern_fields() -> Iterator[Finding]:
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
                ratio = np.sum((ours - fields.T) ** 2) / np.sum((wiener - fields) ** 2)
                title = f"Matérn {smoothness}, length {length}, k = n/{share}: mse over Wiener's"
                yield Finding(title, ratio, "×", None, 1.15)


def large_fields(name: str, release: Path | None) -> Iterator[Finding]:
    """Whole trials with Walsh chips and a tenth as many slots as nodes."""
    (seconds, nmse), peak = in_fresh_process(_large_trial, name, 1000, 3)
    note = f"nmse {nmse:.3g}, {peak / 1e6:.0f} MB"
    yield Finding(f"{name}, a million nodes: a warm trial", seconds, "s", note=note)
    if release:
        (before, error), _ = in_fresh_process(_large_trial, name, 1000, 3, release=release)
        yield Finding("Speed over the release's", before / seconds, "×", 3)
        yield Finding("mse over the release's", nmse / error, "×", None, 1.03)
    (longer, nmse), peak = in_fresh_process(_large_trial, name, 3162, 2)
    note = f"{longer:.3g} s, nmse {nmse:.3g}"
    yield Finding("Ten million nodes: time over a million's", longer / seconds, "×", None, 12, note)
    yield Finding("Ten million nodes: peak memory", peak / 1e9, "GB", None, 2.5)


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
