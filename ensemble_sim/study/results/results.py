"""A study's tables and figures."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles
from ensemble_sim.study.results.reading import error_of
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.storage.folder import (
    claim,
    refuse_lost_trials,
    remove_outdated,
    write_table,
)
from ensemble_sim.study.storage.store import FILE_NAME, Store

if TYPE_CHECKING:
    from ensemble_sim.study.results.figures.canvas import Figure


class Results(ResultTables):
    """All that a study found, as `run` and `open_results` return it.

    docs/results.md lists the tables' columns. Energies are in joules, powers in watts, times in
    seconds, and `mse` is in the square of the field's unit.

    Attributes
    ----------
    trials : pandas.DataFrame
        A row for each sweep point, scheme and trial.
    rounds : pandas.DataFrame
        A row for each round of those trials; empty if a trial has one round.
    failures : pandas.DataFrame
        The rows of `trials` that failed, with the cause under `error`.
    required, exponents, search : pandas.DataFrame
        A search's answers, their slopes against the number of nodes, and its probes. They are
        empty if the scenario has no search.
    designs : pandas.DataFrame
        Each scheme's best nodes, slots and budget, if the search is for a design. `search` then
        lists every design on the ladder.
    examples : dict
        `examples[point][scheme]` holds the first round of the first trial as arrays, such as
        `truth` and `estimate` with shape (nodes,).
    computed : int
        How many new trials the run stored, failed ones and a search's included. Trials that it
        found in the store do not count, so this is 0 after `open_results`.
    versions : list of dict
        Each set of versions of ensemble-sim, NumPy, SciPy and Numba that wrote rows, with the kind
        of processor, oldest first.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> results = es.run(es.load("blocks").replace({"trials": 2}))
    >>> results
    <Results: 4 trials of paper, points; 0 failed>
    >>> results.computed
    4
    """

    def _repr_html_(self) -> str:
        """A notebook shows the tables that the command prints."""
        from ensemble_sim.study.results import report

        return report.as_html(self)

    def plot(
        self,
        kind: str | None = None,
        *,
        ax: Any = None,
        figsize: tuple[float, float] | None = None,
        xscale: str | None = None,
        yscale: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        xlim: tuple[Any, Any] | None = None,
        ylim: tuple[Any, Any] | None = None,
        title: str | None = None,
        legend: bool | str = True,
        labels: Mapping[str, str] | None = None,
        styles: Mapping[str, Mapping[str, Any]] | None = None,
        theory: Mapping[str, Any] | bool | None = None,
        power_unit: str | None = None,
        **options: Any,
    ) -> "Figure":
        """Draw a figure of the study, in the current matplotlib style.

        Parameters
        ----------
        kind : str, optional
            "error", "metrics", "energy", "time", "required", "designs" or "roc" for curves;
            "heatmap" or "success" for two swept keys; "fields", "topology" or "timeline" for one
            round. The default is the study's main figure.
        ax : matplotlib Axes, or a list with one for each panel, optional
            Where to draw. By default a new pyplot figure is made.
        figsize : (width, height), optional
            The new figure's size in inches. By default it is the style's `figure.figsize` if that
            is set, and otherwise suits the number of panels.
        xscale, yscale : {"linear", "log", "symlog", "logit"}, optional
            The scales of a curve's axes. By default values that span a decade are logarithmic.
        xlabel, ylabel, title : str, optional
            Text in the place of the usual. It may hold mathematics between dollar signs.
        xlim, ylim : (low, high), optional
            The ends of the axes, in the units that they show.
        legend : bool or str, default True
            False leaves it out. A place such as "lower left" puts it inside the panel.
        labels : dict, optional
            The text to show for a scheme, by the scheme's name.
        styles : dict, optional
            A scheme's line properties, by its name, as in `{"points": {"color": "black"}}`.
        theory : dict or False, optional
            Lines to add to a curve, by their labels. Each is a function of x, a constant, or a
            pair of arrays (x, y), in the units that the axes show. For "required" they replace
            the built-in slopes, and False leaves those out.
        power_unit : {"W", "dBm"}, optional
            The unit of every power. By default a swept power that was typed in dBm is shown in
            dBm, and all others in watts.
        **options
            `where` maps a swept key, or "scheme", to the value or the list of values to show. Each
            swept key that is on no axis gets a panel for each value, up to twelve panels. The other
            options are each kind's own:

            - "error", "energy": the columns `x` and `y`. `limits=True` adds those of `es.limits`
              that no scheme in the figure can pass.
            - "metrics": the column `x`.
            - "time": the column `y`, against an `x` of "round", "time" or "date".
            - "required": the column `x`, and a `y` of "total", "peak_node", "budget" or "slots".
            - "designs": an `x` of "nodes" or "slots".
            - "roc": `score`, `label`, `per` and `above`, as for `Results.roc`.
            - "heatmap", "success": the swept keys `x` and `y`, and the column `value`. With
              `under`, they show the share of trials whose value is at most that. "heatmap" also
              takes a `color_scale` of "linear" or "log".
            - "fields", "topology", "timeline": a `trial` and a `round`, or −1 for the last, at the
              middle one of the sweep points that `where` leaves. For "fields", `show` picks from
              "truth", "estimate", "error" and "std".

        Returns
        -------
        matplotlib.figure.Figure
            Its `savefig` writes it, and `plt.show()` or a notebook shows it. As with any pyplot
            figure, `plt.close(figure)` frees it.

        Raises
        ------
        InputError
            If the study has no such figure, or the figure no such option.

        Notes
        -----
        The store keeps only the first round of the first trial, and in a large sweep only at its
        first point. Any other round is played again and checked against its stored error, which
        needs the same input files and version of the model. If the scenario holds Python objects,
        draw from the results that `run` returns, since a store cannot hold those.

        A new figure is saved with TrueType fonts, which journals ask for. For your own axes, set
        `pdf.fonttype` to 42. The style's `text.usetex` is not followed.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> results = es.run(es.load("blocks").replace({"trials": 2, "sweep.slots": [100, 200]}))
        >>> figure = results.plot("error", figsize=(3.5, 2.6), theory={"1/k": lambda k: 50 / k})
        >>> figure.axes[0].get_xlabel()
        'slots'
        """
        from ensemble_sim.study.results.figures import kinds

        options |= {"ax": ax, "figsize": figsize, "title": title, "legend": legend}
        options |= {"xscale": xscale, "xlabel": xlabel, "xlim": xlim}
        options |= {"yscale": yscale, "ylabel": ylabel, "ylim": ylim}
        options |= {"labels": labels, "styles": styles, "theory": theory, "power_unit": power_unit}
        return kinds.draw(self, kind or kinds.fitting_kinds(self)[0], options, shown=True)

    def save(self, folder: str | os.PathLike[str], figures: bool = True) -> None:
        """Write the scenario, the tables as CSV, and the figures as PNG and PDF.

        The files of an earlier save of this study are replaced, unless they have been edited since.
        Any other file stays: the new one takes a number, as in summary-2.csv, with a warning. The
        digests in the folder's .ensemble-sim-files.json tell the two apart. Text that a spreadsheet
        would run as a formula is written with a leading apostrophe.

        Parameters
        ----------
        folder : str or path
            It is made if it does not exist.
        figures : bool, default True
            Whether to draw the figures.

        Raises
        ------
        InputError
            If the folder holds another study's results. Nothing is changed then.

        Examples
        --------
        >>> import os, tempfile
        >>> import ensemble_sim as es
        >>> results = es.run(es.load("blocks").replace({"trials": 2}))
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     results.save(folder, figures=False)
        ...     "summary.csv" in os.listdir(folder)
        True
        """
        path = Path(folder).expanduser()
        with (
            claim(path, self.manifest) if (path / FILE_NAME).exists() else contextlib.nullcontext()
        ):
            refuse_lost_trials(path, self.trials)
            self._write(path, figures)

    def _write(self, folder: Path, figures: bool) -> None:
        files = OwnFiles(folder)
        scenario = self.manifest["scenario"]
        files.write("scenario.toml", lambda to: to.write_text(scenario, encoding="utf-8"))
        compared = error_of(self.manifest), "mse", *self.manifest.get("metrics", ())
        tables = {
            "trials": self.trials,
            "rounds": self.rounds,
            "summary": self._summary,
            "comparisons": self.compare(*dict.fromkeys(compared)),
            "required": self.required,
            "exponents": self.exponents,
            "designs": self.designs,
            "search": self.search,
        }
        for name, table in tables.items():
            if len(table):
                write_table(files, f"{name}.csv", table)
        if figures and len(self.failures) < len(self.trials):
            from ensemble_sim.study.results.figures.kinds import save_all

            save_all(self, files)
        remove_outdated(files, with_figures=figures)


def open_results(folder: str | os.PathLike[str]) -> Results:
    """Read the results in an output folder, whether its run has finished or not.

    Parameters
    ----------
    folder : str or path
        The `out` folder of a run, from this release or an earlier one.

    Returns
    -------
    Results
        The trials that are stored so far. Nothing is computed, and nothing in the folder changes.

    Raises
    ------
    InputError
        If the folder holds no store, or a damaged one.

    Examples
    --------
    >>> import tempfile
    >>> import ensemble_sim as es
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = es.run(es.load("blocks").replace({"trials": 2}), out=folder, figures=False)
    ...     len(es.open_results(folder).trials)
    4
    """
    path = Path(folder).expanduser()
    if not (path / FILE_NAME).is_file():
        raise InputError(f"{path} holds no {FILE_NAME}; give the output folder of a run")
    with Store.open(path) as store:
        if store.note("study") is None:
            raise InputError(f"{path / FILE_NAME} holds no study yet")
        return Results(store)
