"""An xarray dataset as a recording: grids of any kind, meshes, and station time series."""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.fills import is_fill_coordinate
from ensemble_sim.readers.geography import axis_order
from ensemble_sim.readers.headings import CALENDAR_PARTS
from ensemble_sim.readers.keys import ReadKeys, choose_variable
from ensemble_sim.readers.netcdf.axes import Axes, Pair, field_candidates, in_meters, roles_in
from ensemble_sim.readers.netcdf.conventions import decoded_times, texts, unragged, valid_values
from ensemble_sim.readers.netcdf.selection import listed, look_up, selected
from ensemble_sim.readers.recording import Places, Recording, as_float
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.tabular import from_table


def from_data_array(array: xr.DataArray, stations: Stations | None, keys: ReadKeys) -> Recording:
    name = str(array.name) if array.name and array.name not in array.coords else "values"
    named = keys.model_copy(update={"variable": name})
    return from_dataset(array.to_dataset(name=name), stations, named)


def from_dataset(dataset: xr.Dataset, stations: Stations | None, keys: ReadKeys) -> Recording:
    roles = roles_in(dataset)
    candidates = [
        name for name in field_candidates(dataset, roles) if name not in (keys.select or {})
    ]
    name = choose_variable(keys, candidates, list(map(str, dataset.variables)))
    dataset = selected(unragged(dataset, name), name, roles, keys)
    array = dataset[name]
    if not array.size:
        raise InputError(f"holds no readings in {name}")
    axes = Axes.of(dataset, array, roles)
    if keys.time:
        axes.found["time"] = look_up(dataset, str(keys.time[0]), "time")
        if not set(axes.found["time"].dims) <= set(array.dims):
            raise InputError(f"has no dimension {keys.time[0]} in {name}, only {array.dims}")

    time = axes.get("time")
    located = {dim for axis in axes.horizontal or () for dim in axis.dims}
    if time is not None and time.size > 1 and (time.ndim > 1 or located & set(time.dims)):
        recording = _from_observations(array, axes, stations, keys)
    else:
        dimensions = _split_dimensions(dataset, array, axes, stations)
        recording = _Cube(array, axes, *dimensions).read(stations, keys)
    units = str(array.attrs.get("units", ""))
    recording.variable, recording.units = name, "" if units == "1" else units
    return recording


def _split_dimensions(
    dataset: xr.Dataset, array: xr.DataArray, axes: Axes, stations: Stations | None
) -> tuple[list[Hashable], list[Hashable]]:
    """The dimension of the snapshots, if there is one, and those of the nodes, rows first."""
    time, pair = axes.get("time"), axes.horizontal
    roles = {dim: axes.roles[dim] for dim in array.dims if array.sizes[dim] > 1}
    timed = [dim for dim in roles if time is not None and dim in time.dims]
    timed = timed or [dim for dim in roles if roles[dim] in ("time", *CALENDAR_PARTS)][:1]
    others = [dim for dim in roles if dim not in timed]
    if pair:
        is_grid = pair[0].dims != pair[1].dims  # even one that is a single cell wide
        located = dict.fromkeys((*pair[1].dims, *pair[0].dims))
        spatial = [dim for dim in located if dim in others or is_grid]
    else:
        spatial = [dim for dim in others if roles[dim] != "level"][-2:]
        count = stations.count if stations else None
        listing = [dim for dim in spatial if roles[dim] == "station" or array.sizes[dim] == count]
        spatial = listing[-1:] or spatial
    spatial.sort(key=lambda dim: roles.get(dim) in ("x", "longitude"))
    if len(spatial) > 2:
        raise InputError(f"has positions that vary along {spatial}; keep two with select")

    for dim in (dim for dim in others if dim not in spatial):
        if timed or roles[dim] == "level":
            levels = dataset[dim]
            mend = "" if timed else f', or read them as snapshots with time = "{dim}"'
            raise InputError(
                f'has {levels.size} levels of "{dim}" in {array.name} ({listed(levels)}); '
                f"choose one with select = {{ {dim} = {listed(levels, 1)} }}{mend}"
            )
        timed = [dim]
    return timed, spatial


