"""What a reader found, and the steps that make a `Field` of it whatever the format."""

import math
from dataclasses import dataclass, field

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import MAX_NODES, grid_positions
from ensemble_sim.model.field import Field
from ensemble_sim.readers.fills import blank_fill_values
from ensemble_sim.readers.geography import project, unwrap
from ensemble_sim.readers.keys import ReadKeys

MAX_VALUES = 2**28
NO_POSITIONS = (
    'does not say where its stations are; name a table of them with positions = "stations.csv", '
    "or, if they form a grid, set shape = [rows, columns]"
)


@dataclass
class Places:
    """Where nodes are, with NaN for unknown: in meters, as longitude and latitude, or both.

    Degrees about a rotated pole give distances, but are no use on a map.
    """

    meters: Array | None = None
    degrees: Array | None = None
    rotated: bool = False

    @property
    def coordinates(self) -> Array:
        known = self.degrees if self.meters is None else self.meters
        assert known is not None
        return known

    def take(self, indices: Array) -> "Places":
        """The places at `indices`; −1 gives an unknown place."""
        meters, degrees = (
            None if rows is None else np.where(indices[:, None] < 0, np.nan, rows[indices])
            for rows in (self.meters, self.degrees)
        )
        return Places(meters, degrees, self.rotated)


@dataclass
class Recording:
    """`values` is snapshots × nodes, in float64, and may be overwritten. A grid has a node in
    every cell unless `cells` is set."""

    values: Array
    places: Places | None = None
    shape: tuple[int, ...] | None = None
    cells: Array | None = None
    times: Array | None = None
    names: list[str] | None = None
    variable: str = ""
    units: str = ""
    notes: list[str] = field(default_factory=list)
    rows_may_be_snapshots: bool = False


def check_size(shape: tuple[int, ...]) -> None:
    """Refuse an array before it is allocated."""
    if math.prod(shape) > MAX_VALUES:
        raise InputError(
            f"has {' × '.join(f'{side:,}' for side in shape)} values, past the limit of "
            f"{MAX_VALUES:,}; cut it to a smaller region or period first"
        )


def finish(recording: Recording, keys: ReadKeys) -> Field:
    """Turn fill values into gaps, drop what is empty or nowhere, and convert degrees to meters."""
    if not recording.values.size:
        raise InputError("holds no readings")
    shape = _shape(recording, keys)
    notes = recording.notes + blank_fill_values(recording.values, keys)
    cells = np.arange(recording.values.shape[1]) if recording.cells is None else recording.cells
    places = recording.places or Places(meters=grid_positions(shape or (1,))[cells])
    snapshots, nodes, dropped = _worth_keeping(recording.values, places, shape, keys)
    if recording.names:
        lost = ~np.isfinite(places.coordinates).all(axis=1) & ~np.isnan(recording.values).all(
            axis=0
        )
        if names := [recording.names[node] for node in np.flatnonzero(lost)]:
            notes.append(f"no position for {', '.join(names[:8])}{', …' * (len(names) > 8)}")
    values = recording.values
    if len(nodes) < values.shape[1]:
        values = values[:, nodes] if values.flags.f_contiguous else values.take(nodes, axis=1)
    if len(snapshots) < len(values):
        values = values[snapshots]

    places = places.take(nodes)
    degrees = places.degrees
    if degrees is not None:
        degrees[:, 0] = unwrap(degrees[:, 0])
    mapped = None if places.rotated else degrees
    return Field(
        values,
        project(places.coordinates) if places.meters is None else places.meters,
        shape=shape,
        cells=cells[nodes] if shape and len(nodes) < math.prod(shape) else None,
        to_scale=recording.places is not None,
        times=None if recording.times is None else recording.times[snapshots],
        names=tuple(recording.names[node] for node in nodes) if recording.names else None,
        longitude=None if mapped is None else mapped[:, 0],
        latitude=None if mapped is None else mapped[:, 1],
        variable=recording.variable,
        units=keys.units or recording.units,
        dropped=dropped,
        notes=tuple(notes),
        rows_may_be_snapshots=recording.rows_may_be_snapshots,
    )


def _shape(recording: Recording, keys: ReadKeys) -> tuple[int, ...] | None:
    nodes = recording.values.shape[1]
    if keys.shape and recording.cells is None and math.prod(keys.shape) != nodes:
        raise InputError(f"has {nodes:,} nodes, which shape = {list(keys.shape)} does not hold")
    shape = recording.shape or keys.shape
    if shape is None and recording.places is None and nodes > 1:
        raise InputError(NO_POSITIONS)
    return shape


def _worth_keeping(
    values: Array, places: Places, shape: tuple[int, ...] | None, keys: ReadKeys
) -> tuple[Array, Array, dict[str, int]]:
    """The indices of snapshots and of nodes, and a count for each reason to drop one."""
    present = ~np.isnan(values)
    readings = present.sum(axis=0)
    located = np.isfinite(places.coordinates).all(axis=1)
    kept = located & (readings > 0)
    if not kept.any():
        raise InputError("holds no readings" + (" with a position" if readings.any() else ""))
    recorded = np.count_nonzero(present.any(axis=1, where=kept))
    gappy = kept & (recorded - readings > keys.max_gaps * recorded + 1e-9)
    kept &= ~gappy
    if not kept.any():
        fewest = 1 - readings[gappy].max() / recorded
        raise InputError(f"has no node with gaps under {fewest:.3g} of the time; raise max_gaps")
    if np.count_nonzero(kept) > MAX_NODES:
        raise InputError(f"has more nodes than the limit of {MAX_NODES:,}")
    filled = present.any(axis=1, where=kept)

    noun = "cells" if shape else "stations"
    reasons = {
        f"{noun} with no data": readings == 0,
        f"{noun} with no position": ~located & (readings > 0),
        f"{noun} with too many gaps": gappy,
        "snapshots with no data": ~filled,
    }
    dropped = {reason: int(which.sum()) for reason, which in reasons.items() if which.any()}
    return np.flatnonzero(filled), np.flatnonzero(kept), dropped
