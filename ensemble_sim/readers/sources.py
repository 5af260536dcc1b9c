"""Handing each file, or each kind of object in memory, to the reader for it."""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.field import Field
from ensemble_sim.readers.arrays.files import load_npy
from ensemble_sim.readers.arrays.layouts import from_array
from ensemble_sim.readers.files import about
from ensemble_sim.readers.formats import TABLES, file_format
from ensemble_sim.readers.join import join
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.named_arrays import from_named_arrays
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import IF_STATIONS, Recording, check_size, numbered
from ensemble_sim.readers.tables.dialect import NoRowsError
from ensemble_sim.readers.tables.files import read_tables
from ensemble_sim.readers.tables.paths import add_partitions, names_in_paths
from ensemble_sim.readers.tables.rows import Reading
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.tabular import from_table


def from_files(files: dict[str, Path], stations: Stations | None, keys: ReadKeys) -> Recording:
    """`files` are listed by their paths below the folder that they share."""
    parts: list[Recording] = []
    tables: list[Table] = []
    skipped: Counter[str] = Counter()
    known = {name for column in (stations.labels if stations else ()) for name in column.held}
    empty, size = [], 0
    for name, file in files.items():
        suffix = f" of {name}" * (len(files) > 1)
        with about(name):
            if (found := file_format(file)) not in TABLES:
                parts.append(part := _from_arrays(file, found, stations, keys))
                part.where = numbered("snapshot", suffix)
                size += part.values.size
            else:
                try:
                    own = read_tables(file, found, Reading(keys, known, suffix, skipped))
                except NoRowsError:
                    if len(files) == 1:
                        raise
                    empty.append(name)
                    continue
                for table in own:
                    table.paths = np.array([name], object).repeat(len(table)) if suffix else None
                    add_partitions(table, file)
                    size += len(table) * len(table.columns) * bool(suffix)
                tables += own
        check_size((size,))
    # Files of arrays that each hold one nameless series may be named for their stations.
    if stations and sum(not p.names and p.values.shape[1] == 1 for p in parts) == len(files):
        for part, name in zip(parts, names_in_paths(list(files), stations, keys), strict=False):
            part.names = [name]
    parts += [from_table(table, stations) for table in Table.stacked(tables)]
    if not parts:
        raise InputError("holds no readings")
    recording = join(parts)
    recording.notes += [f"{what}: {count:,} passed over" for what, count in (+skipped).items()]
    if len(files) > 1 and not stations and recording.is_anonymous:
        recording.notes.append(f"the files are taken for one station; {IF_STATIONS}")
    if empty:
        recording.notes.append(f"files with no readings: {len(empty):,}, such as {empty[0]}")
    if len({"/" in name for name in files}) > 1:
        recording.notes.append('subfolders are read too; a pattern such as "logs/*" omits them')
    return recording


def _from_arrays(path: Path, found: str, stations: Stations | None, keys: ReadKeys) -> Recording:
    # The heavy libraries are imported only for the files that need them.
    if found == "NetCDF":
        from ensemble_sim.readers.netcdf.file import from_netcdf

        return from_netcdf(path, stations, keys)
    if found in ("GeoTIFF", "ESRI grid"):
        from ensemble_sim.readers.arrays.raster import load_raster

        return from_memory(load_raster(path, found, keys), stations, keys)
    if found == ".npy":
        return from_memory(load_npy(path), stations, keys)
    return from_named_arrays(path, found, stations.places if stations else None, keys)


def memory_format(source: Any) -> str:
    """What `file_format` is to a file."""
    xarray = sys.modules.get("xarray")  # if it was never imported, this is none of its objects
    if xarray and isinstance(source, xarray.DataArray | xarray.Dataset):
        return "xarray"
    if isinstance(source, pd.DataFrame | pd.Series):
        return "DataFrame"
    return "Field" if isinstance(source, Field) else "array"


def from_memory(source: Any, stations: Stations | None, keys: ReadKeys) -> Recording:
    if (found := memory_format(source)) == "Field":
        return _from_field(source)
    if found == "DataFrame":
        frame = source.to_frame(source.name or "value") if source.ndim == 1 else source
        return from_table(Table.of(frame, keys), stations)
    if found == "xarray":
        from ensemble_sim.readers.netcdf.labeled import from_dataset

        return from_dataset(source, stations, keys)
    try:
        array = np.ma.asarray(source)  # which keeps the masks of a list of masked rows too
    except ValueError:
        raise InputError("has rows of different lengths; mark gaps with NaN") from None
    return from_array(array, stations.places if stations else None, keys)


def _from_field(field: Field) -> Recording:
    degrees = None if field.longitude is None else np.c_[field.longitude, field.latitude]
    places = Places(field.positions, degrees) if field.to_scale or field.shape is None else None
    alike = {key: getattr(field, key) for key in ("shape", "cells", "times", "variable", "units")}
    alike |= {"names": field.names and list(field.names), "time_unit": field.time_unit}
    return Recording(field.values.copy(), places, notes=list(field.remarks), **alike)
