"""Means and paired differences over a study's trials, each with its 95% interval."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.metric import (
    LABELS,
    SHARE,
    SIGNED,
    Bounds,
    Metric,
    mean,
    metric_named,
    total,
)
from ensemble_sim.scenario.metrics import described_metric
from ensemble_sim.study.results.intervals import (
    UNKNOWN,
    Interval,
    column_intervals,
    mean_interval,
    paired_shares_interval,
)
from ensemble_sim.study.results.reading import error_of, labels_of
from ensemble_sim.study.storage.manifest import Manifest

Columns = dict[str, Array]

_ENERGIES = ("energy", "radiated_energy")


@dataclass(frozen=True)
class Measured:
    """One case's finished trials, and their rounds if all trials replay one recording."""

    trials: Columns
    rounds: Columns | None = None

    def samples(self, metric: Metric) -> Array:
        """Values whose mean is the metric's: one for each trial or, where the metric follows a
        shared recording, trials × rounds."""
        if self.rounds is None or not metric.follows_field:
            return self.trials[metric.name]
        if metric.name in ("nmse", "snr_db"):
            return self._ratio_over_time(self.rounds, metric.name)
        name = "energy" if metric.name == "energy_per_round" else metric.name
        if name not in self.rounds or metric.over_rounds not in (mean, total):
            return self.trials[metric.name]
        series = self.rounds[name]
        if metric.over_rounds is total:
            series = series * np.count_nonzero(~np.isnan(series), axis=1, keepdims=True)
        # Where trials have a value in different numbers of rounds, each trial still counts once.
        counts = np.count_nonzero(~np.isnan(series), axis=1)
        if counts.min() < counts.max():
            return self.trials[metric.name]
        if name in _ENERGIES:  # a trial has also paid for its warm-up, which has no rows
            return series + (self.trials[metric.name] - series.mean(axis=1))[:, None]
        return series

    def interval(self, metric: Metric) -> Interval:
        samples = self.samples(metric)
        return mean_interval(samples, bounds_of(metric, samples))

    def samples_by_trial_number(self, metric: Metric) -> Array:
        """The samples, with NaN in the place of each trial that is missing or failed."""
        samples, numbers = self.samples(metric), self.trials["trial"]
        spaced = np.full((numbers.max(initial=-1) + 1, *samples.shape[1:]), math.nan)
        spaced[numbers] = samples
        return spaced

    def _ratio_over_time(self, rounds: Columns, name: str) -> Array:
        """A ratio of two means, to first order in what each round adds to either."""
        nmse, signal = (self.trials[column][:, None] for column in ("nmse", "signal_power"))
        with np.errstate(all="ignore"):
            change = (rounds["mse"] - nmse * rounds["signal_power"]) / signal
            if name == "snr_db":
                change *= -10 / (math.log(10) * nmse)
        return self.trials[name][:, None] + np.where(np.isfinite(change), change, 0.0)


def bounds_of(metric: Metric, values: Array) -> Bounds:
    """The metric's bounds, or a share's if it states none and gave only yes or no."""
    return SHARE if metric.may_be_share and _is_yes_or_no(values) else metric.bounds


def _is_yes_or_no(values: Array) -> bool:
    return bool(((values == 0) | (values == 1) | np.isnan(values)).all())


def measured_cases(
    trials: pd.DataFrame, rounds: pd.DataFrame, manifest: Manifest
) -> Iterator[tuple[Manifest, Measured, int]]:
    """Each case, with its numbers and how many of its trials failed."""
    marked = trials.assign(error=trials["error"] != "")
    for case, attempted, played in zip(
        manifest["cases"], _by_case(marked, manifest), _by_case(rounds, manifest), strict=True
    ):
        failed = attempted["error"]
        finished = {name: values[~failed] for name, values in attempted.items()}
        over_time = None
        if case["shares_snapshots"] and not failed.all():
            count = len(finished["trial"])
            over_time = {name: values.reshape(count, -1) for name, values in played.items()}
            if case["settings"].get("power.gain") == "measured":
                # A measured gain spends the same energy on any stretch of a recording.
                over_time = {k: v for k, v in over_time.items() if k not in _ENERGIES}
        yield case, Measured(finished, over_time), int(failed.sum())


def _by_case(table: pd.DataFrame, manifest: Manifest) -> Iterator[Columns]:
    """Each case's numbers, as arrays: slicing a DataFrame costs more than a small trial."""
    numeric = (name for name in table if pd.api.types.is_numeric_dtype(table[name]))
    columns = {name: table[name].to_numpy() for name in numeric}
    groups = table.groupby(["point", "scheme"], sort=False).indices
    for case in manifest["cases"]:
        rows = groups.get((case["point"], case["scheme"]), [0, -1])
        yield {name: values[rows[0] : rows[-1] + 1] for name, values in columns.items()}


def with_ends(name: str, interval: tuple[Any, Any, Any]) -> dict[str, Any]:
    """The three columns that a table gives to a value and its interval."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), interval, strict=True))


def metrics_in(trials: pd.DataFrame, manifest: Manifest) -> dict[str, Metric]:
    """The columns of the trials that hold measured numbers."""
    others = (*LABELS, "chosen", *manifest["swept"])
    return {name: metric_stored(manifest, name) for name in trials if name not in others}


def metric_stored(manifest: Manifest, name: str) -> Metric:
    """A column of this study: one of its own metrics, a built-in one, or a decoder's detail."""
    description = manifest.get("metrics", {}).get(name)
    return described_metric(name, description) if description else metric_named(name)


