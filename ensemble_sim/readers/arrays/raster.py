"""GeoTIFF and ESRI grids, which rasterio reads, as xarray arrays of bands × rows × columns."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import opening
from ensemble_sim.readers.headings import role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import as_float, check_size

_DRIVERS = {"GeoTIFF": "GTiff", "ESRI grid": "AAIGrid"}


def load_raster(path: Path, format_name: str, keys: ReadKeys) -> xr.DataArray:
    """The array, with coordinates at the cells' centers, and its coordinate system."""
    # rasterio warns of a plain picture, which serves here as well as a map.
    with opening(format_name), warnings.catch_warnings(action="ignore"):
        import rasterio

        # A run copies no side file but an ESRI grid's .prj, so rasterio must look for no other.
        with (
            rasterio.Env(AAIGRID_DATATYPE="Float64", GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"),
            rasterio.open(path.absolute(), driver=_DRIVERS[format_name]) as raster,
        ):
            check_size((raster.count, *raster.shape))
            values = as_float(raster.read(masked=True))
            values *= np.reshape(raster.scales, (-1, 1, 1))
            values += np.reshape(raster.offsets, (-1, 1, 1))
            to_map, crs, units = raster.transform, raster.crs, raster.units[0] or ""
    bands = {"band": np.arange(len(values)) + 1}
    array = xr.DataArray(values, bands, ("band", "y", "x"), attrs={"units": units})
    if to_map.is_identity:  # a plain picture
        return array
    if to_map.b or to_map.d:
        raise InputError("is a rotated raster; warp it so that north is up")
    x = to_map.c + to_map.a * (np.arange(array.sizes["x"]) + 0.5)
    y = to_map.f + to_map.e * (np.arange(array.sizes["y"]) + 0.5)
    in_degrees = crs.is_geographic if crs else "longitude" in map(role_of, keys.position_columns)
    unit, system = {"units": "degrees"} if in_degrees else {}, {"crs": crs.to_wkt()} if crs else {}
    return array.assign_coords(x=("x", x, unit), y=("y", y, unit)).assign_attrs(system)
