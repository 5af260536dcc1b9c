"""A mean and its interval, for each scheme, against something else."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ensemble_sim.plots.style import (
    legend,
    literal,
    look,
    scale_for,
    set_x_scale,
    styled,
    wrapped_panels,
)

_MARKED_POINTS = 30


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


@styled()
def curves(
    table: pd.DataFrame, x: str, y: str, labels: Mapping[str, str], split: Sequence[str] = ()
) -> Figure:
    """`y` against `x`, in a band from `y`_low to `y`_high; a panel for each value of `split`."""
    parts = facets(table, split)
    size = (5.6, 3.8) if len(parts) == 1 else (3.6, 3.0)
    figure, all_axes = wrapped_panels(len(parts), size=size, sharey=True)
    schemes = list(table["scheme"].unique())
    handles = {}
    for axes, (title, part) in zip(all_axes, parts, strict=True):
        for scheme, rows in part.groupby("scheme", sort=False):
            handles[scheme] = _curve(axes, rows, x, y, schemes.index(scheme))
        axes.set(title=title, xlabel=labels[x], ylabel=labels[y], yscale=scale_for(table[y], 20))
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
    # On a logarithmic axis a band that reaches zero would fill the panel.
    low, high = np.maximum(rows[f"{y}_low"], rows[y] / 10), rows[f"{y}_high"]
    if len(rows) > _MARKED_POINTS:
        style |= {"marker": None, "linewidth": 0.9}
    if numeric and len(rows) > 1:
        axes.fill_between(places, low, high, color=style["color"], alpha=0.12, linewidth=0)
    else:
        axes.vlines(places, low, high, color=style["color"])
        style["linestyle"] = "none"
    return axes.plot(places, rows[y], **style)[0]
