"""What a search for designs found, in words."""

import math
from collections.abc import Iterator
from typing import Any

import pandas as pd

from ensemble_sim.model.metric import ERRORS, Metric
from ensemble_sim.study.results.summary import metric_stored, unit_in
from ensemble_sim.study.results.units import dbm, quantity
from ensemble_sim.study.storage.manifest import Manifest

Row = dict[Any, Any]
TIE = 0.02  # costs that differ by less than this share count as equal; a round choice
_AT_EDGE = {
    "nodes": "the most nodes that were tried; raise search.max_nodes to look further",
    "slots": "the most slots that were tried; raise search.max_slots to look further",
    "power": "almost no power",
}


def aims_of(manifest: Manifest) -> tuple[str, str]:
    """The columns of the objective and of the target."""
    search = manifest["cases"][0]["search"]
    return search["objective"], search["metric"]


def winners(designs: pd.DataFrame, manifest: Manifest) -> pd.DataFrame:
    """The best of the schemes' designs at each sweep point that has one."""
    objective = metric_stored(manifest, aims_of(manifest)[0])
    found = designs[designs["status"] == "found"]
    ranked = found.sort_values(objective.name, key=objective.loss, kind="stable")
    return ranked.drop_duplicates("point").sort_values("point")


def superlative(objective: Metric) -> str:
    return "best" if objective.higher_is_better or objective.name in ERRORS else "cheapest"


def measured(row: Row, name: str, manifest: Manifest) -> str:
    """A column's mean and interval, with its unit."""
    values = [row[name + end] for end in ("", "_low", "_high")]
    return quantity(values, unit_in(manifest, metric_stored(manifest, name).unit))


def budget_of(row: Row) -> str:
    watts = row["budget"]
    return "–" if math.isnan(watts) else "any" if math.isinf(watts) else f"{dbm(watts):z.1f} dBm"


def verdicts(designs: pd.DataFrame, manifest: Manifest) -> Iterator[str]:
    """A sentence on each doubt, and last the answer at each sweep point."""
    metric = aims_of(manifest)[1]
    best = {row["point"]: row for row in winners(designs, manifest).to_dict("records")}
    for row in designs.to_dict("records"):
        who = f"{row['scheme']}{_where(row, manifest)}"
        if row["status"] == "out of reach":
            yield (
                f"The target is out of reach for {who}: the best {metric} is "
                f"{measured(row, metric, manifest)}, with {_size(row, manifest)}."
            )
        elif row["status"] == "unconfirmed":
            yield f"The design for {who} missed the target on fresh trials; raise trials."
    for point, rows in designs.groupby("point"):
        rivals = rows.to_dict("records")
        where = _where(rivals[0], manifest)
        for edge, words in _AT_EDGE.items():
            if schemes := ", ".join(row["scheme"] for row in rivals if edge in row["at_edge"]):
                yield f"The design for {schemes}{where} is at the edge, with {words}."
        if row := best.get(point):
            yield from _answer(row, rivals, manifest)
        else:
            yield f"No design was found that meets the target{where}."


def _answer(row: Row, rivals: list[Row], manifest: Manifest) -> Iterator[str]:
    """What to know of the best design at a sweep point, and then that design."""
    objective, metric = (metric_stored(manifest, name) for name in aims_of(manifest))
    where, cost = _where(row, manifest), row[objective.name]
    for rival in rivals:
        if rival["scheme"] != row["scheme"] and rival["status"] == "found":
            low, high = (rival[objective.name + end] for end in ("_low", "_high"))
            if abs(rival[objective.name] - cost) <= TIE * abs(cost) or low <= cost <= high:
                yield f"The design for {rival['scheme']}{where} is about as good as the best."
    if metric.loss(row[metric.name]) > metric.loss(row["target"]):
        yield (
            f"On fresh trials {row['scheme']}{where} missed the target by less than its interval; "
            "for a margin, tighten the target."
        )
    target, lasts = quantity([row["target"]], unit_in(manifest, metric.unit)), ""
    if "projected_lifetime" not in aims_of(manifest) and pd.notna(row.get("projected_lifetime")):
        lasts = f" Its first battery lasts {quantity([row['projected_lifetime']], 's')}."
    yield (
        f"The {superlative(objective)} design{where} is "
        f"{row['scheme']}, with {_size(row, manifest)} at {budget_of(row)}: {objective.name} "
        f"{measured(row, objective.name, manifest)}, and {metric.name} "
        f"{measured(row, metric.name, manifest)} for a target of {target}.{lasts}"
    )


def _where(row: Row, manifest: Manifest) -> str:
    point = next(case["values"] for case in manifest["cases"] if case["point"] == row["point"])
    values = ", ".join(f"{key} = {value}" for key, value in point.items())
    return f" at {values}" if values else ""


def _size(row: Row, manifest: Manifest) -> str:
    kinds = {case["kind"] for case in manifest["cases"] if case["scheme"] == row["scheme"]}
    counts = {
        "node": row["nodes"],
        "reporter" if kinds <= {"tdma", "tree"} else "slot": row["slots"],
    }
    return " and ".join(f"{n:,.0f} {word}{'s' * (n != 1)}" for word, n in counts.items())
