"""A study's tables and figures."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.storage.folder import remove_outdated, write_table
from ensemble_sim.study.storage.store import FILE_NAME, Store

if TYPE_CHECKING:
    from ensemble_sim.plots.style import Figure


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
    examples : dict
        `examples[point][scheme]` holds the first round of the first trial as arrays, such as
        `truth` and `estimate` with shape (nodes,).
    computed : int
        How many new trials the run stored, failed ones and a search's included. Trials that it
        found in the store do not count, so this is 0 after `open_results`.
    versions : list of dict
        Each set of versions of ensemble-sim, NumPy, SciPy and Numba that wrote rows, oldest first.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> results = es.run(es.load("blocks").replace({"trials": 2}))
    >>> results
    <Results: 4 trials of paper, points; 0 failed>
    >>> results.computed
    4
    """

    def plot(self, kind: str | None = None, **options: Any) -> "Figure":
        """Draw a figure of the study.

        Parameters
        ----------
        kind : str, optional
            One of the kinds in docs/results.md, such as "error", "fields" or "time". The default
            is the study's main figure.
        **options
            That kind's options: `x` and `y` name the columns on the axes, and `where` maps swept
            keys to the values to show.

        Returns
        -------
        matplotlib.figure.Figure
            A notebook shows it, and its `savefig` writes it.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> results = es.run(es.load("blocks").replace({"trials": 2, "sweep.slots": [100, 200]}))
        >>> figure = results.plot("error", x="slots")
        >>> figure.axes[0].get_xlabel()
        'slots'
        """
        from ensemble_sim.study.results import figures

        return figures.draw(self, kind or figures.fitting_kinds(self)[0], **options)

    def save(self, folder: str | os.PathLike[str], figures: bool = True) -> None:
        """Write the scenario, the tables as CSV, and the figures as PNG and PDF.

        The files of an earlier save are replaced, unless they have been edited since. Any other
        file stays as it is: the new one takes a number, as in summary-2.csv, and a warning says so.

        Parameters
        ----------
        folder : str or path
            It is made if it does not exist.
        figures : bool, default True
            Whether to draw the figures.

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
        files = OwnFiles(Path(folder).expanduser())
        scenario = self.manifest["scenario"]
        files.write("scenario.toml", lambda to: to.write_text(scenario, encoding="utf-8"))
        tables = {
            "trials": self.trials,
            "rounds": self.rounds,
            "summary": self._summary,
            "comparisons": self.compare("mse", *self.manifest.get("metrics", ())),
            "required": self.required,
            "exponents": self.exponents,
            "search": self.search,
        }
        for name, table in tables.items():
            if len(table):
                write_table(files, f"{name}.csv", table)
        if figures and len(self.failures) < len(self.trials):
            from ensemble_sim.study.results.figures import save_all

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
