"""The look that all figures share."""

import io
import math
from collections.abc import Iterable, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ensemble_sim.core.arrays import Array

# Color-blind readers can tell these apart: seven of Okabe and Ito's palette, a gray, and four of
# Paul Tol's muted palette.
COLORS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#888888"),
    *("#332288", "#999933", "#882255", "#44AA99"),
)
_MARKERS = "os^Dv<>PX*pd"
_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 4,
    "savefig.dpi": 150,
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "text.usetex": False,
}


def styled() -> Any:
    """A context, or a decorator, that applies the style and leaves the user's own untouched."""
    return matplotlib.rc_context(_STYLE)


class PaperFigure(Figure):
    """Keeps its style when saved, and shows in a notebook, without pyplot's global state."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with styled():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        self.savefig(image := io.BytesIO(), format="png")
        return image.getvalue()


def panels(
    rows: int, columns: int, size: tuple[float, float] = (4.2, 3.2), **shared: Any
) -> tuple[Figure, Any]:
    """A figure and its rows × columns axes; `size` is one panel's, in inches."""
    figure = PaperFigure((size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, **shared)


def wrapped_panels(count: int, **options: Any) -> tuple[Figure, list[Axes]]:
    """`count` panels, three to a row."""
    columns = 2 if count == 4 else min(count, 3)
    figure, grid = panels(math.ceil(count / columns), columns, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def literal(text: object) -> str:
    """A user's text, which matplotlib must not read as mathematics."""
    return str(text).replace("$", r"\$")


def with_unit(name: str, unit: str) -> str:
    return literal(f"{name} ({unit})" if unit else name)


def look(index: int) -> dict[str, Any]:
    """The color and marker of a figure's curve number `index`.

    The first 12 curves differ in both. Each later dozen pairs the colors with other markers, so no
    two of the first 144 look the same.
    """
    dozen, place = divmod(index, len(COLORS))
    return {"color": COLORS[place], "marker": _MARKERS[(place + dozen) % len(_MARKERS)]}


def legend(figure: Figure, handles: Sequence[Any], names: Iterable[object]) -> None:
    """Below the panels, where it hides no data."""
    labels = [literal(name) for name in names]
    fitting = int(figure.get_figwidth() / (0.6 + 0.07 * max(map(len, labels))))
    figure.legend(handles, labels, loc="outside lower center", ncols=max(1, fitting))


def set_x_scale(axes: Axes, values: Array, ratio: float = 10.0) -> None:
    """A logarithmic axis of a few short values is labeled at those values."""
    axes.set_xscale(scale := scale_for(values, ratio))
    if scale == "log":
        axes.xaxis.set_minor_formatter(NullFormatter())
        distinct = np.unique(values)
        if len(distinct) <= 8 and distinct[0] >= 1 and np.diff(np.log(distinct)).min() > 0.25:
            axes.set_xticks(distinct, [f"{value:,.10g}" for value in distinct])
            axes.set_xticks([], minor=True)
        elif distinct[-1] < 100 * distinct[0]:
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
            axes.xaxis.set_major_formatter("{x:g}")


def scale_for(values: Array, ratio: float = 10.0) -> str:
    """Logarithmic where the values are positive and span that ratio."""
    finite = np.asarray(values, dtype=float)
    finite = finite[np.isfinite(finite)]
    return "log" if len(finite) and 0 < finite.min() * ratio <= finite.max() else "linear"
