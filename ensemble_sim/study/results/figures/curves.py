"""A mean and its interval, for each scheme, against something else."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.figures.axes import (
    Theory,
    cell_label,
    draw_theory,
    fit_x_axis,
    fit_y_axis,
    interval_ends,
    is_quantity,
    keeping_y_range,
)
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.limits import draw_limits, with_limits
from ensemble_sim.study.results.figures.view import MOST_PANELS, View, first_panels, known_column
from ensemble_sim.study.results.goals import goal_of
from ensemble_sim.study.results.intervals import column_intervals
from ensemble_sim.study.results.reading import dates_of
from ensemble_sim.study.results.summary import bounds_of, metric_in, metric_stored, with_ends

# A curve with more points than this has a marker on only a few, since more would hide the line.
_MARKED_POINTS = 30


def error(
    canvas: Canvas,
    view: View,
    x: str | None = None,
    y: str | None = None,
    theory: Theory | None = None,
    limits: bool = False,
) -> None:
    y = metric_in(view.results.trials, view.manifest, y or ("mse" if limits else view.error)).name
    if limits and y != "mse":
        raise InputError(f'limits: they bound the error at the nodes, not "{y}"; use y="mse"')
    if theory is None and (goal := goal_of(view.manifest)) and goal[0] == y:
        theory = {} if view.columns.in_dbm(y) else {"goal": goal[1]}
    _means(canvas, view, x, [y], theory, limits)


def metrics(canvas: Canvas, view: View, x: str | None = None, theory: Theory | None = None) -> None:
    if not (names := list(view.manifest.get("metrics", ()))[:MOST_PANELS]):
        raise InputError("this figure needs [metrics] in the scenario")
    _means(canvas, view, x, names, theory)


def _means(
    canvas: Canvas,
    view: View,
    x: str | None,
    ys: list[str],
    theory: Theory | None,
    limits: bool = False,
) -> None:
    table = view.rows(view.results.summary())
    x = view.axis(table, x)
    # Against a measured column, such as the energy, a curve follows the first swept key.
    is_key = x in view.manifest["swept"] or x in ("nodes", "slots", "scheme")
    split = view.keys(table, x) if is_key else view.keys(table)[1:]
    table = first_panels(table, split, MOST_PANELS // len(ys))
    if limits and not is_key:
        raise InputError(f'limits: they belong to sweep points, not to "{x}"; make x a swept key')
    _draw(canvas, view, with_limits(view, table) if limits else table, split, x, ys, theory)


def over_time(
    canvas: Canvas,
    view: View,
    x: str | None = None,
    y: str | None = None,
    theory: Theory | None = None,
) -> None:
    results, y = view.results, y or view.error
    if results.rounds.empty:
        raise InputError("this figure needs several rounds a trial; set rounds")
    table = view.rows(results.rounds)
    split = view.keys(table)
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
    _draw(canvas, view, pd.concat(parts), split, x, [y], theory)


def _draw(
    canvas: Canvas,
    view: View,
    table: pd.DataFrame,
    split: list[str],
    x: str,
    ys: list[str],
    theory: Theory | None,
) -> None:
    """Each of `ys` against `x`, in a band from its _low column to its _high column.

    Each has a panel for each value of the keys in `split`, and one scale for all of those.
    """
    columns = view.columns
    table = columns.converted(table, x, *ys)
    panels = columns.panels(table, split)
    count = len(ys) * len(panels)
    size = (5.6, 3.8) if count == 1 else (3.3, 2.8)
    all_axes = canvas.panels(count, size, sharey=len(ys) == 1)
    lines: dict[Any, Line2D] = {}
    for axes, (y, (title, part)) in zip(all_axes, itertools.product(ys, panels), strict=True):
        fit_y_axis(axes, table, y, canvas.yscale or columns.scale(table, y))
        for scheme, rows in part.groupby("scheme", sort=False):
            line = curve(axes, rows, x, y, canvas.look(scheme) | {"label": canvas.name(scheme)})
            lines.setdefault(("scheme", scheme), line)
        fit_x_axis(axes, part[x], canvas.xscale or columns.scale(table, x))
        for line in draw_theory(axes, theory or {}, part[x]):
            lines.setdefault(("theory", line.get_label()), line)
        for line in draw_limits(axes, part, x):
            lines.setdefault(("limit", line.get_label()), line)
        axes.set_title(title)
        if len(ys) > 1:
            axes.set(xlabel=columns.label(x), ylabel=columns.label(y))
    if len(ys) == 1:
        canvas.label_edges(columns.label(x), columns.label(ys[0]))
    if x == "scheme":  # the axis names the schemes already
        lines = {key: line for key, line in lines.items() if key[0] != "scheme"}
    canvas.add_legend(list(lines.values()))


def curve(
    axes: Axes, rows: pd.DataFrame, x: str, y: str, style: dict[str, Any], band: bool = True
) -> Line2D:
    """One scheme's means, with their intervals as a band or else as bars."""
    ordered = is_quantity(rows[x])
    rows = rows.sort_values(x) if ordered else rows
    name = (lambda _: style["label"]) if x == "scheme" else cell_label
    places = rows[x] if ordered else rows[x].map(name)
    low, high = interval_ends(axes, rows, y)
    color, crowded = style["color"], len(rows) > _MARKED_POINTS
    with keeping_y_range(axes):
        if band and ordered and len(rows) > 1:
            # Each band is edged with its curve's dashes, which tells overlapping bands apart in
            # gray. On a crowded curve the edges would hide the means.
            axes.fill_between(
                places,
                low,
                high,
                facecolor=to_rgba(color, 0.12),
                edgecolor=to_rgba(color, 0.6),
                linewidth=0 if crowded else 0.4,
                linestyle="-" if crowded else [style["linestyle"]],
            )
        else:
            axes.vlines(places, low, high, color=color, linewidth=1)
    if crowded:
        style = {"markevery": 0.12, "linewidth": 0.9} | style
    if not ordered or len(rows) == 1:
        style = style | {"linestyle": "none"}
    return axes.plot(places, rows[y], **style)[0]
