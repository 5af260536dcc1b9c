"""The stored rows as tables, built in place so that reading takes little more than they do."""

import itertools
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.study.storage.manifest import Manifest
from ensemble_sim.study.storage.store import Store

DENSITY_KEYS = ("network.nodes", "network.grid")
_ROWS_AT_ONCE = 500
# These columns come first, with a scenario's own metrics between them.
_ERRORS = ("mse", "nmse", "snr_db")
_COSTS = ("energy", "radiated_energy", "peak_node_power")
_TEXT = ("chosen", "error")


def labels_of(case: Manifest) -> dict[str, Any]:
    """The columns that say which case a row belongs to."""
    sizes = {"nodes": case["nodes"], "slots": case["slots"]}
    return {"scheme": case["scheme"], "point": case["point"], **case["values"], **sizes}


def error_of(manifest: Manifest) -> str:
    """The error that the study is judged by. Releases before `map_mse` stored no choice."""
    return manifest.get("metric", "mse")


def case_labels(manifest: Manifest) -> pd.DataFrame:
    """Those columns, with a row for each case."""
    return pd.DataFrame([labels_of(case) for case in manifest["cases"]])


def scored_rounds(case: Manifest) -> range:
    """The indices of a case's scored rounds, which follow those of its warm-up."""
    first = case["settings"].get("warm_up", 0)
    return range(first, first + case["settings"]["rounds"])


def dates_of(manifest: Manifest, case: Manifest) -> Array | None:
    """The date of each of a case's rounds, if its field is a recording that has dates."""
    if case.get("dates") is None:
        return None
    return np.array(manifest["dates"][case["dates"]], "datetime64[ms]")


def keys_apart_from(table: pd.DataFrame, keys: Iterable[str], given: Sequence[str]) -> list[str]:
    """Those of `keys` that take several values in rows where the columns `given` are the same.

    That leaves out the keys that do not vary, and those that sweep together with a given one.
    """
    keys = [key for key in keys if key not in given]
    if not given:
        return [key for key in keys if table[key].nunique() > 1]
    groups = table.groupby(list(given), sort=False)
    return [key for key in keys if groups[key].nunique().max() > 1]


def as_number(table: pd.DataFrame, key: str) -> str:
    """The column to put on an axis for `key`. A grid's nodes stand for it, if they tell which."""
    is_grid = key == "network.grid" and not keys_apart_from(table, [key], ["nodes"])
    return "nodes" if is_grid else key


def read_tables(store: Store, manifest: Manifest) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of trials, and that of rounds. A case's rows are next to each other."""
    cases = manifest["cases"]
    counts = [int(np.sum(store.stored_trials(c["key"]) < c["trials"])) for c in cases]
    lengths = [case["settings"]["rounds"] for case in cases]
    figures = (error_of(manifest), *_ERRORS, *manifest.get("metrics", ()), *_COSTS)
    trials = _TableBuilder(sum(counts), figures, ("trial",), ("error",))
    rounds = _TableBuilder(
        sum(n * r for n, r in zip(counts, lengths, strict=True) if r > 1),
        figures,
        ("trial", "round"),
    )
    for index, (case, count) in enumerate(zip(cases, counts, strict=True)):
        # A run that is still going may have stored more since they were counted.
        stored = itertools.islice(store.trials(case["key"], case["trials"]), count)
        at_once = max(1, _ROWS_AT_ONCE // case["settings"]["rounds"])
        while batch := list(itertools.islice(stored, at_once)):
            rows = [{"trial": trial, **row, "error": error} for trial, error, row, _ in batch]
            names = dict.fromkeys(itertools.chain.from_iterable(rows))
            trials.add(index, {name: [row.get(name) for row in rows] for name in names})
            for trial, _, _, played in batch:
                if played:
                    steps = scored_rounds(case)
                    rounds.add(index, {"trial": [trial] * len(steps), "round": steps, **played})
    labels = case_labels(manifest)
    return trials.frame(labels), rounds.frame(labels)


class _TableBuilder:
    """Fills arrays of `most` rows. The columns named here are there even if no row has them."""

    def __init__(
        self, most: int, figures: Sequence[str], counters: Sequence[str], last: Sequence[str] = ()
    ) -> None:
        self._most, self._filled, self._counters, self._last = most, 0, counters, last
        self._cases = np.zeros(most, np.int32)
        self._columns: dict[str, Array] = {name: np.zeros(most, np.int64) for name in counters}
        for name in (*figures, *last):
            self._column(name)

    def _column(self, name: str) -> Array:
        if name not in self._columns:
            blank, kind = ("", object) if name in _TEXT else (np.nan, float)
            self._columns[name] = np.full(self._most, blank, kind)
        return self._columns[name]

    def add(self, case: int, columns: dict[str, Sequence[Any]]) -> None:
        """None is a blank."""
        rows = slice(self._filled, self._filled + len(columns["trial"]))
        self._cases[rows], self._filled = case, rows.stop
        for name, values in columns.items():
            cells = [sys.intern(text or "") for text in values] if name in _TEXT else values
            self._column(name)[rows] = cells

    def frame(self, labels: pd.DataFrame) -> pd.DataFrame:
        cases = self._cases[: self._filled]
        columns = {name: labels[name].array.take(cases) for name in labels}
        for name, values in self._columns.items():
            # A decoder's detail may have the name of a swept key, and both columns must be kept.
            columns[f"decoder_{name}" if name in labels else name] = values[: self._filled]
        first = ["scheme", *self._counters]
        order = [
            *first,
            *(name for name in columns if name not in (*first, *self._last)),
            *self._last,
        ]
        return pd.DataFrame({name: columns[name] for name in order}, copy=False)
