"""Reading a field from files, or from an array or a frame in memory."""

import filecmp
import os
from pathlib import Path
from typing import Any, Unpack

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.field import Field
from ensemble_sim.model.messages import explained
from ensemble_sim.readers.arrange import arrange
from ensemble_sim.readers.files import about, recording_files, short_names
from ensemble_sim.readers.fills import mark_gaps
from ensemble_sim.readers.finish import finish
from ensemble_sim.readers.formats import TABLES, file_format
from ensemble_sim.readers.keys import ReadArguments, ReadKeys
from ensemble_sim.readers.sources import from_files, from_memory, memory_format
from ensemble_sim.readers.tables.paths import PATH_PARTS
from ensemble_sim.readers.tables.positions import read_stations
from ensemble_sim.readers.tables.stations import Stations

_LABELED = (*TABLES, "NetCDF", "GeoTIFF", "ESRI grid", "DataFrame", "xarray")
_NAMED = (*_LABELED, ".npz", "MATLAB")
# What a source must be for some keys to apply: in words, and as `file_format` or `memory_format`.
_NEEDS = {
    ("sheet",): ("Excel", ("Excel",)),
    ("delimiter", "short_rows", "encoding"): ("text", ("text",)),
    ("header",): ("Excel or text", ("Excel", "text")),
    ("decimal",): ("a table", (*TABLES, "DataFrame")),
    ("select",): ("a table, a raster or NetCDF", _LABELED),
    ("variable", "time", "station", "position_columns"): ("made of named parts", _NAMED),
    ("day_first", "time_format", "time_zone", "zone_offsets"): ("a source of dates", _NAMED),
    ("duplicates",): ("able to repeat a reading", (*_NAMED, "Field")),
}


