"""What a run found, as DataFrames. The figures are drawn from these."""

from functools import cached_property
from typing import Any

import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.results.detection import detection_tables
from ensemble_sim.study.results.reading import error_of, read_tables
from ensemble_sim.study.results.slopes import slopes
from ensemble_sim.study.results.summary import compare, summarize
from ensemble_sim.study.storage.manifest import stored_versions
from ensemble_sim.study.storage.store import Store


class ResultTables:
    """The part of `Results` that draws nothing. `Results` describes the attributes."""

    def __init__(self, store: Store, computed: int = 0, scenario: Scenario | None = None) -> None:
        # The stored scenario only names a user's functions and arrays. This one holds them, so
        # that a figure can play a round again.
        self.scenario_in_memory = scenario
        self.manifest = store.note("study")
        self.computed = computed
        self.versions = stored_versions(store)
        self.trials, self.rounds = read_tables(store, self.manifest)
        found = store.note("search") or {}
        self.required = pd.DataFrame(found.get("required"))
        self.exponents = pd.DataFrame(found.get("exponents"))
        self.designs = pd.DataFrame(found.get("designs"))
        self.search = pd.DataFrame(found.get("search"))
        self.examples: dict[int, dict[str, dict[str, Array]]] = {}
        for case in self.manifest["cases"]:
            if arrays := store.example(case["key"]):
                self.examples.setdefault(case["point"], {})[case["scheme"]] = arrays

    def __getstate__(self) -> dict[str, Any]:
        """Results can be pickled even if their scenario's functions cannot."""
        return self.__dict__ | {"scenario_in_memory": None}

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
            `failed` count the trials that finished and those that did not. The scheme, the swept
            keys, the error, the scenario's own metrics and the energy come first. Columns that are
            the same in every row come last.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> summary = es.run(es.load("blocks").replace({"trials": 2})).summary()
        >>> summary[["scheme", "trials"]].values.tolist()
        [['paper', 2], ['points', 2]]
        """
        return self._summary.copy()

    def compare(self, *metrics: str) -> pd.DataFrame:
        """Differences between schemes, paired trial by trial, with 95% intervals.

        All schemes see the same draws, so this interval can exclude 0 where those of `summary`
        overlap.

        Parameters
        ----------
        *metrics : str
            The columns of `trials` to compare; the scenario's `metric` if none is named.

        Returns
        -------
        pandas.DataFrame
            A row for each sweep point, pair of schemes and `metric`. `difference`,
            `difference_low` and `difference_high` are the first scheme's mean less the second's,
            in the metric's unit, and `ratio` is the first's over the second's.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> pair = es.run(es.load("blocks").replace({"trials": 3})).compare().iloc[0]
        >>> bool(pair["difference_low"] < pair["difference"] < pair["difference_high"])
        True
        """
        return compare(
            self.trials, self.rounds, self.manifest, metrics or [error_of(self.manifest)]
        )

    def slopes(
        self, y: str | None = None, x: str | None = None, *, log_x: bool = True, log_y: bool = True
    ) -> pd.DataFrame:
        """The least-squares slope of a column's mean against a swept key, with its 95% interval.

        The interval allows for the draws that the points have in common. It does not allow for a
        curve that is no straight line.

        Parameters
        ----------
        y : str, optional
            A measured column of `trials`. The default is the scenario's `metric`.
        x : str, optional
            A swept key, "nodes" or "slots". The default is the first swept key that varies.
        log_x, log_y : bool, default True
            Whether to take that logarithm. With both, the slope is the exponent of a power law.

        Returns
        -------
        pandas.DataFrame
            A row for each scheme, and each combination of the swept keys that do not move with
            `x`. It has the number of `points` fitted, `slope`, `slope_low` and `slope_high`.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> results = es.run(es.load("blocks").replace({"trials": 3, "sweep.slots": [100, 200]}))
        >>> results.slopes("channel_uses", x="slots")["slope"].round(6).tolist()
        [1.0, 1.0]
        """
        y = y or error_of(self.manifest)
        return slopes(self.trials, self.rounds, self.manifest, y, x, log_x, log_y)

    def roc(
        self, score: str, label: str, *, per: str = "trial", above: float | None = None
    ) -> pd.DataFrame:
        """The detection curve (receiver operating characteristic) of each scheme at each point.

        Parameters
        ----------
        score : str
            The column that a detector compares with its threshold. Higher means an event.
        label : str
            The column that is 1 where there was an event and 0 where there was none. If it is a
            swept key, its points make one curve. Rows that lack a score or a label are left out.
        per : {"trial", "round"}
            Whether the detector decides once in each trial, or in each round.
        above : float, optional
            Count a label greater than this as an event, so that it need not be 0 or 1.

        Returns
        -------
        pandas.DataFrame
            A row for each `threshold` of each curve. `detection` and `false_alarm` are the shares
            of the events and of the others that score at or above it.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> results = es.run(es.load("blocks").replace({"trials": 3, "sweep.slots": [20, 400]}))
        >>> results.roc("snr_db", "slots", above=20).columns.tolist()
        ['scheme', 'threshold', 'false_alarm', 'detection']
        """
        tables = self.trials, self.rounds, self.manifest
        return detection_tables(*tables, score, label, per, above)[0]

    def auc(
        self, score: str, label: str, *, per: str = "trial", above: float | None = None
    ) -> pd.DataFrame:
        """The area under each detection curve, with its 95% interval.

        It is the chance that an event scores above a non-event: 0.5 for a guess, and 1 at best.

        Parameters
        ----------
        score, label, per, above
            As for `roc`.

        Returns
        -------
        pandas.DataFrame
            A row for each curve, with the numbers of `events` and `non_events`, `auc`, `auc_low`
            and `auc_high`. The area is empty where either number is 0.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> results = es.run(es.load("blocks").replace({"trials": 3, "sweep.slots": [20, 400]}))
        >>> results.auc("snr_db", "slots", above=20)["auc"].tolist()
        [1.0, 1.0]
        """
        tables = self.trials, self.rounds, self.manifest
        return detection_tables(*tables, score, label, per, above)[1]
