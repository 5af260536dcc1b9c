"""Reading a field from files, or from an array or a frame in memory."""

import filecmp
import os
from pathlib import Path
from typing import Any, Unpack

from ensemble_sim.model.field import Field
from ensemble_sim.model.messages import explained
from ensemble_sim.readers.arrange import arrange
from ensemble_sim.readers.files import about, recording_files
from ensemble_sim.readers.fills import mark_gaps
from ensemble_sim.readers.finish import finish
from ensemble_sim.readers.keys import ReadArguments, ReadKeys
from ensemble_sim.readers.sources import from_files, from_memory
from ensemble_sim.readers.tables.stations import read_stations


def read_field(path: Any, **keys: Unpack[ReadArguments]) -> Field:
    """Read a recorded field, with the keys of a scenario's file field.

    Every key is optional. Where a file is ambiguous, the error names the key that settles it.
    A column is named by its heading or by its place, counted from 1.

    Parameters
    ----------
    path : str, Path, list of those, array, DataFrame, Series, DataArray, Dataset or Field
        A file, a folder, a pattern such as "logs/*.csv", a list of files, or values in memory.
        Files may be text tables (compressed or not), Excel, Parquet, NetCDF, .npy, .npz, MATLAB,
        GeoTIFF or ESRI grids. Several files are read as one recording.
    variable : str or int
        The variable or column that holds the readings.
    positions : str, Path, DataFrame, dict, or array of shape (nodes, 2)
        A table with the stations' names and either longitude and latitude or x and y; or
        [x, y] in meters for each name, or for each node in order.
    missing : float, str or list of those
        Numbers or words that mean no reading.
    genuine : float or list of float
        Numbers that look like fill values, such as 999, but are readings.
    valid_range : (float, float)
        The lowest and highest true reading, in the readings' units. Any other becomes a gap.
    max_gaps : float, default 1
        Drop the nodes that miss more than this share of the snapshots.
    select : dict
        Keep one level of a dimension, or the cells or rows where a variable or a column has
        the given value, as in {"depth": 5} or {3: "TMAX"}.
    units : str
        The readings' units, for labels.
    shape : (rows, columns) or (nodes,)
        The grid or line of one snapshot, where there are no positions.
    time : str, int or list of those
        The dimension, column or columns that tell the time.
    station : str or int
        The column that names the station in a long table; 0 if the table is wide.
    position_columns : list of str, or dict
        A heading for every column, as in ["station", "lat", "lon"], or a column for each role,
        as in {"x": "E", "y": "N"}. It describes `positions` if that is given, and otherwise the
        table of readings.
    duplicates : {"mean", "first", "last"}
        Which to keep of differing readings of one station at one time.
    interval : float
        Round times down to this many seconds, where stations keep their own clocks.
    time_unit : {"ns", "us", "ms", "s", "min", "h", "d"}
        The unit of times that are plain numbers, which `interval` needs.
    zone_offsets : dict
        Hours east of UTC for each name of a time zone, as in {"CST": -6}.
    day_first : bool
        Whether 01/02/2024 is the first of February.
    time_format : str
        How times are spelled, in the codes of `datetime.strptime`.
    decimal : {".", ","}
        The decimal mark of a table of readings.
    delimiter : str
        The character between its cells; " " is any run of blanks.
    header : int
        The line of its headings; 0 if it has none.
    short_rows : {"refuse", "skip"}, default "refuse"
        What to do with a row that has too few cells. Skipped rows are counted in a note.
    sheet : str or int
        The sheet of readings in a workbook.
    encoding : str, default "utf-8"
        The text encoding of the tables.

    Returns
    -------
    Field
        Its `values` are snapshots × nodes in time order, with NaN for a gap, and its `positions`
        are in meters. Its `remarks` say what was dropped or assumed.

    Raises
    ------
    InputError
        If the input is damaged or ambiguous, or a key is unknown.

    Examples
    --------
    >>> import pandas as pd
    >>> readings = pd.DataFrame({"a": [20.5, 21.0], "b": [21.5, 122.0]})
    >>> field = read_field(readings, positions={"a": [0, 0], "b": [10, 0]}, valid_range=[-30, 60])
    >>> field.values.tolist()
    [[20.5, 21.5], [21.0, nan]]
    """
    with explained():
        settings = ReadKeys.model_validate(keys)
    return read_source(path, settings)


def read_source(source: Any, keys: ReadKeys) -> Field:
    """`read_field` with its keys already validated."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    files = _without_positions(source, keys) if isinstance(first, str | os.PathLike) else []
    stations = read_stations(keys)
    name = files[0].name if files else f"the {type(source).__name__}"
    with about(f"the recording in {name} to {files[-1].name}" if len(files) > 1 else name):
        if files:
            recording = from_files(files, stations, keys)
        else:
            recording = from_memory(source, stations, keys)
        mark_gaps(recording, keys)
        arrange(recording, keys)
        if stations:
            stations.place(recording)
        return finish(recording, keys)


def _without_positions(source: Any, keys: ReadKeys) -> list[Path]:
    """A folder may hold the table of positions too. It is known by its bytes, since a run may
    read copies of the files."""
    files = recording_files(source)
    if isinstance(keys.positions, str) and (table := Path(keys.positions).expanduser()).is_file():
        return [file for file in files if not filecmp.cmp(file, table, shallow=False)] or files
    return files
