"""Which scheme does best at each sweep point, and whether the trials can show it.

Two schemes are told apart only if the 95% interval of their paired difference excludes zero.
"""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ensemble_sim.study.results.summary import metric_stored, unit_in
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.results.units import number


def headline_metrics(results: ResultTables) -> list[str]:
    """The columns that a study asks about: the error, its own metrics and any lifetime.

    The error over the field is left out where every scheme computes only the field's mean.
    """
    own = list(results.manifest.get("metrics", ()))
    only_means = own and all(case["kind"] == "mean" for case in results.manifest["cases"])
    lifetime = "lifetime" in results.trials and not results.rounds.empty
    return [*([] if only_means else ["mse"]), *own, *(["lifetime"] if lifetime else [])]


class Ranking:
    """The schemes at each sweep point in order of one metric's mean, the best first."""

    def __init__(self, results: ResultTables, name: str) -> None:
        self._metric = metric = metric_stored(results.manifest, name)
        self._unit = unit_in(results.manifest, metric.unit)
        self._order: dict[int, list[str]] = {}
        self._means: dict[tuple[int, str], float] = {}
        means = results.summary()[["point", "scheme", name]].dropna()
        means = means.sort_values(name, ascending=not metric.higher_is_better, kind="stable")
        for point, scheme, mean in means.itertuples(index=False):
            self._order.setdefault(point, []).append(scheme)
            self._means[point, scheme] = mean
        self._pairs: dict[tuple[int, frozenset[str]], Mapping[Any, Any]] = {
            (pair["point"], frozenset((pair["scheme"], pair["versus"]))): pair
            for pair in results.compare(name).to_dict("records")
        }

    def _differ(self, point: int, first: str, second: str) -> bool:
        pair = self._pairs.get((point, frozenset((first, second))))
        return pair is not None and (pair["difference_low"] > 0 or pair["difference_high"] < 0)

    def _leaders(self, point: int) -> list[str]:
        """The best scheme, and those that cannot be told apart from it."""
        best, *others = self._order[point]
        return [best, *(other for other in others if not self._differ(point, best, other))]

    def _gap(self, point: int, scheme: str, other: str) -> str:
        """How a scheme's mean stands to another's, as in "2.1 times lower" or "3 dB higher"."""
        ours, theirs = self._means[point, scheme], self._means[point, other]
        low, high = sorted((ours, theirs))
        side = "lower" if ours < theirs else "higher"
        if low <= 0 or self._unit == "dB" or math.isinf(high):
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
        if all(math.isnan(pair["difference_low"]) for pair in self._pairs.values()):
            return f"There are too few trials to compare the schemes' {self._metric.name}."
        best = f"the {'highest' if self._metric.higher_is_better else 'lowest'} {self._metric.name}"
        return self._at_one(points[0], best) if len(points) == 1 else self._over(points, best)

    def _at_one(self, point: int, best: str) -> str:
        order, leaders = self._order[point], self._leaders(point)
        rest = [scheme for scheme in order if scheme not in leaders]
        if len(leaders) > 1:
            return f"{order[0]} has {best}, but cannot be told apart from {_listed(leaders[1:])}."
        text = f"{order[0]} has {best}, {self._gap(point, order[0], rest[0])} than {rest[0]}."
        for first, second in itertools.pairwise(rest):
            if not self._differ(point, first, second):
                text += f" {first} and {second} cannot be told apart."
        return text

    def _over(self, points: list[int], best: str) -> str:
        leaders = [self._leaders(point) for point in points]
        wins = Counter(schemes[0] for schemes in leaders if len(schemes) == 1).most_common()
        if not wins:
            return f"At no sweep point can the schemes with {best} be told apart."
        (scheme, count), *others = wins
        parts = [f"{scheme} has {best} at {count} of {len(points)} sweep points"]
        text = _listed([*parts, *(f"{scheme} at {count}" for scheme, count in others)]) + "."
        if ties := sum(len(schemes) > 1 for schemes in leaders):
            text += f" At {ties} more, the best schemes cannot be told apart."
        return text


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))
