"""Handing each file, or each kind of object in memory, to the reader for it."""

import itertools
import re
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.field import Field
from ensemble_sim.readers.arrays.files import load_npy, open_mat, open_npz
from ensemble_sim.readers.arrays.layouts import from_array, from_named_arrays
from ensemble_sim.readers.files import about
from ensemble_sim.readers.formats import TABLES, file_format
from ensemble_sim.readers.join import join
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import Places, Recording, Where, check_size
from ensemble_sim.readers.tables.dialect import NoRowsError
from ensemble_sim.readers.tables.files import read_tables
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.tabular import from_table
from ensemble_sim.readers.tables.times import read_times


def from_files(files: list[Path], stations: Stations | None, keys: ReadKeys) -> Recording:
    parts: list[Recording] = []
    tables: list[Table] = []
    skipped: Counter[str] = Counter()
    empty, size = [], 0
    for file, stem in zip(files, _distinctive_stems(files, stations), strict=True):
        suffix = f" of {file.name}" * (len(files) > 1)
        with about(file.name):
            if (found := file_format(file)) not in TABLES:
                parts.append(part := _from_array_file(file, found, stations, keys))
                part.where = _with_suffix(part.where, suffix)
                size += part.values.size
            else:
                try:
                    own = read_tables(file, found, keys, skipped, suffix)
                except NoRowsError:
                    if len(files) == 1:
                        raise
                    own = []
                    empty.append(file.name)
                for table in own if len(files) > 1 else ():
                    table.file_names = np.array([stem], object).repeat(len(table))
                    size += len(table) * len(table.columns)
                tables += own
        check_size((size,))
    parts += [from_table(table, stations) for table in Table.stacked(tables)]
    if not parts:
        raise InputError("holds no readings")
    recording = join(parts)
    recording.notes += [f"{what}: {count:,} passed over" for what, count in (+skipped).items()]
    if empty:
        recording.notes.append(f"files with no readings: {len(empty):,}, such as {empty[0]}")
    return recording


def _with_suffix(where: Where, suffix: str) -> Where:
    return lambda row: where(row) + suffix


def _distinctive_stems(files: list[Path], stations: Stations | None) -> list[str]:
    """Each file's name without its ending. The words that all the names share are removed too, if
    more stations are then known: node_1.csv and node_2.csv give 1 and 2."""
    stems = [re.sub(r"(\.[a-z]\w*)+$", "", file.name, flags=re.I) for file in files]
    words = [re.split(r"(\d+|[^\W\d_]+)", stem) for stem in stems]

    def shared(order: int) -> range:
        """How many words may go from the start (order 1) or from the end (order −1)."""
        columns = zip(*(own[::order] for own in words), strict=False)
        return range(1 + sum(1 for _ in itertools.takewhile(lambda c: len(set(c)) == 1, columns)))

    cuts = itertools.product(shared(1), shared(-1)) if len(files) > 1 else [(0, 0)]
    choices = (["".join(own[start : len(own) - end]) for own in words] for start, end in cuts)
    return max(choices, key=lambda names: len(stations.known(names))) if stations else stems


def _from_array_file(
    path: Path, found: str, stations: Stations | None, keys: ReadKeys
) -> Recording:
    # The heavy libraries are imported only for the files that need them.
    if found == "NetCDF":
        from ensemble_sim.readers.netcdf.file import from_netcdf

        return from_netcdf(path, stations, keys)
    if found in ("GeoTIFF", "ESRI grid"):
        from ensemble_sim.readers.arrays.raster import load_raster

        raster, notes = load_raster(path, found, keys)
        recording = from_memory(raster, stations, keys)
        recording.notes += notes
        return recording
    if found == ".npy":
        return from_memory(load_npy(path), stations, keys)
    arrays = open_npz(path) if found == ".npz" else open_mat(path)
    recording, times = from_named_arrays(*arrays, stations.places if stations else None, keys)
    if times is not None:
        if times.size != len(recording.values):
            raise InputError(f"has {times.size:,} times for {len(recording.values):,} snapshots")
        recording.times = read_times(times.ravel(), keys)
        recording.time_unit = "s" * (times.dtype.kind == "m")
    return recording


def from_memory(source: Any, stations: Stations | None, keys: ReadKeys) -> Recording:
    if isinstance(source, Field):
        return _from_field(source)
    if isinstance(source, pd.Series):
        source = source.to_frame(source.name or "value")
    if isinstance(source, pd.DataFrame):
        return from_table(Table.of(source, keys), stations)
    xarray = sys.modules.get("xarray")  # if it was never imported, this is none of its objects
    if xarray and isinstance(source, xarray.DataArray | xarray.Dataset):
        from ensemble_sim.readers.netcdf.labeled import from_data_array, from_dataset

        read = from_dataset if isinstance(source, xarray.Dataset) else from_data_array
        return read(source, stations, keys)
    try:
        array = np.ma.asarray(source)  # which keeps the masks of a list of masked rows too
    except ValueError:
        raise InputError("has rows of different lengths; mark gaps with NaN") from None
    return from_array(array, stations.places if stations else None, keys)


def _from_field(field: Field) -> Recording:
    degrees = None if field.longitude is None else np.c_[field.longitude, field.latitude]
    return Recording(
        field.values.copy(),
        Places(field.positions, degrees) if field.to_scale or field.shape is None else None,
        field.shape,
        field.cells,
        field.times,
        list(field.names) if field.names else None,
        field.variable,
        field.units,
        list(field.remarks),
    )
