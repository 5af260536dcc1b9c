"""What a search found, against density or another swept key."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.study.results.figures.axes import Theory, draw_theory, fit_x_axis, fit_y_axis
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.curves import curve
from ensemble_sim.study.results.figures.labels import SEARCHED_POWERS
from ensemble_sim.study.results.figures.view import View, first_panels
from ensemble_sim.study.results.reading import DENSITY_KEYS

# Exponents of the number of nodes, for a fixed error on an ideal channel. See docs/density.md.
_LAWS = {
    "rademacher": {"total": 0.0, "peak_node": -1.0},
    "walsh": {"total": 0.0, "peak_node": -1.0},
    "cells": {"total": -1.0, "peak_node": -2.0},
    "matched": {"total": -1.0, "peak_node": -2.0},
    "points": {"total": 0.0, "peak_node": 0.0},
}
_LEGEND_INCHES = 3.3  # the width that a panel needs for a legend with slopes


def required(
    canvas: Canvas,
    view: View,
    x: str | None = None,
    y: str | None = None,
    theory: Theory | bool = True,
) -> None:
    """What was searched for, side by side, with a row of panels for each value of other keys.

    Against the nodes each scheme has its fitted line, and a dotted one with the slope in theory.
    One that pays for aligning its phases follows no power law, so its points are only joined.
    """
    results, columns = view.results, view.columns
    if results.required.empty:
        raise InputError("this figure needs a finished [search]")
    table = view.rows(results.required)
    sought = [name for name in (*SEARCHED_POWERS, "slots") if f"{name}_low" in table]
    if y is not None and y not in sought:
        raise InputError(f'y: the search has no "{y}"; {suggest(y, sought)}')
    quantities = [y] if y else [name for name in sought if name != "budget"]
    dense = [key for key in DENSITY_KEYS if key in table and table[key].nunique() > 1]
    x = view.axis(table, x or ("nodes" if dense else None))
    split = view.keys(table, *(dense if x == "nodes" and dense else [x]))
    table = columns.converted(first_panels(table, split), x, *quantities)
    panels, fits = columns.panels(table, split), {}
    # The exponents were fitted to all densities, so they do not describe a choice among them.
    if x == "nodes" and set(view.where) <= set(results.exponents) and len(results.exponents):
        fits = dict(columns.panels(view.rows(results.exponents), split))
    cases = view.manifest["cases"] if theory is True else []
    laws = {case["scheme"]: _LAWS.get(case["kind"], {}) for case in cases}
    paying = {case["scheme"] for case in view.manifest["cases"] if case.get("pays_to_align")}
    in_dbm = columns.in_dbm(quantities[0])
    schemes = max(part["scheme"].nunique() for _, part in panels)
    size = (4.2, 3.2 + 0.2 * schemes)
    all_axes = canvas.panels(len(panels) * len(quantities), size, 2, _LEGEND_INCHES)
    for axes, ((title, part), quantity) in zip(
        all_axes, itertools.product(panels, quantities), strict=True
    ):
        fit_y_axis(axes, part, quantity, canvas.yscale or columns.scale(table, quantity, 4))
        entries, dotted = [], False
        for scheme, rows in part.groupby("scheme", sort=False):
            style: dict[str, Any] = canvas.look(scheme) | {"label": canvas.name(scheme)}
            found, label = rows[rows["status"] == "found"], style["label"]
            fitted = title in fits and len(found) > 1 and scheme not in paying
            points = style | {"linestyle": "none"} if fitted else style
            curve(axes, found, x, quantity, points, band=False).set_label("")
            if fitted:
                fit = fits[title].set_index("scheme").loc[scheme]
                line = style | {"marker": "", "label": ""}
                _power_law(axes, found, quantity, fit[quantity], in_dbm, line)
                label += f": {_slope_text(fit, quantity)}"
                if (law := laws.get(str(scheme), {}).get(quantity)) is not None:
                    _power_law(axes, found, quantity, law, in_dbm, line | {"linestyle": ":"})
                    label, dotted = label + f", theory {law:g}".replace("-", "−"), True
            if len(found) < len(rows):
                label += f" (not found at {len(rows) - len(found)} of {len(rows)})"
            # An empty line carries the legend's entry, which shows the marker and the dashes.
            style["label"] = label
            entries += axes.plot([], [], **style)
        fit_x_axis(axes, part[x], canvas.xscale or columns.scale(table, x, 4))
        if dotted:
            entries.append(Line2D([], [], color="0.3", linestyle=":", label="slope in theory"))
        entries += draw_theory(axes, {} if isinstance(theory, bool) else theory, part[x])
        aim = "\nfor the target over the area" * ("map_mse" in set(table.get("metric", ())))
        axes.set(xlabel=columns.label(x), ylabel=columns.label(quantity) + aim, title=title)
        if len(all_axes) == 1:
            canvas.add_legend(entries)
        else:  # each panel has slopes of its own to name
            canvas.add_legend(entries, axes, **_below(axes))


def _below(axes: Axes) -> dict[str, Any]:
    """The place for a legend under the label of the x axis, however tall the panel is."""
    pad = 3.2 * axes.xaxis.label.get_fontproperties().get_size_in_points() / 72
    anchor = offset_copy(axes.transAxes, axes.get_figure(root=True), y=-pad)
    return {
        "loc": "upper right",
        "bbox_to_anchor": (1, 0),
        "bbox_transform": anchor,
        "borderaxespad": 0,
        "fontsize": "small",
    }


def _power_law(
    axes: Axes, rows: pd.DataFrame, y: str, exponent: float, in_dbm: bool, style: dict[str, Any]
) -> None:
    """Draw the power of the number of nodes that passes through the points' center."""
    nodes = np.geomspace(rows["nodes"].min(), rows["nodes"].max(), 50)
    decades = exponent * (np.log10(nodes) - np.log10(rows["nodes"]).mean())
    if in_dbm:
        axes.plot(nodes, rows[y].mean() + 10 * decades, **style)
    else:
        axes.plot(nodes, 10 ** (np.log10(rows[y]).mean() + decades), **style)


def _slope_text(fit: pd.Series, quantity: str) -> str:
    text = f"slope {fit[quantity]:+.2f}"
    if np.isfinite(low := fit[f"{quantity}_low"]):
        text += f" [{low:+.2f}, {fit[f'{quantity}_high']:+.2f}]"
    return text.replace("-", "−")
