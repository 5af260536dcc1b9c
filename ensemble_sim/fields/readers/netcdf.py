"""Opening NetCDF files."""

import warnings
from pathlib import Path

import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.readers.conventions import declare_fill_values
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
                declare_fill_values(variable, missing_numbers(keys))
            try:
                dataset = xr.decode_cf(raw, decode_times=False, decode_timedelta=False)
                return from_dataset(dataset, stations, keys)
            except (RuntimeError, OSError):
                raise InputError(_DAMAGED) from None
