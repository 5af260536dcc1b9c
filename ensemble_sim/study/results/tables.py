"""What a run found, as DataFrames. The figures are drawn from these."""

from functools import cached_property

import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.study.results.reading import read_tables
from ensemble_sim.study.results.summary import compare, summarize
from ensemble_sim.study.storage.manifest import stored_versions
from ensemble_sim.study.storage.store import Store


class ResultTables:
    """All that a run found. docs/results.md lists the columns.

    `trials` and `rounds` are DataFrames of measurements; `required`, `exponents` and `search`
    are a search's, and empty without one. `examples[point][scheme]` is a first round's arrays.
    `computed` counts the trials that this call ran rather than found in the store.
    """

    def __init__(self, store: Store, computed: int = 0) -> None:
        self.manifest = store.note("study")
        self.computed = computed
        self.versions = stored_versions(store)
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
