"""Where a figure is drawn, on a new page or in the caller's axes, and what the caller has set."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cbook import normalize_kwargs
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.figures.paper_figure import PaperFigure
from ensemble_sim.study.results.figures.style import is_set, literal, look, styled

Size = tuple[float, float]  # a width and a height in inches

# Panels wrap to a new row before they get narrower than this many inches. A smaller value gives a
# shorter figure, with less room for each panel's labels.
_NARROWEST_PANEL = 1.7
# A label may be this many inches longer than its panel. More could run off the figure's edge.
_OVERHANG = 0.08


def _broken(text: str) -> str:
    """Break the longest line after an equals sign, or else at the space nearest to its middle."""
    line = max(text.split("\n"), key=len)
    spaces = [place for place, letter in enumerate(line) if letter == " "]
    if not spaces or "$" in line:
        return text
    middle = line.index(" = ") + 2 if " = " in line else len(line) / 2
    place = min(spaces, key=lambda place: abs(place - middle))
    return text.replace(line, f"{line[:place]}\n{line[place + 1 :]}")


@dataclass
class Canvas:
    """One figure in the making. `Results.plot` describes the caller's choices.

    `schemes` lists all of a study's schemes, so that each looks the same in every figure.
    """

    ax: Any = None
    figsize: Size | None = None
    xscale: str | None = None
    yscale: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    xlim: tuple[Any, Any] | None = None
    ylim: tuple[Any, Any] | None = None
    title: str | None = None
    legend: bool | str = True
    labels: Mapping[str, str] = field(default_factory=dict)
    styles: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    schemes: Sequence[str] = ()
    figure: Figure = field(init=False)
    drawn: list[Axes] = field(init=False, default_factory=list)

    @contextlib.contextmanager
    def drawing(self, shown: bool = False) -> Iterator[Figure]:
        """The context in which to draw. Only a figure that is to be `shown` is known to pyplot,
        which keeps it until it is closed."""
        with contextlib.ExitStack() as on_failure:
            if self.ax is not None:
                self.figure = self._callers_figure()
            elif shown:
                from matplotlib import pyplot

                # This comes before the style's context, since leaving that would undo the settings
                # which a notebook makes along with its first figure.
                self.figure = pyplot.figure(FigureClass=PaperFigure, layout="constrained")
                on_failure.callback(pyplot.close, self.figure)
            else:
                self.figure = PaperFigure(layout="constrained")
            with styled():
                yield self.figure
                self._finish()
            on_failure.pop_all()

    def _callers_figure(self) -> Figure:
        given = np.ravel(self.ax)
        if not len(given) or not all(isinstance(axes, Axes) for axes in given):
            raise InputError("ax: give matplotlib axes, or a list with one for each panel")
        if self.figsize is not None:
            raise InputError("figsize: the figure of ax has its size already; give one of the two")
        return given[0].get_figure(root=True)

    @property
    def width(self) -> float | None:
        """The width in inches that the caller or the caller's style asks for."""
        if self.figsize is not None:
            return self.figsize[0]
        return matplotlib.rcParams["figure.figsize"][0] if is_set("figure.figsize") else None

    def mosaic(self, places: Sequence[Sequence[int]], size: Size, **options: Any) -> list[Axes]:
        """The panels 0, 1, 2 and so on, each covering the cells of `places` that hold its number.

        A cell of −1 stays free. `size` is the figure's, unless the caller asks for another.
        """
        count = int(np.max(places)) + 1
        if self.ax is not None:
            self.drawn = list(np.ravel(self.ax))
            if len(self.drawn) != count:
                raise InputError(
                    f"ax: this figure has {count} panels, and ax has {len(self.drawn)}; give a "
                    "list with axes for each, or choose fewer panels with where=, y= or show="
                )
            return self.drawn
        if self.figsize is None and self.width:
            # A style's height is meant for one row of panels, so more rows may take more.
            height = matplotlib.rcParams["figure.figsize"][1]
            needed = size[1] * min(1.0, 1.25 * self.width / size[0]) if len(places) > 1 else 0.0
            size = self.width, max(height, needed)
        self.figure.set_size_inches(size if self.figsize is None else self.figsize)
        cells: Any = places
        panels = self.figure.subplot_mosaic(cells, empty_sentinel=-1, **options)
        self.drawn = [panels[number] for number in range(count)]
        return self.drawn

    def panels(
        self,
        count: int,
        size: Size,
        columns: int = 0,
        narrowest: float = _NARROWEST_PANEL,
        **options: Any,
    ) -> list[Axes]:
        """`count` panels of that size, in rows of about equal length. A row has at most `columns`,
        and fewer where the caller's width would make them narrower than `narrowest` inches."""
        most = columns or (4 if count > 6 else 3)
        if self.width:
            most = max(1, min(most, int(self.width / narrowest)))
        rows = math.ceil(count / most)
        columns = math.ceil(count / rows)
        places = np.arange(rows * columns).reshape(rows, columns)
        places[places >= count] = -1
        return self.mosaic(places.tolist(), (size[0] * columns, size[1] * rows), **options)

    def label_edges(self, xlabel: str, ylabel: str) -> None:
        """Name the axes of panels that all show the same quantities, without repeating a name
        between the panels of our own grid."""
        ours = self.ax is None
        columns = self.drawn[0].get_gridspec().ncols if ours else 1  # type: ignore[union-attr]
        for index, axes in enumerate(self.drawn):
            if index % columns == 0:
                axes.set_ylabel(ylabel)
            if not ours or index >= len(self.drawn) - columns:
                axes.set_xlabel(xlabel)

    def name(self, scheme: object) -> str:
        """A scheme's name in a legend or a title. The caller's label may hold mathematics."""
        return self.labels.get(str(scheme), literal(scheme))

    def look(self, scheme: object) -> dict[str, Any]:
        """The properties of a scheme's line."""
        own = normalize_kwargs(dict(self.styles.get(str(scheme), {})), Line2D)
        return look(self.schemes.index(str(scheme))) | own

    def add_legend(self, lines: Sequence[Any], panel: Axes | None = None, **placement: Any) -> None:
        """Name the lines in a legend for one `panel`, or else below all the panels, where it hides
        no data. In the caller's axes it goes inside, and keeps the entries that are there."""
        if not self.legend or not lines:
            return
        if self.ax is None and panel is None and self.legend is True:
            names = [line.get_label() for line in lines]
            # Take the fewest rows that fit the figure's width.
            for rows in range(1, len(names) + 1):
                legend = self.figure.legend(
                    lines,
                    names,
                    loc="outside lower center",
                    ncols=math.ceil(len(names) / rows),
                    columnspacing=1.2,
                )
                fits = legend.get_window_extent().width < 0.98 * self.figure.bbox.width
                if fits or rows == len(names):
                    break
                legend.remove()
            return
        panel = panel or self.drawn[0]
        if isinstance(self.legend, str):
            placement = {"loc": self.legend}
        earlier = [line for line in panel.get_legend_handles_labels()[0] if line not in lines]
        lines = [*earlier, *lines]
        panel.legend(lines, [line.get_label() for line in lines], **placement)

    def _break_long_labels(self) -> None:
        """In a small figure, put a title or a label that is longer than its panel on two lines."""
        self.figure.get_layout_engine().execute(self.figure)  # type: ignore[union-attr]
        overhang = _OVERHANG * self.figure.dpi
        for axes in self.figure.axes:
            # A map may be smaller than the place that it was given, and its labels may use it all.
            room = np.multiply(axes.get_position(original=True).size, self.figure.bbox.size)
            for text, along in ((axes.title, 0), (axes.xaxis.label, 0), (axes.yaxis.label, 1)):
                if text.get_window_extent().size[along] > room[along] + overhang:
                    text.set_text(_broken(text.get_text()))

    def _finish(self) -> None:
        """Put the caller's labels and limits in the place of ours."""
        if self.ax is None and self.width:
            self._break_long_labels()
        for axes in self.drawn:
            for axis, label in ((axes.xaxis, self.xlabel), (axes.yaxis, self.ylabel)):
                if label is not None and axis.get_label_text():
                    axis.set_label_text(label)
                # Ticks are made on first use, and must be made while the style still holds.
                axis.get_major_ticks(1), axis.get_minor_ticks(1)
            if self.xlim is not None:
                axes.set_xlim(self.xlim)
            if self.ylim is not None:
                axes.set_ylim(self.ylim)
        if self.title is not None:
            if len(self.drawn) == 1:
                self.drawn[0].set_title(self.title)
            else:
                self.figure.suptitle(self.title)
