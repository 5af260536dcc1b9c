"""The trained decoders: their error bars, and their error and speed against dense rivals."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side, study_beside_release

NOISE = 1e-4
KNOWN_NOISE: dict[str, Any] = {"sensor_noise_variance": 0.0, "channel_noise_variance": NOISE}


def measure(data: Path | None, release: Path | None = None) -> Iterator[Finding]:
    yield from _coverage()
    yield from _mixture()
    yield from _wiener()
    if release:
        yield from _first_trials(release)


def _coverage() -> Iterator[Finding]:
    pairs = [(kind, "wiener") for kind in ("rademacher", "points", "placed", "pca")]
    pairs += [("rademacher", "mixture"), ("rademacher", "kalman"), ("pca", "kalman")]
    scenario = {
        "slots": 16,
        "trials": 10,
        "rounds": 20,
        "field": {"kind": "gaussian"},
        "network": {"grid": [16, 16], "sensor_noise_variance": 0.01},
        "schemes": {f"{a} with {b}": {"kind": a, "decoder": b} for a, b in pairs},
    }
    trials = es.run(scenario, workers=1).trials
    shares = trials.groupby("scheme").coverage.mean()
    note = f"of {len(shares)} schemes and decoders"
    for end, share in (("least", shares.min()), ("most", shares.max())):
        yield Finding(
            f"Coverage of 90% bars on the Gaussian field, {end}", share, "", 0.85, 0.95, note
        )


def _mixture() -> Iterator[Finding]:
    from sklearn.mixture import GaussianMixture

    random = np.random.default_rng(0)
    cells = np.indices((12, 12)).reshape(2, -1).T
    squared_distances = np.square(cells - random.uniform(0, 11, (2300, 1, 2))).sum(axis=2)
    spots = random.uniform(0.5, 1.5, (2300, 1)) * np.exp(-squared_distances / 2)
    past, test = spots[:2000], spots[2000:]
    rows = es.Rademacher(0, 144, 6).toarray()
    samples = test @ rows.T + random.normal(0, np.sqrt(NOISE), (len(test), 6))

    def ours(decoder: Any) -> np.ndarray:
        training = es.Training.of(past, sequential=False)
        decoded = (
            es.reconstruct(y, rows, decoder=decoder, training=training, **KNOWN_NOISE)
            for y in samples
        )
        return np.array([estimate.field for estimate in decoded])

    def theirs(size: int) -> np.ndarray:
        return _posterior_means(GaussianMixture(size, random_state=0).fit(past), rows, samples)

    def scored(decode: Callable[[Any], np.ndarray], choice: Any) -> tuple[float, float]:
        start = time.process_time()
        return float(np.mean((decode(choice) - test) ** 2)), time.process_time() - start

    ours({"kind": "mixture", "clusters": 2})  # compiles
    error, seconds = scored(ours, "mixture")
    rivals = [scored(theirs, size) for size in (4, 16, 64, 256)]
    label = "mixture against scikit-learn's GaussianMixture, 2,000 hot spots"
    note = "its size picked on the test snapshots, among ours"
    yield Finding(f"{label}: mse", min(rivals)[0] / error, "× lower", note=note)
    note = f"{seconds:.1f} s to pick a size, fit, and decode 300"
    yield Finding(f"{label}: speed", sum(spent for _, spent in rivals) / seconds, "×", note=note)


def _posterior_means(model: Any, rows: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """The posterior mean of each snapshot under a fitted scikit-learn GaussianMixture."""
    cross_covariances = rows @ model.covariances_
    sample_covariances = cross_covariances @ rows.T + NOISE * np.eye(len(rows))
    innovations = samples - (model.means_ @ rows.T)[:, None]
    weighted = innovations @ np.linalg.inv(sample_covariances)
    log_priors = np.log(model.weights_) - np.linalg.slogdet(sample_covariances)[1] / 2
    log_posteriors = log_priors[:, None] - (weighted * innovations).sum(axis=2) / 2
    posteriors = np.exp(log_posteriors - np.logaddexp.reduce(log_posteriors))
    return posteriors.T @ model.means_ + np.tensordot(
        posteriors[..., None] * weighted, cross_covariances, ([0, 2], [0, 1])
    )


def _wiener() -> Iterator[Finding]:
    from sklearn.covariance import ledoit_wolf

    nodes, slots, random = 8192, 64, np.random.default_rng(0)
    past = random.normal(size=(300, nodes)).cumsum(axis=1)
    rounds = [(random.normal(size=slots), es.Rademacher(seed, nodes, slots)) for seed in range(20)]

    def ours() -> None:
        training = es.Training.of(past)
        for samples, chips in rounds:
            es.reconstruct(samples, chips, decoder="wiener", training=training, **KNOWN_NOISE)

    def dense() -> None:
        mean, covariance = past.mean(axis=0), ledoit_wolf(past)[0]
        for samples, chips in rounds:
            rows = chips.toarray()
            crossed = rows @ covariance
            gain = np.linalg.solve(crossed @ rows.T + NOISE * np.eye(slots), crossed)
            _ = (samples - rows @ mean) @ gain, np.diag(covariance) - (gain * crossed).sum(axis=0)

    fast, slow = side_by_side(ours, dense, repeats=1, warm=False)
    label = "wiener against a dense Ledoit-Wolf filter, 8,192 nodes, 300 snapshots"
    yield Finding(label, slow / fast, "×", note=f"{fast:.1f} s to fit and decode 20 rounds")


def _first_trials(release: Path) -> Iterator[Finding]:
    """Drawing the training snapshots, choosing a decoder, fitting it, and one round."""
    for kind, side, counts in (("gaussian", 64, (64, 256, 1024)), ("spikes", 50, (250,))):
        study = {"trials": 1, "field": {"kind": kind}, "network": {"grid": [side, side]}}
        study["schemes"] = {"chips": "rademacher"}
        times = [study_beside_release(study | {"slots": slots}, release)[0] for slots in counts]
        note = ", ".join(f"{t:.2f} with {k} slots" for t, k in zip(times, counts, strict=True))
        label = f"A first trial of {kind}, {side} × {side}: time over the release's"
        bound = 0.5 if kind == "gaussian" else None
        yield Finding(label, statistics.geometric_mean(times), "×", at_most=bound, note=note)
