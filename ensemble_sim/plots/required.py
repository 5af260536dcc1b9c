"""What a search found, against density or another swept key."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from ensemble_sim.plots.axes import Theory, draw_theory, fit_x_axis, fit_y_axis
from ensemble_sim.plots.canvas import Canvas
from ensemble_sim.plots.curves import Panels, curve

# The exponent of the number of nodes that theory gives, by scheme and then by quantity.
Laws = Mapping[str, Mapping[str, float]]

_LEGEND_INCHES = 3.3  # the width that a panel needs for a legend with slopes


def required(
    canvas: Canvas,
    panels: Panels,
    fits: Mapping[str, pd.DataFrame],
    x: str,
    quantities: Sequence[str],
    labels: Mapping[str, str],
    scales: Mapping[str, str],
    laws: Laws,
    theory: Theory,
    in_dbm: bool,
) -> None:
    """Each of `quantities` side by side, with a row for each of `panels`.

    Where `fits` has a table of exponents under a panel's title, each scheme has its fitted line,
    and a dotted one with the slope in `laws`. `in_dbm` says that the quantities are in dBm.
    """
    schemes = max(part["scheme"].nunique() for _, part in panels)
    size = (4.2, 3.2 + 0.2 * schemes)
    all_axes = canvas.panels(len(panels) * len(quantities), size, 2, _LEGEND_INCHES)
    for axes, ((title, part), quantity) in zip(
        all_axes, itertools.product(panels, quantities), strict=True
    ):
        fit_y_axis(axes, part, quantity, canvas.yscale or scales[quantity])
        entries, dotted = [], False
        for scheme, rows in part.groupby("scheme", sort=False):
            style: dict[str, Any] = canvas.look(scheme) | {"label": canvas.name(scheme)}
            found, label = rows[rows["status"] == "found"], style["label"]
            fitted = title in fits and len(found) > 1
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
        fit_x_axis(axes, part[x], canvas.xscale or scales[x])
        if dotted:
            entries.append(Line2D([], [], color="0.3", linestyle=":", label="slope in theory"))
        entries += draw_theory(axes, theory, part[x])
        axes.set(xlabel=labels[x], ylabel=labels[quantity])
        if title:
            axes.set_title(title)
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
