"""Opening NetCDF files, and unpacking their variables as the CF conventions say."""

import warnings
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.readers.files import signature
from ensemble_sim.fields.readers.fills import missing_numbers
from ensemble_sim.fields.readers.keys import ReadKeys
from ensemble_sim.fields.readers.labeled import from_dataset
from ensemble_sim.fields.readers.recording import Recording
from ensemble_sim.fields.readers.stations import Stations

_DAMAGED = "is cut short or damaged, or is not NetCDF; copy or download it again"


def from_netcdf(path: Path, stations: Stations | None, keys: ReadKeys) -> Recording:
    # The NetCDF library reads zeros past the end of a classic file; SciPy's reader refuses it.
    version = signature(path)
    engine = "scipy" if version in (b"CDF\x01", b"CDF\x02") else "netcdf4"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            raw = xr.open_dataset(path.absolute(), engine=engine, decode_cf=False, cache=False)
        except (OSError, ValueError, TypeError, LookupError, OverflowError, MemoryError):
            raise InputError(_DAMAGED) from None
        with raw:
            if version == b"CDF\x05" and raw.nbytes > path.stat().st_size:
                raise InputError(_DAMAGED)
            for variable in raw.variables.values():
                _complete_attributes(variable, keys)
            try:
                dataset = xr.decode_cf(raw, decode_times=False, decode_timedelta=False)
                return from_dataset(dataset, stations, keys)
            except (RuntimeError, OSError):
                raise InputError(_DAMAGED) from None


def _complete_attributes(variable: xr.Variable, keys: ReadKeys) -> None:
    """Say outright what xarray would miss: the default fill value, the user's own among packed
    integers, and the valid range in unpacked units."""
    attributes, dtype = variable.attrs, variable.dtype
    if dtype.kind not in "iuf":
        return
    is_packed = "scale_factor" in attributes or "add_offset" in attributes
    if (is_packed or variable.ndim > 1) and dtype.itemsize > 1:
        attributes.setdefault("_FillValue", dtype.type(netCDF4.default_fillvals[dtype.str[1:]]))
    if is_packed and (named := missing_numbers(keys)):
        attributes["missing_value"] = np.append(attributes.get("missing_value", []), named)
    for name in ("valid_range", "valid_min", "valid_max"):
        if name in attributes and is_packed and np.asarray(attributes[name]).dtype.kind in "iu":
            scale, offset = attributes.get("scale_factor", 1), attributes.get("add_offset", 0)
            limits = np.asarray(attributes.pop(name))
            if attributes.get("_Unsigned") == "true":
                limits = limits.view(limits.dtype.str.replace("i", "u"))
            slack = {"valid_range": np.array([-0.5, 0.5]), "valid_min": -0.5, "valid_max": 0.5}
            if scale > 0 or name == "valid_range":
                attributes[name] = (limits + slack[name]) * scale + offset
