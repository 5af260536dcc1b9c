"""The axes of a curve: their scales, the intervals that reach past them, and lines of theory."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates, rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.figures.style import COLORS, literal, set_x_scale

# For each line's label: a function of x, a level, or a pair of arrays x and y.
Theory = Mapping[str, Any]

# A logarithmic axis reaches at most this factor beyond the means. A larger one shows more of a
# very wide interval, and flattens the curves.
_MOST_MARGIN = 10.0
_THEORY_DASHES = (":", "-.", (0, (3, 4)), (0, (1, 1, 1, 4)))
_THEORY_POINTS = 200


def is_quantity(column: pd.Series) -> bool:
    """Whether a column holds numbers or dates, which have an order and a distance."""
    return column.dtype.kind in "iufM"


def cell_label(value: object) -> str:
    return f"{value:.4g}".replace("-", "−") if isinstance(value, float) else literal(value)


def fit_x_axis(axes: Axes, values: pd.Series, scale: str) -> None:
    """Give the axis its scale, and ticks that suit dates, whole numbers or names."""
    if values.dtype.kind == "M":
        use_dates(axes)
    elif not is_quantity(values):
        axes.margins(x=0.15)
        names = [str(value) for value in values.unique()]
        # A letter is about half as wide as the font is high.
        if len(names) * max(map(len, names)) * rcParams["font.size"] / 144 > _inches_wide(axes):
            for label in axes.get_xticklabels():
                label.set(rotation=30, horizontalalignment="right", rotation_mode="anchor")
    else:
        set_x_scale(axes, values.to_numpy(float), scale)
        if values.dtype.kind in "iu" and scale == "linear":
            axes.locator_params(axis="x", integer=True)


def _inches_wide(axes: Axes) -> float:
    return axes.bbox.width / axes.figure.dpi


def use_dates(axes: Axes) -> None:
    """Label the x axis with dates, as few as fit its width."""
    locator = dates.AutoDateLocator(minticks=2, maxticks=max(5, int(2 * _inches_wide(axes))))
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))


def fit_y_axis(axes: Axes, table: pd.DataFrame, y: str, scale: str) -> None:
    """Give the axis its scale, and make room for the means of `y` and their intervals.

    An interval that reaches zero on a logarithmic axis, or infinity on any, gets no room. It runs
    off the panel's edge.
    """
    axes.set_yscale(scale)
    values = table[[y, f"{y}_low", f"{y}_high"]].to_numpy(float)
    means, shown = values[np.isfinite(values[:, 0]), 0], values[np.isfinite(values)]
    if scale == "log":
        if not len(means := means[means > 0]):
            raise InputError(f'yscale: no mean of "{y}" is positive, so it has no logarithm')
        shown = shown[(shown >= means.min() / _MOST_MARGIN) & (shown <= means.max() * _MOST_MARGIN)]
    if len(shown):
        axes.update_datalim([(1, shown.min()), (1, shown.max())], updatex=False)
    axes.autoscale_view(scalex=False)


def interval_ends(axes: Axes, rows: pd.DataFrame, y: str) -> tuple[Array, Array]:
    """The ends as the table has them. Only one that the axis has no place for is moved, to far
    outside the panel."""
    low, high = (rows[f"{y}_{end}"].to_numpy(float) for end in ("low", "high"))
    bottom, top = axes.get_ylim()
    beyond = 100 * abs(top - bottom)
    if axes.get_yscale() == "log":
        low = np.where(low <= 0, bottom / 100, low)
    low = np.where(np.isinf(low), bottom - beyond, low)
    return low, np.where(np.isinf(high), top + beyond, high)


@contextlib.contextmanager
def keeping_y_range(axes: Axes) -> Iterator[None]:
    """What is drawn in this context does not stretch the y axis, but what the caller adds does."""
    before = axes.dataLim.intervaly.copy()
    yield
    axes.dataLim.intervaly = before
    axes.autoscale_view()


def draw_theory(axes: Axes, theory: Theory, x: pd.Series) -> list[Line2D]:
    """Draw each line of `theory` across the values `x`, in the units of the axes."""
    if not isinstance(theory, Mapping):
        raise InputError('theory: give each line a label, as in {"1/k": lambda k: 1 / k}')
    # The colors come from the end of the palette, which few studies have enough schemes to reach.
    lines, colors = [], itertools.cycle([rcParams["text.color"], *COLORS[:6:-1]])
    for index, (label, given) in enumerate(theory.items()):
        style: dict[str, Any] = {
            "label": label,
            "color": next(colors),
            "linestyle": _THEORY_DASHES[index % len(_THEORY_DASHES)],
            "marker": "",
        }
        if isinstance(given, Real):
            lines.append(axes.axhline(float(given), **style))
        elif callable(given):
            if x.dtype.kind not in "iuf":
                raise InputError(f'theory: "{label}" is a function, so x must be a number')
            spaced = np.geomspace if axes.get_xscale() == "log" and x.min() > 0 else np.linspace
            places = spaced(x.min(), x.max(), _THEORY_POINTS)
            # One value at a time, so that a function written with `math` or `if` works too.
            lines += axes.plot(places, [given(place) for place in places], **style)
        elif isinstance(given, tuple | list | np.ndarray) and len(given) == 2:
            lines += axes.plot(*given, **style)
        else:
            raise InputError(f'theory: "{label}" must be a function of x, a number, or (x, y)')
    return lines
