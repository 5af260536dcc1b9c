"""Which rows of a table a figure shows, and which keys get panels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.quantities import in_unit
from ensemble_sim.study.results.figures.labels import Columns
from ensemble_sim.study.results.reading import as_number, error_of, keys_apart_from
from ensemble_sim.study.results.tables import ResultTables

MOST_PANELS = 12  # more do not fit a page


class View:
    """The part of a study that one figure shows. `where` is the caller's choice of rows."""

    def __init__(
        self, results: ResultTables, where: Mapping[str, Any], power_unit: str | None = None
    ) -> None:
        self.results, self.manifest, self.where = results, results.manifest, where
        self.columns = Columns(results.manifest, power_unit)
        self.error = error_of(results.manifest)  # the column to show if none is named

    def rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows that have each key's value in `where`, or one of a list of values."""
        for key, wanted in self.where.items():
            column = table[known_column(table, key)]
            several = isinstance(wanted, list | tuple | set | range | np.ndarray)
            if several and not len(wanted):
                raise InputError(f"where: the list for {key} is empty")
            unit = self.manifest["swept"].get(key, "W")
            found = [_rows_with(column, one, unit) for one in (wanted if several else [wanted])]
            table = table[np.any(found, axis=0)]
        return table

    def keys(self, table: pd.DataFrame, *given: str) -> list[str]:
        """The swept keys that tell the table's rows apart beyond the columns `given`, the one with
        the most values first. Of keys that sweep together, one is enough."""
        swept = [key for key in self.manifest["swept"] if key in table]
        swept.sort(key=lambda key: -table[key].nunique())
        keys: list[str] = []
        while others := keys_apart_from(table, swept, [*given, *keys]):
            keys.append(others[0])
        return keys

    def axis(self, table: pd.DataFrame, name: str | None, *given: str) -> str:
        """The column for an axis: the one named, or else the first of `keys`."""
        name = name or next(iter(self.keys(table, *given)), "scheme")
        return as_number(table, known_column(table, name))


def known_column(table: pd.DataFrame, name: str) -> str:
    if name not in table:
        raise InputError(f'there is no column "{name}" to draw; {suggest(name, table.columns)}')
    return name


def _rows_with(column: pd.Series, value: Any, unit: str) -> Any:
    number = value
    if isinstance(value, str) and column.dtype.kind == "f":
        try:
            number = in_unit(value, unit)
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
