"""Detection curves: the share of events that raise an alarm, against that of false alarms."""

from typing import Any

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.detection import detection_tables
from ensemble_sim.study.results.figures.axes import Theory, draw_theory
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.view import View, first_panels


def roc(
    canvas: Canvas,
    view: View,
    score: str | None = None,
    label: str | None = None,
    per: str = "trial",
    above: float | None = None,
    theory: Theory | None = None,
) -> None:
    """The legend gives each curve's area, with its interval."""
    if score is None or label is None:
        raise InputError("this figure needs score= and label=, each the name of a column")
    tables = view.results.trials, view.results.rounds, view.manifest
    points, areas = map(view.rows, detection_tables(*tables, score, label, per, above))
    keys = view.keys(areas)
    curves = view.columns.panels(first_panels(points, keys), keys)
    areas_by_title = dict(view.columns.panels(areas, keys))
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
        axes.set_title(title)
        canvas.add_legend(lines, axes, loc="lower right", fontsize="small")
    canvas.label_edges("false alarm rate", "detection rate")
