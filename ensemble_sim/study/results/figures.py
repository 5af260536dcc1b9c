"""Which figures suit a study, and which of its tables each one draws."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.catalog import suggest
from ensemble_sim.plots import curves, heatmap, maps, network, required, roc
from ensemble_sim.plots.style import literal
from ensemble_sim.study.results.detection import detection_tables
from ensemble_sim.study.results.intervals import column_intervals
from ensemble_sim.study.results.reading import DENSITY_KEYS, keys_apart_from
from ensemble_sim.study.results.selection import (
    MOST_PANELS,
    Where,
    axis_labels,
    curve_layout,
    known_column,
    paneled,
    selected,
    varying_keys,
)
from ensemble_sim.study.results.summary import (
    bounds_of,
    metric_in,
    metric_stored,
    with_ends,
)
from ensemble_sim.study.results.tables import ResultTables

# Exponents of the number of nodes, for a fixed error on an ideal channel. See docs/model.md.
_THEORY = {
    "rademacher": {"total": 0.0, "peak_node": -1.0},
    "walsh": {"total": 0.0, "peak_node": -1.0},
    "cells": {"total": -1.0, "peak_node": -2.0},
    "matched": {"total": -1.0, "peak_node": -2.0},
    "points": {"total": 0.0, "peak_node": 0.0},
}


def _of_examples(draw: Callable[[ResultTables, dict[str, Any]], Any]) -> Callable[..., Any]:
    """A figure of the first round at one sweep point: the middle one of those `where` leaves."""

    def figure(results: ResultTables, where: Where = None) -> Any:
        table = selected(results.summary(), where)
        points = [point for point in table["point"].unique() if point in results.examples]
        if not points:
            raise InputError("this figure needs a first round, and none was kept at that point")
        point = points[len(points) // 2]
        drawn = draw(results, results.examples[point])
        if keys := varying_keys(results, results.summary()):
            drawn.suptitle(curves.facets(table[table["point"] == point], keys)[0][0], fontsize=9)
        return drawn

    return figure


def _fields(results: ResultTables, examples: dict[str, Any]) -> Any:
    first = next(iter(examples.values()))
    shape = tuple(first["shape"].tolist()) if "shape" in first else None
    estimates = {name: (one["estimate"], one.get("std")) for name, one in examples.items()}
    layout = Layout(first["positions"], shape, first.get("cells"))
    return maps.reconstructions(layout, first["truth"], estimates, results.manifest["field_units"])


def _error(results: ResultTables, x: str | None = None, y: str = "mse", where: Where = None) -> Any:
    table, x, split = curve_layout(results, x, where)
    metric_in(results.trials, results.manifest, y)
    return curves.curves(table, x, [y], axis_labels(results, x, y), split)


def _metrics(results: ResultTables, x: str | None = None, where: Where = None) -> Any:
    if not (names := list(results.manifest.get("metrics", ()))[:MOST_PANELS]):
        raise InputError("this figure needs [metrics] in the scenario")
    table, x, split = curve_layout(results, x, where)
    table, split = paneled(table, split, MOST_PANELS // len(names))
    return curves.curves(table, x, names, axis_labels(results, x, *names), split)


def _roc(
    results: ResultTables,
    score: str | None = None,
    label: str | None = None,
    per: str = "trial",
    above: float | None = None,
    where: Where = None,
) -> Any:
    if score is None or label is None:
        raise InputError("this figure needs score= and label=, each the name of a column")
    tables = detection_tables(
        results.trials, results.rounds, results.manifest, score, label, per, above
    )
    points, areas = (selected(table, where) for table in tables)
    keys = keys_apart_from(areas, [key for key in results.manifest["swept"] if key in areas], [])
    points, split = paneled(points, keys)
    return roc.roc(points, areas, split)


def _heatmap(
    results: ResultTables,
    x: str | None = None,
    y: str | None = None,
    value: str = "mse",
    where: Where = None,
    under: float | None = None,
) -> Any:
    """With `under`, the map shows the share of trials whose `value` is at or below that."""
    table = selected(results.summary(), where)
    keys = varying_keys(results, table, [known_column(table, name) for name in (x, y) if name])
    if len(keys) < (x is None) + (y is None):
        raise InputError("a heat map needs two swept keys that do not move together")
    x, y = (known_column(table, name or keys.pop(0)) for name in (x, y))
    labels = axis_labels(results, x, y, value)
    if under is not None:
        name = metric_in(results.trials, results.manifest, value).name
        trials = results.trials.dropna(subset=name)
        share = (trials[name] <= under).groupby([trials["point"], trials["scheme"]]).mean()
        value = "share.under"  # no metric's name has a point in it
        table = table.join(share.rename(value), on=["point", "scheme"])
        labels[value] = f"share of trials with {literal(name)} ≤ {under:g}"
    table, split = paneled(table, keys)
    is_share = under is not None or metric_stored(results.manifest, value).is_share
    limits = (0.0, 1.0) if is_share else None
    return heatmap.heatmap(table, x, y, known_column(table, value), labels, split, limits)


def _success(results: ResultTables, under: float | None = None, **options: Any) -> Any:
    if under is not None:
        return _heatmap(results, under=under, **options)
    if "met_goal" not in results.trials:
        raise InputError("state the error with under=, or with [goal] mse in the scenario")
    options["value"] = "met_goal"
    return _heatmap(results, **options)


def _required(results: ResultTables, x: str | None = None, where: Where = None) -> Any:
    if results.required.empty:
        raise InputError("this figure needs a finished [search]")
    table = selected(results.required, where)
    keys = varying_keys(results, table)
    dense = keys_apart_from(table, [key for key in DENSITY_KEYS if key in table], [])
    x = known_column(table, x or ("nodes" if dense else next(iter(keys), "scheme")))
    table, split = paneled(
        table, varying_keys(results, table, dense if x == "nodes" and dense else [x])
    )
    fixed = {key: value for key, value in (where or {}).items() if key in results.exponents}
    theory = {case["scheme"]: _THEORY.get(case["kind"], {}) for case in results.manifest["cases"]}
    label = axis_labels(results, x)[x]
    return required.required(table, selected(results.exponents, fixed), theory, x, label, split)


def _time(results: ResultTables, x: str = "round", y: str = "mse", where: Where = None) -> Any:
    if results.rounds.empty:
        raise InputError("this figure needs several rounds a trial; set rounds")
    table = selected(results.rounds, where)
    table, split = paneled(table, varying_keys(results, table))
    if not pd.api.types.is_numeric_dtype(table[known_column(table, y)]):
        raise InputError(f'the column "{y}" holds text, so it has no mean to draw')
    parts = []
    for _, played in table.groupby(["point", "scheme"], sort=False):
        count = played["round"].max() + 1
        values = played[y].to_numpy().reshape(-1, count)
        found = column_intervals(values, bounds_of(metric_stored(results.manifest, y), values))
        places = played.groupby("round")[known_column(table, x)].mean().to_numpy()
        parts.append(played[:count].assign(**{x: places}, **with_ends(y, found)))
    rows = pd.concat(parts)
    return curves.curves(rows, x, [y], axis_labels(results, x, y), split)


_KINDS: dict[str, Callable[..., Any]] = {
    "required": _required,
    "heatmap": _heatmap,
    "success": _success,
    "error": _error,
    "metrics": _metrics,
    "roc": _roc,
    "time": _time,
    "fields": _of_examples(_fields),
    "energy": lambda results, x="energy", **options: _error(results, x=x, **options),
    "topology": _of_examples(lambda _, examples: network.topology(examples)),
    "timeline": _of_examples(lambda _, examples: network.timeline(examples)),
}


def draw(results: ResultTables, kind: str, **options: Any) -> Any:
    if kind not in _KINDS:
        raise InputError(f'there is no figure "{kind}"; {suggest(kind, _KINDS)}')
    return _KINDS[kind](results, **options)


def fitting_kinds(results: ResultTables) -> list[str]:
    """The figures that a run writes, the main one first."""
    summary = results.summary()
    swept = len(varying_keys(results, summary))
    # With an ideal radio at equal power, every scheme spends the same and there is nothing to see.
    circuits = bool((summary["energy"] > 1.01 * summary["radiated_energy"]).any())
    drawn = [example for at_point in results.examples.values() for example in at_point.values()]
    routed = any("parents" in example for example in drawn)
    fits = {
        "required": not results.required.empty,
        "heatmap": swept > 1,
        "success": swept > 1 and "met_goal" in summary,
        "error": swept > 0 or not drawn,
        "metrics": bool(results.manifest.get("metrics")),
        "time": not results.rounds.empty,
        "fields": bool(drawn) and not any(np.isnan(one["truth"]).all() for one in drawn),
        "energy": circuits or routed,
        "topology": bool(drawn) and (circuits or routed),
        "timeline": bool(drawn) and (circuits or routed),
    }
    return [kind for kind in _KINDS if fits.get(kind)]


def save_all(results: ResultTables, files: OwnFiles) -> None:
    """Write each figure that suits the study, as PNG and PDF."""
    for kind in fitting_kinds(results):
        figure = draw(results, kind)
        for suffix in (".png", ".pdf"):
            files.write(kind + suffix, figure.savefig)
            figure.set_layout_engine("none")  # the first save laid it out
