"""The look that all figures share, which gives way to the caller's own matplotlib style."""

import itertools
from contextlib import AbstractContextManager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from ensemble_sim.core.arrays import Array

# Color-blind readers can tell these apart: seven of Okabe and Ito's palette, a gray, and four of
# Paul Tol's muted palette.
COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888"),
    *("#332288", "#999933", "#882255", "#44AA99"),
)
_MARKERS = "os^Dv<>PX*pd"
# Plain dots are left out, since they mark theory.
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (8, 2)), (0, (5, 1, 1, 1, 1, 1)))

# Used only if the caller has set no style, so that two styles are never mixed.
_OUR_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": "medium",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "figure.titlesize": "medium",
    "legend.fontsize": 8,
    "legend.labelspacing": 0.3,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
}
_STYLE_GROUPS = ("font.", "axes.", "lines.", "grid.", "legend.", "xtick.", "ytick.")
# Each of these is used unless the caller has changed that very setting.
_OUR_DEFAULTS: dict[Any, Any] = {
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": [-3, 6],  # 0.00015 is written with a power of ten
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "ps.fonttype": 42,
}


def is_set(key: Any) -> bool:
    """Whether a matplotlib setting has been changed from its default."""
    return bool(matplotlib.rcParams[key] != matplotlib.rcParamsDefault[key])


def styled() -> AbstractContextManager[None]:
    """A context that fills in the settings which the caller has left alone."""
    settings = {key: value for key, value in _OUR_DEFAULTS.items() if not is_set(key)}
    if not any(is_set(key) for key in matplotlib.rcParams if key.startswith(_STYLE_GROUPS)):
        settings |= _OUR_STYLE
    # Names and units hold characters that LaTeX would refuse, such as % and σ.
    return matplotlib.rc_context(settings | {"text.usetex": False})


def literal(text: object) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def with_unit(name: str, unit: str) -> str:
    return literal(f"{name} ({unit})" if unit else name)


def look(index: int) -> dict[str, Any]:
    """The color, marker and dashes of a figure's curve number `index`.

    Markers and dashes tell the curves apart in gray. The first 12 curves differ in both color and
    marker. Each later dozen pairs the colors with other markers, so no two of the first 144 look
    the same. Whatever the caller's `axes.prop_cycle` sets takes the place of ours.
    """
    dozen, place = divmod(index, len(COLORS))
    ours = {
        "color": COLORS[place],
        "marker": _MARKERS[(place + dozen) % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],
    }
    if not is_set("axes.prop_cycle"):
        return ours
    cycle = itertools.cycle(matplotlib.rcParams["axes.prop_cycle"])
    return ours | next(itertools.islice(cycle, index, None))


def set_x_scale(axes: Axes, values: Array, scale: str) -> None:
    """Set the scale. A logarithmic axis of a few short values is labeled at those values."""
    axes.set_xscale(scale)
    distinct = np.unique(values[values > 0])
    if scale != "log" or not len(distinct):
        return
    axes.xaxis.set_minor_formatter(NullFormatter())
    labels = [f"{value:,.10g}" for value in distinct]
    # About this many digits fit side by side in the panel.
    room = 0.8 * axes.bbox.width / axes.figure.dpi * 72 / (0.65 * matplotlib.rcParams["font.size"])
    steps = np.diff(np.log(distinct))
    if (
        distinct[0] >= 1
        and 1 < len(distinct) <= 8
        and room * steps.min() / steps.sum() >= max(map(len, labels))
    ):
        axes.set_xticks(distinct, labels)
        axes.set_xticks([], minor=True)
    elif distinct[-1] < 100 * distinct[0]:
        axes.xaxis.set_major_locator(
            LogLocator(subs=(1, 2, 5) if steps.sum() < room / 9 else (1, 3))
        )
        axes.xaxis.set_major_formatter("{x:g}")


def scale_for(values: Array, ratio: float = 10.0) -> str:
    """Choose "log" where the values are positive and span that ratio, and else "linear"."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    return "log" if len(finite) and 0 < finite.min() * ratio <= finite.max() else "linear"
