"""What each scheme's best design costs at each number of nodes, with the winner marked."""

from typing import Any

import pandas as pd
from matplotlib import rcParams
from matplotlib.lines import Line2D

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.designs import aims_of, superlative, winners
from ensemble_sim.study.results.figures.axes import Theory, draw_theory, fit_x_axis
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.style import with_unit
from ensemble_sim.study.results.figures.view import View, first_panels
from ensemble_sim.study.results.summary import metric_stored
from ensemble_sim.study.results.units import time_unit


def designs(canvas: Canvas, view: View, x: str | None = None, theory: Theory | None = None) -> None:
    """The lines are the search's estimates, some from a few trials. The large markers and their
    bars are each scheme's design on fresh trials."""
    results, columns = view.results, view.columns
    if results.designs.empty:
        raise InputError("this figure needs a finished [search] with an objective")
    if x not in (None, "nodes", "slots"):
        raise InputError(f'x: must be "nodes" or "slots", not {x!r}')
    name, metric = aims_of(view.manifest)
    objective, search = metric_stored(view.manifest, name), view.manifest["cases"][0]["search"]
    x = x or ("slots" if search["vary"][0] == "slots" else "nodes")
    table, best = view.rows(results.designs), winners(results.designs, view.manifest)
    split = view.keys(table)
    panels = columns.panels(first_panels(table, split), split)
    label, size = columns.label(name), 1.0
    if objective.unit == "s":
        unit, size = time_unit(table[name].max())
        label = with_unit(name.replace("_", " "), unit)
    all_axes = canvas.panels(len(panels), (5.6, 3.8) if len(panels) == 1 else (3.3, 2.8))
    lines: dict[Any, Line2D] = {}
    for axes, (title, part) in zip(all_axes, panels, strict=True):
        drawn = []
        for index, design in part.iterrows():
            style: dict[str, Any] = canvas.look(design["scheme"]) | {
                "label": canvas.name(design["scheme"])
            }
            curve = _estimates(results.search, design, x, objective.higher_is_better) / size
            if curve.empty:
                style["label"] += f" ({design['status'].partition(':')[0]})"
            drawn += axes.plot(curve.index, curve, **style)
            if design["status"] == "found":
                mean, *ends = (design[name + end] / size for end in ("", "_low", "_high"))
                axes.vlines(design[x], *ends, color=style["color"], linewidth=1)
                larger: dict[str, Any] = {
                    "markersize": 1.7 * drawn[-1].get_markersize(),
                    "label": "",
                }
                axes.plot(design[x], mean, **style | larger)
            if index in best.index:
                ring = {"markersize": 17, "fillstyle": "none", "color": rcParams["text.color"]}
                word = superlative(objective)
                (lines["ring"],) = axes.plot(design[x], mean, "o", label=f"{word} design", **ring)
        is_positive = axes.dataLim.y0 > 0 and len(part.dropna(subset=name))
        spans = is_positive and axes.dataLim.y1 > 4 * axes.dataLim.y0
        axes.set_yscale(canvas.yscale or ("log" if spans else "linear"))
        axes.margins(0.08)
        if not axes.dataLim.height >= 0:  # nothing has been drawn
            axes.set_yticks([])
            axes.text(0.5, 0.5, "no design meets the target", ha="center", transform=axes.transAxes)
        places = results.search.get(x, pd.Series([1]))
        shown = places[places.between(*axes.dataLim.intervalx)]
        fit_x_axis(axes, shown if len(shown) else places, canvas.xscale or "log")
        lines |= {
            line.get_label(): line for line in drawn + draw_theory(axes, theory or {}, places)
        }
        side = "≥" if metric_stored(view.manifest, metric).higher_is_better else "≤"
        axes.set_title(title or f"for {metric} {side} {part['target'].iloc[0]:g}")
    canvas.label_edges(x, label)
    canvas.add_legend([lines[key] for key in sorted(lines, key=lambda key: key == "ring")])


def _estimates(tried: pd.DataFrame, design: pd.Series, x: str, higher_is_better: bool) -> pd.Series:
    """One scheme's best estimate at each value of `x`."""
    if tried.empty:
        return pd.Series(dtype=float)
    own = tried[(tried["scheme"] == design["scheme"]) & (tried["point"] == design["point"])]
    return own.groupby(x)["estimate"].agg("max" if higher_is_better else "min").dropna()
