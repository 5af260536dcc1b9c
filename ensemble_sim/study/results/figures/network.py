"""Figures of one round: where its energy is spent, and when its events happen."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm, Normalize

from ensemble_sim.core.layout import Layout
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.examples import one_round
from ensemble_sim.study.results.figures.maps import map_scale, paint
from ensemble_sim.study.results.figures.style import COLORS, literal, scale_for
from ensemble_sim.study.results.figures.view import View


def topology(canvas: Canvas, view: View, round: int = 0, trial: int = 0) -> None:
    """Each scheme's nodes, colored by the joules they spent in one round, with any routing tree."""
    examples = one_round(canvas, view, round, trial)
    all_axes = canvas.panels(len(examples), (3.3, 3.0))
    spent = np.concatenate([example["node_energy"] for example in examples.values()])
    least = spent.min()  # not zero, or the sleep that all nodes share would hide the rest
    spent = spent[spent > 0] if spent.any() else np.ones(1)
    logarithmic = scale_for(spent) == "log"
    # Limit the color scale to four decades, or nearly idle nodes would take up most of it.
    spent = np.maximum(spent, spent.max() * 1e-4)
    most = spent.max()
    norm = LogNorm(spent.min(), most, clip=True) if logarithmic else Normalize(least, most)
    for axes, (scheme, example) in zip(all_axes, examples.items(), strict=True):
        positions = example["positions"]
        layout = Layout(np.pad(positions, ((0, 0), (0, 2 - positions.shape[1]))))
        meters, unit = map_scale(layout)
        places = np.vstack([layout.positions, example["fusion_center"]]) / meters
        if "parents" in example:
            # A parent of −1 is the fusion center, which is the last row of `places`. Lower values
            # mark nodes that have no parent.
            children = np.flatnonzero(example["parents"] >= -1)
            links = np.stack([places[children], places[example["parents"][children]]], axis=1)
            axes.add_collection(LineCollection(list(links), colors="0.6", linewidths=0.5, zorder=0))
        drawn = paint(axes, layout, np.maximum(example["node_energy"], norm.vmin or 0.0), norm=norm)
        center = axes.plot(*places[-1], "*", color=COLORS[1], markersize=11, mec="white")
        axes.set_title(canvas.name(scheme))
    canvas.label_edges(f"x ({unit})", f"y ({unit})")
    canvas.figure.colorbar(drawn, ax=all_axes, aspect=40, label="energy in one round (J)")
    center[0].set_label("fusion center")
    canvas.add_legend(center)


def timeline(canvas: Canvas, view: View, round: int = 0, trial: int = 0) -> None:
    """One round's events, with a lane for each kind: a bar if it lasts, a tick if it is instant."""
    examples = one_round(canvas, view, round, trial)
    all_axes = canvas.panels(len(examples), (7.0, 1.5), columns=1)
    for axes, (scheme, example) in zip(all_axes, examples.items(), strict=True):
        names, color = example["event_names"], canvas.look(scheme)["color"]
        starts, lengths = 1e3 * example["event_times"], 1e3 * example["event_durations"]
        # Sleep is left out, since it lasts so long that all else would be too small to see.
        lanes = [name for name in dict.fromkeys(names) if name != "sleep"]
        for lane, name in enumerate(lanes):
            own = names == name
            spans = list(zip(starts[own], lengths[own], strict=True))
            axes.broken_barh(spans, (lane - 0.35, 0.7), color=color, linewidth=1)
        axes.set_yticks(range(len(lanes)), [literal(name) for name in lanes])
        axes.set(title=canvas.name(scheme), ylim=(len(lanes) - 0.4, -0.6))
        axes.tick_params(axis="y", which="minor", left=False, right=False)
    canvas.label_edges("time (ms)", "")