@dataclass
class _Cube:
    """A variable whose dimensions each run over either snapshots or nodes."""

    array: xr.DataArray
    axes: Axes
    timed: list[Hashable]
    spatial: list[Hashable]

    def read(self, stations: Stations | None, keys: ReadKeys) -> Recording:
        shape = tuple(self.array.sizes[dim] for dim in self.spatial)
        values = valid_values(self._arranged(self.array, self.timed), self.array)
        recording = Recording(values.reshape(-1, math.prod(shape)), names=self._names())
        recording.shape = shape if len(shape) == 2 else None
        line = self.axes.get("x")
        if not stations and (pair := self.axes.horizontal):
            planar, geographic = self.axes.planar, self.axes.geographic
            angles = geographic or (None if planar else pair)
            recording.places = Places(
                self._points((in_meters(planar[0]), in_meters(planar[1]))) if planar else None,
                self._points(angles) if angles else None,
                rotated=not geographic,
            )
        elif not stations and line is not None and line.dims == tuple(self.spatial):
            recording.places, recording.names = Places(in_meters(line).values[:, None]), None
            steps = np.diff(line.values)
            recording.shape = shape if np.allclose(steps, steps[:1], rtol=1e-3) else None
        elif not stations and len(shape) == 1 and self.axes.roles[self.spatial[0]] in ("x", "y"):
            recording.shape = shape

        time = self.axes.get("time")
        if time is None or time.size != len(recording.values):
            return recording
        if time.size > 1 and (time.values == time.values[0]).all():
            raise InputError(f"has one time for all its snapshots, so {time.name} seems unset")
        if time.size > 1 or time.notnull().all():
            recording.times = decoded_times(time.values.ravel(), time, keys)
            recording.time_unit = (
                "s" if time.dtype.kind == "m" else str(time.attrs.get("units", ""))
            )
        return recording

    @cached_property
    def _order(self) -> dict[Hashable, Array | slice]:
        """For a grid's own axes, the index that makes each ascend."""
        pair = self.axes.horizontal
        if not pair or len(self.spatial) != 2 or any(axis.ndim != 1 for axis in pair):
            return {}
        return {
            axis.dims[0]: axis_order(
                as_float(axis.values), "longitude" in self.axes.roles[axis.name]
            )
            for axis in pair
        }

    def _arranged(self, other: xr.DataArray, leading: list[Hashable]) -> Array:
        """The values of `other`, spread over the `leading` dimensions and then the nodes'."""
        variable = other.variable.compute().isel(self._order, missing_dims="ignore")
        sizes = {dim: self.array.sizes[dim] for dim in (*leading, *self.spatial)}
        unused = [dim for dim in variable.dims if dim not in sizes]
        return variable.squeeze(unused).set_dims(sizes).values

    def _points(self, pair: Pair) -> Array:
        points = np.stack([as_float(self._arranged(axis, [])).ravel() for axis in pair], axis=1)
        return np.where(is_fill_coordinate(points), np.nan, points)

    def _names(self) -> list[str] | None:
        if len(self.spatial) > 1:
            return None
        names = self.axes.get("station")
        if names is None and self.spatial and not self.axes.horizontal:
            names = self.array.coords.get(self.spatial[0])
        if names is None or names.squeeze().dims != tuple(self.spatial):
            return None
        return texts(np.ravel(names))


def _from_observations(
    array: xr.DataArray, axes: Axes, stations: Stations | None, keys: ReadKeys
) -> Recording:
    """Where each reading has its own time and place, the readings make a long table."""
    values = valid_values(array.values, array).ravel()
    present = ~np.isnan(values)
    columns = {"value": values[present]}
    for wanted in ("time", "station", *(("longitude", "latitude") if axes.geographic else "xy")):
        if (axis := axes.get(wanted)) is None or not present.any():
            continue
        axis = in_meters(axis) if wanted in ("x", "y") else axis
        cells = axis.variable.set_dims(array.sizes).values.ravel()[present]
        if wanted == "time":
            # The table gets only an index into the times, which may be on a model's calendar.
            cells, coded = pd.factorize(cells, use_na_sentinel=False)
            times = decoded_times(coded, axis, keys)
        columns[wanted] = np.array(texts(cells)) if cells.dtype.kind in "SO" else cells
    own = ReadKeys(variable="value", time=("time",))
    recording = from_table(Table.of(pd.DataFrame(columns), own), stations)
    recording.times = times[recording.times]
    return recording
