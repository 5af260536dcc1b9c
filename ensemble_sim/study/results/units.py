"""How numbers are shown to a reader: with a metric prefix, or in dBm if they were typed so."""

import math
import tomllib
from collections.abc import Sequence
from typing import Any

import numpy as np

from ensemble_sim.model.quantities import YEAR
from ensemble_sim.scenario.sweep import entries_of, swept_values
from ensemble_sim.study.storage.manifest import Manifest

_PREFIXES = dict(zip(range(-18, 12, 3), [*"afpnµm", "", *"kMG"], strict=True))


def dbm(watts: Any) -> Any:
    """Watts in dBm. The rounding gives back exactly what was typed, and 0 W gives −∞."""
    with np.errstate(divide="ignore"):
        return np.round(10 * np.log10(np.maximum(watts, 0.0)) + 30, 9) + 0.0


def keys_typed_in_dbm(manifest: Manifest) -> set[str]:
    """The swept powers that were written in decibels, and have no value of 0 W."""
    sweep = dict(entries_of(tomllib.loads(manifest["scenario"]).get("sweep", {})))
    typed = {key for key, value in swept_values(sweep) if "db" in str(value).lower()}
    return {
        key
        for key, unit in manifest["swept"].items()
        if key in typed and unit == "W"
        if all(_is_positive(case["values"][key]) for case in manifest["cases"])
    }


def _is_positive(value: object) -> bool:
    return isinstance(value, int | float) and value > 0


def with_prefix(value: float, unit: str, digits: int = 3) -> str:
    """A value with the prefix that brings it between 1 and 1,000, as in "16.4 pJ"."""
    if math.isnan(value):
        return "–"
    exponent = _exponent(value, digits)
    exponent = exponent if exponent in _PREFIXES else 0
    return f"{value / 10.0**exponent:.{digits}g} {_PREFIXES[exponent]}{unit}"


def _exponent(value: float, digits: int) -> int:
    """That of its prefix. The value is rounded first, so that 999.9 pJ becomes 1 nJ."""
    return 3 * (int(f"{value:.{digits - 1}e}".partition("e")[2] or 0) // 3)


def time_unit(seconds: float) -> tuple[str, float]:
    """The largest unit of which that time holds two, and the seconds in it."""
    units = {"years": YEAR, "days": 86_400.0, "hours": 3600.0}
    return next((unit for unit in units.items() if seconds >= 2 * unit[1]), ("s", 1.0))


def quantity(values: Sequence[float], unit: str) -> str:
    """A mean and any interval in a unit that suits them, as in "1.2 [1.1, 1.3] mJ"."""
    size = 1.0
    if unit == "s" and values[0] >= 1:
        unit, size = time_unit(values[0])
    elif unit in ("s", "W", "J") and 0 < values[0] < math.inf:
        exponent = min(max(_exponent(values[0], 3), -18), 9)
        unit, size = _PREFIXES[exponent] + unit, 10.0**exponent
    text = with_interval([value / size for value in (*values, math.nan, math.nan)[:3]])
    return text if text == "–" else f"{text} {unit}".strip()


def number(value: float) -> str:
    """Three significant digits, but a whole number with commas from a thousand to ten million."""
    if math.isnan(value):
        return "–"
    return format(value, ",.0f" if 999.5 <= abs(value) < 1e7 else ".3g")


def with_interval(values: Sequence[float], style: str = "") -> str:
    """A mean and its interval, as in "16.4 [16.1, 16.8]", unless the ends are unknown or equal."""
    if math.isnan(values[0]):
        return "–"
    mean, low, high = (format(value, style) if style else number(value) for value in values)
    return mean if low == high or math.isnan(values[1]) else f"{mean} [{low}, {high}]"


def swept_value(value: Any, unit: str, in_dbm: bool) -> str:
    """A swept key's value. A power carries its unit, since that differs from value to value."""
    if isinstance(value, bool) or not isinstance(value, int | float):
        return str(value)
    if in_dbm:
        return f"{dbm(value):.4g} dBm"
    if unit in ("W", "J"):
        return with_prefix(value, unit, digits=4)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
