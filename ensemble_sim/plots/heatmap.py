"""A metric over two swept keys, as a grid of colors."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm, Normalize

from ensemble_sim.plots.axes import cell_label
from ensemble_sim.plots.canvas import Canvas
from ensemble_sim.plots.curves import Panels

# The labels for each inch of an axis. More would overlap.
_TICKS_AN_INCH = 2.6


def heatmap(
    canvas: Canvas,
    panels: Panels,
    x: str,
    y: str,
    value: str,
    labels: Mapping[str, str],
    scale: str,
    limits: tuple[float, float] | None = None,
) -> None:
    """The column `value` over the columns `x` and `y`, on one color scale for all `panels`.

    `labels` gives the text for each column, and `limits` fixes the ends of the color scale.
    """
    all_axes = canvas.panels(len(panels), (4.4, 3.4) if len(panels) == 1 else (3.5, 3.0))
    values = pd.concat([part[value] for _, part in panels])
    if scale == "log":
        values = values[values > 0]
    low, high = limits or (values.min(), values.max())
    norm = LogNorm(low, high, clip=True) if scale == "log" else Normalize(low, high)
    for axes, (title, part) in zip(all_axes, panels, strict=True):
        grid = part.pivot_table(value, y, x, dropna=False)
        image = axes.imshow(grid, origin="lower", aspect="auto", norm=norm, interpolation="none")
        # A label is about half as high as it is wide, so the y axis has room for twice as many.
        inches = np.multiply(axes.bbox.size, (1, 2)) / canvas.figure.dpi
        for axis, ticks, room in zip(
            (axes.xaxis, axes.yaxis), (grid.columns, grid.index), inches, strict=True
        ):
            step = -(-len(ticks) // max(2, int(_TICKS_AN_INCH * room)))
            axis.set_ticks(range(0, len(ticks), step), [cell_label(tick) for tick in ticks[::step]])
        axes.set_title(title)
        axes.grid(False)
        axes.minorticks_off()
    canvas.label_edges(labels[x], labels[y])
    canvas.figure.colorbar(image, ax=all_axes, label=labels[value])
