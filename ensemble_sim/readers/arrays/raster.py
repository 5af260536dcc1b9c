"""GeoTIFF and ESRI grids, which rasterio reads, as xarray arrays of bands × rows × columns."""

import warnings
from pathlib import Path

import numpy as np
import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import opening
from ensemble_sim.readers.geography import remarks_on_meters
from ensemble_sim.readers.headings import role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import as_float, check_size

_DRIVERS = {"GeoTIFF": "GTiff", "ESRI grid": "AAIGrid"}


def load_raster(path: Path, format_name: str, keys: ReadKeys) -> tuple[xr.DataArray, list[str]]:
    """The array, with coordinates at the cells' centers, and any remarks on them."""
    with opening(format_name), warnings.catch_warnings():
        import rasterio

        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # Given only the bytes, rasterio cannot consult side files, which a run does not track.
        with (
            rasterio.Env(AAIGRID_DATATYPE="Float64"),
            rasterio.MemoryFile(path.read_bytes()) as file,
            file.open(driver=_DRIVERS[format_name]) as raster,
        ):
            check_size((raster.count, *raster.shape))
            values = as_float(raster.read(masked=True))
            values *= np.reshape(raster.scales, (-1, 1, 1))
            values += np.reshape(raster.offsets, (-1, 1, 1))
            to_map, crs, units = raster.transform, raster.crs, raster.units[0] or ""
    bands = {"band": np.arange(len(values)) + 1}
    array = xr.DataArray(values, bands, ("band", "y", "x"), attrs={"units": units})
    if to_map.is_identity:  # a plain picture
        return array, []
    if to_map.b or to_map.d:
        raise InputError("is a rotated raster; warp it so that north is up")
    x = to_map.c + to_map.a * (np.arange(array.sizes["x"]) + 0.5)
    y = to_map.f + to_map.e * (np.arange(array.sizes["y"]) + 0.5)
    named = set(map(role_of, keys.position_columns))
    if crs.is_geographic if crs else "longitude" in named:
        return array.assign_coords(x=x, y=y).rename(x="lon", y="lat"), []
    meters = crs.linear_units_factor[1] if crs and crs.is_projected else 1.0
    notes = [] if crs or named else remarks_on_meters(np.c_[x[[0, -1]], y[[0, -1]]])
    return array.assign_coords(x=x * meters, y=y * meters), notes
