"""The figures that show means over the trials: curves, heat maps and a search's answers."""

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.plots import curves, heatmap, required, roc
from ensemble_sim.plots.axes import Theory
from ensemble_sim.plots.canvas import Canvas
from ensemble_sim.plots.style import literal
from ensemble_sim.study.results.detection import detection_tables
from ensemble_sim.study.results.figures.labels import SEARCHED_POWERS, Columns
from ensemble_sim.study.results.figures.selection import (
    MOST_PANELS,
    Where,
    curve_layout,
    first_panels,
    known_column,
    selected,
    varying_keys,
)
from ensemble_sim.study.results.intervals import column_intervals
from ensemble_sim.study.results.reading import DENSITY_KEYS, dates_of, keys_apart_from
from ensemble_sim.study.results.summary import bounds_of, metric_in, metric_stored, with_ends
from ensemble_sim.study.results.tables import ResultTables

# Exponents of the number of nodes, for a fixed error on an ideal channel. See docs/model.md.
_LAWS = {
    "rademacher": {"total": 0.0, "peak_node": -1.0},
    "walsh": {"total": 0.0, "peak_node": -1.0},
    "cells": {"total": -1.0, "peak_node": -2.0},
    "matched": {"total": -1.0, "peak_node": -2.0},
    "points": {"total": 0.0, "peak_node": 0.0},
}


def _curves(
    canvas: Canvas,
    columns: Columns,
    table: pd.DataFrame,
    x: str,
    ys: list[str],
    split: list[str],
    theory: Theory | None,
) -> None:
    table = columns.converted(table, x, *ys)
    labels, scales = columns.labels(x, *ys), columns.scales(table, x, *ys)
    curves.curves(canvas, columns.panels(table, split), x, ys, labels, scales, theory)


def error(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    x: str | None = None,
    y: str = "mse",
    where: Where = None,
    theory: Theory | None = None,
) -> None:
    table, x, split = curve_layout(results, x, where)
    metric_in(results.trials, results.manifest, y)
    _curves(canvas, columns, table, x, [y], split, theory)


