"""A metric over two swept keys, as a grid of colors."""

import numpy as np
from matplotlib.colors import LogNorm, Normalize

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.figures.axes import cell_label
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.style import literal
from ensemble_sim.study.results.figures.view import View, first_panels, known_column
from ensemble_sim.study.results.summary import metric_in, metric_stored

# The labels for each inch of an axis. More would overlap.
_TICKS_AN_INCH = 2.6


def heatmap(
    canvas: Canvas,
    view: View,
    x: str | None = None,
    y: str | None = None,
    value: str | None = None,
    under: float | None = None,
    color_scale: str | None = None,
) -> None:
    """With `under`, the map shows the share of trials whose `value` is at or below that."""
    if color_scale not in (None, "linear", "log"):
        raise InputError(f'color_scale: must be "linear" or "log", not {color_scale!r}')
    table, columns, value = view.rows(view.results.summary()), view.columns, value or view.error
    named = [known_column(table, name) for name in (x, y) if name]
    if len(view.keys(table, *named)) < 2 - len(named):
        raise InputError("a heat map needs two swept keys that do not move together")
    x = view.axis(table, x, *named)
    y = view.axis(table, y, x)
    keys, label = view.keys(table, x, y), columns.label(value)
    if under is not None:
        name = metric_in(view.results.trials, view.manifest, value).name
        trials = view.results.trials.dropna(subset=name)
        share = (trials[name] <= under).groupby([trials["point"], trials["scheme"]]).mean()
        value = "share.under"  # no metric's name has a point in it
        table = table.join(share.rename(value), on=["point", "scheme"])
        label = f"share of trials with {literal(name)} ≤ {under:g}"
    table = columns.converted(first_panels(table, keys), x, y, known_column(table, value))
    is_share = under is not None or metric_stored(view.manifest, value).is_share
    values = table[value]
    norm = Normalize(0, 1) if is_share else Normalize(values.min(), values.max())
    if (color_scale or ("linear" if is_share else columns.scale(table, value))) == "log":
        norm = LogNorm(values[values > 0].min(), values.max(), clip=True)
    panels = [
        (f"{canvas.name(scheme)}\n{title}".strip(), part)
        for scheme, rows in table.groupby("scheme", sort=False)
        for title, part in columns.panels(rows, keys)
    ]
    all_axes = canvas.panels(len(panels), (4.4, 3.4) if len(panels) == 1 else (3.5, 3.0))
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
    canvas.label_edges(columns.label(x), columns.label(y))
    canvas.figure.colorbar(image, ax=all_axes, label=label)


def success(
    canvas: Canvas,
    view: View,
    x: str | None = None,
    y: str | None = None,
    value: str | None = None,
    under: float | None = None,
) -> None:
    if under is None and "met_goal" not in view.results.trials:
        raise InputError("state the error with under=, or with [goal] mse in the scenario")
    heatmap(canvas, view, x, y, "met_goal" if under is None else value, under)
