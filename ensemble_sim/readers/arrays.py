"""Plain arrays: from Python, or in .npy and .npz files."""

import math
from pathlib import Path

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.arrange import put_in_time_order
from ensemble_sim.readers.files import choose_variable, load_npz, npz_shapes
from ensemble_sim.readers.grids import as_float, rectilinear
from ensemble_sim.readers.headings import plain, role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Places, Recording, check_size
from ensemble_sim.readers.tables.stations import Stations, in_meters
from ensemble_sim.readers.tables.times import read_times


def from_array(array: Array, places: Places | None, keys: ReadKeys) -> Recording:
    """With positions, an axis of their length holds the nodes. Without, one axis is a line, two
    are an image, and three are snapshots of images."""
    check_size(array.shape)
    if not array.size or not 1 <= array.ndim <= 3:
        raise InputError(
            f"has the shape {array.shape}; it must be nodes, snapshots × nodes, rows × columns, "
            "or snapshots × rows × columns"
        )
    nodes = len(places.coordinates) if places else math.prod(keys.shape or array.shape[-2:])
    bare = array.ndim == 2 and not (places or keys.shape)
    if array.shape[-1] == nodes and (places or keys.shape):
        shape = keys.shape
    elif math.prod(array.shape[-2:]) == nodes and keys.shape in (None, array.shape[-2:]):
        shape = array.shape[-2:]
    elif array.ndim == 2 and len(array) == nodes and places:
        array, shape = array.T, keys.shape
    else:
        given = "positions" if places else f"shape = {list(keys.shape or ())}"
        raise InputError(f"has the shape {array.shape}, but {given} has {nodes:,} nodes")
    recording = Recording(as_float(array).reshape(-1, nodes), places, shape)
    if bare:
        # max_gaps has no meaning for an image, and would be lost in reading it again as rows.
        recording.rows_may_be_snapshots = keys.max_gaps == 1
        recording.notes.append(
            f"read as one snapshot on a grid of {len(array):,} × {array.shape[1]:,}; if its rows "
            "are snapshots, give positions or shape"
        )
    return recording


def from_npz(path: Path, stations: Stations | None, keys: ReadKeys) -> Recording:
    """Arrays named positions, x and y, lon and lat, times or names go with the values."""
    shapes = npz_shapes(path)
    roles = {
        "positions"
        if plain(name) in ("positions", "position", "pos", "xy")
        else role_of(name): name
        for name, (shape, _) in shapes.items()
        if shape and name != keys.variable
    }
    roles.pop("", None)
    candidates = [
        name
        for name, (shape, dtype) in shapes.items()
        if shape and dtype.kind in "biufcO" and name not in roles.values()
    ]
    variable = choose_variable(keys, candidates, list(shapes))
    loaded = load_npz(path, [variable, *roles.values()])
    beside = {role: loaded[name] for role, name in roles.items()}

    if stations:
        recording = from_array(loaded[variable], stations.places, keys)
    elif "positions" in beside:
        recording = from_array(loaded[variable], in_meters(beside["positions"]), keys)
    else:
        recording = _with_coordinates(loaded[variable], beside, keys)
    recording.variable = variable
    if "station" in beside and beside["station"].shape == recording.values.shape[1:]:
        recording.names = beside["station"].astype(str).tolist()
        if stations and stations.labels:
            recording.places = stations.locate(recording.names)
    if "time" in beside:
        put_in_time_order(recording, read_times(beside["time"].ravel(), keys), keys)
    return recording


def _with_coordinates(array: Array, beside: dict[str, Array], keys: ReadKeys) -> Recording:
    in_degrees = "longitude" in beside and "latitude" in beside
    axes = ("longitude", "latitude") if in_degrees else ("x", "y")
    if axes[0] not in beside:
        return from_array(array, None, keys)
    if axes[1] not in beside:
        return from_array(array, in_meters(beside["x"]), keys)
    x, y = (as_float(beside[axis]) for axis in axes)
    grid = (*y.shape, *x.shape)
    if array.ndim == 2 and x.shape == y.shape and array.shape == grid:
        # Square, so it may also be snapshots × stations; the axes of a grid would be in order.
        in_order = all((np.diff(axis) > 0).all() or (np.diff(axis) < 0).all() for axis in (x, y))
        grid = grid if in_order and "time" not in beside else ()
    if array.ndim <= 3 and len(grid) == 2 and grid in (array.shape[-2:], array.shape[:-3:-1]):
        array = array if array.shape[-2:] == grid else array.swapaxes(-1, -2)
        return rectilinear(array.reshape(-1, *grid), x, y, in_degrees)
    if x.shape != y.shape:
        raise InputError(
            f"has {axes[0]} {x.shape} and {axes[1]} {y.shape}, which do not fit values of the "
            f"shape {array.shape}"
        )
    points = np.c_[x.ravel(), y.ravel()]
    return from_array(array, Places(degrees=points) if in_degrees else Places(meters=points), keys)
