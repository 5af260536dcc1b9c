"""Numbers that are no readings: fill values, named or not, and values outside the valid range."""

import math

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.wild_readings import far_off, usual_range
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Recording

_NINES = [(10**digits - 1) / 10**places for places in range(4) for digits in range(2 + places, 11)]
_INTEGER_ENDS = [-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1]
_LOGGER_MARKS = [-8888, -7999, -7777, -6999, 6999, 7999]
_SUSPECTS = np.array([*_NINES, *np.negative(_NINES), *_LOGGER_MARKS, *_INTEGER_ENDS])
_HUGE = 9e19  # 1e20, NetCDF's 9.97e36 and GRIB's 3.4e38 are all in use
_SURELY_FILL = -999.0  # a suspect this low that is far from all other values is never a reading
_MOST_SUSPECTS = 20  # no file has this many different fill values, so beyond it the reader asks


def same(values: Array, number: float) -> Array:
    """Equality that survives a stay in float32."""
    with np.errstate(over="ignore"):
        return (values == number) | (values == float(np.float32(number)))


def is_fill_coordinate(values: Array) -> Array:
    is_fill = (values <= _SURELY_FILL) | (values > _HUGE)
    is_fill[is_fill] = np.isin(far := values[is_fill], _SUSPECTS) | (np.abs(far) > _HUGE)
    return is_fill


def mark_gaps(recording: Recording, keys: ReadKeys) -> None:
    """Overwrite what is no reading with NaN, before it can enter a mean of duplicates."""
    values = recording.values
    for number in missing_numbers(keys):
        values[same(values, number)] = np.nan
    if keys.valid_range:
        low, high = keys.valid_range
        outside = (values < low) & ~same(values, low) | (values > high) & ~same(values, high)
        values[outside] = np.nan
        if count := np.count_nonzero(outside):
            recording.notes.append(f"readings outside valid_range: {count:,} made gaps")
        return
    if (is_infinite := np.isinf(values).any(axis=1)).any():
        raise InputError(
            f"has an infinite value ({recording.where(int(is_infinite.argmax()))}); "
            'if that means no reading, set missing = "inf"'
        )
    recording.notes += _blank_fill_values(values, keys) + _remarks_on_far_values(recording)


def _remarks_on_far_values(recording: Recording) -> list[str]:
    """A failing sensor reports numbers that are no fill value, and only the user can judge them."""
    values = recording.values
    low, high = usual_range(values)
    if not (is_far := far_off(values, low, high)).any():
        return []
    farthest = max(_ends(values), key=lambda end: abs(end - (low + high) / 2))
    return [
        f"readings far from the usual {low:.4g} to {high:.4g}: {np.count_nonzero(is_far):,}, such "
        f"as {farthest:.7g} ({recording.where(int((values == farthest).any(axis=1).argmax()))}); "
        "if they are faults, valid_range = [lowest, highest] makes them gaps"
    ]


def _blank_fill_values(values: Array, keys: ReadKeys) -> list[str]:
    """Find fill values that nobody declared, and return a note for each."""
    ends = _ends(values)
    # Set aside the extremes that look like fill values, then compare each with the values left.
    rest, suspects = values, []
    while found := {end for end in ends if _is_suspect(end, keys)}:
        suspects += sorted(found)
        rest = rest[(rest != min(found)) & (rest != max(found))]
        if np.isnan(ends := _ends(rest)).all() or len(suspects) > _MOST_SUSPECTS:
            break
    notes = []
    for suspect in suspects:
        if not _stands_apart(suspect, *ends):
            continue
        if _SURELY_FILL < suspect < _HUGE or len(suspects) > _MOST_SUSPECTS:
            raise InputError(
                f"holds {suspect:.7g}, far from its other values ({ends[0]:.6g} to {ends[1]:.6g}); "
                f"set missing = {suspect:.7g} if it is a fill value, or genuine = {suspect:.7g}"
            )
        values[values == suspect] = np.nan
        notes.append(f"{suspect:.7g} is taken for a fill value, and read as a gap")
    return notes


def missing_numbers(keys: ReadKeys) -> Array:
    """A word, which the table reader deals with, gives NaN. Infinity counts with either sign."""
    numbers = pd.to_numeric(np.array(keys.missing, object), errors="coerce")
    return np.r_[numbers, -numbers[np.isinf(numbers)]]


def _ends(values: Array) -> Array:
    return np.array([end.reduce(values, axis=None, initial=np.nan) for end in (np.fmin, np.fmax)])


def _is_suspect(value: float, keys: ReadKeys) -> bool:
    is_common = abs(value) > _HUGE or np.abs(_SUSPECTS - value).min() <= 1e-7 * abs(value)
    return bool(is_common) and not any(math.isclose(value, g, rel_tol=1e-6) for g in keys.genuine)


def _stands_apart(suspect: float, low: float, high: float) -> bool:
    """Whether a suspect is too far from the other values, `low` to `high`, to be one of them."""
    if np.isnan(low):
        return not -100 < suspect < 1000  # nothing to compare with
    if suspect > 0:
        return suspect - high > high - low
    return low >= 0 or low - suspect > 0.25 * (high - low)
