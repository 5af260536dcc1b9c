"""The default comparisons on five recorded temperature fields, and PySensors as a rival.

All schemes learn from the first 70% of the snapshots and are scored on the rest, with no noise. The
rival is the best of six PySensors placements, each with two Wiener decoders, picked on the test
snapshots. It takes no gaps, so that comparison keeps the stations that have none.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding

SCENARIOS = Path(__file__).parents[1] / "real_fields"
SETS = ("era5_uk", "molene", "noaa_tmax", "intel_lab", "tereno_soil")
TRAINED = ("wiener", "mixture", "kalman", "map")
UNTRAINED = {"rademacher": "amp", "points": "kriging", "placed": "kriging", "pca": "linear"}
ALSO_ANALOG = ("walsh", "cells", "matched", "ica")
BUDGET = 1e-3  # W


def measure(data: Path | None) -> Iterator[Finding]:
    if data is None:
        yield Finding("Real fields measured", 0, note="skipped: pass --data FOLDER")
        return
    gains = []
    for name in SETS:
        scenario = _scenario(name, data)
        yield from _defaults(name, scenario)
        gains.append(_against_pysensors(name, scenario.replace({"field.max_gaps": 0})))
        yield gains[-1]
    mean = float(np.exp(np.mean(np.log([gain.value for gain in gains]))))
    yield Finding("Default pca against PySensors, geometric mean", mean, "× lower", at_least=3)


def _scenario(name: str, data: Path) -> es.Scenario:
    scenario = es.load(SCENARIOS / f"{name}.toml")
    files = {key: getattr(scenario.field, key) for key in ("path", "positions")}
    moved = {f"field.{k}": data / name / Path(path).name for k, path in files.items() if path}
    return scenario.replace({**moved, "seed": 1, "field.train": 0.7, "power.total": BUDGET})


def _defaults(name: str, scenario: es.Scenario) -> Iterator[Finding]:
    schemes: dict[str, Any] = {kind: {"kind": kind, "decoder": "wiener"} for kind in ALSO_ANALOG}
    for kind, untrained in UNTRAINED.items():
        named = {f"{kind}/{d}": {"kind": kind, "decoder": d} for d in (*TRAINED, untrained)}
        schemes |= {kind: kind, **named}
    rows = _rows(scenario, schemes)
    for kind in UNTRAINED:
        best = rows.mse[rows.index.str.startswith(f"{kind}/")]
        note = f"mse {rows.mse[kind]:.3g} with {rows.chosen[kind]}; the best is {best.idxmin()}"
        label = f"{name}: default {kind} over its best named decoder"
        yield Finding(label, rows.mse[kind] / best.min(), "×", at_most=1.15, note=note)
    ratio = rows.mse["pca"] / rows.mse["rademacher"]
    yield Finding(f"{name}: default pca over default rademacher", ratio, "×", at_most=1.1)
    for kind in ("rademacher", "points"):
        yield Finding(f"{name}: 90% bars of {kind} cover", 100 * rows.coverage[kind], "%", 80, 97)
    shares = rows.radiated_power / BUDGET
    worst = (shares - 1).abs().idxmax()
    label = f"{name}: radiated power over the budget, the furthest from 1"
    yield Finding(label, shares[worst], "×", 0.95, 1.05, note=worst)


def _against_pysensors(name: str, scenario: es.Scenario) -> Finding:
    training = es.simulate(scenario, "rademacher").observation.training.snapshots
    rivals = _rivals(training, scenario.slots)
    mse = _rows(scenario, {**rivals, "pca": "pca"}).mse
    best = mse[list(rivals)]
    note = f"mse {mse['pca']:.3g} against {best.min():.3g} ({best.idxmin()})"
    label = f"{name}: default pca against PySensors at its best"
    return Finding(label, best.min() / mse["pca"], "× lower", note=note)


def _rows(scenario: es.Scenario, schemes: dict[str, Any]) -> Any:
    results = es.run(scenario.replace({"schemes": schemes}), workers=1)
    if len(results.failures):
        raise RuntimeError(results.failures["error"].iloc[0])
    return results.trials.set_index("scheme")


def _rivals(training: np.ndarray, slots: int) -> dict[str, Any]:
    from pysensors import SSPOR, basis, optimizers
    from sklearn.covariance import ledoit_wolf

    centered = training - training.mean(axis=0)
    placements = {
        "QR of centered modes": (basis.SVD(slots, random_state=0), None, centered),
        "QR of raw modes": (basis.SVD(slots, random_state=0), None, training),
        "QR of twice the modes": (basis.SVD(2 * slots, random_state=0), None, centered),
        "QR of centered snapshots": (basis.Identity(), None, centered),
        "QR of raw snapshots": (basis.Identity(), None, training),
        "two-point greedy": (basis.SVD(slots, random_state=0), optimizers.TPGR(slots), centered),
    }
    covariance, schemes = ledoit_wolf(training)[0], {}
    for name, (modes, optimizer, snapshots) in placements.items():
        with warnings.catch_warnings(action="ignore"):
            model = SSPOR(modes, optimizer, n_sensors=slots).fit(snapshots, seed=0)
        points = es.Points(model.selected_sensors, training.shape[1])
        scheme: dict[str, Any] = {"kind": _always(points)}
        schemes[f"{name}, our Wiener"] = scheme | {"decoder": "wiener"}
        schemes[f"{name}, Ledoit-Wolf"] = scheme | {"decoder": _wiener(covariance[points.indices])}
    return schemes


def _always(points: Any) -> Callable[[int, Any], Any]:
    return lambda seed, briefing: points


def _wiener(sensor_rows: np.ndarray) -> Callable[[Any], np.ndarray]:
    """The textbook Wiener filter, from the sensors' rows of a covariance (sensors × nodes).

    The observation's offsets are the training means, so they serve as the prior mean.
    """

    def decode(observation: Any) -> np.ndarray:
        sensors = observation.projections.indices
        sample_covariance = sensor_rows[:, sensors] + observation.channel_noise_variance * np.eye(
            len(sensors)
        )
        return (
            observation.offset
            + np.linalg.solve(sample_covariance, observation.centered) @ sensor_rows
        )

    return decode
