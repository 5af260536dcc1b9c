"""The slope of a column's mean against a swept key, as a scaling law states it."""

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.metric import Metric
from ensemble_sim.study.results.intervals import deviations_of, slope_interval
from ensemble_sim.study.results.reading import as_number, case_labels, keys_apart_from
from ensemble_sim.study.results.summary import Measured, measured_cases, metric_in, with_ends
from ensemble_sim.study.storage.manifest import Manifest


def slopes(
    trials: pd.DataFrame,
    rounds: pd.DataFrame,
    manifest: Manifest,
    y: str,
    x: str | None,
    log_x: bool,
    log_y: bool,
) -> pd.DataFrame:
    """A row for each scheme and each combination of the swept keys that do not move with `x`."""
    metric = metric_in(trials, manifest, y)
    labels = case_labels(manifest)
    x = _key(labels, manifest, x, log_x)
    cases = [measured for _, measured, _ in measured_cases(trials, rounds, manifest)]
    rows = []
    for _, of_scheme in labels.groupby("scheme", sort=False):
        if of_scheme[x].nunique() < 2:
            continue
        others = ["scheme", *keys_apart_from(of_scheme, manifest["swept"], [x])]
        for values, curve in of_scheme.groupby(others, sort=False):
            places = curve[x].to_numpy(float)
            points = [cases[index] for index in curve.index]
            fit = _fit(np.log(places) if log_x else places, points, metric, log_y)
            rows.append(dict(zip(others, values, strict=True)) | fit)
    table = pd.DataFrame(rows)
    return table[sorted(table, key=lambda name: name.startswith(("points", "slope")))]


def _key(labels: pd.DataFrame, manifest: Manifest, x: str | None, log_x: bool) -> str:
    """The key to fit against, if it can be. By default it is the first that varies."""
    keys = list(dict.fromkeys([*manifest["swept"], "nodes", "slots"]))
    most = labels.groupby("scheme")[keys].nunique().max()
    varying = [key for key in keys if most[key] > 1]
    if not varying:
        raise InputError("a slope needs a [sweep] with a key that takes two values or more")
    x = x or varying[0]
    if x not in varying:
        raise InputError(f'x: "{x}" is not a key that the sweep varies; {suggest(x, varying)}')
    x = as_number(labels, x)
    if not pd.api.types.is_numeric_dtype(labels[x]):
        raise InputError(f'x: "{x}" must take numbers, not {labels[x].unique().tolist()}')
    if log_x and labels[x].min() <= 0:
        raise InputError(f'x: "{x}" reaches {labels[x].min():g}, which has no log; set log_x=False')
    return x


def _fit(x: np.ndarray, points: list[Measured], metric: Metric, log_y: bool) -> dict[str, float]:
    """Points with no finite mean, such as those where every trial failed, are left out."""
    kept, means, influences = [], [], []
    for place, measured in zip(x, points, strict=True):
        samples = measured.samples_by_trial_number(metric)
        if np.isnan(samples).all() or not np.isfinite(mean := float(np.nanmean(samples))):
            continue
        if log_y and mean <= 0:
            raise InputError(
                f'y: the mean of "{metric.name}" reaches {mean:g}, which has no log; '
                "set log_y=False"
            )
        enough = np.count_nonzero(~np.isnan(samples)) > 1
        kept.append(place)
        means.append(np.log(mean) if log_y else mean)
        influences.append(deviations_of(samples) / (mean if log_y else 1.0) if enough else None)
    slope = slope_interval(np.array(kept), np.array(means), influences)
    return {"points": len(kept), **with_ends("slope", slope)}
