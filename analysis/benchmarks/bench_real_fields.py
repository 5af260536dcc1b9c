"""The default comparisons on five recorded temperature fields, and PySensors as a rival.

All schemes learn from the first 70% of the snapshots and are scored on the rest, with no noise. The
rival is the best of six PySensors placements, picked on the test snapshots. Each has two Wiener
decoders and, where both sides track, our Kalman filter as well. PySensors takes no gaps, so that
comparison keeps the stations that have none.
"""

import tomllib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

import ensemble_sim as es
from analysis.benchmarks.harness import Finding, study_beside_release

SCENARIOS = Path(__file__).parents[1] / "real_fields"
SETS = ("era5_uk", "molene", "noaa_tmax", "intel_lab", "tereno_soil")
KINDS = ("rademacher", "points", "placed", "pca")
NAMED = ("wiener", "mixture", "kalman")
BUDGET = 1e-3  # W


def measure(data: Path | None, release: Path | None = None) -> Iterator[Finding]:
    if data is None:
        yield Finding("Real fields measured", 0, note="skipped: pass --data FOLDER")
        return
    warnings.simplefilter("ignore")  # the notes on the recordings
    tables = {name: table_of(name, data) for name in SETS}
    if release:
        yield from _against_release(tables, release)
    yield from _defaults([es.load(table) for table in tables.values()])
    yield from against_pysensors(tables)


def table_of(name: str, data: Path) -> dict[str, Any]:
    """The set's scenario with the default decoder on four schemes, as any release reads it."""
    table = tomllib.loads((SCENARIOS / f"{name}.toml").read_text())
    field = table["field"]
    field |= {
        k: str(data / name / Path(field[k]).name) for k in ("path", "positions") if k in field
    }
    return table | {
        "seed": 1,
        "power": {"total": BUDGET},
        "schemes": {kind: kind for kind in KINDS},
    }


def _against_release(tables: dict[str, Any], release: Path) -> Iterator[Finding]:
    times, errors = np.transpose([study_beside_release(one, release) for one in tables.values()])
    for name, ratios, bound in (("time", times, 0.5), ("error", errors, 1.1)):
        note = ", ".join(f"{one} {ratio:.2f}" for one, ratio in zip(tables, ratios, strict=True))
        label = f"A study's {name} over the release's, geometric mean"
        yield Finding(label, gmean(ratios), "×", at_most=bound, note=note)


def _defaults(scenarios: list[es.Scenario]) -> Iterator[Finding]:
    """The default against the named decoder that turns out best, and its error bars."""
    schemes = {f"{k}/{d}": {"kind": k, "decoder": d} for k in KINDS for d in ("auto", *NAMED)}
    tables = [_rows(scenario, schemes) for scenario in scenarios]
    ratios = [
        rows.mse[f"{kind}/auto"] / min(rows.mse[f"{kind}/{decoder}"] for decoder in NAMED)
        for rows in tables
        for kind in KINDS
    ]
    label = "Default over the best named decoder, geometric mean"
    yield Finding(label, gmean(ratios), "×", at_most=1.1, note=f"at worst {max(ratios):.2f}")
    for kind in KINDS[:2]:
        shares = [100 * rows.coverage[f"{kind}/auto"] for rows in tables]
        for end, share in (("least", min(shares)), ("most", max(shares))):
            yield Finding(f"90% bars of {kind} cover, at {end}", float(share), "%", 80, 97)


def against_pysensors(tables: dict[str, Any]) -> Iterator[Finding]:
    gains = []
    for table in tables.values():
        scenario = es.load(table).replace({"field.max_gaps": 0})
        training = es.simulate(scenario, "rademacher").observation.training.snapshots
        placed, schemes = _placements(training, scenario.slots), {}
        for label, (points, covariance) in placed.items():
            weights = {"kind": "weights", "matrix": points.toarray()}
            decoders = {"wiener": "wiener", "textbook": _wiener(covariance), "kalman": "kalman"}
            for key, decoder in decoders.items():
                schemes[f"{label}/{key}"] = weights | {"decoder": decoder}
        ours = {
            "alone": {"kind": "pca", "decoder": {"kind": "auto", "track": False}},
            "hold": {"kind": "points", "decoder": hold_last_values},
            **{kind: kind for kind in ("pca", "scheduled", "points")},
        }
        mse = _rows(scenario, schemes | ours).mse
        alone = mse[[key for key in schemes if not key.endswith("kalman")]].min()
        gains.append(
            {
                "PySensors, neither tracking": alone / mse["alone"],
                "PySensors, both tracking": mse[list(schemes)].min() / mse["pca"],
                "polling in turn and holding the last values": mse["hold"] / mse["pca"],
                "points, both tracking": mse["points"] / mse["pca"],
                "scheduled, both tracking": mse["scheduled"] / mse["pca"],
            }
        )
    for rival in gains[0]:
        each = [gain[rival] for gain in gains]
        note = ", ".join(f"{name} {gain:.3g}" for name, gain in zip(tables, each, strict=True))
        yield Finding(f"pca against {rival}, geometric mean", gmean(each), "× lower", note=note)


def hold_last_values(observation: Any) -> Any:
    """Each node's last sample, or its offset until it has sent one."""
    seen = observation.with_unit_samples()
    field = (seen.offset if seen.memory is None else seen.memory).copy()
    field[seen.projections.sampled_nodes] = seen.samples
    return es.Estimate(field, memory=field)


def trials_of(study: Any) -> Any:
    results = es.run(study, workers=1)
    if len(results.failures):
        raise RuntimeError(results.failures["error"].iloc[0])
    return results.trials


def _rows(scenario: es.Scenario, schemes: dict[str, Any]) -> Any:
    return trials_of(scenario.replace({"schemes": schemes})).set_index("scheme")


def _placements(training: np.ndarray, slots: int) -> dict[str, Any]:
    """PySensors' sensors, each with their rows of the Ledoit-Wolf covariance."""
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
    covariance, placed = ledoit_wolf(training)[0], {}
    for name, (modes, optimizer, snapshots) in placements.items():
        with warnings.catch_warnings(action="ignore"):
            model = SSPOR(modes, optimizer, n_sensors=slots).fit(snapshots, seed=0)
        points = es.Points(model.selected_sensors, training.shape[1])
        placed[name] = points, covariance[points.indices]
    return placed


def _wiener(sensor_rows: np.ndarray) -> Callable[[Any], np.ndarray]:
    """The textbook Wiener filter, from the sensors' rows of a covariance (sensors × nodes).

    The observation's offsets are the training means, so they serve as the prior mean.
    """

    def decode(observation: Any) -> np.ndarray:
        observation = observation.with_unit_samples()
        sensors = observation.projections.indices
        sample_covariance = sensor_rows[:, sensors] + observation.channel_noise_variance * np.eye(
            len(sensors)
        )
        return (
            observation.offset
            + np.linalg.solve(sample_covariance, observation.centered) @ sensor_rows
        )

    return decode