def unit_in(manifest: Manifest, unit: str) -> str:
    """The unit with the field's own in the place of "field". Empty if the field states none."""
    field = manifest["field_units"]
    squared = f"{field}²" if field.isalpha() or field[:1] == "°" else field and f"({field})²"
    return {"field²": squared, "field": field}.get(unit, unit)


def metric_in(trials: pd.DataFrame, manifest: Manifest, name: str) -> Metric:
    """The measured column that a user asks for, or InputError."""
    metrics = metrics_in(trials, manifest)
    if name not in metrics:
        raise InputError(f'there is no measured column "{name}"; {suggest(str(name), metrics)}')
    return metrics[name]


def summarize(trials: pd.DataFrame, rounds: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """A row for each case: the mean of each metric over the trials that finished."""
    metrics = metrics_in(trials, manifest)
    rows = []
    for case, measured, failed in measured_cases(trials, rounds, manifest):
        row = {**labels_of(case), "trials": len(measured.trials["trial"]), "failed": failed}
        intervals = _intervals(measured, metrics)
        if "first_death" in metrics and np.isnan(measured.trials["first_death"]).any():
            # A mean over only the trials that saw a death would be too early.
            intervals["first_death"] = UNKNOWN
        for name in metrics:
            row |= with_ends(name, intervals[name])
        rows.append(row)
    return _in_reading_order(pd.DataFrame(rows), metrics, manifest)


def _in_reading_order(
    summary: pd.DataFrame, metrics: dict[str, Metric], manifest: Manifest
) -> pd.DataFrame:
    """The answer first, then the other columns that vary, and last those that do not."""
    errors = error_of(manifest), "mse", *manifest.get("metrics", ())
    answer = (*errors, "met_goal", "lifetime", "energy")
    leading = dict.fromkeys(["scheme", *manifest["swept"], *answer, "trials", "failed"])
    others = [name for name in ("point", "nodes", "slots", *metrics) if name not in leading]
    others.sort(key=lambda name: summary[name].nunique(dropna=False) == 1)
    names = [name for name in (*leading, *others) if name in summary]
    ends = ("", "_low", "_high")
    return summary[[name + end for name in names for end in (ends if name in metrics else [""])]]


def _intervals(measured: Measured, metrics: dict[str, Metric]) -> dict[str, Interval]:
    """Columns with the same bounds are done in one step, which matters in a large sweep."""
    intervals = {}
    alike: dict[Any, Columns] = defaultdict(dict)
    for name, metric in metrics.items():
        samples = measured.samples(metric)
        bounds = bounds_of(metric, samples)
        if samples.ndim == 2:
            intervals[name] = mean_interval(samples, bounds)
        else:
            alike[bounds][name] = samples
    for bounds, columns in alike.items():
        found = column_intervals(np.array(list(columns.values())).T, bounds)
        intervals.update(zip(columns, map(Interval, *found), strict=True))
    return intervals


def compare(
    trials: pd.DataFrame, rounds: pd.DataFrame, manifest: Manifest, names: Sequence[str]
) -> pd.DataFrame:
    """For each named metric and each pair of schemes at each point: the mean of the first
    scheme's value less the second's, on the same draws."""
    metrics = [metric_in(trials, manifest, name) for name in names]
    rows = []
    cases = measured_cases(trials, rounds, manifest)
    for _, at_point in itertools.groupby(cases, lambda entry: entry[0]["point"]):
        for (case, ours, _), (other, theirs, _) in itertools.combinations(at_point, 2):
            pair = {"scheme": case["scheme"], "versus": other["scheme"], **labels_of(case)}
            for metric in metrics:
                first, second = paired_samples(ours, theirs, metric)
                if len(first):
                    found = difference_interval(first, second, metric)
                    baseline = float(np.nanmean(second))
                    ratio = 1 + found.mean / baseline if baseline else math.nan
                    columns = {"trials": len(first), **with_ends("difference", found)}
                    rows.append(pair | columns | {"ratio": ratio, "metric": metric.name})
    return pd.DataFrame(rows)


def paired_samples(first: Measured, second: Measured, metric: Metric) -> tuple[Array, Array]:
    """Two schemes' values on the same draws, from the trials that have a value for both."""
    our_numbers, their_numbers = (
        np.where(np.isnan(one.trials[metric.name]), blank, one.trials["trial"])
        for one, blank in ((first, -1), (second, -2))
    )
    _, left, right = np.intersect1d(our_numbers, their_numbers, return_indices=True)
    ours, theirs = first.samples(metric)[left], second.samples(metric)[right]
    if ours.shape != theirs.shape or (np.isnan(ours) != np.isnan(theirs)).any():
        return first.trials[metric.name][left], second.trials[metric.name][right]
    return ours, theirs


def difference_interval(ours: Array, theirs: Array, metric: Metric) -> Interval:
    both = np.concatenate([ours, theirs])
    if both.ndim == 1 and bounds_of(metric, both) == SHARE and _is_yes_or_no(both):
        return paired_shares_interval(ours - theirs)
    with np.errstate(invalid="ignore"):  # both may be infinite
        return mean_interval(ours - theirs, SIGNED)
