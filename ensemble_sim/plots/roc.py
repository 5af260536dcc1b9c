"""Detection curves: the share of events that raise an alarm, against that of false alarms."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ensemble_sim.plots.curves import facets
from ensemble_sim.plots.style import literal, look, styled, wrapped_panels


@styled()
def roc(curves: pd.DataFrame, areas: pd.DataFrame, split: Sequence[str] = ()) -> Figure:
    """A panel for each value of `split`. The legend gives each area with its interval."""
    parts, areas_by_title = facets(curves, split), dict(facets(areas, split))
    figure, all_axes = wrapped_panels(len(parts), size=(3.9, 3.9), sharey=True)
    schemes = list(curves["scheme"].unique())
    for axes, (title, part) in zip(all_axes, parts, strict=True):
        axes.plot([0, 1], [0, 1], ":", color="0.6", linewidth=1)  # a detector that guesses
        lines, texts = [], []
        for scheme, rows in part.groupby("scheme", sort=False):
            style = look(schemes.index(scheme))
            lines += axes.plot(rows["false_alarm"], rows["detection"], markevery=0.15, **style)
            area = areas_by_title[title].set_index("scheme").loc[scheme]
            texts.append(f"{literal(scheme)}: area {area['auc']:.2f}")
            if np.isfinite(area["auc_low"]):
                texts[-1] += f" [{area['auc_low']:.2f}, {area['auc_high']:.2f}]"
        axes.set(title=title, xlabel="false alarm rate", ylabel="detection rate")
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
        axes.grid(alpha=0.25)
        axes.legend(lines, texts, loc="lower right")
    return figure
