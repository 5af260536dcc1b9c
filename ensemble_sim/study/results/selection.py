"""Which rows of a table a figure shows, which keys get panels, and how its axes are labeled."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.plots.style import with_unit
from ensemble_sim.study.results.reading import keys_apart_from
from ensemble_sim.study.results.summary import (
    metric_stored,
    unit_in,
)
from ensemble_sim.study.results.tables import ResultTables

Where = Mapping[str, Any] | None
MOST_PANELS = 12  # more do not fit a page


def axis_labels(results: ResultTables, *names: str) -> dict[str, str]:
    """Each column's words for an axis, with its unit."""
    manifest, labels = results.manifest, {}
    for name in names:
        metric = metric_stored(manifest, name)
        words = metric.label or (name if "." in name else name.replace("_", " "))
        unit = manifest["swept"].get(name, metric.unit)
        labels[name] = with_unit(words, unit_in(manifest, unit))
    return labels


def varying_keys(
    results: ResultTables, table: pd.DataFrame, given: Sequence[str] = ()
) -> list[str]:
    """The swept keys that tell the table's rows apart beyond those `given`, the one with the most
    values first. Of keys that sweep together, one is enough."""
    swept = sorted(results.manifest["swept"], key=lambda key: -table[key].nunique())
    keys: list[str] = []
    while others := keys_apart_from(table, swept, [*given, *keys]):
        keys.append(others[0])
    return keys


def known_column(table: pd.DataFrame, name: str) -> str:
    if name not in table:
        raise InputError(f'there is no column "{name}" to draw; {suggest(name, table.columns)}')
    return name


def selected(table: pd.DataFrame, where: Where) -> pd.DataFrame:
    for key, value in (where or {}).items():
        column = table[known_column(table, key)]
        table = table[
            np.isclose(column, value, atol=0) if isinstance(value, float) else column == value
        ]
        if table.empty:
            raise InputError(f"no row has {key} = {value}; it has {column.unique().tolist()}")
    return table


def paneled(
    table: pd.DataFrame, keys: list[str], most: int = MOST_PANELS
) -> tuple[pd.DataFrame, list[str]]:
    """The keys that get panels, and the rows of as many panels as fit a page."""
    if keys:
        table = table[table.groupby(keys, sort=False).ngroup() < most]
    return table, keys


def curve_layout(
    results: ResultTables, x: str | None, where: Where
) -> tuple[pd.DataFrame, str, list[str]]:
    """The summary's rows to draw, the column for the x axis, and the keys that get panels."""
    table = selected(results.summary(), where)
    keys = varying_keys(results, table)
    x = known_column(table, x or next(iter(keys), "scheme"))
    is_key = x in results.manifest["swept"] or x in ("nodes", "slots")
    table, split = paneled(table, varying_keys(results, table, [x]) if is_key else keys[1:])
    return table, x, split
