"""Opening a NetCDF file as an xarray dataset, which is read only as far as `select` asks."""

import warnings
from pathlib import Path

import netCDF4
import numpy as np
import scipy.io
import xarray as xr

from ensemble_sim.readers.fills import missing_numbers
from ensemble_sim.readers.formats import opening
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.netcdf.labeled import from_dataset
from ensemble_sim.readers.recording import Recording, check_size
from ensemble_sim.readers.tables.stations import Stations


def from_netcdf(path: Path, stations: Stations | None, keys: ReadKeys) -> Recording:
    # The library reports a damaged block as a RuntimeError, and only once that block is read.
    with warnings.catch_warnings(), _opened(path) as file, opening("NetCDF", RuntimeError):
        warnings.simplefilter("ignore")  # xarray remarks on attributes that it copes with
        with opening("NetCDF"):
            variables = dict(xr.backends.NetCDF4DataStore(file).get_variables())
            for variable in variables.values():
                _declare_gaps(variable, keys)
            raw = xr.Dataset(variables, attrs=file.__dict__)
            dataset = xr.decode_cf(raw, decode_times=False, decode_timedelta=False)
        return from_dataset(dataset, stations, keys)


def _opened(path: Path) -> netCDF4.Dataset:
    """The NetCDF library reads zeros past the end of a classic file on disk. SciPy's reader
    refuses such a file, and so does the library where it is handed the bytes."""
    with opening("NetCDF"):
        mapped = np.memmap(path, mode="r")
        if (version := bytes(mapped[:4])) == b"CDF\x05":  # which SciPy does not read
            return netCDF4.Dataset("mapped", memory=mapped.data)
        if version.startswith(b"CDF"):
            scipy.io.netcdf_file(path).close()
        return netCDF4.Dataset(path.absolute())


def _declare_gaps(variable: xr.Variable, keys: ReadKeys) -> None:
    """List the stored numbers that mean no reading. Left to itself, xarray would miss the mark of
    cells that were never written, and the marks among unsigned integers."""
    attributes, stored = variable.attrs, variable.dtype
    if variable.ndim == 1:
        check_size(variable.shape)  # since an axis is read whole
    if stored.kind not in "iuf":
        return
    unwritten = attributes.pop("_FillValue", netCDF4.default_fillvals[stored.str[1:]])
    declared = [*np.ravel(unwritten), *np.ravel(attributes.pop("missing_value", ()))]
    marks = np.array([mark for mark in declared if not isinstance(mark, str)]).astype(stored)
    if stored.kind == "i" and str(attributes.get("_Unsigned")).lower() == "true":
        attributes["_Unsigned"], marks = "true", marks.view(stored.str.replace("i", "u"))
    if attributes.keys() & {"scale_factor", "add_offset"}:
        marks = np.append(marks, missing_numbers(keys))  # the user may have seen them packed
    elif stored.kind != "f" and variable.ndim <= 1 and not np.isin(variable, marks).any():
        return  # whole numbers, such as names and counts, stay whole if they can
    attributes["missing_value"] = marks[~np.isnan(marks)]
