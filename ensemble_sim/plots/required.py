"""What a search found, against density or another swept key."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ensemble_sim.plots.curves import cell_label, facets, fit_y_axis, interval_ends
from ensemble_sim.plots.style import literal, look, panels, set_x_scale, styled

_TITLES = {"total": "total power (W)", "peak_node": "a sending node's power (W)", "slots": "slots"}


@styled()
def required(
    table: pd.DataFrame,
    exponents: pd.DataFrame,
    theory: Mapping[str, Mapping[str, float]],
    x: str,
    label: str,
    split: Sequence[str] = (),
) -> Figure:
    """Total and a sending node's power side by side (or slots), with a row for each `split`.

    Against nodes, each scheme has its fitted slope, and dotted the one in `theory[scheme]`.
    """
    quantities = [name for name in _TITLES if f"{name}_low" in table]
    parts = facets(table, split)
    fits = dict(facets(exponents, split)) if x == "nodes" and len(exponents) else {}
    figure, grid = panels(len(parts), len(quantities), (4.6, 4.3))
    for row, (title, part) in zip(grid, parts, strict=True):
        for axes, quantity in zip(row, quantities, strict=True):
            fit_y_axis(axes, part, quantity, 4)
            entries = []
            for index, (scheme, rows) in enumerate(part.groupby("scheme", sort=False)):
                text = literal(scheme)
                found = rows[rows["status"] == "found"]
                _points(axes, found, x, quantity, index, joined=title not in fits)
                if title in fits and len(found) > 1:
                    fit = fits[title].set_index("scheme").loc[scheme]
                    text += _slopes(axes, found, quantity, fit, theory.get(str(scheme), {}), index)
                if len(found) < len(rows):
                    text += f" (not found at {len(rows) - len(found)} of {len(rows)})"
                entries.append((Line2D([], [], **look(index)), text))
            axes.set(title=title, xlabel=label, ylabel=_TITLES[quantity])
            if pd.api.types.is_numeric_dtype(part[x]):
                set_x_scale(axes, part[x], 4)
            axes.grid(alpha=0.25)
            axes.legend(
                *zip(*entries, strict=True), loc="upper center", bbox_to_anchor=(0.5, -0.17)
            )
    return figure


def _points(
    axes: Axes, rows: pd.DataFrame, x: str, quantity: str, index: int, joined: bool
) -> None:
    numeric = pd.api.types.is_numeric_dtype(rows[x])
    rows = rows.sort_values(x) if numeric else rows
    places = rows[x] if numeric else rows[x].map(cell_label)
    value, (low, high) = rows[quantity], interval_ends(axes, rows, quantity)
    axes.vlines(places, low, high, color=look(index)["color"], linewidth=1)
    axes.plot(places, value, linestyle="-" if joined and numeric else "none", **look(index))


def _slopes(
    axes: Axes,
    rows: pd.DataFrame,
    quantity: str,
    fit: pd.Series,
    theory: Mapping[str, float],
    index: int,
) -> str:
    """Draw both lines through the points' center, and return the words for the legend."""
    nodes, center = np.sort(rows["nodes"]), np.exp(np.log(rows[["nodes", quantity]]).mean())
    ratio, color = nodes / center["nodes"], look(index)["color"]
    axes.plot(nodes, center[quantity] * ratio ** fit[quantity], color=color)
    text = f": slope {fit[quantity]:+.2f}"
    if np.isfinite(low := fit[f"{quantity}_low"]):
        text += f" [{low:+.2f}, {fit[f'{quantity}_high']:+.2f}]"
    if quantity in theory:
        axes.plot(nodes, center[quantity] * ratio ** theory[quantity], ":", color=color)
        text += f",\ntheory {theory[quantity]:g} (dotted)"
    return text.replace("-", "−")
