"""Calling the functions in a scenario's [metrics], and holding them to what they state."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.metric import COMBINATIONS
from ensemble_sim.model.observation import Estimate
from ensemble_sim.scenario.metrics import MetricSettings


def of_round(
    metrics: Mapping[str, MetricSettings], estimate: Estimate, played: Any, row: Mapping[str, Any]
) -> dict[str, float]:
    """Each metric's value. `played` is the round as `simulate` gives it, and `row` its scores."""
    values = {}
    for name, metric in metrics.items():
        if metric.measure is None:
            values[name] = row[metric.kind]
            continue
        # Each function gets copies, so that one which works in place changes no other number.
        arguments = played.truth.copy(), replace(estimate, field=estimate.field.copy()), played
        values[name] = _number(f"metrics.{name}", metric, metric.measure, *arguments)
    return values


def of_trial(name: str, metric: MetricSettings, rounds: Sequence[float]) -> float:
    """A trial's value, from those of its rounds."""
    if not callable(metric.over_rounds):
        return COMBINATIONS[metric.over_rounds](rounds)
    return _number(f"metrics.{name}.over_rounds", metric, metric.over_rounds, np.array(rounds))


def _number(key: str, metric: MetricSettings, function: Callable[..., Any], *given: Any) -> float:
    try:
        answer = function(*given)
    except Exception as error:
        raise InputError(f"{key}: raised {type(error).__name__}: {error}") from error
    array = np.asarray(answer, dtype=object if isinstance(answer, list | tuple) else None)
    if array.dtype.kind not in "biuf" or array.size != 1:
        what = f"{array.size:,} values" if array.size != 1 else type(answer).__name__
        raise InputError(f"{key}: must return one real number, or NaN for none, not {what}")
    value = math.nan if np.ma.is_masked(answer) else float(array.item())
    low, high = metric.round_bounds
    if not (low <= value <= high or math.isnan(value)):
        raise InputError(f"{key}: gave {value:g}, outside its bounds of {low:g} to {high:g}")
    return value
