"""The parts of the CF conventions that xarray leaves to its user."""

import netCDF4
import numpy as np
import xarray as xr

from ensemble_sim.core.arrays import Array
from ensemble_sim.readers.grids import as_float
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.times import read_times


def declare_fill_values(variable: xr.Variable, missing: list[float]) -> None:
    """Before unpacking hides them: NetCDF's default, and the user's own among packed integers."""
    attributes, dtype = variable.attrs, variable.dtype
    if dtype.kind not in "iuf":
        return
    is_packed = "scale_factor" in attributes or "add_offset" in attributes
    if (is_packed or variable.ndim > 1) and dtype.itemsize > 1 and "_Unsigned" not in attributes:
        attributes.setdefault("_FillValue", dtype.type(netCDF4.default_fillvals[dtype.str[1:]]))
    if is_packed and missing:
        attributes["missing_value"] = np.append(attributes.get("missing_value", []), missing)


def valid_values(values: Array, array: xr.DataArray) -> Array:
    """Some of the array's values as floats, with those outside its valid range made gaps."""
    values = as_float(values)
    packing = array.encoding
    scale, offset = packing.get("scale_factor", 1), packing.get("add_offset", 0)
    limits = dict(zip((-1, 1), np.ravel(array.attrs.get("valid_range", ())), strict=False))
    for side, name in ((-1, "valid_min"), (1, "valid_max")):
        limit = np.ravel(limits.get(side, array.attrs.get(name, "")))[:1]
        if limit.dtype.kind == "i" and packing.get("_Unsigned") == "true":
            limit = limit.view(limit.dtype.str.replace("i", "u"))
        if limit.dtype.kind in "iu" and (scale, offset) != (1, 0):  # a limit on the packed integers
            values[side * ((values - offset) / scale - limit) > 0.5] = np.nan
        elif limit.dtype.kind in "iuf":
            values[side * (values - limit) > 1e-6 * np.abs(limit, dtype=float)] = np.nan
    return values


def unragged(dataset: xr.Dataset, name: str) -> xr.Dataset:
    """A ragged array lists all stations' readings along one dimension; give each its station."""
    along = dataset[name].dims
    for array in dataset.data_vars.values():
        if "instance_dimension" in array.attrs and array.dims == along:
            owners = array.values.astype(int)
            return dataset.isel({array.attrs["instance_dimension"]: xr.Variable(along, owners)})
        if (array.attrs.get("sample_dimension"),) == along:
            owners = np.repeat(np.arange(array.size), array.values.astype(int))
            return dataset.isel({array.dims[0]: xr.Variable(along, owners)})
    return dataset


def texts(labels: Array) -> list[str]:
    return [
        (label.decode(errors="replace") if isinstance(label, bytes) else str(label)).strip()
        for label in labels.tolist()
    ]


def decoded_times(values: Array, time: xr.DataArray, keys: ReadKeys) -> Array:
    """Some of the times as datetime64; as ISO text on a model's calendar; else as numbers."""
    if " since " in str(time.attrs.get("units")):
        attributes = {key: time.attrs[key] for key in ("units", "calendar") if key in time.attrs}
        try:
            coded = xr.Dataset({"time": ("snapshot", values, attributes)})
            decoded = xr.decode_cf(coded)["time"]
        except (ValueError, OverflowError):  # "months since", whose length is not defined
            return values
        values = (decoded.dt.round("ms") if decoded.dtype.kind == "M" else decoded).values
    if values.dtype.kind == "O" and hasattr(values[0], "calendar"):
        return np.array([moment.isoformat() for moment in values])
    return read_times(np.array(texts(values)) if values.dtype.kind == "S" else values, keys)
