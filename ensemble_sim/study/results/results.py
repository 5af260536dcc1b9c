"""A study's tables and figures."""

import os
from pathlib import Path
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.storage.folder import write_table, write_whole
from ensemble_sim.study.storage.store import FILE_NAME, Store


class Results(ResultTables):
    """A study's tables, with ways to draw and save them."""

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
