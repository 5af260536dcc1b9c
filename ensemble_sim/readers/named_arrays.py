"""The arrays of a .npz or MATLAB file: which holds the readings, and which go with it."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.readers.arrays.files import load_mat, load_npz
from ensemble_sim.readers.arrays.layouts import from_array
from ensemble_sim.readers.coordinates import named_roles, places_of
from ensemble_sim.readers.files import about
from ensemble_sim.readers.geography import axis_order
from ensemble_sim.readers.headings import COORDINATES, plain, role_and_unit
from ensemble_sim.readers.keys import ReadKeys, choose_variable
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import Recording, as_float
from ensemble_sim.readers.tables.positions import stations_at
from ensemble_sim.readers.tables.times import read_times

Beside = Mapping[str, tuple[Array, str]]  # by role, an array and the unit in its name
_POSITIONS = ("positions", "position", "pos", "xy", "coords", "coordinates")


def from_named_arrays(path: Path, found: str, places: Places | None, keys: ReadKeys) -> Recording:
    """Arrays named positions, x and y, lon and lat, times or names go with the values."""
    load, wanted = load_npz if found == ".npz" else load_mat, plain(str(keys.variable or ""))
    arrays = load(path, lambda name: plain(name).endswith(wanted) or bool(_role(name, keys)[0]))
    loaded = {name: array for name, array in arrays.items() if array is not None}
    numeric = [name for name in loaded if loaded[name].dtype.kind in "biufc"]
    # A matrix that is called X holds the readings if no other does.
    candidates = [n for n in numeric if not _role(n, keys)[0]] or [n for n in numeric if n in "xX"]
    candidates = [name for name in candidates if "." not in name] or candidates
    variable = choose_variable(keys, candidates, list(arrays))
    # Structs count only if the readings are in one, and then that one has the last word.
    struct = variable.rpartition(".")[0]
    others = [name for name in loaded if name != variable and (struct or "." not in name)]
    others.sort(key=lambda name: name.startswith(f"{struct}."))
    beside = {_role(name, keys)[0]: (loaded[name], _role(name, keys)[1]) for name in others}
    present = {plain(part) for name in others for part in (name, name.rpartition(".")[2])}
    for given, role in named_roles(keys).items():
        if plain(given) not in present and not (role in COORDINATES and "positions" in beside):
            raise InputError(f'has no array "{given}" for the {role}; {suggest(given, arrays)}')
    if places is None and "positions" in beside:
        with about(f"{path.name}: its array of positions"):
            places = stations_at(beside["positions"][0], keys).places
    if places or not beside.keys() & {"x", "longitude"}:
        recording = from_array(loaded[variable], places, keys)
    else:
        recording = _with_coordinates(loaded[variable], beside, keys)
    recording.variable = variable
    if "station" in beside and (names := beside["station"][0]).shape == recording.values.shape[1:]:
        recording.names = [name.strip() for name in names.astype(str).tolist()]
    if "time" in beside:
        if (times := beside["time"][0]).size != len(recording.values):
            raise InputError(f"has {times.size:,} times for {len(recording.values):,} snapshots")
        recording.times = read_times(times.ravel(), keys)
        recording.time_unit = "s" if times.dtype.kind == "m" else beside["time"][1]
    return recording


def _role(name: str, keys: ReadKeys) -> tuple[str, str]:
    leaf = name.rpartition(".")[2]
    role, unit = ("positions", "") if plain(leaf) in _POSITIONS else role_and_unit(leaf)
    named = {plain(given): role for given, role in named_roles(keys).items()}
    return named.get(plain(name)) or named.get(plain(leaf), role), unit


def _with_coordinates(array: Array, beside: Beside, keys: ReadKeys) -> Recording:
    in_degrees = "longitude" in beside and "latitude" in beside
    roles = ["longitude", "latitude"] if in_degrees else [role for role in "xy" if role in beside]
    axes = [as_float(beside[role][0]) for role in roles]

    def places(axes: list[Array]) -> Places | None:
        found = {role: (a.ravel(), beside[role][1]) for role, a in zip(roles, axes, strict=True)}
        return places_of(found, keys) if "x" in roles or in_degrees else None

    if len(axes) < 2:
        return from_array(array, places(axes), keys)
    x, y = axes
    grid = (*y.shape, *x.shape)
    if array.ndim == 2 and x.shape == y.shape and array.shape == grid:
        # A square array may be an image or snapshots × stations. It is an image only if x and y are
        # in order, as the axes of a grid are.
        in_order = all(isinstance(axis_order(axis, False), slice) for axis in axes)
        grid = grid if in_order and "time" not in beside else ()
    if array.ndim <= 3 and len(grid) == 2 and grid in (array.shape[-2:], array.shape[:-3:-1]):
        array = array if array.shape[-2:] == grid else array.swapaxes(-1, -2)
        rows, columns = axis_order(y, False), axis_order(x, in_degrees)
        values = as_float(array[..., rows, :][..., columns]).reshape(-1, x.size * y.size)
        return Recording(values, places(list(np.meshgrid(x[columns], y[rows]))), grid)
    if x.shape != y.shape:
        raise InputError(
            f"has {roles[0]} {x.shape} and {roles[1]} {y.shape}, which do not fit values of the "
            f"shape {array.shape}"
        )
    return from_array(array, places(axes), keys)
