"""The [metrics] table: further columns of the results, built in or a user's own."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.metric import (
    COMBINATIONS,
    METRICS,
    NOT_NEGATIVE,
    ROUNDING,
    SIGNED,
    Metric,
    check_name,
)
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.settings import Settings, key_name, setting


def mse_of_mean(truth: Array, estimate: Estimate, played: Any) -> float:
    """The squared error of the field's mean over the nodes that have a reading."""
    errors = _errors(truth, estimate)
    return float(errors.mean()) ** 2 if len(errors) else math.nan


def max_error(truth: Array, estimate: Estimate, played: Any) -> float:
    """The largest absolute error at a node that has a reading."""
    errors = _errors(truth, estimate)
    return float(np.abs(errors).max()) if len(errors) else math.nan


def peak_distance(truth: Array, estimate: Estimate, played: Any) -> float:
    """Meters from the estimate's highest node to the nearest of the truth's highest nodes.

    Where the estimate is highest at several nodes, as a flat one is, each of them counts equally.
    Taking the first would reward or punish a decoder for the order of the nodes. A flat truth has
    no peak, and gives NaN.
    """
    from scipy.spatial import KDTree

    present = ~np.isnan(truth)
    truth, field = truth[present], estimate.field[present]
    if not len(truth) or np.ptp(truth) <= ROUNDING * np.abs(truth).max():
        return math.nan
    positions = played.deployment.positions[present]
    true, guessed = (positions[values == values.max()] for values in (truth, field))
    return float(np.mean(KDTree(true).query(guessed)[0]))


def _errors(truth: Array, estimate: Estimate) -> Array:
    return (estimate.field - truth)[~np.isnan(truth)]


_BUILT_IN: dict[str, tuple[Callable[..., float] | None, str]] = {
    "mse_of_mean": (mse_of_mean, "field²"),
    "max_error": (max_error, "field"),
    "peak_distance": (peak_distance, "m"),
    "map_mse": (None, "field²"),  # it needs the truth between the nodes, so `Scores` works it out
}
# A search's tables have these columns beside its metric's.
_SEARCH_COLUMNS = ("total", "budget")
_End = Annotated[float, pydantic.AllowInfNan(True)]


