"""An xarray dataset as a recording: grids of any kind, meshes, and station time series."""

import contextlib
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.coordinates import named_roles, places_of
from ensemble_sim.readers.geography import axis_order
from ensemble_sim.readers.headings import CALENDAR_PARTS, COORDINATES, role_of
from ensemble_sim.readers.keys import ReadKeys, choose_variable
from ensemble_sim.readers.netcdf.axes import (
    Axes,
    Roles,
    axes_of,
    field_candidates,
    horizontal,
    look_up,
    roles_in,
    stated_system,
    unit_of,
)
from ensemble_sim.readers.netcdf.conventions import decoded_times, texts, unragged, valid_values
from ensemble_sim.readers.netcdf.selection import listed, selected
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import Recording, as_float
from ensemble_sim.readers.tables.positions import places_in
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.tabular import from_table


def from_dataset(dataset: Any, stations: Stations | None, keys: ReadKeys) -> Recording:
    """From a Dataset, or from a DataArray, which is the one variable of one."""
    if isinstance(dataset, xr.DataArray):
        name = str(dataset.name) if dataset.name not in (None, *dataset.coords) else "values"
        dataset = dataset.to_dataset(name=name)
        keys = keys.model_copy(update={"variable": keys.variable or name})
    roles = roles_in(dataset, keys)
    candidates = field_candidates(dataset.drop_vars(keys.select or (), errors="ignore"), roles)
    name = choose_variable(keys, candidates, list(map(str, dataset.variables)))
    dataset = selected(unragged(dataset, name), name, roles, keys)
    array = dataset[name]
    if not array.size:
        raise InputError(f"holds no readings in {name}")
    axes = axes_of(dataset, array, roles)
    for given, role in named_roles(keys).items():
        axes[role] = look_up(dataset, given, role)
        if not set(axes[role].dims) <= set(array.dims):
            raise InputError(f"has no dimension {given} in {name}, only {array.dims}")

    time, crs = axes.get("time"), stated_system(dataset, array) if "y" in axes else None
    located = {dim for axis in list(horizontal(axes).values())[:2] for dim in axis.dims}
    if time is not None and time.size > 1 and (time.ndim > 1 or located & set(time.dims)):
        recording = _from_observations(array, axes, crs, stations, keys)
    else:
        recording = _from_cube(array, axes, roles, crs, stations.count if stations else 0, keys)
        _add_times(recording, time, keys)
        if recording.values.shape[1] == 1 and not (stations or recording.places):
            recording.places = _place_in(dataset.attrs | array.attrs)
    recording.variable, recording.units = name, unit_of(array.rename(None))
    return recording


def _place_in(attributes: dict[Any, Any]) -> Places | None:
    """Where a lone station is, by attributes such as "latitude", or by a bounding box that is one
    point, as the ACDD conventions give it."""
    stated = {name: cell for name, cell in attributes.items() if np.isscalar(cell)}
    for axis in ("lon", "lat"):
        low, high = (stated.get(f"geospatial_{axis}_{end}") for end in ("min", "max"))
        if low is not None and low == high and role_of(axis) not in map(role_of, map(str, stated)):
            stated[axis] = low
    with contextlib.suppress(InputError):  # attributes are free text, so they may be about anything
        if (place := places_in(Table.of(pd.DataFrame([stated]), ReadKeys()))) and place.located[0]:
            place.check(str)
            return place
    return None


def _split_dimensions(
    array: xr.DataArray, axes: Axes, roles: Roles, stations: int
) -> tuple[list[Hashable], list[Hashable]]:
    """The dimension of the snapshots, if there is one, and those of the nodes, rows first."""
    time, pair = axes.get("time"), list(horizontal(axes).values())
    roles = {dim: roles[dim] for dim in array.dims if array.sizes[dim] > 1}
    timed = [dim for dim in roles if time is not None and dim in time.dims]
    timed = timed or [dim for dim in roles if roles[dim] in ("time", *CALENDAR_PARTS)][:1]
    others = [dim for dim in roles if dim not in timed]
    if pair:
        # A grid may be a single cell wide, but one cell alone is a station.
        is_grid = pair[0].dims != pair[1].dims and pair[0].size * pair[1].size > 1
        located = dict.fromkeys((*pair[1].dims, *pair[0].dims))
        spatial = [dim for dim in located if dim in others or is_grid]
    else:
        spatial = [dim for dim in others if roles[dim] != "level"][-2:]
        listing = [d for d in spatial if roles[d] == "station" or array.sizes[d] == stations]
        spatial = listing[-1:] or spatial
    spatial.sort(key=lambda dim: roles.get(dim) in ("x", "longitude"))
    if len(spatial) > 2:
        raise InputError(f"has positions that vary along {spatial}; keep two with select")

    for dim in (dim for dim in others if dim not in spatial):
        if timed or roles[dim] == "level":
            levels = array[dim]
            mend = "" if timed else f', or read them as snapshots with time = "{dim}"'
            raise InputError(
                f'has {levels.size} levels of "{dim}" in {array.name} ({listed(levels)}); '
                f"choose one with select = {{ {dim} = {listed(levels, 1)} }}{mend}"
            )
        timed = [dim]
    return timed, spatial


