"""Maps of values at the nodes: a round's reconstructions, and the overview of a recording."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.polynomial.polynomial import polygrid2d, polyvander2d

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.plots.style import COLORS, literal, panels, styled, with_unit

# A map wider than this many meters is labeled in kilometers.
_KILOMETERS_FROM = 5000.0
# The nodes to which a grid's cell corners are fitted. More would check the fit in more places, and
# take longer.
_FITTED_NODES = 500
# The least height over width of a map. A thinner strip is stretched, which distorts it but keeps it
# legible.
_THINNEST = 0.15


def map_scale(layout: Layout) -> tuple[float, str]:
    """The unit of the map's axes, as its length in meters and its name."""
    return (
        (1000.0, "km") if np.ptp(layout.positions, axis=0).max() > _KILOMETERS_FROM else (1.0, "m")
    )


def is_line(layout: Layout) -> bool:
    return layout.positions.shape[1] == 1


def paint(axes: Axes, layout: Layout, values: Array, **colors: Any) -> Any:
    """Draw `values` (nodes,) as a map, and return the artist for a color bar.

    A grid becomes an image, a grid bent by a map projection becomes a mesh, and any other layout
    becomes dots. `colors` are matplotlib's arguments, such as `cmap` and `norm`.
    """
    places = layout.positions / map_scale(layout)[0]
    axes.set_aspect("equal" if _aspect(layout) > _THINNEST else "auto")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(3))
    if layout.shape and len(layout.shape) == 2 and min(layout.shape) > 1:
        cells = np.arange(layout.nodes) if layout.cells is None else layout.cells
        image = np.full(layout.shape, np.nan)
        image.flat[cells] = values
        if corners := _cell_corners(places, cells, layout.shape):
            x, y = corners
            bend = max(np.ptp(x, axis=0).max() / np.ptp(x), np.ptp(y, axis=1).max() / np.ptp(y))
            if bend > 1e-4:
                return axes.pcolormesh(x, y, image, rasterized=True, **colors)
            extent = (x[0, 0], x[0, -1], y[0, 0], y[-1, 0])
            axes.set(xlim=sorted(extent[:2]), ylim=sorted(extent[2:]))
            return axes.imshow(
                image,
                aspect=axes.get_aspect(),
                origin="lower",
                extent=extent,
                interpolation="none",
                **colors,
            )
    size = float(np.clip(6000 / layout.nodes, 0.5, 45))
    return axes.scatter(
        places[:, 0], places[:, 1], size, values, linewidths=0, rasterized=True, **colors
    )


def _cell_corners(places: Array, cells: Array, shape: tuple[int, ...]) -> list[Array] | None:
    """The x and the y of every cell corner, each (rows + 1) × (columns + 1).

    Masked cells have no position, so a cubic in row and column is fitted to the nodes. Returns None
    if the nodes do not determine it, or if it misses one by more than a cell.
    """
    sample = np.random.default_rng(0).permutation(len(cells))[:_FITTED_NODES]
    rows, columns = np.unravel_index(cells[sample], shape)
    degrees = [min(3, len(np.unique(index)) - 1) for index in (rows, columns)]
    terms = polyvander2d((rows + 0.5) / shape[0], (columns + 0.5) / shape[1], degrees)
    fit, _, rank, _ = np.linalg.lstsq(terms, places[sample])
    cell = np.ptp(places, axis=0).max() / max(shape)
    if min(degrees) < 1 or rank < len(fit) or np.abs(terms @ fit - places[sample]).max() > cell:
        return None
    along_rows, along_columns = (np.linspace(0, 1, side + 1) for side in shape)
    return [
        polygrid2d(along_rows, along_columns, each.reshape(degrees[0] + 1, -1)) for each in fit.T
    ]


def _aspect(layout: Layout) -> float:
    width, height = np.ptp(layout.positions, axis=0)[:2].tolist()
    return float(np.clip(height / width if width else 1.0, _THINNEST, 1.5))


def _map_panels(layout: Layout, kinds: int, schemes: int) -> tuple[Figure, Any, dict[str, Any]]:
    """A figure, its axes as kinds of map × schemes, and the arguments that place its color bars.

    Schemes stand side by side, unless the maps are wide, in which case they are stacked.
    """
    if (aspect := _aspect(layout)) > 0.4:
        figure, grid = panels(kinds, schemes, (2.5, 2.2 * aspect + 0.3))
        figure.set_figwidth(figure.get_figwidth() + 1.0)
        return figure, grid, {"location": "right", "shrink": 0.9}
    figure, grid = panels(schemes, kinds, (4.2, 4.0 * aspect + 0.35))
    figure.set_figheight(figure.get_figheight() + 1.2)
    return figure, grid.T, {"location": "bottom", "shrink": 0.8, "aspect": 30}


