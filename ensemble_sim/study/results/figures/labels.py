"""A study's columns as a figure shows them: their words, their units and their scales."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.study.results.figures.style import literal, scale_for, with_unit
from ensemble_sim.study.results.summary import metric_stored, unit_in
from ensemble_sim.study.results.units import dbm, keys_typed_in_dbm, swept_value
from ensemble_sim.study.storage.manifest import Manifest

# Each panel's title, and its rows of a table.
Panels = Sequence[tuple[str, pd.DataFrame]]

_WORDS = {
    "power.total": "total power",
    "power.per_node": "power per node",
    "total": "total power",
    "peak_node": "a sending node's power",
    "snr_db": "reconstruction SNR",
    "channel_snr_db": "channel SNR",
    "mse_of_mean": "squared error of the mean",
    "max_error": "largest error",
    "peak_distance": "distance to the peak",
    "nmse": "normalized mean squared error",
}
SEARCHED_POWERS = ("total", "peak_node", "budget")
# The keys of these tables need no table's name to be understood.
_PLAIN_TABLES = ("network.", "channel.")


def _is_geometric(values: Array) -> bool:
    """Whether the values rise by a constant factor, as 8, 16, 32 do."""
    distinct = np.unique(values)
    if len(distinct) < 3 or not distinct[0] > 0:
        return False
    factors = distinct[1:] / distinct[:-1]
    return bool(factors[0] > 1.2 and np.allclose(factors, factors[0]))


class Columns:
    """How one study's columns are shown. `power_unit` is "W", "dBm", or None for as typed."""

    def __init__(self, manifest: Manifest, power_unit: str | None = None) -> None:
        if power_unit not in (None, "W", "dBm"):
            raise InputError(f'power_unit: must be "W" or "dBm", not {power_unit!r}')
        self._manifest, self._power_unit = manifest, power_unit
        self._typed_in_dbm = keys_typed_in_dbm(manifest)

    def _stored_unit(self, name: str) -> str:
        if name in SEARCHED_POWERS:
            return "W"
        unit = self._manifest["swept"].get(name, metric_stored(self._manifest, name).unit)
        return unit_in(self._manifest, unit)

    def in_dbm(self, name: str) -> bool:
        if self._power_unit is None:
            return name in self._typed_in_dbm
        return self._power_unit == "dBm" and self._stored_unit(name) == "W"

    def _words(self, name: str) -> str:
        if words := _WORDS.get(name) or metric_stored(self._manifest, name).label:
            return words
        if name.startswith(("schemes.", "metrics.")):  # these hold a name of the user's
            return name
        key = name.partition(".")[2] if name.startswith(_PLAIN_TABLES) else name
        if self._stored_unit(name) == "dB":
            key = key.removesuffix("_db")
        return key.replace(".", " ").replace("_", " ")

    def label(self, name: str) -> str:
        """A column's words for an axis, with its unit."""
        return with_unit(self._words(name), "dBm" if self.in_dbm(name) else self._stored_unit(name))

    def scale(self, table: pd.DataFrame, name: str, ratio: float = 10.0) -> str:
        """A column's scale: logarithmic if it spans `ratio` or rises by a constant factor, unless
        it is a time, a share, or in decibels already."""
        linear = (
            table[name].dtype.kind not in "iuf"
            or name in ("round", "time")
            or self.in_dbm(name)
            or self._stored_unit(name) == "dB"
            or metric_stored(self._manifest, name).is_share
        )
        if linear:
            return "linear"
        values = table[name].to_numpy()
        return "log" if _is_geometric(values) else scale_for(values, ratio)

    def converted(self, table: pd.DataFrame, *names: str) -> pd.DataFrame:
        """The table with those columns, and their intervals, in the units that their labels say."""
        powers = [name for name in names if self.in_dbm(name) and table[name].dtype.kind in "iuf"]
        columns = [name + end for name in powers for end in ("", "_low", "_high")]
        return table.assign(**{name: dbm(table[name]) for name in columns if name in table})

    def title(self, key: str, value: object) -> str:
        """A swept key's value in words, such as "total power = −60 dBm"."""
        unit = self._stored_unit(key)
        text = swept_value(value, unit, self.in_dbm(key))
        if isinstance(value, int | float):
            text = text.replace("-", "−") + ("" if unit in ("", "W", "J") else f" {unit}")
        return literal(f"{self._words(key)} = {text}")

    def panels(self, table: pd.DataFrame, keys: Sequence[str]) -> Panels:
        """The table split by the values of `keys`, each part with its title."""
        if not keys:
            return [("", table)]
        return [
            ("\n".join(self.title(key, part[key].tolist()[0]) for key in keys), part)
            for _, part in table.groupby(list(keys), sort=False)
        ]
