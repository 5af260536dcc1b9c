"""Which axes of an array are snapshots and nodes, and which named arrays go with the values."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.geography import axis_order
from ensemble_sim.readers.headings import plain, role_of
from ensemble_sim.readers.keys import ReadKeys, choose_variable
from ensemble_sim.readers.recording import Places, Recording, as_float, check_size, in_meters

IMAGE_NOTE = "read as one snapshot on a grid; if its rows are snapshots, give positions or shape"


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
    notes = []
    if array.shape[-1] == nodes and (places or keys.shape):
        shape = keys.shape
    elif array.ndim == 2 and len(array) == nodes and places:
        array, shape = array.T, keys.shape
        notes.append("there is a row for each position, so the columns are taken for snapshots")
    elif math.prod(array.shape[-2:]) == nodes and keys.shape in (None, array.shape[-2:]):
        shape = array.shape[-2:]
    else:
        given = "positions" if places else f"shape = {list(keys.shape or ())}"
        raise InputError(f"has the shape {array.shape}, but {given} has {nodes:,} nodes")
    recording = Recording(as_float(array).reshape(-1, nodes), places, shape, notes=notes)
    if array.ndim == 2 and not (places or keys.shape):
        # max_gaps has no meaning for an image, and would be lost in reading it again as rows.
        recording.rows_may_be_snapshots = keys.max_gaps == 1
        notes.append(IMAGE_NOTE)
    return recording


def from_named_arrays(
    is_numeric: Mapping[str, bool],
    load: Callable[[str], Array],
    places: Places | None,
    keys: ReadKeys,
) -> tuple[Recording, Array | None]:
    """Arrays named positions, x and y, lon and lat, times or names go with the values.

    `is_numeric` lists a file's arrays, and `load` reads one. The times are returned undecoded.
    """
    roles = {
        "positions"
        if plain(name) in ("positions", "position", "pos", "xy")
        else role_of(name): name
        for name in is_numeric
        if name != keys.variable
    }
    roles.pop("", None)
    candidates = [name for name in is_numeric if is_numeric[name] and name not in roles.values()]
    if not candidates and "x" in roles and "y" not in roles:  # a matrix is often called X
        candidates = [roles.pop("x")]
    variable = choose_variable(keys, candidates, list(is_numeric))
    beside = {role: load(name) for role, name in roles.items() if name != variable}
    if places is None and "positions" in beside:
        places = in_meters(beside["positions"])
    if places:
        recording = from_array(load(variable), places, keys)
    else:
        recording = _with_coordinates(load(variable), beside, keys)
    recording.variable = variable
    if "station" in beside and beside["station"].shape == recording.values.shape[1:]:
        recording.names = [name.strip() for name in beside["station"].astype(str).tolist()]
    return recording, beside.get("time")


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
        # A square array may be an image or snapshots × stations. It is an image only if x and y are
        # in order, as the axes of a grid are.
        in_order = all((np.diff(axis) > 0).all() or (np.diff(axis) < 0).all() for axis in (x, y))
        grid = grid if in_order and "time" not in beside else ()
    if array.ndim <= 3 and len(grid) == 2 and grid in (array.shape[-2:], array.shape[:-3:-1]):
        array = array if array.shape[-2:] == grid else array.swapaxes(-1, -2)
        return _on_grid(array.reshape(-1, *grid), x, y, in_degrees)
    if x.shape != y.shape:
        raise InputError(
            f"has {axes[0]} {x.shape} and {axes[1]} {y.shape}, which do not fit values of the "
            f"shape {array.shape}"
        )
    points = np.c_[x.ravel(), y.ravel()]
    return from_array(array, Places(degrees=points) if in_degrees else Places(meters=points), keys)


def _on_grid(values: Array, x: Array, y: Array, in_degrees: bool) -> Recording:
    """From snapshots × len(y) × len(x). Rows run northward and columns eastward."""
    rows, columns = axis_order(y, False), axis_order(x, in_degrees)
    values = as_float(values[:, rows][:, :, columns])
    points = np.stack(np.meshgrid(x[columns], y[rows]), axis=-1).reshape(-1, 2)
    places = Places(degrees=points) if in_degrees else Places(meters=points)
    return Recording(values.reshape(len(values), -1), places, values.shape[1:])
