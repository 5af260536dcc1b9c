"""Learned weights, placed sensors and tracking against PySensors, on recorded temperatures.

All schemes learn from the first 70% of the snapshots and are scored on the rest. The rival is the
best of six PySensors placements, each with two Wiener decoders, picked on the test snapshots.
"""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import ensemble_sim as es
from analysis.benchmarks.harness import Finding

OURS = {
    "placed": {"kind": "placed", "decoder": "wiener"},
    "rademacher": {"kind": "rademacher", "decoder": "wiener"},
    "rademacher with kalman": {"kind": "rademacher", "decoder": "kalman"},
    "pca": {"kind": "pca", "decoder": "wiener"},
    "pca with kalman": {"kind": "pca", "decoder": "kalman"},
}
ERA5_TARGETS = {"placed": 1.0, "pca": 1.7, "pca with kalman": 2.3}
NOISY = {"channel": {"noise_power": "-10 dBm"}, "power": {"total": "0 dBm"}, "trials": 2}


def measure(data: Path | None) -> Iterator[Finding]:
    if data is None:
        yield Finding("Real fields measured", 0, note="skipped: pass --data FOLDER")
        return
    molene = {"positions": data / "molene/stations.csv", "missing": "mq"}
    noaa = {"positions": data / "noaa_tmax/Stationinfo.dat", "missing": -9999}
    noaa["position_columns"] = ["station", "latitude", "longitude"]
    for name, slots, unit, file, keys in (
        ("era5_uk", 16, "K²", "t2m.nc", {}),
        ("molene", 3, "K²", "readings.csv", molene),
        ("noaa_tmax", 12, "°F²", "Tmax_1990.dat", noaa),
    ):
        field = {"kind": "file", "path": data / name / file, "train": 0.7, **keys}
        # PySensors takes no gaps, so the comparison keeps the stations that have none.
        whole = {"seed": 1, "trials": 1, "slots": slots, "field": {**field, "max_gaps": 0}}
        values = es.read_field(data / name / file, max_gaps=0, **keys).values
        rivals = _rivals(np.asarray(values[: int(0.7 * len(values))], dtype=float), slots)
        targets = ERA5_TARGETS if name == "era5_uk" else {}
        yield from _compare(f"{name}, no noise", whole, rivals, unit, targets)
        yield from _compare(f"{name}, 10 dB", whole | NOISY, rivals, unit, {})
        if keys:
            for scheme, row in _means(whole | {"field": field}, OURS).iterrows():
                label = f"{name}, all stations with their gaps: {scheme}, mse"
                yield Finding(label, row.mse, unit, note=f"90% bars cover {row.coverage:.0%}")


def _compare(
    label: str,
    scenario: dict[str, Any],
    rivals: dict[str, Any],
    unit: str,
    targets: dict[str, float],
) -> Iterator[Finding]:
    means = _means(scenario, rivals | OURS)
    rival = means.loc[means.mse[list(rivals)].idxmin()]
    yield Finding(f"{label}: PySensors at its best, mse", rival.mse, unit, note=rival.name)
    for scheme in OURS:
        row = means.loc[scheme]
        note = (
            f"mse {row.mse:.3g}; 90% bars cover {row.coverage:.0%}; "
            f"radiates {row.radiated_energy / rival.radiated_energy:.2f} of the rival's energy"
        )
        ratio = rival.mse / row.mse
        yield Finding(f"{label}: {scheme}", ratio, "× lower", targets.get(scheme), note=note)


def _means(scenario: dict[str, Any], schemes: dict[str, Any]) -> Any:
    trials = es.run(scenario | {"schemes": schemes}, workers=1).trials
    figures = trials.groupby("scheme", sort=False)[["mse", "coverage", "radiated_energy"]]
    return figures.mean()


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
