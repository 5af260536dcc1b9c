"""What a run found, as DataFrames. The figures are drawn from these."""

from functools import cached_property

import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.study.results.reading import read_tables
from ensemble_sim.study.results.summary import compare, summarize
from ensemble_sim.study.storage.manifest import stored_versions
from ensemble_sim.study.storage.store import Store


class ResultTables:
    """The part of `Results` that draws nothing. `Results` describes the attributes."""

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
        """The rows of `trials` that failed, each with its cause under `error`."""
        return self.trials[self.trials["error"] != ""]

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return summarize(self.trials, self.rounds, self.manifest)

    def summary(self) -> pd.DataFrame:
        """Means over the trials, with 95% intervals.

        Returns
        -------
        pandas.DataFrame
            A row for each sweep point and scheme. A column NAME of `trials` gives its mean as NAME
            and its interval as NAME_low and NAME_high, in the same unit. The columns `trials` and
            `failed` count the trials that finished and those that did not.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> summary = es.run(es.load("blocks").replace({"trials": 2})).summary()
        >>> summary[["scheme", "trials"]].values.tolist()
        [['paper', 2], ['points', 2]]
        """
        return self._summary.copy()

    def compare(self) -> pd.DataFrame:
        """Differences in mse between schemes, paired trial by trial, with 95% intervals.

        All schemes see the same draws, so this interval can exclude 0 where those of `summary`
        overlap.

        Returns
        -------
        pandas.DataFrame
            A row for each sweep point and pair of schemes. `difference`, `difference_low` and
            `difference_high` are the first scheme's mse less the second's, in the square of the
            field's unit, and `ratio` is the first's over the second's.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> pair = es.run(es.load("blocks").replace({"trials": 3})).compare().iloc[0]
        >>> bool(pair["difference_low"] < pair["difference"] < pair["difference_high"])
        True
        """
        return compare(self.trials, self.rounds, self.manifest)
