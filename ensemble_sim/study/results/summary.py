"""Means and paired differences over a study's trials."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.metric import metric_named
from ensemble_sim.study.results.intervals import mean_interval
from ensemble_sim.study.results.reading import labels_of
from ensemble_sim.study.storage.manifest import Manifest

Columns = dict[str, Array]

_LABELS = ("point", "scheme", "trial", "round", "nodes", "slots", "chosen", "error")


def _by_case(table: pd.DataFrame, manifest: Manifest) -> Iterator[Columns]:
    """Each case's numbers, as arrays: slicing a DataFrame costs more than a small trial."""
    numeric = (name for name in table if pd.api.types.is_numeric_dtype(table[name]))
    columns = {name: table[name].to_numpy() for name in numeric}
    groups = table.groupby(["point", "scheme"], sort=False).indices
    for case in manifest["cases"]:
        rows = groups.get((case["point"], case["scheme"]), [0, -1])
        yield {name: values[rows[0] : rows[-1] + 1] for name, values in columns.items()}


def _over_time(played: Columns, name: str) -> Array:
    """Trials × rounds."""
    return played[name].reshape(-1, int(played["round"].max(initial=0)) + 1)


def summarize(trials: pd.DataFrame, rounds: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """A row for each case: the mean of each figure over the trials that finished."""
    figures = [name for name in trials if name not in (*_LABELS, *manifest["swept"])]
    marked = trials.assign(error=trials["error"] != "")
    rows = []
    for case, attempted, played in zip(
        manifest["cases"], _by_case(marked, manifest), _by_case(rounds, manifest), strict=True
    ):
        finished = ~attempted["error"]
        row = {**labels_of(case), "trials": finished.sum(), "failed": (~finished).sum()}
        intervals = {name: mean_interval(attempted[name]) for name in figures}
        if "first_death" in figures and np.isnan(attempted["first_death"][finished]).any():
            # A mean over only the trials that saw a death would be too early.
            intervals["first_death"] = math.nan, math.nan
        if case["shares_snapshots"] and finished.any():
            intervals |= _intervals_over_time(intervals, played)
        for name, (mean, width) in intervals.items():
            least, most = metric_named(name).bounds
            low, high = max(mean - width, least), min(mean + width, most)  # NaN stays NaN
            row |= {name: mean, f"{name}_low": low, f"{name}_high": high}
        rows.append(row)
    return pd.DataFrame(rows)


def _intervals_over_time(
    intervals: dict[str, tuple[float, float]], played: Columns
) -> dict[str, tuple[float, float]]:
    """The same means, with the widths that a block bootstrap gives them."""
    series: Columns = {
        name: _over_time(played, name)
        for name in ("mse", "signal_power", "coverage", "energy", "radiated_energy")
        if name in played
    }
    for name in ("energy", "radiated_energy"):
        series[name] = series[name] * series[name].shape[1]
    nmse, signal = intervals["nmse"][0], intervals["signal_power"][0]
    if 0 < nmse < math.inf:  # a ratio of two means, to first order
        series["nmse"] = (series["mse"] - nmse * series["signal_power"]) / signal
        series["snr_db"] = series["nmse"] * 10 / (math.log(10) * nmse)
    series["energy_per_round"] = _over_time(played, "energy")
    return {name: (intervals[name][0], mean_interval(each)[1]) for name, each in series.items()}


def compare(trials: pd.DataFrame, rounds: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """Each pair of schemes at each point: the mean of mse − the other's mse, on the same draws."""
    errors = []
    for case, attempted, played in zip(
        manifest["cases"], _by_case(trials, manifest), _by_case(rounds, manifest), strict=True
    ):
        scored = ~np.isnan(attempted["mse"])
        numbers, mse = attempted["trial"][scored], attempted["mse"][scored]
        errors.append(
            (case, numbers, _over_time(played, "mse") if case["shares_snapshots"] else mse)
        )
    rows = []
    for _, at_point in itertools.groupby(errors, lambda entry: entry[0]["point"]):
        for (case, our_trials, ours), (other, their_trials, theirs) in itertools.combinations(
            at_point, 2
        ):
            _, left, right = np.intersect1d(our_trials, their_trials, return_indices=True)
            if not len(left):
                continue
            ours, theirs = ours[left], theirs[right]
            difference, width = mean_interval(ours - theirs)
            baseline = mean_interval(theirs)[0]
            rows.append(
                {"scheme": case["scheme"], "versus": other["scheme"], **labels_of(case)}
                | {"trials": len(ours), "difference": difference}
                | {"difference_low": difference - width, "difference_high": difference + width}
                | {"ratio": 1 + difference / baseline if baseline else math.nan}
            )
    return pd.DataFrame(rows)
