"""The kinds of figure, which of them suit a study, and the checks on a caller's options."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles
from ensemble_sim.model.catalog import suggest
from ensemble_sim.study.results.figures import (
    curves,
    designs,
    fields,
    heatmap,
    network,
    required,
    roc,
)
from ensemble_sim.study.results.figures.canvas import Canvas, Figure
from ensemble_sim.study.results.figures.paper_figure import PaperFigure
from ensemble_sim.study.results.figures.view import View
from ensemble_sim.study.results.tables import ResultTables

# Each takes a canvas and a view of the study, and then its own options. The
# first that suits a study is its main figure.
_KINDS: dict[str, Callable[..., None]] = {
    "designs": designs.designs,
    "required": required.required,
    "heatmap": heatmap.heatmap,
    "success": heatmap.success,
    "metrics": curves.metrics,
    "error": curves.error,
    "roc": roc.roc,
    "time": curves.over_time,
    "fields": fields.fields,
    "energy": functools.partial(curves.error, x="energy"),
    "topology": network.topology,
    "timeline": network.timeline,
}
# With this few values of a second swept key, a row of curves reads better than a heat map.
_MOST_PANELS_OF_CURVES = 3
_SCALES = ("linear", "log", "symlog", "logit")
_CANVAS_OPTIONS = [f.name for f in dataclasses.fields(Canvas) if f.init and f.name != "schemes"]


def draw(
    results: ResultTables, kind: str, options: Mapping[str, Any], shown: bool = False
) -> Figure:
    """Draw one figure. `Results.plot` describes the options, of which None is the default."""
    if kind not in _KINDS:
        raise InputError(f'there is no figure "{kind}"; {suggest(kind, _KINDS)}')
    given = {name: value for name, value in options.items() if value is not None}
    own = list(inspect.signature(_KINDS[kind]).parameters)[2:]
    schemes = list(dict.fromkeys(case["scheme"] for case in results.manifest["cases"]))
    _check(kind, given, own, schemes)
    canvas = Canvas(schemes=schemes, **{k: v for k, v in given.items() if k in _CANVAS_OPTIONS})
    view = View(results, given.get("where", {}), given.get("power_unit"))
    with canvas.drawing(shown) as figure:
        _KINDS[kind](canvas, view, **{k: v for k, v in given.items() if k in own})
    return figure


def _check(kind: str, given: Mapping[str, Any], own: list[str], schemes: list[str]) -> None:
    # Only curves have scales, and those are the kinds that take lines of theory.
    common = [name for name in _CANVAS_OPTIONS if "theory" in own or not name.endswith("scale")]
    known = [*own, *common, "where", "power_unit"]
    for name, value in given.items():
        if name not in known:
            raise InputError(f'the figure "{kind}" has no option "{name}"; {suggest(name, known)}')
        if name in ("xscale", "yscale") and value not in _SCALES:
            raise InputError(f'{name}: there is no "{value}"; {suggest(str(value), _SCALES)}')
        if name == "figsize" and (np.shape(value) != (2,) or not min(value) > 0):
            raise InputError(f"figsize: give a width and a height in inches, not {value!r}")
        if name in ("labels", "styles", "where") and not isinstance(value, Mapping):
            raise InputError(f"{name}: must be a dictionary, not {value!r}")
        for scheme in value if name in ("labels", "styles") else ():
            if scheme not in schemes:
                raise InputError(f'{name}: no scheme "{scheme}"; {suggest(str(scheme), schemes)}')


def fitting_kinds(results: ResultTables) -> list[str]:
    """The figures that a run writes, the main one first."""
    if not results.designs.empty:  # the others would show the scenario as written, not its designs
        return ["designs"]
    summary = results.summary()
    keys = View(results, {}).keys(summary)
    swept = len(keys)
    # With an ideal radio at equal power, every scheme spends the same and there is nothing to see.
    circuits = bool((summary["energy"] > 1.01 * summary["radiated_energy"]).any())
    drawn = [example for at_point in results.examples.values() for example in at_point.values()]
    routed = any("parents" in example for example in drawn)
    fits = {
        "required": not results.required.empty,
        "heatmap": swept > 1,
        "success": swept > 1 and "met_goal" in summary,
        "error": swept > 0 or not drawn,
        "metrics": bool(results.manifest.get("metrics")),
        "time": not results.rounds.empty,
        "fields": bool(drawn) and not any(np.isnan(one["truth"]).all() for one in drawn),
        "energy": circuits or routed,
        "topology": bool(drawn) and (circuits or routed),
        "timeline": bool(drawn) and (circuits or routed),
    }
    kinds = [kind for kind in _KINDS if fits.get(kind)]
    if swept > 1 and summary[keys[1]].nunique() <= _MOST_PANELS_OF_CURVES:
        kinds.sort(key=lambda kind: kind in ("heatmap", "success"))
    return kinds


def save_all(results: ResultTables, files: OwnFiles) -> None:
    """Write each figure that suits the study, as PNG and PDF."""
    for kind in fitting_kinds(results):
        figure = cast(PaperFigure, draw(results, kind, {}))
        figure.freeze_layout()
        for suffix in (".png", ".pdf"):
            files.write(kind + suffix, figure.savefig)
