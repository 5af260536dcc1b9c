"""Kriging, untuned, against SciPy's radial-basis interpolation tuned on the truth."""

import functools
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.interpolate import RBFInterpolator

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, side_by_side

# Kernels, and their shape parameters in units of the samples' spacing.
KERNELS = [("linear", 1.0), ("thin_plate_spline", 1.0), ("cubic", 1.0), ("quintic", 1.0)]
KERNELS += [("multiquadric", 1.0), ("inverse_multiquadric", 0.5), ("gaussian", 0.5)]
SMOOTHINGS = (1e-8, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0)
MOST_SOLVED_AT_ONCE = 2000  # samples; past this the peer uses each node's nearest ones
PEER_NEIGHBORS = 32
# Errors are measured at this many random nodes. More would steady them, and slow the peer's tuning.
JUDGED_NODES = 4096

# Field, shape, slots, noise variance over the field's, and draws.
CASES = [
    ("blocks", (1024,), 200, 0.015, 8),
    ("blocks", (8192,), 200, 0.2, 8),
    ("doppler", (1024,), 200, 0.0, 8),
    ("terrain", (64, 64), 200, 0.0, 6),
    ("terrain", (64, 64), 1024, 0.0, 1),
    ("terrain", (48, 48), 500, 0.3, 3),
    ("hotspots", (48, 48), 500, 0.01, 3),
    ("hotspots", (48, 48), 100, 0.0, 12),
    ("camera", (64, 64), 1024, 0.0, 1),
    ("terrain", (1024, 1024), 104857, 0.0, 1),
]


def measure(data: Path | None) -> Iterator[Finding]:
    for case in CASES:
        yield from _compare(*case)


def _field(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A bundled field or a photograph, flattened, at zero mean and unit variance."""
    if name == "camera":
        from skimage import data, transform

        values = transform.resize(data.camera(), shape).ravel()
    else:
        network = {"nodes": shape[0]} if len(shape) == 1 else {"grid": shape}
        scenario = {
            "slots": 1,
            "field": name,
            "network": network,
            "schemes": {"p": {"kind": "points"}},
        }
        values = es.simulate(es.load(scenario), "p").truth.ravel()
    return (values - values.mean()) / values.std()


def _compare(
    name: str, shape: tuple[int, ...], slots: int, noise: float, draws: int
) -> Iterator[Finding]:
    field, rng = _field(name, shape), np.random.default_rng(0)
    nodes = len(field)
    # The peer's positions are in units of the samples' spacing.
    positions = np.argwhere(np.ones(shape)) * (slots / nodes) ** (1 / len(shape))
    picks = [rng.choice(nodes, slots, replace=False) for _ in range(draws)]
    samples = [field[picked] + rng.normal(0, noise**0.5, slots) for picked in picks]
    judged = rng.permutation(nodes)[:JUDGED_NODES]

    def ours(draw: int) -> np.ndarray:
        return es.reconstruct(
            samples[draw],
            es.Points(picks[draw], nodes),
            shape=shape,
            decoder="kriging",
            sensor_noise_variance=noise,
            channel_noise_variance=0.0,
        ).field

    def peer(setting: tuple[str, float, float], where: np.ndarray, draw: int) -> np.ndarray:
        kernel, epsilon, smoothing = setting
        neighbors = PEER_NEIGHBORS if slots > MOST_SOLVED_AT_ONCE else None
        with warnings.catch_warnings(action="ignore"):  # ill-conditioned settings just lose
            sites = positions[picks[draw]]
            fit = RBFInterpolator(sites, samples[draw], neighbors, smoothing, kernel, epsilon)
            return fit(positions[where])

    def error(estimates: list[np.ndarray]) -> float:
        return float(np.mean((np.array(estimates) - field[judged]) ** 2))

    errors = {}
    for kernel in KERNELS:
        last = np.inf
        for setting in ((*kernel, smoothing) for smoothing in SMOOTHINGS):
            errors[setting] = error([peer(setting, judged, draw) for draw in range(draws)])
            if errors[setting] > 1.02 * last:
                break
            last = errors[setting]
    best = min(errors, key=errors.__getitem__)
    our_error = error([ours(draw)[judged] for draw in range(draws)])

    label = f"{name}, {' × '.join(map(str, shape))}, {slots:,} samples, noise {noise:g}"
    note = f"{our_error:.3g} against {errors[best]:.3g} ({best[0]}, smoothing {best[2]:g})"
    yield Finding(
        f"{label}: mse over the best peer's", our_error / errors[best], "", None, 1.1, note
    )

    (our_time,) = side_by_side(functools.partial(ours, 0), repeats=3, warm=False)
    # On the largest field the peer is timed on a share of the nodes; each costs it the same.
    timed = np.arange(nodes)[:: max(1, nodes // 2**15)]
    start = time.process_time()
    peer(best, timed, 0)
    peer_time = (time.process_time() - start) * nodes / len(timed)
    note = f"{our_time * 1e3:,.0f} ms with fit and error bars; one solve, {peer_time * 1e3:,.0f} ms"
    yield Finding(f"{label}: speed", peer_time / our_time, "×", note=note)
