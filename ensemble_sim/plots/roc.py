"""Detection curves: the share of events that raise an alarm, against that of false alarms."""

from typing import Any

import numpy as np

from ensemble_sim.plots.axes import Theory, draw_theory
from ensemble_sim.plots.canvas import Canvas
from ensemble_sim.plots.curves import Panels


def roc(canvas: Canvas, curves: Panels, areas: Panels, theory: Theory | None = None) -> None:
    """A panel for each of `curves`. The legend gives each area with its interval."""
    areas_by_title = dict(areas)
    all_axes = canvas.panels(len(curves), (3.9, 3.9), sharey=True)
    for axes, (title, part) in zip(all_axes, curves, strict=True):
        axes.set(xscale=canvas.xscale or "linear", yscale=canvas.yscale or "linear")
        rates = part["false_alarm"]
        guesses = np.linspace(rates[rates > 0].min() if canvas.xscale == "log" else 0, 1, 200)
        axes.plot(guesses, guesses, "-", color="0.75", linewidth=0.6)  # a detector that guesses
        lines = []
        for scheme, rows in part.groupby("scheme", sort=False):
            area = areas_by_title[title].set_index("scheme").loc[scheme]
            label = f"{canvas.name(scheme)}: area {area['auc']:.2f}"
            if np.isfinite(area["auc_low"]):
                label += f" [{area['auc_low']:.2f}, {area['auc_high']:.2f}]"
            style: dict[str, Any] = {"markevery": 0.15, "label": label} | canvas.look(scheme)
            lines += axes.plot(rows["false_alarm"], rows["detection"], **style)
        lines += draw_theory(axes, theory or {}, rates)
        axes.margins(0.02)
        if title:
            axes.set_title(title)
        canvas.add_legend(lines, axes, loc="lower right", fontsize="small")
    canvas.label_edges("false alarm rate", "detection rate")