def _from_cube(
    array: xr.DataArray, axes: Axes, roles: Roles, crs: Any, stations: int, keys: ReadKeys
) -> Recording:
    """From a variable whose dimensions each run over either snapshots or nodes.

    `stations` is the number of rows in `positions`, or 0 if the file must place its own nodes.
    """
    timed, spatial = _split_dimensions(array, axes, roles, stations)
    shape, placing = tuple(array.sizes[dim] for dim in spatial), horizontal(axes)
    pair, order = dict(list(placing.items())[:2]), {}
    if len(shape) == 2 and all(axis.ndim == 1 for axis in pair.values()):
        for role, axis in pair.items():
            order[axis.dims[0]] = axis_order(as_float(axis.values), "longitude" in role)

    def spread(other: xr.DataArray, dims: list[Hashable]) -> Array:
        """The values of `other` over `dims`, with a grid's own axes ascending."""
        variable = other.variable.compute().isel(order, missing_dims="ignore")
        unused = [dim for dim in variable.dims if dim not in dims]
        return variable.squeeze(unused).set_dims({dim: array.sizes[dim] for dim in dims}).values

    values = valid_values(spread(array, [*timed, *spatial]), array).reshape(-1, math.prod(shape))
    recording = Recording(values, shape=shape if len(shape) == 2 else None)
    labels = array.coords.get(spatial[0]) if len(shape) == 1 and not placing else None
    names = axes.get("station", labels)
    if len(shape) < 2 and names is not None and names.squeeze().dims == tuple(spatial):
        recording.names = texts(np.ravel(names))
    if stations:
        return recording
    if not placing and "x" in axes and axes["x"].dims == tuple(spatial):
        placing, steps, recording.names = {"x": axes["x"]}, np.diff(axes["x"].values), None
        recording.shape = shape if np.allclose(steps, steps[:1], rtol=1e-3) else None
    elif not placing and len(shape) == 1 and roles[spatial[0]] in ("x", "y"):
        recording.shape = shape
    if placing:
        coordinates = {
            role.removeprefix("rotated "): (as_float(spread(axis, spatial)).ravel(), unit_of(axis))
            for role, axis in placing.items()
        }
        recording.places = places_of(coordinates, keys, crs)
        recording.places.rotated = "rotated latitude" in placing
    return recording


def _add_times(recording: Recording, time: xr.DataArray | None, keys: ReadKeys) -> None:
    if time is None or time.size != len(recording.values):
        return
    if time.size > 1 and (time.values == time.values[0]).all():
        raise InputError(f"has one time for all its snapshots, so {time.name} seems unset")
    if time.size > 1 or time.notnull().all():
        recording.times = decoded_times(time.values.ravel(), time, keys)
        recording.time_unit = "s" if time.dtype.kind == "m" else unit_of(time)


def _from_observations(
    array: xr.DataArray, axes: Axes, crs: Any, stations: Stations | None, keys: ReadKeys
) -> Recording:
    """Where each reading has its own time and place, the readings make a long table."""
    values = valid_values(array.values, array).ravel()
    present = ~np.isnan(values)
    columns = {"value": values[present]}
    for role in ("time", "station", *horizontal(axes)):
        if (axis := axes.get(role)) is None or "rotated" in role or not present.any():
            continue
        cells = axis.variable.set_dims(array.sizes).values.ravel()[present]
        if role == "time":
            # The table gets only an index into the times, which may be on a model's calendar.
            cells, coded = pd.factorize(cells, use_na_sentinel=False)
            times = decoded_times(coded, axis, keys)
        heading = f"{role} ({unit_of(axis)})" if role in COORDINATES else role
        columns[heading] = np.array(texts(cells)) if cells.dtype.kind in "SO" else cells
    table = Table.of(pd.DataFrame(columns), ReadKeys(variable="value", time=("time",)))
    table.crs = crs
    recording = from_table(table, stations)
    recording.times = times[recording.times]
    return recording
