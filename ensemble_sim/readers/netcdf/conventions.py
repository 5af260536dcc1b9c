"""The parts of the CF conventions that xarray leaves to its user: valid ranges, ragged arrays
of stations, and times that it cannot decode."""

import numpy as np
import pandas as pd
import xarray as xr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import as_float
from ensemble_sim.readers.tables.times import read_times


def valid_values(values: Array, array: xr.DataArray) -> Array:
    """Values that xarray has unpacked, as floats, with those outside the valid range made gaps."""
    values, packing = as_float(values), array.encoding
    stored = np.dtype(packing.get("dtype", array.dtype))
    limits = dict(zip((-1, 1), np.ravel(array.attrs.get("valid_range", ())), strict=False))
    for side, name in ((-1, "valid_min"), (1, "valid_max")):
        limit = np.ravel(limits.get(side, array.attrs.get(name, "")))[:1]
        if limit.dtype.kind not in "iuf":
            continue
        if limit.dtype.kind == "i" and str(packing.get("_Unsigned")).lower() == "true":
            limit = limit.view(limit.dtype.str.replace("i", "u"))
        # Limits apply to the stored numbers, unless they are floats and those are integers.
        packed = values
        if stored.kind == "f" or limit.dtype.kind != "f":
            packed = (values - packing.get("add_offset", 0)) / packing.get("scale_factor", 1)
        is_whole = stored.kind != "f" and limit.dtype.kind != "f"
        rounding = 0.5 if is_whole else 1e-6 * np.abs(limit, dtype=float)
        values[side * (packed - limit) > rounding] = np.nan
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
    words = (w.decode(errors="replace") if isinstance(w, bytes) else w for w in labels.tolist())
    return [str(word).strip() for word in words]


def decoded_times(values: Array, time: xr.DataArray, keys: ReadKeys) -> Array:
    """Some of the times as datetime64; as cftime's dates on a model's calendar; else as numbers."""
    if (unset := pd.isna(values)).any():
        raise InputError(
            f"has times that are unset ({unset.sum():,} of {len(values):,} in {time.name}); "
            "write them into the file, or remove that variable to read the snapshots in order"
        )
    if " since " in str(time.attrs.get("units")):
        attributes = {key: time.attrs[key] for key in ("units", "calendar") if key in time.attrs}
        try:
            coded = xr.Dataset({"time": ("snapshot", values, attributes)})
            decoded = xr.decode_cf(coded)["time"]
        except (ValueError, OverflowError):  # "months since", whose length is not defined
            return values
        values = (decoded.dt.round("ms") if decoded.dtype.kind == "M" else decoded).values
    if values.dtype.kind == "O" and hasattr(values[0], "calendar"):
        return values
    return read_times(np.array(texts(values)) if values.dtype.kind == "S" else values, keys)
