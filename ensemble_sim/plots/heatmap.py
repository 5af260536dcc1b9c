"""A metric over two swept keys, as a grid of colors."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure

from ensemble_sim.plots.curves import cell_label, facets
from ensemble_sim.plots.style import scale_for, styled, wrapped_panels

# The most labels on an axis. More would overlap.
_LABELED_TICKS = 9


@styled()
def heatmap(
    table: pd.DataFrame,
    x: str,
    y: str,
    value: str,
    labels: Mapping[str, str],
    split: Sequence[str] = (),
    limits: tuple[float, float] | None = None,
) -> Figure:
    """The column `value` of `table` over its columns `x` and `y`, on one color scale.

    There is a panel for each scheme and each combination of the columns in `split`. `labels` gives
    the text for each column, and `limits` fixes the ends of the color scale.
    """
    parts = facets(table, ["scheme", *split])
    figure, all_axes = wrapped_panels(len(parts), size=(4.0, 3.3))
    low, high = limits or (table[value].min(), table[value].max())
    norm = (
        LogNorm(low, high) if scale_for(table[value], 30) == "log" and low else Normalize(low, high)
    )
    for axes, (title, part) in zip(all_axes, parts, strict=True):
        grid = part.pivot_table(value, y, x, dropna=False)
        image = axes.imshow(grid, origin="lower", aspect="auto", norm=norm, cmap="viridis")
        for axis, ticks in ((axes.xaxis, grid.columns), (axes.yaxis, grid.index)):
            step = -(-len(ticks) // _LABELED_TICKS)
            axis.set_ticks(range(0, len(ticks), step), [cell_label(tick) for tick in ticks[::step]])
        axes.set(title=title.removeprefix("scheme = "), xlabel=labels[x], ylabel=labels[y])
    figure.colorbar(image, ax=all_axes, label=labels[value])
    return figure
