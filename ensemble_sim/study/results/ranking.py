"""Which scheme does best at each sweep point, and whether the trials can show it.

Errors span decades, so two schemes are judged by the logarithm of their ratio. Its 95% interval
must exclude zero both for the ratio of the means, and for the ratio on a typical draw. The first
alone would be won by one rare failure, and the second says nothing of the means. Shares, and
metrics that reach zero or below, are judged by their paired difference.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ensemble_sim.model.metric import SHARE
from ensemble_sim.study.results.intervals import deviations_of, mean_interval
from ensemble_sim.study.results.reading import error_of
from ensemble_sim.study.results.summary import (
    bounds_of,
    difference_interval,
    measured_cases,
    metric_stored,
    paired_samples,
    unit_in,
)
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.results.units import number
from ensemble_sim.study.rounding import SAME_PROCESSOR, rounding_floor

# Bursts of error make the worse scheme's mean uncertain, but never lower, so a draw counts as at
# most this many times worse. Any cap is sound: a lower one sees past more bursts, and a higher one
# keeps more of a real lead.
_LARGEST_RATIO = 10.0


def headline_metrics(results: ResultTables) -> list[str]:
    """The columns that a study asks about: the error, its own metrics and any lifetime.

    The error over the field is left out where every scheme computes only the field's mean.
    """
    own = list(results.manifest.get("metrics", ()))
    only_means = own and all(case["kind"] == "mean" for case in results.manifest["cases"])
    lifetime = "lifetime" in results.trials and not results.rounds.empty
    error = [] if only_means else [error_of(results.manifest)]
    return list(dict.fromkeys([*error, *own, *(["lifetime"] if lifetime else [])]))


class Ranking:
    """The schemes at each sweep point in order of one metric's mean, the best first."""

    def __init__(self, results: ResultTables, name: str) -> None:
        self._metric = metric = metric_stored(results.manifest, name)
        self._unit = unit_in(results.manifest, metric.unit)
        self._order: dict[int, list[str]] = {}
        self._means: dict[tuple[int, str], float] = {}
        self._floors: dict[int, float] = {}
        self._leads: dict[tuple[int, str, str], float] = {}
        rows = results.summary().dropna(subset=name)
        rows = rows.sort_values(name, ascending=not metric.higher_is_better, kind="stable")
        for row in rows.to_dict("records"):
            point = row["point"]
            self._order.setdefault(point, []).append(row["scheme"])
            self._means[point, row["scheme"]] = row[name]
            self._floors.setdefault(
                point, rounding_floor(metric.unit, row["mse"], row["signal_power"])
            )
        self._measured = {
            (case["point"], case["scheme"]): measured
            for case, measured, _ in measured_cases(
                results.trials, results.rounds, results.manifest
            )
        }

    def _lead(self, point: int, better: str, worse: str) -> float:
        """The least that the trials show `better` to be ahead by. NaN if they are too few."""
        metric, floor = self._metric, self._floors[point]
        pair = (worse, better) if metric.higher_is_better else (better, worse)
        lower, higher = (self._measured[point, scheme] for scheme in pair)
        low, high = paired_samples(lower, higher, metric)
        if not len(low):
            return math.nan
        both = np.concatenate([low, high])
        least, largest = np.nanmin(both), np.nanmax(np.abs(both))
        has_ratio = least >= 0 and max(least, floor) > 0 and math.isfinite(largest)
        if not has_ratio or self._unit == "dB" or bounds_of(metric, both) == SHARE:
            size = np.median(np.abs(both[np.isfinite(both)])) if np.isfinite(both).any() else 0
            return difference_interval(high, low, metric).low - max(floor, SAME_PROCESSOR * size)
        low = np.maximum(low, floor)
        high = np.clip(high, floor, _LARGEST_RATIO * low)
        typical = mean_interval(np.log(high / low))
        low_mean, high_mean = np.nanmean(low), np.nanmean(high)
        of_means = mean_interval(deviations_of(high) / high_mean - deviations_of(low) / low_mean)
        leads = typical.low, of_means.low + math.log(high_mean / low_mean)
        return float(np.min(leads)) - SAME_PROCESSOR

    def _differ(self, point: int, better: str, worse: str) -> bool:
        if (key := (point, better, worse)) not in self._leads:
            self._leads[key] = self._lead(*key)
        return self._leads[key] > 0

    def _leaders(self, point: int) -> list[str]:
        """The best scheme, and those that cannot be told apart from it."""
        best, *others = self._order[point]
        return [best, *(other for other in others if not self._differ(point, best, other))]

    def _gap(self, point: int, scheme: str, other: str) -> str:
        """How a scheme's mean stands to another's, as in "2.1 times lower" or "3 dB higher"."""
        ours, theirs = self._means[point, scheme], self._means[point, other]
        low, high = sorted((ours, theirs))
        side = "lower" if ours < theirs else "higher"
        if low <= self._floors[point] or self._unit == "dB" or math.isinf(high):
            return " ".join(filter(None, (number(high - low), self._unit, side)))
        # Enough digits are kept that a small factor does not read as 1.
        digits = max(2, 1 - math.floor(math.log10(max(high / low - 1, 1e-9))))
        factor = f"{high / low:.{digits}g}" if high < 99 * low else number(high / low)
        return f"{factor} times {side}"

    def standing(self, point: int, scheme: str) -> str:
        """A few words for a table's cell, on how a scheme stands against the best one."""
        if (point, scheme) not in self._means or len(self._order[point]) < 2:
            return "–"
        leaders = self._leaders(point)
        if scheme in leaders:
            return "best" if len(leaders) == 1 else "not told apart"
        return self._gap(point, scheme, leaders[0]).replace(" times", "×")

    def verdict(self) -> str:
        """The answer in a sentence or two. It is empty if there is nothing to compare."""
        points = [point for point, order in self._order.items() if len(order) > 1]
        if not points:
            return ""
        leaders = [self._leaders(point) for point in points]
        if all(map(math.isnan, self._leads.values())):
            return f"There are too few trials to compare the schemes' {self._metric.name}."
        best = f"the {'highest' if self._metric.higher_is_better else 'lowest'} {self._metric.name}"
        return self._at_one(points[0], best) if len(points) == 1 else self._over(leaders, best)

    def _at_one(self, point: int, best: str) -> str:
        order, leaders = self._order[point], self._leaders(point)
        rest = [scheme for scheme in order if scheme not in leaders]
        if len(leaders) > 1 and len({self._means[point, scheme] for scheme in leaders}) == 1:
            return f"{_listed(leaders)} share {best}."
        if len(leaders) > 1:
            return f"{order[0]} has {best}, but cannot be told apart from {_listed(leaders[1:])}."
        text = f"{order[0]} has {best}, {self._gap(point, order[0], rest[0])} than {rest[0]}."
        for first, second in itertools.pairwise(rest):
            if not self._differ(point, first, second):
                text += f" {first} and {second} cannot be told apart."
        return text

    def _over(self, leaders: list[list[str]], best: str) -> str:
        wins = Counter(schemes[0] for schemes in leaders if len(schemes) == 1).most_common()
        if not wins:
            return f"At no sweep point can the schemes with {best} be told apart."
        (scheme, count), *others = wins
        parts = [f"{scheme} has {best} at {count} of {len(leaders)} sweep points"]
        text = _listed([*parts, *(f"{scheme} at {count}" for scheme, count in others)]) + "."
        if ties := sum(len(schemes) > 1 for schemes in leaders):
            text += f" At {ties} more, the best schemes cannot be told apart."
        return text


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
