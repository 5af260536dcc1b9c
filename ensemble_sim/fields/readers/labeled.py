"""An xarray dataset as a recording: grids of any kind, meshes, and station time series."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
import xarray as xr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.readers.arrange import put_in_time_order
from ensemble_sim.fields.readers.axes import (
    Axes,
    field_candidates,
    in_units_of_meters,
    is_level,
    role,
)
from ensemble_sim.fields.readers.files import choose_variable
from ensemble_sim.fields.readers.fills import is_fill_coordinate
from ensemble_sim.fields.readers.grids import as_float, axis_order
from ensemble_sim.fields.readers.keys import ReadKeys
from ensemble_sim.fields.readers.recording import Places, Recording, check_size
from ensemble_sim.fields.readers.stations import Stations
from ensemble_sim.fields.readers.table import Table
from ensemble_sim.fields.readers.tabular import from_table
from ensemble_sim.fields.readers.times import in_seconds, row_times
from ensemble_sim.fields.readers.words import CALENDAR_PARTS
from ensemble_sim.model.catalog import suggest

Pair = tuple[xr.DataArray, xr.DataArray]


def from_data_array(array: xr.DataArray, stations: Stations | None, keys: ReadKeys) -> Recording:
    name = str(array.name) if array.name and array.name not in array.coords else "values"
    return from_dataset(
        array.to_dataset(name=name), stations, keys.model_copy(update={"variable": name})
    )


def from_dataset(dataset: xr.Dataset, stations: Stations | None, keys: ReadKeys) -> Recording:
    candidates = [name for name in field_candidates(dataset) if name not in (keys.select or {})]
    name = choose_variable(keys, candidates, list(map(str, dataset.variables)))
    dataset, masks = _selected(_unragged(dataset, name), keys)
    array = dataset[name]
    check_size(array.shape)
    axes = Axes.of(dataset, array)
    if keys.time:
        axes.found["time"] = _look_up(dataset, str(keys.time[0]), "time")
    for mask in masks:
        array = array.where(mask.any([dim for dim in mask.dims if dim not in array.dims]))

    time, pair = axes.get("time"), _horizontal(axes)
    located = {dim for axis in pair or () for dim in axis.dims}
    if time is not None and time.size > 1 and (time.ndim > 1 or located & set(time.dims)):
        recording = _from_observations(array, axes, stations, keys)
    else:
        recording = _from_snapshots(dataset, array, axes, stations, keys)
    recording.variable, recording.units = name, str(array.attrs.get("units", ""))
    return recording


def _horizontal(axes: Axes) -> Pair | None:
    return axes.planar or axes.geographic or axes.pair("rotated longitude", "rotated latitude")


def _look_up(dataset: xr.Dataset, name: str, key: str) -> xr.DataArray:
    names = [str(known) for known in (*dataset.dims, *dataset.variables)]
    if name not in names:
        raise InputError(
            f'has no "{name}" for the key {key}; {suggest(name, dict.fromkeys(names))}'
        )
    return dataset[name]


def _selected(dataset: xr.Dataset, keys: ReadKeys) -> tuple[xr.Dataset, list[xr.DataArray]]:
    """`select` on a dimension picks a level; on another variable it gives a mask."""
    masks = []
    for name, wanted in sorted(
        (keys.select or {}).items(), key=lambda item: item[0] not in dataset.dims
    ):
        labels = _look_up(dataset, name, "select")
        check_size(labels.shape)
        if labels.dtype.kind in "biuf" and not isinstance(wanted, str):
            matches = abs(labels - wanted) <= 1e-4 * abs(wanted)
            if name in dataset.dims:
                matches &= abs(labels - wanted) == abs(labels - wanted).min()
        else:
            matches = labels.astype(str) == str(wanted)
        if not matches.any():
            raise InputError(f"has no {name} of {wanted!r} to select, only {_listed(labels)}")
        if labels.ndim == 1 and (name in dataset.dims or is_level(dataset, labels.dims[0])):
            dataset = dataset.isel({labels.dims[0]: int(matches.values.argmax())})
        else:
            masks.append(matches)
    return dataset, masks


def _listed(labels: xr.DataArray) -> str:
    distinct = pd.unique(labels.values.ravel())
    shown = [
        f"{label:.6g}" if isinstance(label, np.number) else f'"{label}"' for label in distinct[:8]
    ]
    return ", ".join(shown) + ", …" * (len(distinct) > 8)


def _unragged(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """CF's ragged arrays list all stations' readings along one dimension; give each its station."""
    for array in dataset.data_vars.values():
        if "instance_dimension" in array.attrs and array.dims == dataset[name].dims:
            owners = xr.Variable(array.dims, array.values.astype(int))
            return dataset.isel({array.attrs["instance_dimension"]: owners})
        if (array.attrs.get("sample_dimension"),) == dataset[name].dims:
            indices = np.repeat(np.arange(array.size), array.values.astype(int))
            return dataset.isel({array.dims[0]: xr.Variable(dataset[name].dims, indices)})
    return dataset


def _from_snapshots(
    dataset: xr.Dataset, array: xr.DataArray, axes: Axes, stations: Stations | None, keys: ReadKeys
) -> Recording:
    time, pair = axes.get("time"), _horizontal(axes)
    along_time, in_space = _split_dimensions(dataset, array, time, pair)
    order: dict[Hashable, Array | slice] = {}
    if pair and len(in_space) == 2 and pair[0].ndim == pair[1].ndim == 1:
        for axis in pair:
            order[axis.dims[0]] = axis_order(as_float(axis.values), "longitude" in role(axis))

    def flat(other: xr.DataArray, leading: list[Hashable]) -> xr.Variable:
        variable = other.variable.load().isel(order, missing_dims="ignore")
        sizes = {dim: array.sizes[dim] for dim in (*leading, *in_space)}
        return variable.squeeze([dim for dim in variable.dims if dim not in sizes]).set_dims(sizes)

    def points(both: Pair, in_meters: bool) -> Array:
        scaled = [axis.copy(data=in_units_of_meters(axis)) if in_meters else axis for axis in both]
        found = np.stack([as_float(flat(axis, []).values).ravel() for axis in scaled], axis=1)
        return np.where(is_fill_coordinate(found), np.nan, found)

    shape = tuple(array.sizes[dim] for dim in in_space)
    values = _valid(flat(array, along_time).values, array)
    recording = Recording(values.reshape(-1, int(np.prod(shape))))
    names = axes.get("station")
    if names is None and len(in_space) == 1 and not pair and in_space[0] in dataset.coords:
        names = dataset[in_space[0]]
    if names is not None and len(in_space) == 1 and names.dims == tuple(in_space):
        recording.names = _texts(names.values)

    line = axes.get("x")
    if stations:
        by_name = stations.labels and recording.names
        nodes = recording.values.shape[1]
        recording.places = (
            stations.locate(recording.names or ()) if by_name else stations.in_order(nodes)
        )
    elif pair:
        angles = axes.geographic or (None if axes.planar else pair)
        meters = axes.planar and points(axes.planar, True)
        recording.places = Places(meters, angles and points(angles, False), not axes.geographic)
    elif line is not None and line.dims == tuple(in_space):
        recording.places, recording.names = Places(in_units_of_meters(line)[:, None]), None
        steps = np.diff(line.values)
        recording.shape = shape if np.allclose(steps, steps[:1], rtol=1e-3) else None
    if len(shape) == 2:
        recording.shape = shape
    if time is not None and (time.size == 1 or time.dims == tuple(along_time)):
        if time.size == len(recording.values) and (along_time or time.notnull().all()):
            put_in_time_order(recording, _decoded(time, keys).ravel(), keys)
    return recording


def _split_dimensions(
    dataset: xr.Dataset, array: xr.DataArray, time: xr.DataArray | None, pair: Pair | None
) -> tuple[list[Hashable], list[Hashable]]:
    """The dimension of the snapshots, if any, and those of the nodes, rows first."""
    timed = [
        dim for dim in array.dims if array.sizes[dim] > 1 and time is not None and dim in time.dims
    ]
    others = [dim for dim in array.dims if array.sizes[dim] > 1 and dim not in timed]
    if not timed:
        timed = [dim for dim in others if role(dataset[dim]) in ("time", *CALENDAR_PARTS)][:1]
        others = [dim for dim in others if dim not in timed]
    if pair:
        located = dict.fromkeys((*pair[1].dims, *pair[0].dims))
        in_space = [
            dim
            for dim in located
            if dim in others or (dim not in timed and pair[0].dims != pair[1].dims)
        ]
        if pair[0].ndim == 2 and role(dataset[in_space[0]]) == "x":
            in_space.reverse()
    else:
        in_space = [dim for dim in others if not is_level(dataset, dim)][-2:]
        in_space.sort(key=lambda dim: role(dataset[dim]) in ("x", "longitude"))
    for dim in (dim for dim in others if dim not in in_space):
        if timed or is_level(dataset, dim):
            first = _listed(dataset[dim][:1])
            mend = "" if timed else f', or read them as snapshots with time = "{dim}"'
            raise InputError(
                f'has {array.sizes[dim]} levels of "{dim}" in {array.name} ({_listed(dataset[dim])}); '
                f"choose one with select = {{ {dim} = {first} }}{mend}"
            )
        timed = [dim]
    if len(in_space) > 2:
        raise InputError(f"has positions that vary along {in_space}; keep two with select")
    return timed, in_space


def _from_observations(
    array: xr.DataArray, axes: Axes, stations: Stations | None, keys: ReadKeys
) -> Recording:
    """Where each reading has its own time and place, the readings make a long table."""
    roles = ["time", "station", *(("longitude", "latitude") if axes.geographic else "xy")]
    values = _valid(array.values, array).ravel()
    present = ~np.isnan(values)
    columns = {"value": values[present]}
    for wanted in roles:
        if (axis := axes.get(wanted)) is not None:
            if wanted in ("x", "y"):
                axis = axis.copy(data=in_units_of_meters(axis))
            spread = axis.variable.set_dims(array.sizes).values.ravel()[present]
            if wanted == "time":
                spread = _decoded(xr.DataArray(spread, attrs=axis.attrs), ReadKeys())
            columns[wanted] = np.array(_texts(spread)) if spread.dtype.kind in "SO" else spread
    unnamed = keys.model_copy(update={"variable": "value", "select": None, "time": ("time",)})
    return from_table(Table.of(pd.DataFrame(columns)), stations, unnamed)


def _valid(values: Array, array: xr.DataArray) -> Array:
    """As floats, with what lies outside the variable's valid range made a gap."""
    values, attributes = as_float(values), array.attrs
    ends = attributes.get("valid_min", -np.inf), attributes.get("valid_max", np.inf)
    try:
        low, high = np.sort(np.asarray(attributes.get("valid_range", ends), float))
    except ValueError:  # text, in some files: no limit that can be trusted
        return values
    is_stale = (
        "scale_factor" in array.encoding
        and np.asarray(attributes.get("valid_range", ends[0])).dtype.kind in "iu"
    )
    if (low > -np.inf or high < np.inf) and not is_stale:
        values[(values < low) | (values > high)] = np.nan
    return values


def _texts(labels: Array) -> list[str]:
    return [
        (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()
        for label in labels.tolist()
    ]


def _decoded(time: xr.DataArray, keys: ReadKeys) -> Array:
    """datetime64 where the calendar allows, ISO text on a model's, and else the numbers."""
    values = time.values
    if " since " in str(time.attrs.get("units")):
        try:
            attributes = {
                key: time.attrs[key] for key in ("units", "calendar") if key in time.attrs
            }
            coded = xr.Dataset({"time": ("snapshot", values.ravel(), attributes)})
            values = xr.decode_cf(coded)["time"].values
        except (ValueError, OverflowError):  # "months since", whose length is not defined
            return values
    if values.dtype.kind == "O" and hasattr(values.flat[0], "calendar"):
        return np.array([moment.isoformat() for moment in values.ravel()])
    if values.dtype.kind == "M" and not keys.interval:
        return in_seconds(values)
    column = Table(pd.DataFrame({0: values.ravel()}), None, lambda row: f"snapshot {row + 1}")
    times, ranks = row_times(column, [0], keys)
    return times[ranks]
