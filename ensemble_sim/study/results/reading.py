"""The stored rows as tables, built in place so that reading takes little more than they do."""

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.study.storage.manifest import Manifest
from ensemble_sim.study.storage.store import Store

DENSITY_KEYS = ("network.nodes", "network.grid")
_ROWS_AT_ONCE = 500
_FIRST_FIGURES = ("mse", "nmse", "snr_db", "energy", "radiated_energy", "peak_node_power")
_TEXT = ("chosen", "error")


def labels_of(case: Manifest) -> dict[str, Any]:
    """The columns that say which case a row belongs to."""
    sizes = {"nodes": case["nodes"], "slots": case["slots"]}
    return {"scheme": case["scheme"], "point": case["point"], **case["values"], **sizes}


def read_tables(store: Store, manifest: Manifest) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table of trials, and that of rounds. A case's rows are next to each other."""
    cases = manifest["cases"]
    counts = [int(np.sum(store.stored_trials(c["key"]) < c["trials"])) for c in cases]
    lengths = [case["settings"]["rounds"] for case in cases]
    trials = _TableBuilder(sum(counts), ("trial",), ("error",))
    rounds = _TableBuilder(
        sum(n * r for n, r in zip(counts, lengths, strict=True) if r > 1), ("trial", "round")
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
                    steps = range(len(played["mse"]))
                    rounds.add(index, {"trial": [trial] * len(steps), "round": steps, **played})
    labels = pd.DataFrame([labels_of(case) for case in cases])
    return trials.frame(labels), rounds.frame(labels)


class _TableBuilder:
    def __init__(self, most: int, counters: Sequence[str], last: Sequence[str] = ()) -> None:
        self._most, self._filled, self._counters, self._last = most, 0, counters, last
        self._cases = np.zeros(most, np.int32)
        self._columns: dict[str, Array] = {name: np.zeros(most, np.int64) for name in counters}
        for name in (*_FIRST_FIGURES, *last):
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
            # Only a decoder's own figure can be named as a swept key is, and both must be kept.
            columns[f"decoder_{name}" if name in labels else name] = values[: self._filled]
        first = ["scheme", *self._counters]
        order = [
            *first,
            *(name for name in columns if name not in (*first, *self._last)),
            *self._last,
        ]
        return pd.DataFrame({name: columns[name] for name in order}, copy=False)
