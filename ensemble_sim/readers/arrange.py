"""Moving each reading to its snapshot and node: rounding times, and settling duplicates."""

import datetime

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import seconds_in
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import IF_STATIONS, Recording, check_size

# Seconds from 1970 to 1990 and to 2100. Counts in finer units are a thousand times larger at each
# step, so the ranges of two units never overlap.
_UNIX_TIMES = (6.3e8, 4.1e9)

# On a shared clock, a station that read in one snapshot usually reads in the next, and a snapshot
# holds several readings. Raising either bound catches more files with separate clocks, but also
# questions more files that only lose many packets. These allow three readings in four to be lost.
_LEAST_SHARE_IN_NEXT_SNAPSHOT = 0.25
_FEWEST_READINGS_A_SNAPSHOT = 1.25

# Keys that presume times. `day_first` is a habit of writing, which any table may state.
_CLOCK_KEYS = ("interval", "time_unit", "time_zone", "zone_offsets", "time_format")


def arrange(recording: Recording, keys: ReadKeys) -> None:
    """Make the values snapshots × nodes, with the snapshots in time order."""
    values, (rows, columns) = recording.values, recording.indices
    given = [key for key in _CLOCK_KEYS if getattr(keys, key)]
    if given and recording.times is None:
        raise InputError(
            f"has no times for {given[0]} to apply to; name them with time, or remove {given[0]} "
            "and state the time between snapshots as radio.round_period"
        )
    are_numbers = np.asarray(recording.times).dtype.kind in "iuf"
    for key in ("time_zone", "zone_offsets") if are_numbers else ("time_unit",):
        if key in given:
            kind = "plain numbers" if are_numbers else "dates"
            raise InputError(f"has {kind} for times, to which {key} does not apply; remove {key}")
    # Only a Field that is read again has times as text, and they are in order already.
    if recording.times is not None and recording.times.dtype.kind != "U":
        times, ranks = np.unique(_rounded(recording.times, recording, keys), return_inverse=True)
        recording.times, rows = _plainest(times), ranks[rows]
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


def _plainest(times: Array) -> Array:
    """Dates are in seconds if they can be. Those of a model's calendar become text, since NumPy
    lacks some of them, such as 30 February."""
    if times.dtype.kind == "M" and (times == (seconds := times.astype("datetime64[s]"))).all():
        return seconds
    return np.array([time.isoformat() for time in times]) if times.dtype.kind == "O" else times


def _rounded(times: Array, recording: Recording, keys: ReadKeys) -> Array:
    """The times rounded down to `interval`, which is in seconds whatever their own unit."""
    if not keys.interval:
        return times
    if times.dtype.kind == "O":
        origin = times[0].replace(year=2000, month=1, day=1, hour=0, minute=0, second=0)
        return times - (times - origin) % datetime.timedelta(seconds=keys.interval)
    if times.dtype.kind == "M":
        return _rounded_dates(times, recording, pd.Timedelta(seconds=keys.interval))
    unit = seconds_in(keys.time_unit or recording.time_unit) or _unix_unit(times, recording)
    # A spreadsheet's fraction of a day can fall a few microseconds short of the hour it means.
    slack = min(1e-4 / keys.interval, 1e-6)
    return np.floor(times * unit / keys.interval + slack) * keys.interval / unit


def _rounded_dates(times: Array, recording: Recording, step: pd.Timedelta) -> Array:
    """In UTC, unless the readings clearly keep to the local clock: a reading at each local
    midnight would otherwise skip a day, or share one, when the clocks change."""
    clocks = [pd.DatetimeIndex(times)]
    if recording.offsets is not None:
        clocks.append(clocks[0] + pd.to_timedelta(np.nan_to_num(recording.offsets), "s"))
    spreads = [np.std((clock - clock.floor(step)) / step) for clock in clocks]
    if is_local := 2 * spreads[-1] < spreads[0]:
        recording.notes.append("the readings keep to the local clock, so the times are local")
    return clocks[int(is_local)].floor(step).to_numpy()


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
    is_steady = np.count_nonzero(steps == 1) >= _LEAST_SHARE_IN_NEXT_SNAPSHOT * len(steps)
    if is_steady and len(cells) >= _FEWEST_READINGS_A_SNAPSHOT * count:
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
        mend = _advice_on_duplicates(recording, cells[second] // shape[1], keys)
        raise InputError(
            f"has duplicate readings of {station} at one time, {readings[first]:g} and "
            f"{readings[second]:g} ({' and '.join(map(recording.where, rows))}); {mend}"
        )
    recording.notes.append(f"duplicate readings: {repeats:,} merged")


def _advice_on_duplicates(recording: Recording, snapshot: int, keys: ReadKeys) -> str:
    mend = "name a column that tells them apart in time, station or select"
    if recording.is_anonymous and keys.positions is None:
        mend += f"; {IF_STATIONS}"
    if recording.times is None:
        return f"no times were found, so {mend}"
    mend, time = f'set duplicates = "mean", "first" or "last", or {mend}', recording.times[snapshot]
    # Clocks change at night.
    if recording.lacks_zone and not keys.interval and pd.Timestamp(time).hour < 4:
        return f"if a change of the clocks repeated {time}, set time_zone; otherwise {mend}"
    return mend
