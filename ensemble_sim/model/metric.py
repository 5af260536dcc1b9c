"""The columns of the result tables: what each measures, and how it combines over rounds."""

import math
from collections import Counter
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

Combine = Callable[[Sequence[Any]], Any]
Bounds = tuple[float, float]

NOT_NEGATIVE = (0.0, math.inf)
SHARE = (0.0, 1.0)
SIGNED = (-math.inf, math.inf)
# A field whose spread is under this share of its level is flat but for the rounding error of a
# mean. A larger share would take a faint field on a high level for a constant one.
ROUNDING = 1e-11


def _of_known(combine: Combine) -> Combine:
    """Leave out the rounds in which the value is NaN, such as those with no node to score."""

    def combined(values: Sequence[float]) -> float:
        known = [value for value in values if not math.isnan(value)]
        return combine(known) if known else math.nan

    return combined


mean = _of_known(lambda values: sum(values) / len(values))
total = _of_known(sum)
largest = _of_known(max)
smallest = _of_known(min)


def last(values: Sequence[Any]) -> Any:
    return values[-1]


def commonest(values: Sequence[Any]) -> Any:
    return Counter(values).most_common(1)[0][0]


COMBINATIONS = {"mean": mean, "sum": total, "max": largest, "min": smallest, "last": last}


@dataclass(frozen=True)
class Metric:
    """One column of the result tables.

    Attributes
    ----------
    unit
        "field" stands for the field's own unit.
    over_rounds
        Makes a trial's value from the values of its rounds. None if a user's function does that.
    bounds
        The least and greatest possible values. A confidence interval is cut off at them.
    label
        For a figure's axis, where the name alone would say too little.
    follows_field
        Whether the value depends on the snapshot. On a recording, the interval of such a metric
        allows for the recording's limited length as well as for the number of trials.
    may_be_share
        True for a user's metric with no stated bounds. It is treated as a share if all its values
        are 0 or 1.
    """

    name: str
    unit: str = ""
    over_rounds: Combine | None = mean
    bounds: Bounds = NOT_NEGATIVE
    label: str = ""
    follows_field: bool = False
    higher_is_better: bool = False
    may_be_share: bool = False

    def loss(self, values: Any) -> Any:
        """The values with their sign turned, if need be, so that lower is better."""
        return -values if self.higher_is_better else values

    @property
    def is_share(self) -> bool:
        return self.bounds == SHARE


RADIO_STATES = ("wake", "listen", "sensing", "transmit", "amplifier", "sleep")

# To add a column, add it here and give it a value: in `study/scores.py` if it needs the estimate,
# or in a round's `metrics` if the engine measures it.
_BUILT_IN = (
    Metric("mse", "field²", label="mean squared error", follows_field=True),
    Metric("map_mse", "field²", label="mean squared error over the area", follows_field=True),
    Metric("nmse", follows_field=True),
    Metric("snr_db", "dB", bounds=SIGNED, follows_field=True, higher_is_better=True),
    Metric("signal_power", "field²", follows_field=True),
    Metric("channel_snr_db", "dB", bounds=SIGNED, higher_is_better=True),
    Metric("coverage", bounds=SHARE, follows_field=True, higher_is_better=True),
    Metric("chosen", over_rounds=commonest),
    Metric("cycle"),
    Metric("water_filling", bounds=SHARE),
    Metric("converged", bounds=SHARE, higher_is_better=True),
    Metric("outage", bounds=SHARE),
    Metric(
        "met_goal", bounds=SHARE, label="share of trials that meet the goal", higher_is_better=True
    ),
    Metric("lifetime", "s", higher_is_better=True),
    Metric("outlived_run", bounds=SHARE, higher_is_better=True),
    Metric("energy", "J", total, follows_field=True),
    Metric("radiated_energy", "J", total, follows_field=True),
    *(
        Metric(f"{part}_energy", "J", total)
        for part in (*RADIO_STATES, "download", "routing", "sync")
    ),
    Metric("energy_per_round", "J", follows_field=True),
    Metric("worst_node_energy", "J"),
    Metric("radiated_power", "W"),
    Metric("peak_node_power", "W", largest),
    Metric("realized_peak_power", "W", largest),
    Metric("channel_uses", over_rounds=total),
    Metric("transmissions", over_rounds=total),
    Metric("values_sent", over_rounds=total),
    Metric("lost_readings", over_rounds=total),
    Metric("tree_builds", over_rounds=total),
    Metric("unreachable_nodes"),
    Metric("hops"),
    Metric("latency", "s"),
    Metric("coherence_time", "s", largest, label="time that the channel must hold still"),
    Metric("time", "s", last),
    Metric("alive_nodes", over_rounds=last, higher_is_better=True),
    Metric("first_death", "s", last, higher_is_better=True),
    Metric("projected_lifetime", "s", last, higher_is_better=True),
)
METRICS = {metric.name: metric for metric in _BUILT_IN}
ERRORS = ("mse", "map_mse")  # at the nodes and over the area; a study is judged by one of them
GOAL_COLUMNS = ("met_goal", "lifetime", "outlived_run")  # only a [goal] gives these


# Columns that are not metrics. They identify a row or report a failure. The top-level keys of a
# scenario are among them, since a sweep turns a key into a column.
LABELS = (
    *("scheme", "point", "trial", "round", "nodes", "slots", "error"),
    *("trials", "failed", "seed", "rounds", "warm_up", "smoothing_lag"),
)


def check_name(name: object, taken: Container[str] = ()) -> None:
    """Raise ValueError unless a new column may take this name. `taken` has the other new names."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise ValueError(f"the name {name!r} must be printable text")
    stem = name.removesuffix("_low") if name.endswith("_low") else name.removesuffix("_high")
    if name in METRICS or name in LABELS:
        raise ValueError(f'"{name}" is already a column of the results; choose another name')
    if stem != name and (stem in METRICS or stem in taken):
        raise ValueError(f'"{name}" is an end of the interval of "{stem}"; choose another name')


def metric_named(name: str) -> Metric:
    """A built-in metric, or else a decoder's own figure, which may have any sign."""
    return METRICS.get(name) or Metric(name, bounds=SIGNED, follows_field=True)
