"""Opening NetCDF files."""

import warnings
from pathlib import Path

import netCDF4
import numpy as np
import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.files import signature
from ensemble_sim.readers.fills import missing_numbers
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.netcdf.conventions import declare_fill_values
from ensemble_sim.readers.netcdf.labeled import from_dataset
from ensemble_sim.readers.recording import Recording
from ensemble_sim.readers.tables.stations import Stations

_DAMAGED = "is cut short or damaged, or is not NetCDF; copy or download it again"


def from_netcdf(path: Path, stations: Stations | None, keys: ReadKeys) -> Recording:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # xarray's remarks on attributes that it copes with
        with _opened(path) as raw:
            for variable in raw.variables.values():
                declare_fill_values(variable, missing_numbers(keys))
            try:
                dataset = xr.decode_cf(raw, decode_times=False, decode_timedelta=False)
                return from_dataset(dataset, stations, keys)
            except (RuntimeError, OSError):
                raise InputError(_DAMAGED) from None


def _opened(path: Path) -> xr.Dataset:
    """The NetCDF library reads zeros past the end of a classic file on disk. SciPy's reader
    refuses such a file, and so does the library where it is handed the bytes."""
    version = signature(path)
    try:
        if version == b"CDF\x05":
            file = netCDF4.Dataset("mapped", memory=np.memmap(path, mode="r").data)
            return xr.open_dataset(xr.backends.NetCDF4DataStore(file), decode_cf=False, cache=False)
        engine = "scipy" if version.startswith(b"CDF") else "netcdf4"
        return xr.open_dataset(path.absolute(), engine=engine, decode_cf=False, cache=False)
    except (OSError, RuntimeError, ValueError, TypeError, LookupError, OverflowError, MemoryError):
        raise InputError(_DAMAGED) from None