def read_field(path: Any, **keys: Unpack[ReadArguments]) -> Field:
    """Read a recorded field, with the keys of a scenario's file field.

    Every key is optional. Where a file is ambiguous, the error names the key that settles it.
    A key that cannot apply to the source, such as `select` on a bare array, is refused.
    A column is named by its heading or by its place, counted from 1.

    Parameters
    ----------
    path : str, Path, list of those, array, DataFrame, Series, DataArray, Dataset or Field
        A file, a folder, a pattern such as "logs/*.csv", a list of files, or values in memory.
        Files may be text tables (compressed or not), Excel, Parquet, NetCDF, .npy, .npz, MATLAB,
        GeoTIFF or ESRI grids. Several files are read as one recording, and a folder includes
        its subfolders.
    variable : str or int
        The variable or column that holds the readings.
    positions : str, Path, DataFrame, dict, or array of shape (nodes, 2)
        A table or GeoJSON file with the stations' names and their coordinates; or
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
        The column or variable that names the stations; 0 if a table is wide.
    position_columns : list of str, or dict
        A heading for every column, as in ["station", "lat", "lon"], or a column for each role,
        as in {"x": "E", "y": "N"}. It describes `positions` if that is given, and otherwise the
        coordinates that come with the readings.
    duplicates : {"mean", "first", "last"}
        Which to keep of differing readings of one station at one time.
    interval : float or str
        Round times down to this many seconds, or to "10 min", where stations keep their own clocks.
    time_unit : {"ns", "us", "ms", "s", "min", "h", "d"}
        The unit of times that are plain numbers, which `interval` needs.
    time_zone : str
        The zone of times that state none, such as "Europe/Berlin". They are converted to UTC.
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

    Notes
    -----
    **Tables** have one of four layouts. Rows may come in any order.

    - Wide: a column for each station, and perhaps one for the time.
    - Long: a row for each reading, with its station or coordinates, its time and its value.
    - Turned: a row for each station, and a column for each date.
    - Bare: no header, or a made-up one such as V1, V2, V3. Its columns follow the rows of
      `positions`. If only its rows are as many, they do, unless its first column holds whole
      numbers, which may be times. With its own `shape` it is one image, from south to north.

    Commas, semicolons, tabs, bars or spaces may part the cells. Titles, lines that start with #,
    repeated headers and closing lines such as "Total" are skipped and counted. Names match in any
    letter case. Text may be compressed as .gz, .bz2, .xz, or a .zip of one file. In a workbook a
    formula's error is a gap. A table that was cut off at the end of a row looks like a whole one.

    **Units** may stand in a heading, as in "temp (°F)", in a row beside the headings, or in a
    column "unit". A row under the headings counts if it starts with "unit", or if half of its words
    are familiar units. Above them, all must be, and not between blanks. Readings in different units
    are refused, unless `units` says that those of one table agree. In `positions`, a column of m,
    km or degrees is about x and y, and one of °C or the like is about the readings. Other lengths,
    such as mm, may be either, so x and y then need a unit in their headings.

    **Arrays** with one axis are a line, with two an image, and with three a stack of images, which
    MATLAB stacks along the third axis. With `positions` or `shape`, two axes may be snapshots ×
    nodes. In .npz and MATLAB files, arrays named positions, x and y, lon and lat, times and names
    go with the values, and `variable="data.temp"` names a struct's field.

    **Grids** in NetCDF may be regular, projected, rotated or curvilinear, and their packing, fill
    values and valid ranges are applied. Geographic ones are put in order from south to north and
    from west to east. `select={"band": 2}` picks a raster's band, and `select={"land": 0}` applies
    a mask. An ESRI grid in degrees needs its .prj file, or `position_columns=["lon", "lat"]`.

    **Several files** have their stations matched by name, or else by position. Grids must all be
    the same. If two parts of a path could name the station, set `station` to "file" or "folder".
    Folders such as year=2024/station=7 count as columns. With no times, the snapshots follow the
    list, or the file names with 2 before 10. A folder's hidden files, notes, scripts and pictures
    are skipped. "logs/*" leaves out subfolders, and ** reaches into them. A NetCDF file of one
    station may give its place in attributes, such as latitude or geospatial_lat_min and _max.

    **Times** are dates, digits such as 20140101120000 or 31012014, a date and a time of day in two
    columns, or columns for the year, the month and so on. A day with a year and no month is the day
    of the year, and hour 24 is the next midnight. A plain number only orders the snapshots. Six
    digits count as one, so 310114 needs `time_format`.

    A zone may follow each time or have a column. BST is British, and EST, MST and PST are North
    American. CST and IST need `zone_offsets`. `time_zone` tells the two passes of a repeated hour
    apart by their order in the file, whereas `duplicates` would merge them.

    `interval` rounds in UTC, unless the readings keep to a local clock, as daily ones at midnight
    do. Plain numbers get their unit from `time_unit`, from a heading such as "time (ms)", or from
    their size if they are Unix times between 1990 and 2100.

    **Positions** may have headings such as "x (km)" or "site_lat", and cells such as 47°30'36"N or
    POINT (8.1 47.1). With no names, they follow the order of the readings' columns. A raster,
    NetCDF, GeoJSON, SRID=3857;POINT or a column "crs" may state a coordinate system. Its meters are
    kept if they are ground distances within 1%, as UTM's are. Otherwise degrees are projected about
    the nodes' middle: azimuthal equidistant up to 60° from it, and equirectangular beyond, with no
    wrapping around the globe. A lone station at longitude 0 and latitude 0 is taken to have no GPS
    fix and is dropped, unless `genuine` has 0.

    **Gaps** are empty or masked cells, NaN, NA, null, and values of 10²⁰ or more. So are common
    fill values from −999 down, such as −7999 and −9999, if they lie far from the other readings.
    For a far-off 999 or −99, the reader asks. Readings more than ten interquartile ranges outside
    the quartiles get a remark, and are kept. `valid_range` takes the place of these guesses.
    Stations with no position or no data are dropped, and so are empty snapshots. `Field.dropped`
    counts them.

    **Limits** are 2²⁸ values after `select`, and 2 GB of unpacked text. Reading text takes up to
    about ten times its size in memory. Readings in JSON, XML, GRIB, HDF4, R's formats, databases,
    shapefiles, archives of several files, NetCDF groups and pickles are not read.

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
    return read_source(path, read_stations(settings), settings)


def read_source(source: Any, stations: Stations | None, keys: ReadKeys) -> Field:
    """`read_field` with its keys already validated, and their `positions` already read."""
    first = source[0] if isinstance(source, list | tuple) and source else source
    files = _without_positions(source, keys) if isinstance(first, str | os.PathLike) else []
    names = short_names(files) if files else [f"the {type(source).__name__}"]
    with about(f"the recording in {names[0]} to {names[-1]}" if len(names) > 1 else names[0]):
        if files:
            recording = from_files(dict(zip(names, files, strict=True)), stations, keys)
        else:
            recording = from_memory(source, stations, keys)
        _refuse_idle_keys(keys, set(map(file_format, files)) or {memory_format(source)})
        mark_gaps(recording, keys)
        arrange(recording, keys)
        if stations:
            stations.place(recording, keys)
        return finish(recording, keys)


def _refuse_idle_keys(keys: ReadKeys, formats: set[str]) -> None:
    """A key must apply to one of the files at least, and `select` to all, since it drops data."""
    served = {
        "select": not keys.select,
        "station": not keys.station or (keys.station in PATH_PARTS and ".npy" in formats),
        "position_columns": keys.positions is not None,
    } | dict.fromkeys(("encoding", "decimal"), isinstance(keys.positions, str))
    for names, (needed, fitting) in _NEEDS.items():
        for key in (key for key in names if not served.get(key)):
            applies = (all if key == "select" else any)(found in fitting for found in formats)
            if not applies and getattr(keys, key) != ReadKeys.model_fields[key].default:
                raise InputError(f"is not {needed}; remove {key}")


def _without_positions(source: Any, keys: ReadKeys) -> list[Path]:
    """A folder may hold the table of positions too. It is known by its bytes, since a run may
    read copies of the files."""
    files = [file for file in recording_files(source) if file.suffix != ".prj"]
    if isinstance(keys.positions, str) and (table := Path(keys.positions).expanduser()).is_file():
        return [file for file in files if not filecmp.cmp(file, table, shallow=False)] or files
    return files
