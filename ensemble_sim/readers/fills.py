"""Numbers that stand for no reading: those the user named, and those that look the part."""

import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.keys import ReadKeys

_NINES = [(10**digits - 1) / 10**places for places in range(4) for digits in range(2 + places, 11)]
_INTEGER_ENDS = [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1]
_SUSPECTS = np.array([*_NINES, *np.negative(_NINES), -8888, -7777, -6999, *_INTEGER_ENDS])
_HUGE = 9e19  # 1e20, NetCDF's 9.97e36 and GRIB's 3.4e38 are all in use
_SURELY_FILL = -999.0  # and below: when far from all other values, never a reading


def same(values: Array, number: float) -> Array:
    """Equality that survives a stay in float32."""
    with np.errstate(over="ignore"):
        return (values == number) | (values == float(np.float32(number)))


def is_fill_coordinate(values: Array) -> Array:
    return np.isin(values, _SUSPECTS[_SUSPECTS <= _SURELY_FILL], kind="sort") | (
        np.abs(values) > _HUGE
    )


def blank_fill_values(values: Array, keys: ReadKeys) -> list[str]:
    """Overwrite them with NaN, and return a note for each that the user had not named."""
    for number in missing_numbers(keys):
        values[same(values, number)] = np.nan
    ends = _ends(values)
    if np.isinf(ends).any():
        snapshot, node = np.argwhere(np.isinf(values))[0] + 1
        raise InputError(
            f"has an infinite value (snapshot {snapshot}, node {node}); "
            'if that means no reading, set missing = "inf"'
        )
    if not any(_is_suspect(end, keys) for end in ends):
        return []

    # Peel suspects off both ends, then judge each by its distance from what is left.
    rest, suspects = values, []
    while found := {end for end in ends if _is_suspect(end, keys)}:
        suspects += sorted(found)
        rest = rest[(rest != min(found)) & (rest != max(found))]
        if np.isnan(ends := _ends(rest)).all() or len(suspects) > 20:
            break
    notes = []
    for suspect in suspects:
        if not _stands_apart(suspect, *ends):
            continue
        if _SURELY_FILL < suspect < _HUGE or len(suspects) > 20:
            raise InputError(
                f"holds {suspect:.7g}, far from its other values ({ends[0]:.6g} to {ends[1]:.6g}); "
                f"set missing = {suspect:.7g} if it is a fill value, or genuine = {suspect:.7g}"
            )
        values[values == suspect] = np.nan
        notes.append(f"{suspect:.7g} is taken for a fill value, and read as a gap")
    return notes


def missing_numbers(keys: ReadKeys) -> list[float]:
    numbers = []
    for mark in keys.missing:
        try:
            numbers.append(float(mark))
        except ValueError:
            continue  # a word, which the table reader deals with
    return numbers + [-number for number in numbers if np.isinf(number)]


def _ends(values: Array) -> Array:
    return np.array([end.reduce(values, axis=None, initial=np.nan) for end in (np.fmin, np.fmax)])


def _is_suspect(value: float, keys: ReadKeys) -> bool:
    if any(math.isclose(value, genuine, rel_tol=1e-6) for genuine in keys.genuine):
        return False
    return bool(abs(value) > _HUGE or np.abs(_SUSPECTS - value).min() <= 1e-7 * abs(value))


def _stands_apart(suspect: float, low: float, high: float) -> bool:
    if np.isnan(low):
        return not -100 < suspect < 1000  # nothing to compare with
    if suspect > 0:
        return suspect - high > high - low
    return low >= 0 or low - suspect > 0.25 * (high - low)
