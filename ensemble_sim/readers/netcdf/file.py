"""Opening a NetCDF file as an xarray dataset, with its numbers as the netCDF4 library decodes them.

That library unpacks values, and masks fill values and those outside the valid range. xarray's own
decoding covers less, and differs on unsigned integers.
"""

import warnings
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import scipy.io
import xarray as xr
from xarray.core import indexing

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.readers.fills import missing_numbers
from ensemble_sim.readers.formats import opening
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.netcdf.labeled import from_dataset
from ensemble_sim.readers.recording import Recording, check_size
from ensemble_sim.readers.tables.stations import Stations

_LIMITS = ("valid_range", "valid_min", "valid_max")
_PACKING = ("scale_factor", "add_offset")
_DECODING = (*_LIMITS, *_PACKING, "_FillValue", "missing_value", "_Unsigned")


def from_netcdf(path: Path, stations: Stations | None, keys: ReadKeys) -> Recording:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # both libraries remark on attributes that they cope with
        with _opened(path) as file:
            variables = {name: _variable(found, keys) for name, found in file.variables.items()}
            with opening("NetCDF"):
                dataset = xr.decode_cf(
                    xr.Dataset(variables), decode_times=False, decode_timedelta=False
                )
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


def _variable(found: netCDF4.Variable, keys: ReadKeys) -> xr.Variable:
    attributes = {name: found.getncattr(name) for name in found.ncattrs()}
    kind = found.dtype.kind if isinstance(found.datatype, np.dtype) else "O"
    is_packed = any(name in attributes for name in _PACKING)
    # netCDF4 applies any valid range, but two are often wrong: an axis's, and one that is given
    # in unpacked units for packed integers, as some reanalyses do. xarray decodes those variables.
    limits = [np.asarray(attributes[name]) for name in _LIMITS if name in attributes]
    is_unpacked = kind != "f" and is_packed and any(limit.dtype.kind == "f" for limit in limits)
    is_axis = found.dimensions == (found.name,)
    is_decoded = kind in "iuf" and not is_unpacked and not (is_axis and limits)
    found.set_auto_maskandscale(is_decoded)
    found.set_auto_chartostring(False)
    data: Any = _Lazy(found, is_decoded, missing_numbers(keys) if is_packed else [])
    if kind in "iu" and found.ndim <= 1 and not is_packed:
        check_size(found.shape)
        with opening("NetCDF"):  # whole numbers, such as names and counts, stay whole if they can
            data = with_gaps(cells) if np.ma.is_masked(cells := found[...]) else np.asarray(cells)
    else:
        data = indexing.LazilyIndexedArray(data)
    kept = {name: a for name, a in attributes.items() if not (is_decoded and name in _DECODING)}
    return xr.Variable(found.dimensions, data, kept)


class _Lazy(xr.backends.BackendArray):
    """A variable that is read only where xarray asks, so that `select` can cut a huge one."""

    def __init__(self, found: netCDF4.Variable, is_decoded: bool, packed_gaps: list[float]) -> None:
        self.found, self.is_decoded, self.packed_gaps = found, is_decoded, packed_gaps
        stored = found.dtype if isinstance(found.datatype, np.dtype) else object
        self.shape, self.dtype = found.shape, np.dtype(float if is_decoded else stored)

    def __getitem__(self, key: Any) -> Array:
        support = indexing.IndexingSupport.OUTER
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._read)

    def _read(self, key: tuple[Any, ...]) -> Array:
        with opening("NetCDF"):
            values = self.found[key or ...]
        if not self.is_decoded:
            return np.asarray(values, self.dtype)
        values = with_gaps(values)
        scale, offset = getattr(self.found, "scale_factor", 1), getattr(self.found, "add_offset", 0)
        for number in self.packed_gaps:  # the user may have seen the fill value before unpacking
            values = np.where(abs((values - offset) / scale - number) < 0.5, np.nan, values)
        return values
