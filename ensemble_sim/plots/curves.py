"""A mean and its interval, for each scheme, against something else."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.lines import Line2D

from ensemble_sim.plots.axes import (
    Theory,
    cell_label,
    draw_theory,
    fit_x_axis,
    fit_y_axis,
    interval_ends,
    is_quantity,
    keeping_y_range,
)
from ensemble_sim.plots.canvas import Canvas

# A panel's title and its rows of a table.
Panels = Sequence[tuple[str, pd.DataFrame]]

# A curve with more points than this has a marker on only a few, since more would hide the line.
_MARKED_POINTS = 30


def curves(
    canvas: Canvas,
    panels: Panels,
    x: str,
    ys: Sequence[str],
    labels: Mapping[str, str],
    scales: Mapping[str, str],
    theory: Theory | None = None,
) -> None:
    """Each of `ys` against `x`, in a band from its _low column to its _high column.

    Each of `ys` is drawn for each of `panels`, on one scale. `labels` gives the text for each
    column, and `scales` the scale that it has unless the caller sets another.
    """
    table = pd.concat([part for _, part in panels])
    count = len(ys) * len(panels)
    size = (5.6, 3.8) if count == 1 else (3.3, 2.8)
    all_axes = canvas.panels(count, size, sharey=len(ys) == 1)
    lines: dict[Any, Line2D] = {}
    for axes, (y, (title, part)) in zip(all_axes, itertools.product(ys, panels), strict=True):
        fit_y_axis(axes, table, y, canvas.yscale or scales[y])
        for scheme, rows in part.groupby("scheme", sort=False):
            line = curve(axes, rows, x, y, canvas.look(scheme) | {"label": canvas.name(scheme)})
            lines.setdefault(("scheme", scheme), line)
        fit_x_axis(axes, part[x], canvas.xscale or scales[x])
        for line in draw_theory(axes, theory or {}, part[x]):
            lines.setdefault(("theory", line.get_label()), line)
        if title:
            axes.set_title(title)
        if len(ys) > 1:
            axes.set(xlabel=labels[x], ylabel=labels[y])
    if len(ys) == 1:
        canvas.label_edges(labels[x], labels[ys[0]])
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