def metrics(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    x: str | None = None,
    where: Where = None,
    theory: Theory | None = None,
) -> None:
    if not (names := list(results.manifest.get("metrics", ()))[:MOST_PANELS]):
        raise InputError("this figure needs [metrics] in the scenario")
    table, x, split = curve_layout(results, x, where)
    table = first_panels(table, split, MOST_PANELS // len(names))
    _curves(canvas, columns, table, x, names, split, theory)


def over_time(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    x: str | None = None,
    y: str = "mse",
    where: Where = None,
    theory: Theory | None = None,
) -> None:
    if results.rounds.empty:
        raise InputError("this figure needs several rounds a trial; set rounds")
    table = selected(results.rounds, where)
    split = varying_keys(results, table)
    table = first_panels(table, split)
    if not pd.api.types.is_numeric_dtype(table[known_column(table, y)]):
        raise InputError(f'the column "{y}" holds text, so it has no mean to draw')
    dates = {case["point"]: dates_of(results.manifest, case) for case in results.manifest["cases"]}
    dated = all(dates[point] is not None for point in table["point"].unique())
    x = x or ("date" if dated else "round")
    if x == "date" and not dated:
        raise InputError('x: these results hold no dates; use "round" or "time"')
    parts = []
    for _, played in table.groupby(["point", "scheme"], sort=False):
        rounds = played["round"].unique()
        values = played[y].to_numpy().reshape(-1, len(rounds))
        found = column_intervals(values, bounds_of(metric_stored(results.manifest, y), values))
        if x == "date":
            places = np.asarray(dates[played["point"].iloc[0]])[rounds]
        elif x == "round":
            places = rounds
        else:
            places = played.groupby("round")[known_column(table, x)].mean().to_numpy()
        parts.append(played[: len(rounds)].assign(**{x: places}, **with_ends(y, found)))
    _curves(canvas, columns, pd.concat(parts), x, [y], split, theory)


def detection(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    score: str | None = None,
    label: str | None = None,
    per: str = "trial",
    above: float | None = None,
    where: Where = None,
    theory: Theory | None = None,
) -> None:
    if score is None or label is None:
        raise InputError("this figure needs score= and label=, each the name of a column")
    tables = detection_tables(
        results.trials, results.rounds, results.manifest, score, label, per, above
    )
    points, areas = (selected(table, where) for table in tables)
    keys = keys_apart_from(areas, [key for key in results.manifest["swept"] if key in areas], [])
    panels = columns.panels(first_panels(points, keys), keys)
    roc.roc(canvas, panels, columns.panels(areas, keys), theory)


def heat_map(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    x: str | None = None,
    y: str | None = None,
    value: str = "mse",
    where: Where = None,
    under: float | None = None,
    color_scale: str | None = None,
) -> None:
    """With `under`, the map shows the share of trials whose `value` is at or below that."""
    if color_scale not in (None, "linear", "log"):
        raise InputError(f'color_scale: must be "linear" or "log", not {color_scale!r}')
    table = selected(results.summary(), where)
    keys = varying_keys(results, table, [known_column(table, name) for name in (x, y) if name])
    if len(keys) < (x is None) + (y is None):
        raise InputError("a heat map needs two swept keys that do not move together")
    x, y = (known_column(table, name or keys.pop(0)) for name in (x, y))
    labels = columns.labels(x, y, value)
    if under is not None:
        name = metric_in(results.trials, results.manifest, value).name
        trials = results.trials.dropna(subset=name)
        share = (trials[name] <= under).groupby([trials["point"], trials["scheme"]]).mean()
        value = "share.under"  # no metric's name has a point in it
        table = table.join(share.rename(value), on=["point", "scheme"])
        labels[value] = f"share of trials with {literal(name)} ≤ {under:g}"
    table = columns.converted(first_panels(table, keys), x, y, known_column(table, value))
    is_share = under is not None or metric_stored(results.manifest, value).is_share
    scale = color_scale or ("linear" if is_share else columns.scales(table, value)[value])
    panels = [
        (f"{canvas.name(scheme)}\n{title}".strip(), part)
        for scheme, rows in table.groupby("scheme", sort=False)
        for title, part in columns.panels(rows, keys)
    ]
    limits = (0.0, 1.0) if is_share and scale == "linear" else None
    heatmap.heatmap(canvas, panels, x, y, value, labels, scale, limits)


def success(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    x: str | None = None,
    y: str | None = None,
    value: str = "mse",
    where: Where = None,
    under: float | None = None,
) -> None:
    if under is None and "met_goal" not in results.trials:
        raise InputError("state the error with under=, or with [goal] mse in the scenario")
    heat_map(results, canvas, columns, x, y, "met_goal" if under is None else value, where, under)


def needed(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    x: str | None = None,
    y: str | None = None,
    where: Where = None,
    theory: Theory | bool = True,
) -> None:
    if results.required.empty:
        raise InputError("this figure needs a finished [search]")
    table = selected(results.required, where)
    found = [name for name in (*SEARCHED_POWERS, "slots") if f"{name}_low" in table]
    if y is not None and y not in found:
        raise InputError(f'y: the search has no "{y}"; {suggest(y, found)}')
    ys = [y] if y else [name for name in found if name != "budget"]
    keys = varying_keys(results, table)
    dense = keys_apart_from(table, [key for key in DENSITY_KEYS if key in table], [])
    x = known_column(table, x or ("nodes" if dense else next(iter(keys), "scheme")))
    split = varying_keys(results, table, dense if x == "nodes" and dense else [x])
    table = columns.converted(first_panels(table, split), x, *ys)
    fits = {}
    # The exponents were fitted to all densities, so they do not describe a choice among them.
    if x == "nodes" and set(where or ()) <= set(results.exponents) and len(results.exponents):
        fits = dict(columns.panels(selected(results.exponents, where), split))
    kinds = {case["scheme"]: case["kind"] for case in results.manifest["cases"]}
    required.required(
        canvas,
        columns.panels(table, split),
        fits,
        x,
        ys,
        columns.labels(x, *ys),
        columns.scales(table, x, *ys, ratio=4),
        laws={name: _LAWS.get(kind, {}) for name, kind in kinds.items() if theory is True},
        theory={} if isinstance(theory, bool) else theory,
        in_dbm=columns.in_dbm(ys[0]),
    )
