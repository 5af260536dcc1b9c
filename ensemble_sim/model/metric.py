"""The columns of the result tables: what each measures, and how it combines over rounds."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Combine = Callable[[Sequence[Any]], Any]


def _of_known(combine: Combine) -> Combine:
    """Leave out the rounds in which the value is NaN, such as those with no node to score."""

    def combined(values: Sequence[float]) -> float:
        known = [value for value in values if not math.isnan(value)]
        return combine(known) if known else math.nan

    return combined


mean = _of_known(lambda values: sum(values) / len(values))
total = _of_known(sum)
largest = _of_known(max)


def last(values: Sequence[Any]) -> Any:
    return values[-1]


def commonest(values: Sequence[Any]) -> Any:
    return Counter(values).most_common(1)[0][0]


@dataclass(frozen=True)
class Metric:
    """One column of the result tables.

    In `unit`, "field" stands for the field's own unit. `over_rounds` makes a trial's value from
    its rounds' values. An interval is cut off at `bounds`. `label` is for a figure's axis, where
    the name alone would say too little.
    """

    name: str
    unit: str = ""
    over_rounds: Combine = mean
    bounds: tuple[float, float] = (0.0, math.inf)
    label: str = ""

    @property
    def is_share(self) -> bool:
        return self.bounds == SHARE


SHARE = (0.0, 1.0)
SIGNED = (-math.inf, math.inf)
RADIO_STATES = ("wake", "listen", "sensing", "transmit", "amplifier", "sleep")

# To add a column, add it here and give it a value: in `study/scores.py` if it needs the estimate,
# or in a round's `metrics` if the engine measures it.
_BUILT_IN = (
    Metric("mse", "field²", label="mean squared error"),
    Metric("nmse"),
    Metric("snr_db", "dB", bounds=SIGNED),
    Metric("signal_power", "field²"),
    Metric("channel_snr_db", "dB", bounds=SIGNED),
    Metric("coverage", bounds=SHARE),
    Metric("chosen", over_rounds=commonest),
    Metric("converged", bounds=SHARE),
    Metric("outage", bounds=SHARE),
    Metric("met_goal", bounds=SHARE, label="share of trials that meet the goal"),
    Metric("lifetime", "s"),
    Metric("outlived_run", bounds=SHARE),
    Metric("energy", "J", total),
    *(
        Metric(f"{part}_energy", "J", total)
        for part in (*RADIO_STATES, "radiated", "download", "routing")
    ),
    Metric("energy_per_round", "J"),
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
    Metric("time", "s", last),
    Metric("alive_nodes", over_rounds=last),
    Metric("first_death", "s", last),
)
METRICS = {metric.name: metric for metric in _BUILT_IN}


def metric_named(name: str) -> Metric:
    """A built-in metric, or else a decoder's own figure, which may have any sign."""
    return METRICS.get(name) or Metric(name, bounds=SIGNED)
