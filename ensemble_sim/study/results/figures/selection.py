"""Which rows of a table a figure shows, and which keys get panels."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.settings import watts
from ensemble_sim.study.results.reading import keys_apart_from
from ensemble_sim.study.results.tables import ResultTables

Where = Mapping[str, Any] | None
MOST_PANELS = 12  # more do not fit a page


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
    """The rows that have each key's value in `where`, or one of a list of values."""
    for key, wanted in (where or {}).items():
        column = table[known_column(table, key)]
        values = wanted if isinstance(wanted, list | tuple | set | range | np.ndarray) else [wanted]
        if not len(values):
            raise InputError(f"where: the list for {key} is empty")
        table = table[np.any([_rows_with(column, value) for value in values], axis=0)]
    return table


def _rows_with(column: pd.Series, value: Any) -> Any:
    number = value
    if isinstance(value, str) and column.dtype.kind == "f":
        try:
            number = watts(value)
        except ValueError:
            number = np.nan
    is_real = isinstance(number, float) and column.dtype.kind in "iuf"
    rows = np.isclose(column, number, atol=0) if is_real else column == value
    if not rows.any():
        raise InputError(f"no row has {column.name} = {value}; it has {column.unique().tolist()}")
    return rows


def first_panels(table: pd.DataFrame, keys: list[str], most: int = MOST_PANELS) -> pd.DataFrame:
    """The rows of as many combinations of `keys` as fit a page, with a panel for each."""
    return table[table.groupby(keys, sort=False).ngroup() < most] if keys else table


def curve_layout(
    results: ResultTables, x: str | None, where: Where
) -> tuple[pd.DataFrame, str, list[str]]:
    """The summary's rows to draw, the column for the x axis, and the keys that get panels."""
    table = selected(results.summary(), where)
    keys = varying_keys(results, table)
    x = known_column(table, x or next(iter(keys), "scheme"))
    is_key = x in results.manifest["swept"] or x in ("nodes", "slots", "scheme")
    split = varying_keys(results, table, [x]) if is_key else keys[1:]
    return first_panels(table, split), x, split
