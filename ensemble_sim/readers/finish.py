"""The last step for every format: drop what is empty or has no place, and make the `Field`."""

import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import MAX_NODES, grid_positions
from ensemble_sim.model.field import Field
from ensemble_sim.readers.headings import role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import Recording


def finish(recording: Recording, keys: ReadKeys) -> Field:
    """`recording` has been arranged, so its values are snapshots × nodes."""
    values, names, notes = recording.values, recording.names, recording.notes
    shape = _shape(recording, keys)
    cells = np.arange(values.shape[1]) if recording.cells is None else recording.cells
    places = recording.places or Places(meters=grid_positions(shape or (1,))[cells])
    located = places.located
    if not shape and 0 not in keys.genuine and (unfixed := places.lack_a_fix).any():
        located &= ~unfixed
        notes.append(
            "longitude 0, latitude 0 is far from the other stations, and is taken for a "
            "missing GPS fix; if a station is there, set genuine = 0"
        )
    snapshots, nodes, dropped = _worth_keeping(values, located, shape, keys)
    unplaced = np.flatnonzero(~located)
    if names and (lost := [names[n] for n in unplaced if not np.isnan(values[:, n]).all()]):
        notes.append(f"no position for {', '.join(lost[:8])}{', …' * (len(lost) > 8)}")
    if len(nodes) < values.shape[1]:
        values, places = values.take(nodes, axis=1), places.take(nodes)
    times = recording.times
    if len(snapshots) < len(values):
        # Rows with no times are numbered, so that the time that passed in a gap is not lost.
        times = snapshots if times is None else times[snapshots]
        values = values[snapshots]

    # Ocean models number longitudes on past the seam, as in 20° to 380°.
    places.check(lambda row: f"node {nodes[row] + 1}", turns=2)
    meters, mapped = places.mapped()
    return Field(
        values,
        meters,
        shape=shape,
        cells=cells[nodes] if shape and len(nodes) < math.prod(shape) else None,
        to_scale=recording.places is not None,
        times=times,
        time_unit=keys.time_unit or recording.time_unit,
        names=tuple(names[node] for node in nodes) if names else None,
        longitude=None if mapped is None else mapped[:, 0],
        latitude=None if mapped is None else mapped[:, 1],
        variable=recording.variable,
        units=keys.units or recording.units,
        dropped=dropped,
        notes=tuple(dict.fromkeys((*notes, *places.notes))),
        rows_may_be_snapshots=recording.rows_may_be_snapshots,
    )


def _shape(recording: Recording, keys: ReadKeys) -> tuple[int, ...] | None:
    nodes = recording.values.shape[1]
    if keys.shape and recording.cells is None and math.prod(keys.shape) != nodes:
        raise InputError(f"has {nodes:,} nodes, which shape = {list(keys.shape)} does not hold")
    shape = recording.shape or keys.shape
    if keys.shape not in (None, shape):
        raise InputError(f"has a grid of its own, {shape}; remove shape = {list(keys.shape or ())}")
    has_degrees = recording.places and recording.places.degrees is not None
    roles = set(map(role_of, keys.position_columns))
    if ("longitude" in roles and not has_degrees) or ("x" in roles and not recording.places):
        mend = 'name its variables, as in position_columns = { longitude = "x", latitude = "y" }'
        raise InputError(f"has no table of positions for position_columns to head; {mend}")
    if shape is None and recording.places is None and nodes > 1:
        raise InputError(
            'does not say where its stations are; name a table of them with positions = "at.csv", '
            "name its own columns of coordinates with position_columns or, if the stations form a "
            "grid, set shape = [rows, columns]"
        )
    return shape


def _worth_keeping(
    values: Array, located: Array, shape: tuple[int, ...] | None, keys: ReadKeys
) -> tuple[Array, Array, dict[str, int]]:
    """The indices of snapshots and of nodes, and a count for each reason to drop one."""
    present = ~np.isnan(values)
    readings = present.sum(axis=0, dtype=np.int32)
    kept = located & (readings > 0)
    if not kept.any():
        raise InputError("holds no readings" + (" with a position" if readings.any() else ""))
    recorded = np.count_nonzero((present & kept).any(axis=1))
    gappy = kept & (recorded - readings > keys.max_gaps * recorded + 1e-9)
    kept &= ~gappy
    if not kept.any():
        fewest = 1 - readings[gappy].max() / recorded
        raise InputError(f"has no node with gaps under {fewest:.3g} of the time; raise max_gaps")
    if np.count_nonzero(kept) > MAX_NODES:
        raise InputError(f"has more nodes than the limit of {MAX_NODES:,}")
    filled = (present & kept).any(axis=1)

    noun = "cells" if shape else "stations"
    reasons = {
        f"{noun} with no data": readings == 0,
        f"{noun} with no position": ~located & (readings > 0),
        f"{noun} with too many gaps": gappy,
        "snapshots with no data": ~filled,
    }
    dropped = {reason: int(which.sum()) for reason, which in reasons.items() if which.any()}
    return np.flatnonzero(filled), np.flatnonzero(kept), dropped