def label_map(axes: Axes, layout: Layout) -> None:
    unit = map_scale(layout)[1]
    axes.set(xlabel=f"x ({unit})", ylabel=f"y ({unit})")


@styled()
def reconstructions(
    layout: Layout, truth: Array, estimates: Mapping[str, tuple[Array, Array | None]], units: str
) -> Figure:
    """The truth, and for each scheme its estimate, its error and any error bar.

    `estimates` maps a scheme's name to its field and its standard deviation or None, each (nodes,).
    """
    titles = [
        f"{literal(name)}: mse {np.nanmean((estimate - truth) ** 2):.4g}"
        for name, (estimate, _) in estimates.items()
    ]
    if is_line(layout):
        return _on_a_line(layout, truth, list(estimates.values()), titles, units)
    fields = np.array([estimate for estimate, _ in estimates.values()])
    stds = [std for _, std in estimates.values()]
    largest = float(np.nanpercentile(np.abs(fields - truth), 99.9)) or 1.0
    rows = [
        ("field", "viridis", Normalize(np.nanmin(truth), np.nanmax(truth)), [truth, *fields]),
        ("error", "RdBu_r", Normalize(-largest, largest), [None, *(fields - truth)]),
    ]
    if largest_stds := [std.max() for std in stds if std is not None]:
        rows.append(
            ("error bar, 1σ", "cividis", Normalize(0, max(largest_stds) or 1.0), [None, *stds])
        )
    figure, grid, color_bar = _map_panels(layout, len(rows), 1 + len(fields))
    for row, (name, cmap, norm, maps) in zip(grid, rows, strict=True):
        for axes, values in zip(row, maps, strict=True):
            if values is None:
                axes.set_visible(False)
            else:
                drawn = paint(axes, layout, values, cmap=cmap, norm=norm)
                if axes is not grid[0, 0]:
                    axes.set(xticks=[], yticks=[])
        figure.colorbar(drawn, ax=list(row), label=with_unit(name, units), **color_bar)
    for axes, title in zip(grid[0], ["truth", *titles], strict=True):
        axes.set_title(title)
    label_map(grid[0, 0], layout)
    return figure


def _on_a_line(
    layout: Layout,
    truth: Array,
    estimates: list[tuple[Array, Array | None]],
    titles: list[str],
    units: str,
) -> Figure:
    meters, unit = map_scale(layout)
    order = np.argsort(layout.positions[:, 0])
    x, truth = layout.positions[order, 0] / meters, truth[order]
    figure, grid = panels(len(estimates), 2, (4.6, 2.0), sharex=True, sharey="col")
    for index, ((left, right), (estimate, std)) in enumerate(zip(grid, estimates, strict=True)):
        color = COLORS[index % len(COLORS)]
        left.plot(x, truth, color="0.6", linewidth=2)
        left.plot(x, estimate[order], color=color, linewidth=0.9)
        left.set(title=f"{titles[index]} (truth in gray)", ylabel=with_unit("field", units))
        right.plot(x, estimate[order] - truth, color=color, linewidth=0.8)
        right.set(title="error", ylabel=with_unit("error", units))
        if std is not None:
            right.fill_between(x, -std[order], std[order], color="0.85", lw=0, rasterized=True)
            right.set_title("error, and the 1σ error bar in gray")
    for axes in grid[-1]:
        axes.set_xlabel(f"x ({unit})")
    return figure


@styled()
def overview(layout: Layout, values: Array, units: str) -> Figure:
    """A recording (snapshots × nodes): maps of its mean and its gaps, and its range over time."""
    present = ~np.isnan(values)
    filled = np.where(present, values, 0.0)
    maps = {
        with_unit("mean", units): filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1),
        "share of readings missing": 1 - present.mean(axis=0),
    }
    figure, grid = panels(1, 3, (4.2, 3.3))
    for axes, (label, shown) in zip(grid[0], maps.items(), strict=False):
        if is_line(layout):
            axes.plot(layout.positions[:, 0], shown, ".", color=COLORS[0])
            axes.set(xlabel="x (m)", ylabel=label)
        else:
            floor = 0.0 if "missing" in label else None
            top = max(shown.max(), 0.01) if "missing" in label else None
            figure.colorbar(
                paint(axes, layout, shown, vmin=floor, vmax=top), label=label, shrink=0.8
            )
            label_map(axes, layout)
    over_time, steps = grid[0, 2], np.arange(len(values))
    with np.errstate(invalid="ignore"):
        means = filled.sum(axis=1) / present.sum(axis=1)
    extremes = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    over_time.fill_between(steps, *extremes, color=COLORS[0], alpha=0.2, linewidth=0)
    over_time.plot(steps, means, color=COLORS[0], marker="o" if len(steps) < 30 else None)
    over_time.set(xlabel="snapshot", ylabel=with_unit("mean and range over nodes", units))
    return figure
