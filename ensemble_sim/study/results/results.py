"""A study's tables and figures."""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.study.storage.folder import write_table, write_whole
from ensemble_sim.study.results.reading import read_tables
from ensemble_sim.study.storage.store import FILE_NAME, Store
from ensemble_sim.study.results.summary import compare, summarize


class Results:
    """All that a run found. docs/results.md lists the columns.

    `trials` and `rounds` are DataFrames of measurements; `required`, `exponents` and `search`
    are a search's, and empty without one. `examples[point][scheme]` is a first round's arrays.
    `computed` counts the trials that this call ran rather than found in the store.
    """

    def __init__(self, store: Store, computed: int = 0) -> None:
        self.manifest = store.note("study")
        self.computed = computed
        self.trials, self.rounds = read_tables(store, self.manifest)
        found = store.note("search") or {}
        self.required = pd.DataFrame(found.get("required"))
        self.exponents = pd.DataFrame(found.get("exponents"))
        self.search = pd.DataFrame(found.get("search"))
        self.examples: dict[int, dict[str, dict[str, Array]]] = {}
        for case in self.manifest["cases"]:
            if arrays := store.example(case["key"]):
                self.examples.setdefault(case["point"], {})[case["scheme"]] = arrays

    def __repr__(self) -> str:
        schemes = ", ".join(self.trials["scheme"].unique())
        return f"<Results: {len(self.trials):,} trials of {schemes}; {len(self.failures)} failed>"

    @property
    def failures(self) -> pd.DataFrame:
        """The trials that raised, each with its cause under `error`."""
        return self.trials[self.trials["error"] != ""]

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return summarize(self.trials, self.rounds, self.manifest)

    def summary(self) -> pd.DataFrame:
        """Means with 95% intervals, for each sweep point and scheme."""
        return self._summary.copy()

    def compare(self) -> pd.DataFrame:
        """Paired differences in mse between schemes, with 95% intervals."""
        return compare(self.trials, self.rounds, self.manifest)

    def plot(self, kind: str | None = None, **options: Any) -> Any:
        """A matplotlib Figure: the study's main one, or one of the kinds in docs/results.md."""
        from ensemble_sim.study.results import figures

        return figures.draw(self, kind or figures.fitting_kinds(self)[0], **options)

    def save(self, folder: str | os.PathLike[str], figures: bool = True) -> None:
        """Write the scenario, the tables as CSV, and the figures as PNG and PDF."""
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        scenario = self.manifest["scenario"]
        write_whole(folder / "scenario.toml", lambda to: to.write_text(scenario, encoding="utf-8"))
        tables = {
            "trials": self.trials,
            "rounds": self.rounds,
            "summary": self._summary,
            "comparisons": self.compare(),
            "required": self.required,
            "exponents": self.exponents,
            "search": self.search,
        }
        for name, table in tables.items():
            if len(table):
                write_table(folder / f"{name}.csv", table)
        if figures and len(self.failures) < len(self.trials):
            from ensemble_sim.study.results.figures import save_all

            save_all(self, folder)


def open_results(folder: str | os.PathLike[str]) -> Results:
    """The results in an output folder, whether its run finished or not."""
    path = Path(folder).expanduser()
    if not (path / FILE_NAME).is_file():
        raise InputError(f"{path} holds no {FILE_NAME}; give the output folder of a run")
    with Store.open(path) as store:
        if store.note("study") is None:
            raise InputError(f"{path / FILE_NAME} holds no study yet")
        return Results(store)
