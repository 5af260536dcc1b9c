"""Reading a field from a file, or from an array or a frame in memory."""

import os
import sys
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.field import Field
from ensemble_sim.model.messages import explained
from ensemble_sim.readers.arrays import from_array, from_npz
from ensemble_sim.readers.files import about, file_format, load_npy, recording_files
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Places, Recording, finish
from ensemble_sim.readers.tables.stations import Stations, read_stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.tabular import from_table
from ensemble_sim.readers.tables.text import read_table


def read_field(path: Any, **keys: Any) -> Field:
    """Read NetCDF, .npy, .npz or a table of readings, with the keys of a scenario's file field.

    In place of a path, a NumPy array, a pandas frame or an xarray array is read the same way.

    >>> read_field(np.zeros((10, 4, 6))).values.shape
    (10, 24)
    """
    with explained():
        settings = ReadKeys.model_validate(keys)
    return read_source(path, settings)


def read_source(source: Any, keys: ReadKeys) -> Field:
    first = source[0] if isinstance(source, list | tuple) and source else source
    if not isinstance(first, str | os.PathLike):
        stations = read_stations(keys)
        with about(f"the {type(source).__name__}"):
            return finish(_from_memory(source, stations, keys), keys)
    path, *others = recording_files(source)
    if others:
        raise InputError(f"{source} names several files; name one")
    stations = read_stations(keys)
    with about(path.name):
        match file_format(path):
            case "netcdf":
                from ensemble_sim.readers.netcdf.file import from_netcdf

                recording = from_netcdf(path, stations, keys)
            case "npy":
                recording = _from_memory(load_npy(path), stations, keys)
            case "npz":
                recording = from_npz(path, stations, keys)
            case "text":
                recording = from_table(read_table(path, keys), stations, keys)
        return finish(recording, keys)


def _from_memory(source: Any, stations: Stations | None, keys: ReadKeys) -> Recording:
    if isinstance(source, Field):
        return _from_field(source, stations)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "value")
    if isinstance(source, pd.DataFrame):
        return from_table(Table.of(source, keys.missing), stations, keys)
    xarray = sys.modules.get("xarray")  # if it was never imported, this is none of its objects
    if xarray and isinstance(source, xarray.DataArray | xarray.Dataset):
        from ensemble_sim.readers.netcdf.labeled import from_data_array, from_dataset

        read = from_dataset if isinstance(source, xarray.Dataset) else from_data_array
        return read(source, stations, keys)
    try:
        array = np.asanyarray(source)
    except ValueError:
        raise InputError("has rows of different lengths; mark gaps with NaN") from None
    recording = from_array(array, stations.places if stations else None, keys)
    recording.names = stations.names() if stations else None
    return recording


def _from_field(field: Field, stations: Stations | None) -> Recording:
    degrees = None if field.longitude is None else np.c_[field.longitude, field.latitude]
    own = Places(field.positions, degrees) if field.to_scale or field.shape is None else None
    return Recording(
        field.values.copy(),
        stations.in_order(field.nodes) if stations else own,
        field.shape,
        field.cells,
        field.times,
        list(field.names) if field.names else None,
        field.variable,
        field.units,
        list(field.remarks),
    )
