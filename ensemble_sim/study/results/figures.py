"""Which figures suit a study, and which of its tables each one draws."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.metric import METRICS, metric_named
from ensemble_sim.plots import curves, heatmap, maps, network, required
from ensemble_sim.plots.style import with_unit
from ensemble_sim.study.results.intervals import column_intervals
from ensemble_sim.study.results.reading import DENSITY_KEYS
from ensemble_sim.study.results.summary import with_ends
from ensemble_sim.study.results.tables import ResultTables

Where = Mapping[str, Any] | None
_MOST_PANELS = 12
# Exponents of the number of nodes, for a fixed error on an ideal channel. See docs/model.md.
_THEORY = {
    "rademacher": {"total": 0.0, "peak_node": -1.0},
    "walsh": {"total": 0.0, "peak_node": -1.0},
    "cells": {"total": -1.0, "peak_node": -2.0},
    "matched": {"total": -1.0, "peak_node": -2.0},
    "points": {"total": 0.0, "peak_node": 0.0},
}


def _labels(results: ResultTables, *names: str) -> dict[str, str]:
    field = results.manifest["field_units"]
    squared = f"{field}²" if field.isalpha() or field[:1] == "°" else field and f"({field})²"
    units = {name: metric.unit for name, metric in METRICS.items()} | results.manifest["swept"]
    return {
        name: with_unit(
            metric_named(name).label or (name if "." in name else name.replace("_", " ")),
            {"field²": squared, "field": field}.get(units.get(name, ""), units.get(name, "")),
        )
        for name in names
    }


def _varying(results: ResultTables, table: pd.DataFrame) -> list[str]:
    """The swept keys that take several values, those with the most first."""
    keys = [key for key in results.manifest["swept"] if table[key].nunique() > 1]
    return sorted(keys, key=lambda key: -table[key].nunique())


def _column(table: pd.DataFrame, name: str) -> str:
    if name not in table:
        raise InputError(f'there is no column "{name}" to draw; {suggest(name, table.columns)}')
    return name


def _select(table: pd.DataFrame, where: Where) -> pd.DataFrame:
    for key, value in (where or {}).items():
        column = table[_column(table, key)]
        table = table[
            np.isclose(column, value, atol=0) if isinstance(value, float) else column == value
        ]
        if table.empty:
            raise InputError(f"no row has {key} = {value}; it has {column.unique().tolist()}")
    return table


def _split(table: pd.DataFrame, keys: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """The keys that get panels, and the rows of as many panels as fit a page."""
    if keys:
        table = table[table.groupby(keys, sort=False).ngroup() < _MOST_PANELS]
    return table, keys


def _of_examples(draw: Callable[[ResultTables, dict[str, Any]], Any]) -> Callable[..., Any]:
    """A figure of the first round at one sweep point: the middle one of those `where` leaves."""

    def figure(results: ResultTables, where: Where = None) -> Any:
        table = _select(results.summary(), where)
        points = [point for point in table["point"].unique() if point in results.examples]
        if not points:
            raise InputError("this figure needs a first round, and none was kept at that point")
        point = points[len(points) // 2]
        drawn = draw(results, results.examples[point])
        if keys := _varying(results, results.summary()):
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
    table = _select(results.summary(), where)
    keys = _varying(results, table)
    x = _column(table, x or next(iter(keys), "scheme"))
    _column(table, f"{y}_low")
    table, split = _split(table, [key for key in keys if key != x] if x in keys else keys[1:])
    return curves.curves(table, x, y, _labels(results, x, y), split)


def _heatmap(
    results: ResultTables,
    x: str | None = None,
    y: str | None = None,
    value: str = "mse",
    where: Where = None,
    under: float | None = None,
) -> Any:
    """`under` is a stated error: the map then shows the share of trials at or below it."""
    table = _select(results.summary(), where)
    keys = [key for key in _varying(results, table) if key not in (x, y)]
    if len(keys) < (x is None) + (y is None):
        raise InputError("a heat map needs two swept keys")
    x, y = (_column(table, name or keys.pop(0)) for name in (x, y))
    labels = _labels(results, x, y, value)
    if under is not None:
        trials = results.trials.dropna(subset="mse")
        share = (trials["mse"] <= under).groupby([trials["point"], trials["scheme"]]).mean()
        value, table = "share", table.join(share.rename("share"), on=["point", "scheme"])
        labels[value] = f"share of trials with mse ≤ {under:g}"
    table, split = _split(table, keys)
    limits = (0.0, 1.0) if value == "share" or metric_named(value).is_share else None
    return heatmap.heatmap(table, x, y, _column(table, value), labels, split, limits)


def _success(results: ResultTables, under: float | None = None, **options: Any) -> Any:
    stated = under or results.manifest["cases"][0]["settings"].get("goal.mse")
    if stated is None:
        raise InputError("state the error with under=, or with [goal] mse in the scenario")
    if under is None and "goal.mse" in results.manifest["swept"]:
        return _heatmap(results, value="met_goal", **options)
    return _heatmap(results, under=stated, **options)


def _required(results: ResultTables, x: str | None = None, where: Where = None) -> Any:
    if results.required.empty:
        raise InputError("this figure needs a finished [search]")
    table = _select(results.required, where)
    keys = _varying(results, table)
    dense = [key for key in keys if key in DENSITY_KEYS]
    x = _column(table, x or ("nodes" if dense else next(iter(keys), "scheme")))
    table, split = _split(
        table, [key for key in keys if key not in ([x] if x != "nodes" else dense)]
    )
    fixed = {key: value for key, value in (where or {}).items() if key in results.exponents}
    theory = {case["scheme"]: _THEORY.get(case["kind"], {}) for case in results.manifest["cases"]}
    label = _labels(results, x)[x]
    return required.required(table, _select(results.exponents, fixed), theory, x, label, split)


def _time(results: ResultTables, x: str = "round", y: str = "mse", where: Where = None) -> Any:
    if results.rounds.empty:
        raise InputError("this figure needs several rounds a trial; set rounds")
    table = _select(results.rounds, where)
    table, split = _split(table, _varying(results, table))
    if not pd.api.types.is_numeric_dtype(table[_column(table, y)]):
        raise InputError(f'the column "{y}" holds text, so it has no mean to draw')
    parts = []
    for _, played in table.groupby(["point", "scheme"], sort=False):
        count = played["round"].max() + 1
        found = column_intervals(played[y].to_numpy().reshape(-1, count), metric_named(y).bounds)
        places = played.groupby("round")[_column(table, x)].mean().to_numpy()
        parts.append(played[:count].assign(**{x: places}, **with_ends(y, found)))
    rows = pd.concat(parts)
    return curves.curves(rows, x, y, _labels(results, x, y), split)


_KINDS: dict[str, Callable[..., Any]] = {
    "required": _required,
    "heatmap": _heatmap,
    "success": _success,
    "error": _error,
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
    swept = len(_varying(results, summary))
    # With an ideal radio at equal power, every scheme spends the same and there is nothing to see.
    circuits = bool((summary["energy"] > 1.01 * summary["radiated_energy"]).any())
    drawn = [example for at_point in results.examples.values() for example in at_point.values()]
    routed = any("parents" in example for example in drawn)
    fits = {
        "required": not results.required.empty,
        "heatmap": swept > 1,
        "success": swept > 1 and "met_goal" in summary,
        "error": swept > 0 or not drawn,
        "time": not results.rounds.empty,
        "fields": bool(drawn) and not any(np.isnan(one["truth"]).all() for one in drawn),
        "energy": circuits or routed,
        "topology": bool(drawn) and (circuits or routed),
        "timeline": bool(drawn) and (circuits or routed),
    }
    return [kind for kind in _KINDS if fits[kind]]


def save_all(results: ResultTables, files: OwnFiles) -> None:
    """Write each figure that suits the study, as PNG and PDF."""
    for kind in fitting_kinds(results):
        figure = draw(results, kind)
        for suffix in (".png", ".pdf"):
            files.write(kind + suffix, figure.savefig)
            figure.set_layout_engine("none")  # the first save laid it out