class MetricSettings(Settings):
    """A further column of the results, with one number for each round. A kind's name, or from
    Python a function, is short for a table with only that.

    Its name may not be that of another column or of a top-level key, or hold a point or a comma. A
    function that raises an exception or leaves its `bounds` fails its trial. With no `bounds`, a
    metric that is always 0 or 1 counts as a share. Adding or editing a metric makes a different
    study, but changing its `unit` does not.
    """

    kind: Literal["mse_of_mean", "max_error", "peak_distance", "map_mse", "function"] = setting(
        "function",
        "The squared error of the field's mean, the largest error at a node, the distance to the "
        "true peak, the error over the whole area, or `function`.",
    )
    function: Any = setting(None, "From Python: `f(truth, estimate, played)`, giving a number.")
    unit: str | None = setting(
        None, "For tables and axes. `field` and `field²` stand for the field's own unit."
    )
    bounds: tuple[_End, _End] | None = setting(
        None, "The least and the greatest possible value, such as `[0, inf]`, or `[0, 1]`."
    )
    over_rounds: Any = setting(
        "mean",
        "How a trial's rounds combine: `mean`, `sum`, `max`, `min`, `last`, or from Python a "
        "function of their array.",
    )
    better: Literal["lower", "higher"] = setting(
        "lower", "Which side of a goal's or a search's target meets it."
    )

    @pydantic.model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, given: Any) -> Any:
        if isinstance(given, str):
            if key_name(given) not in _BUILT_IN:
                raise ValueError(f'no metric "{given}" is built in; {suggest(given, _BUILT_IN)}')
            return {"kind": key_name(given)}
        if callable(given):
            return {"function": given}
        if not isinstance(given, Mapping | cls):
            raise ValueError(f"must be a function, a table, or one of {', '.join(_BUILT_IN)}")
        return given

    @pydantic.field_validator("over_rounds")
    @classmethod
    def _check_combination(cls, given: Any) -> Any:
        if callable(given):
            return given
        if not isinstance(given, str) or given.lower() not in COMBINATIONS:
            raise ValueError(f'there is no "{given}"; {suggest(str(given), COMBINATIONS)}')
        return given.lower()

    @pydantic.field_validator("bounds")
    @classmethod
    def _check_bounds(cls, bounds: tuple[float, float] | None) -> tuple[float, float] | None:
        if bounds and not bounds[0] < bounds[1]:
            raise ValueError(f"must be a least value and a greater one, not {list(bounds)}")
        return bounds

    @pydantic.model_validator(mode="after")
    def _check_function(self) -> Self:
        if self.kind != "function":
            if self.function is not None:
                raise ValueError(f'has both a function and the kind "{self.kind}"; keep one')
        elif not callable(self.function):
            raise ValueError(f"needs a function, from Python, or a kind: {', '.join(_BUILT_IN)}")
        elif not _takes_three_arguments(self.function):
            raise ValueError("the function must take three arguments: truth, estimate, played")
        return self

    @property
    def measure(self) -> Callable[..., Any] | None:
        """The function of a round's truth, its estimate and the played round."""
        return self.function if self.kind == "function" else _BUILT_IN[self.kind][0]

    @property
    def round_bounds(self) -> tuple[float, float]:
        return self.bounds or (SIGNED if self.kind == "function" else NOT_NEGATIVE)

    def description(self) -> dict[str, Any]:
        """All that tables and figures need to know, as plain values that a store can hold."""
        low, high = self.round_bounds
        if self.over_rounds == "sum":
            low, high = (0.0 if low >= 0 else -math.inf), (0.0 if high <= 0 else math.inf)
        usual_unit = _BUILT_IN[self.kind][1] if self.kind in _BUILT_IN else ""
        return {
            "unit": usual_unit if self.unit is None else self.unit,
            "bounds": None if (low, high) == SIGNED and not self.bounds else [low, high],
            "over_rounds": "function" if callable(self.over_rounds) else self.over_rounds,
            "better": self.better,
        }


def described_metric(name: str, description: Mapping[str, Any]) -> Metric:
    """The column that `MetricSettings.description` describes."""
    low, high = description["bounds"] or SIGNED
    return Metric(
        name,
        description["unit"],
        COMBINATIONS.get(description["over_rounds"]),
        (low, high),
        label=METRICS[name].label if name in METRICS else name,
        follows_field=True,
        higher_is_better=description["better"] == "higher",
        may_be_share=description["bounds"] is None,
    )


def _takes_three_arguments(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        return False
    except ValueError:  # a compiled function may not tell its signature
        pass
    return True


def named_metrics(given: Any) -> Any:
    """A list of kinds or functions is short for a table in which each is under its own name."""
    if not isinstance(given, list | tuple):
        return given
    names = [key_name(e) if isinstance(e, str) else getattr(e, "__name__", "") for e in given]
    if len(set(names)) < len(names) or not all(name.isidentifier() for name in names):
        raise ValueError('each entry of a list needs a name of its own; use a table, {"miss": f}')
    return dict(zip(names, given, strict=True))


def check_metric_names(metrics: Mapping[str, Any], scenario_keys: Mapping[str, Any]) -> None:
    """A metric's name must not be one that another column has, or that a sweep could give one."""
    for name, metric in metrics.items():
        if name == metric.kind == "map_mse":
            continue
        try:
            check_name(name, metrics)
            if name in scenario_keys or name in _SEARCH_COLUMNS or {".", ","} & set(name):
                raise ValueError(f'"{name}" could be taken for a key; choose another name')
        except ValueError as error:
            raise ValueError(f"metrics.{name}: {error}") from None
