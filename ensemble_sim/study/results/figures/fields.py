"""One round's true field, beside each scheme's estimate, error and error bar."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.catalog import suggest
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.examples import one_round
from ensemble_sim.study.results.figures.maps import is_line, label_map, map_aspect, map_scale, paint
from ensemble_sim.study.results.figures.style import literal, with_unit
from ensemble_sim.study.results.figures.view import View

# Each scheme's field and its standard deviation or None, each of shape (nodes,).
Estimates = Mapping[str, tuple[Array, Array | None]]

PARTS = ("truth", "estimate", "error", "std")
_MAP_INCHES = 1.8
# Schemes stand side by side only if each map is then this wide, in inches. A smaller value keeps
# the figure short, but the maps' titles may then overlap.
_NARROWEST_MAP = 0.8


def fields(
    canvas: Canvas,
    view: View,
    round: int = 0,
    trial: int = 0,
    show: str | Sequence[str] | None = None,
) -> None:
    """Draw those of `PARTS` that are in `show`."""
    examples = one_round(canvas, view, round, trial)
    first = next(iter(examples.values()))
    shape = tuple(first["shape"].tolist()) if "shape" in first else None
    layout = Layout(first["positions"], shape, first.get("cells"))
    # On a line an error bar lies behind its error. As a map it needs a panel for every scheme.
    lacking = [name for name, one in examples.items() if "std" not in one]
    lacking = lacking if not is_line(layout) else []
    if show is None:
        show = [part for part in PARTS if part != "std" or not lacking]
    show = [show] if isinstance(show, str) else list(show)
    for part in show or [""]:
        if part not in PARTS:
            raise InputError(f'show: there is no "{part}"; {suggest(str(part), PARTS)}')
    if "std" in show and lacking:
        raise InputError(f'show: "{lacking[0]}" has no error bars; leave it out with where=')
    estimates = {name: (one["estimate"], one.get("std")) for name, one in examples.items()}
    truth, units = first["truth"], view.manifest["field_units"]
    (_on_a_line if is_line(layout) else _as_maps)(canvas, layout, truth, estimates, units, show)


def _as_maps(
    canvas: Canvas,
    layout: Layout,
    truth: Array,
    estimates: Estimates,
    units: str,
    show: Sequence[str],
) -> None:
    """Maps of one quantity share a color scale."""
    fields = np.array([estimate for estimate, _ in estimates.values()])
    errors = fields - truth
    largest = float(np.nanpercentile(np.abs(errors), 99.9)) or 1.0
    field_colors = {"norm": Normalize(np.nanmin(truth), np.nanmax(truth))}
    rows: dict[str, tuple[str, dict[str, Any], Any]] = {
        "estimate": ("field", field_colors, fields),
        "error": ("error", {"cmap": "RdBu_r", "norm": Normalize(-largest, largest)}, errors),
    }
    if "std" in show:
        stds = np.array([std for _, std in estimates.values()])
        norm = Normalize(0, np.nanmax(stds) or 1.0)
        rows["std"] = ("error bar, 1σ", {"cmap": "cividis", "norm": norm}, stds)
    rows = {part: row for part, row in rows.items() if part in show}

    first, grid, side_by_side = _map_panels(canvas, layout, "truth" in show, len(rows), len(fields))
    bar = {"location": "right"} if side_by_side else {"location": "bottom", "aspect": 12}
    for axes in first:
        drawn = paint(axes, layout, truth, **field_colors)
        axes.set_title("truth", fontsize="medium")
        if "estimate" not in rows:
            canvas.figure.colorbar(drawn, ax=axes, label=with_unit("field", units))
    for row, (name, colors, maps) in zip(grid, rows.values(), strict=True):
        for axes, values in zip(row, maps, strict=True):
            drawn = paint(axes, layout, values, **colors)
        canvas.figure.colorbar(drawn, ax=list(row), label=with_unit(name, units), shrink=0.9, **bar)
    for axes in canvas.drawn[1:]:
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    label_map(canvas.drawn[0], layout)
    for column, scheme, error in zip(grid.T if rows else [], estimates, errors, strict=False):
        name, size = canvas.name(scheme), _rms(error, units)
        if side_by_side or len(column) == 1:
            column[0].set_title(f"{name}\n{size}", fontsize="medium")
        else:
            column[0].set_title(name, fontsize="medium")
            column[1].set_title(size, fontsize="medium")


def _rms(error: Array, units: str) -> str:
    size = np.sqrt(np.nanmean(error**2))
    return literal(f"rms error {size:.3g} {units}".strip())


def _map_panels(
    canvas: Canvas, layout: Layout, with_truth: bool, parts: int, schemes: int
) -> tuple[list[Axes], Any, bool]:
    """The truth's axes if any, the others as parts × schemes, and whether the schemes stand side
    by side. They are stacked instead if the maps are wide or the figure is narrow.

    The truth has no error, so its map takes up the whole side of the others and leaves no gap.
    """
    aspect = map_aspect(layout)
    places = np.arange(parts * schemes).reshape(parts, schemes) + with_truth
    truth_width = min(parts, 1.5) * with_truth  # in widths of the other maps
    across = schemes + truth_width
    room = ((canvas.width or np.inf) - 0.9) / _NARROWEST_MAP  # in maps, beside the color bars
    side_by_side = aspect > 0.4 and room >= schemes
    options = {}
    if not parts:
        places, size = np.zeros((1, 1), int), (4.2, 3.0 * aspect + 0.8)
    elif side_by_side and room < across:  # the truth fits only above the others
        size = _MAP_INCHES * schemes + 1.4, _MAP_INCHES * aspect * (parts + 1) + 1.8
        places = np.pad(places, ((1, 0), (0, 0)))
    elif side_by_side:
        size = _MAP_INCHES * across + 1.4, _MAP_INCHES * aspect * parts + 0.7
        if with_truth:
            places = np.pad(places, ((0, 0), (1, 0)))
            options["width_ratios"] = [truth_width] + [1] * schemes
    else:
        width = _MAP_INCHES if aspect > 0.4 else 2 * _MAP_INCHES
        size = width * parts + 0.6, (width * aspect + 0.4) * across + 1.1
        places = np.pad(places.T, ((int(with_truth), 0), (0, 0)))
        options["height_ratios"] = [truth_width] * with_truth + [1] * schemes
    panels = canvas.mosaic(places.tolist(), size, **options)
    grid = np.array(panels[with_truth:], object).reshape(parts, schemes)
    return panels[:with_truth], grid, side_by_side


def _on_a_line(
    canvas: Canvas,
    layout: Layout,
    truth: Array,
    estimates: Estimates,
    units: str,
    show: Sequence[str],
) -> None:
    """A row for each scheme: its estimate over the truth, and its error over its error bar."""
    meters, unit = map_scale(layout)
    order = np.argsort(layout.positions[:, 0])
    x, truth = layout.positions[order, 0] / meters, truth[order]
    sides = {"field": {"truth", "estimate"}, "error": {"error", "std"}}
    columns = [side for side, parts in sides.items() if parts & set(show)]
    places = np.arange(len(estimates) * len(columns)).reshape(-1, len(columns))
    panels = canvas.mosaic(places.tolist(), (4.2 * len(columns), 1.6 * len(estimates) + 0.7))
    gray: dict[str, Any] = {}
    for row, (scheme, (estimate, std)) in zip(places, estimates.items(), strict=True):
        line = {"color": canvas.look(scheme)["color"], "linewidth": 0.8}
        error = estimate[order] - truth
        for place, side in zip(row, columns, strict=True):
            axes = panels[place]
            if side == "field" and "truth" in show:
                gray["truth"] = axes.plot(x, truth, "-", color="0.75", linewidth=2.5)[0]
            if side == "field" and "estimate" in show:
                axes.plot(x, estimate[order], "-", **line)
            if side == "error" and "std" in show and std is not None:
                gray["error bar, 1σ"] = axes.fill_between(
                    x, -std[order], std[order], color="0.85", linewidth=0, rasterized=True
                )
            if side == "error" and "error" in show:
                axes.plot(x, error, "-", **line)
            title = [canvas.name(scheme)] * (side == columns[0])
            title += [_rms(error, units)] * (side == columns[-1])
            axes.set_title(": ".join(title), fontsize="medium")
            axes.set_ylabel(with_unit(side, units))
            if place >= len(columns) and canvas.ax is None:
                axes.sharey(panels[place % len(columns)])
                axes.autoscale_view()
    for place in places[-1]:
        panels[place].set_xlabel(f"x ({unit})")
    for label, artist in gray.items():
        artist.set_label(label)
    canvas.add_legend(list(gray.values()))
