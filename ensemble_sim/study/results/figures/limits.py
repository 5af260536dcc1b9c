"""The limits on the error, drawn beside the schemes that cannot pass them."""

import warnings

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.cases import cases_of
from ensemble_sim.study.limits.formulas import LIMITS
from ensemble_sim.study.limits.scope import passes_training_limit
from ensemble_sim.study.limits.table import explained, limits_by_case
from ensemble_sim.study.results.figures.axes import cell_label, is_quantity
from ensemble_sim.study.results.figures.examples import scenario_of
from ensemble_sim.study.results.figures.view import View

_DASHES = dict(zip(LIMITS, ((0, (1, 1.5)), (0, (5, 2, 1, 2)), (0, (4, 2))), strict=True))
_GRAY = "0.4"  # which shows on a light page and on a dark one, and is no scheme's color


def with_limits(view: View, table: pd.DataFrame) -> pd.DataFrame:
    """The summary's rows, with a column for each limit that none of their schemes can pass."""
    scenario = scenario_of(view.results, "limits: they cannot be worked out")
    by_label = {(case.point, case.scheme): case for case in cases_of(scenario)}
    cases = [by_label[label] for label in zip(table["point"], table["scheme"], strict=True)]
    found = list(limits_by_case(cases))
    for case, one, error in zip(cases, found, table["mse"], strict=True):
        limit = one.values.get("linear")
        if limit is not None and (reason := passes_training_limit(case, error < limit)):
            one.objections["linear"] = reason
            del one.values["linear"]
    values = pd.DataFrame([one.values for one in found], table.index, list(LIMITS), dtype=float)
    # At each sweep point a limit is the lowest of its schemes', and is unknown if one has none.
    values = values.fillna(-1.0).groupby(table["point"]).transform("min")
    values = values.where(values >= 0).dropna(axis=1, how="all")
    if reasons := explained([one.objections for one in found]):
        remedy = f'limits: {reasons}. To leave a scheme out, use where={{"scheme": [...]}}'
        if values.empty:
            raise InputError(remedy)
        warnings.warn(remedy, stacklevel=6)
    kind = "limit" if all(one.is_exact for one in found) else "limit, approximate"
    table = table.join(values.add_suffix(f" {kind}"))
    table.attrs["limits"] = {f"{name} {kind}": _DASHES[name] for name in values}
    return table


def draw_limits(axes: Axes, rows: pd.DataFrame, x: str) -> list[Line2D]:
    """The lines of one panel, for rows that come from `with_limits`. Others have none."""
    lines = []
    for label, dashes in rows.attrs.get("limits", {}).items():
        style = {"label": label, "color": _GRAY, "linestyle": dashes, "linewidth": 1.2}
        curve = rows.groupby(x, sort=is_quantity(rows[x]))[label].min()
        if curve.isna().all():
            continue
        if x == "scheme" or len(curve) == 1:
            lines.append(axes.axhline(curve.min(), **style))
        else:
            places = curve.index if is_quantity(rows[x]) else curve.index.map(cell_label)
            # A point between two gaps would have no line to show it.
            lines += axes.plot(places, curve, marker="_" if curve.isna().any() else "", **style)
    return lines
