"""Moving each reading to its snapshot and node: rounding times, and settling duplicates."""

import datetime

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import seconds_in
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Recording, check_size

# Seconds from 1970 to 1990 and to 2100. Counts in finer units are a thousand times larger at each
# step, so the ranges of two units never overlap.
_UNIX_TIMES = (6.3e8, 4.1e9)

# On a shared clock, a station that read in one snapshot usually reads in the next, and a snapshot
# holds several readings. Raising either bound catches more files with separate clocks, but also
# questions more files that only lose many packets. These allow three readings in four to be lost.
_LEAST_SHARE_IN_NEXT_SNAPSHOT = 0.25
_FEWEST_READINGS_A_SNAPSHOT = 1.25


def arrange(recording: Recording, keys: ReadKeys) -> None:
    """Make the values snapshots × nodes, with the snapshots in time order."""
    values, (rows, columns) = recording.values, recording.indices
    # Only a Field that is read again has times as text, and they are in order already.
    if recording.times is not None and recording.times.dtype.kind != "U":
        times, ranks = np.unique(_rounded(recording.times, recording, keys), return_inverse=True)
        # A model's calendar has dates that NumPy lacks, such as 30 February, so they become text.
        is_model_calendar = times.dtype.kind == "O"
        recording.times = np.array([t.isoformat() for t in times]) if is_model_calendar else times
        rows = ranks[rows]
    shape = (int(rows.max()) + 1, int(columns.max()) + 1)
    if recording.times is not None and recording.shape is None:
        _check_shared_clock(recording, rows, columns, keys)
    check_size(shape)
    if shape == values.shape and rows.shape == (shape[0], 1) and columns.shape == shape[1:]:
        # Nothing is repeated, so whole rows and columns move, and a sorted array is not copied.
        for axis, order in enumerate((rows[:, 0], columns)):
            if (np.diff(order) < 0).any():
                recording.values = recording.values.take(np.argsort(order), axis)
    else:
        _scatter(recording, (rows * shape[1] + columns).ravel(), shape, keys)
    recording.snapshot_of = recording.node_of = None


def _rounded(times: Array, recording: Recording, keys: ReadKeys) -> Array:
    """The times rounded down to `interval`, which is in seconds whatever their own unit."""
    if keys.interval and times.dtype.kind == "O":
        origin = times[0].replace(year=2000, month=1, day=1, hour=0, minute=0, second=0)
        return times - (times - origin) % datetime.timedelta(seconds=keys.interval)
    if times.dtype.kind == "M":
        if keys.interval:
            times = pd.DatetimeIndex(times).floor(pd.Timedelta(seconds=keys.interval)).to_numpy()
        seconds = times.astype("datetime64[s]")
        return seconds if (seconds == times).all() else times
    if not keys.interval:
        return times
    unit = seconds_in(keys.time_unit or recording.time_unit) or _unix_unit(times, recording)
    # A spreadsheet's fraction of a day can fall a few microseconds short of the hour it means.
    slack = min(1e-4 / keys.interval, 1e-6)
    return np.floor(times * unit / keys.interval + slack) * keys.interval / unit


def _unix_unit(times: Array, recording: Recording) -> float:
    for name in ("s", "ms", "us", "ns"):
        unit = seconds_in(name)
        if _UNIX_TIMES[0] < times.min() * unit and times.max() * unit < _UNIX_TIMES[1]:
            recording.notes.append(f"the times are taken for {name} since 1970")
            return unit
    raise InputError(
        f"has times such as {times[0]:.15g}, whose unit is needed since interval is in seconds; "
        'set time_unit = "s", "ms", "min", "h" or, for a spreadsheet\'s dates, "d"'
    )


def _check_shared_clock(recording: Recording, rows: Array, columns: Array, keys: ReadKeys) -> None:
    """Stations that stamp their own times fall into separate snapshots, which are mostly gaps."""
    present = ~np.isnan(recording.values)
    snapshots, nodes = (np.broadcast_to(index, present.shape)[present] for index in (rows, columns))
    if not present.any() or nodes.min() == nodes.max():
        return
    # Count only the times at which something was read.
    is_used = np.bincount(snapshots) > 0
    count = np.count_nonzero(is_used)
    cells = np.sort(nodes * count + (np.cumsum(is_used) - 1)[snapshots])
    cells = cells[np.diff(cells, prepend=-1) > 0]
    steps = np.diff(cells)[np.diff(cells // count) == 0]
    if len(cells) >= _FEWEST_READINGS_A_SNAPSHOT * count and (
        np.count_nonzero(steps == 1) >= _LEAST_SHARE_IN_NEXT_SNAPSHOT * len(steps)
    ):
        return
    if keys.interval:
        recording.notes.append("the stations seldom read together; a longer interval would help")
        return
    raise InputError(
        f"has {count:,} different times for {len(cells):,} readings, so its stations seem to keep "
        "their own clocks; set interval to the seconds from one reading of a station to its next"
    )


def _scatter(recording: Recording, cells: Array, shape: tuple[int, int], keys: ReadKeys) -> None:
    """`cells` holds each value's flat index into an array of the new `shape`."""
    values = recording.values
    present = np.flatnonzero(~np.isnan(values))
    cells, readings = cells[present], values.ravel()[present]
    recording.values = np.full(shape, np.nan)
    arranged = recording.values.ravel()
    arranged[cells] = readings
    if not (repeats := len(cells) - np.count_nonzero(~np.isnan(arranged))):
        return
    merged = pd.Series(readings).groupby(cells).agg(keys.duplicates or "first")
    arranged[merged.index] = merged
    if keys.duplicates is None and (differs := arranged[cells] != readings).any():
        second = int(differs.argmax())
        first = int(np.argmax(cells == cells[second]))
        node = cells[second] % shape[1]
        station = f'"{recording.names[node]}"' if recording.names else "one node"
        rows = dict.fromkeys(present[[first, second]] // values.shape[1])
        mend = 'set duplicates = "mean", "first" or "last", or, if a column tells them apart, name'
        if recording.times is None:
            mend = "no times were found, so name the column that tells them apart: put"
        raise InputError(
            f"has duplicate readings of {station} at one time, {readings[first]:g} and "
            f"{readings[second]:g} ({' and '.join(map(recording.where, rows))}); {mend} it in "
            "time, station or select"
        )
    recording.notes.append(f"duplicate readings: {repeats:,} merged")
