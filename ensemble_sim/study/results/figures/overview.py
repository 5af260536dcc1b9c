"""The overview of a recording, which `ensemble-sim inspect` draws."""

import numpy as np

from ensemble_sim.model.field import Field
from ensemble_sim.study.results.figures.axes import use_dates
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.maps import is_line, label_map, paint
from ensemble_sim.study.results.figures.style import COLORS, with_unit


def overview(canvas: Canvas, field: Field) -> None:
    """Maps of the mean and of any gaps, and the range over time if there are several snapshots."""
    layout, values, units = field.layout, field.values, field.units
    present = ~np.isnan(values)
    filled = np.where(present, values, 0.0)
    maps = {with_unit("mean", units): filled.sum(axis=0) / np.maximum(present.sum(axis=0), 1)}
    if not present.all():
        maps["share of readings missing"] = 1 - present.mean(axis=0)
    panels = canvas.panels(len(maps) + (field.snapshots > 1), (4.2, 3.3))
    for axes, (label, shown) in zip(panels, maps.items(), strict=False):
        if is_line(layout):
            axes.plot(layout.positions[:, 0], shown, ".", color=COLORS[0])
            axes.set(xlabel="x (m)", ylabel=label)
        else:
            floor = 0.0 if "missing" in label else None
            top = max(shown.max(), 0.01) if "missing" in label else None
            canvas.figure.colorbar(
                paint(axes, layout, shown, vmin=floor, vmax=top), label=label, shrink=0.8
            )
            label_map(axes, layout)
    if field.snapshots == 1:
        return
    over_time, dates = panels[-1], field.dates
    steps = np.arange(field.snapshots) if dates is None else dates
    with np.errstate(invalid="ignore"):
        means = filled.sum(axis=1) / present.sum(axis=1)
    extremes = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    over_time.fill_between(steps, *extremes, color=COLORS[0], alpha=0.2, linewidth=0)
    over_time.plot(steps, means, color=COLORS[0], marker="o" if len(steps) < 30 else None)
    over_time.set_xlabel("snapshot" if dates is None else "date")
    over_time.set_ylabel(with_unit("mean and range over nodes", units))
    if dates is not None:
        use_dates(over_time)
