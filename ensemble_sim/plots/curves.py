"""A mean and its interval, for each scheme, against something else."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ensemble_sim.core.arrays import Array
from ensemble_sim.plots.style import (
    legend,
    literal,
    look,
    scale_for,
    set_x_scale,
    styled,
    wrapped_panels,
)

_MARKED_POINTS = 30  # more markers than this hide the line
# A logarithmic axis reaches at most this factor beyond the means. A larger one shows more of a
# very wide interval, and flattens the curves.
_MOST_MARGIN = 100.0


def cell_label(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else literal(value)


def facets(table: pd.DataFrame, keys: Sequence[str]) -> list[tuple[str, pd.DataFrame]]:
    """The table split by the values of `keys`, each part with its title."""
    if not keys:
        return [("", table)]
    return [
        (
            ", ".join(f"{literal(k)} = {cell_label(v)}" for k, v in zip(keys, values, strict=True)),
            part,
        )
        for values, part in table.groupby(list(keys), sort=False)
    ]


def fit_y_axis(axes: Axes, table: pd.DataFrame, y: str, ratio: float) -> None:
    """Scale the axis to the means of `y` and their intervals, before anything is drawn.

    It is logarithmic if the means span `ratio`. An interval that reaches zero on such an axis, or
    infinity on any, then runs off the panel's edge.
    """
    axes.set_yscale(scale := scale_for(table[y], ratio))
    values = table[[y, f"{y}_low", f"{y}_high"]].to_numpy(float)
    means, shown = values[np.isfinite(values[:, 0]), 0], values[np.isfinite(values)]
    if scale == "log":
        shown = shown[(shown >= means.min() / _MOST_MARGIN) & (shown <= means.max() * _MOST_MARGIN)]
    if len(shown):
        axes.update_datalim([(1, shown.min()), (1, shown.max())], updatex=False)
    axes.autoscale_view(scalex=False)
    axes.set_ylim(axes.get_ylim())


def interval_ends(axes: Axes, rows: pd.DataFrame, y: str) -> tuple[Array, Array]:
    """The ends as the table has them. Only one that the axis has no place for is moved, to just
    outside the panel."""
    low, high = (rows[f"{y}_{end}"].to_numpy(float) for end in ("low", "high"))
    bottom, top = axes.get_ylim()
    if axes.get_yscale() == "log":
        low = np.where(low <= 0, bottom / 2, low)
    low = np.where(np.isinf(low), 2 * bottom - top, low)
    return low, np.where(np.isinf(high), 2 * top - bottom, high)


@styled()
def curves(
    table: pd.DataFrame,
    x: str,
    ys: Sequence[str],
    labels: Mapping[str, str],
    split: Sequence[str] = (),
) -> Figure:
    """Each of `ys` against `x`, in a band from its _low column to its _high column.

    There is a panel for each of `ys` and each value of `split`, and those of one y share a scale.
    """
    parts = facets(table, split)
    count = len(ys) * len(parts)
    size = (5.6, 3.8) if count == 1 else (3.6, 3.0)
    figure, all_axes = wrapped_panels(count, size=size, sharey=len(ys) == 1)
    schemes = list(table["scheme"].unique())
    handles = {}
    for axes, (y, (title, part)) in zip(all_axes, itertools.product(ys, parts), strict=True):
        fit_y_axis(axes, table, y, 20)
        for scheme, rows in part.groupby("scheme", sort=False):
            handles[scheme] = _curve(axes, rows, x, y, schemes.index(scheme))
        axes.set(title=title, xlabel=labels[x], ylabel=labels[y])
        if pd.api.types.is_numeric_dtype(table[x]) and x not in ("round", "time"):
            set_x_scale(axes, part[x])
        if pd.api.types.is_integer_dtype(table[x]) and axes.get_xscale() == "linear":
            axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.25)
    legend(figure, list(handles.values()), handles)
    return figure


def _curve(axes: Axes, rows: pd.DataFrame, x: str, y: str, index: int) -> object:
    style = look(index)
    numeric = pd.api.types.is_numeric_dtype(rows[x]) and not pd.api.types.is_bool_dtype(rows[x])
    rows = rows.sort_values(x) if numeric else rows
    places = rows[x] if numeric else rows[x].map(cell_label)
    low, high = interval_ends(axes, rows, y)
    if len(rows) > _MARKED_POINTS:
        style |= {"marker": None, "linewidth": 0.9}
    if numeric and len(rows) > 1:
        axes.fill_between(places, low, high, color=style["color"], alpha=0.12, linewidth=0)
    else:
        axes.vlines(places, low, high, color=style["color"])
        style["linestyle"] = "none"
    return axes.plot(places, rows[y], **style)[0]
