"""Moving readings to their snapshot and node, and settling duplicates."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.fills import blank_fill_values
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Recording, check_size

_SPARSEST = 50  # cells of the snapshots × nodes array for each reading, once that array is large
_LARGE = 2**22


def put_in_time_order(recording: Recording, times: Array, keys: ReadKeys) -> None:
    """`times` has one entry for each snapshot."""
    if len(times) != len(recording.values):
        raise InputError(f"has {len(times):,} times for {len(recording.values):,} snapshots")
    if pd.isna(times).any():
        raise InputError(f"has no time for snapshot {pd.isna(times).argmax() + 1}")
    recording.times, rows = np.unique(times, return_inverse=True)
    columns = np.arange(recording.values.shape[1])
    arrange(recording, rows[:, None], columns, keys, lambda row: f"snapshot {row + 1}")


def arrange(
    recording: Recording, rows: Array, columns: Array, keys: ReadKeys, where: Callable[[int], str]
) -> None:
    """`rows` and `columns` broadcast to the shape of the values, and give each its new place.
    `where` words a row of the values for a message."""
    values = recording.values
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    if shape == values.shape and rows.shape == (shape[0], 1) and columns.shape == shape[1:]:
        # Nothing is repeated, so whole rows and columns move.
        for axis, places in enumerate((rows[:, 0], columns)):
            if (np.diff(places) < 0).any():
                recording.values = recording.values[(slice(None),) * axis + (np.argsort(places),)]
        return
    if shape[0] * shape[1] > max(_LARGE, _SPARSEST * values.size):
        raise InputError(
            f"has {shape[0]:,} different times for {values.size:,} readings, so its stations "
            'hardly ever read together; set interval = 3600, say, and duplicates = "mean"'
        )
    check_size(shape)
    cells = (rows * shape[1] + columns).ravel()
    recording.values = np.full(shape, np.nan)
    taken = np.zeros(recording.values.size, bool)
    taken[cells] = True
    if np.count_nonzero(taken) == len(cells):
        recording.values.ravel()[cells] = values.ravel()
    else:
        recording.notes += blank_fill_values(values, keys)  # a fill value must not enter a mean
        _merge(recording, values, cells, keys, where)


def _merge(
    recording: Recording, values: Array, cells: Array, keys: ReadKeys, where: Callable[[int], str]
) -> None:
    present = np.flatnonzero(~np.isnan(values))
    cells, readings = cells[present], values.ravel()[present]
    merged = pd.Series(readings).groupby(cells).agg(keys.duplicates or "first")
    arranged = recording.values.ravel()
    arranged[merged.index] = merged
    if keys.duplicates is None and (differs := arranged[cells] != readings).any():
        second = int(differs.argmax())
        first = int(np.argmax(cells == cells[second]))
        node = cells[second] % recording.values.shape[1]
        station = f'"{recording.names[node]}"' if recording.names else "one node"
        places = dict.fromkeys(
            where(present[index] // values.shape[1]) for index in (first, second)
        )
        raise InputError(
            f"has duplicate readings of {station} at one time, {readings[first]:g} and "
            f'{readings[second]:g} ({" and ".join(places)}); set duplicates = "mean", "first" or '
            '"last", or, if a column tells them apart, name it in time or select'
        )
    if repeats := len(cells) - len(merged):
        recording.notes.append(f"duplicate readings: {repeats:,} merged")
