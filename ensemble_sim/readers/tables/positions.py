"""Reading `positions`, from any format, as a table of names and coordinates."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.arrays.files import load_npy
from ensemble_sim.readers.coordinates import places_of, system_in
from ensemble_sim.readers.files import about, existing
from ensemble_sim.readers.fills import missing_numbers
from ensemble_sim.readers.formats import TABLES, file_format
from ensemble_sim.readers.headings import (
    COORDINATES,
    is_degrees,
    measures_places,
    plain,
    role_and_unit,
    role_of,
)
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.tables.files import read_tables
from ensemble_sim.readers.tables.points import read_geojson, split_points
from ensemble_sim.readers.tables.rows import Reading, tables_from
from ensemble_sim.readers.tables.stations import Labels, Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.workbooks import read_sheets
from ensemble_sim.readers.units import LENGTH, is_unit, unit_key, with_unit

_UNITS_OF_PLACES = re.compile(r"(x|y|xy|coord[a-z]*|pos[a-z]*)?units?")


def read_stations(keys: ReadKeys) -> Stations | None:
    """From a file, a frame, a dictionary of names, or an array."""
    if (source := keys.positions) is None:
        return None
    # The readings' delimiter and header say nothing of this table.
    own = ReadKeys(**keys.model_dump(include={"missing", "encoding", "position_columns"}))
    if isinstance(source, str):
        with about((path := existing(Path(source))).name):
            return replace(_from_file(path, own, keys), source=path.name)
    with about("positions"):
        if isinstance(source, Mapping):
            labels = [Labels("station", list(map(str, source)))]
            if isinstance(given := own.position_columns, tuple):  # the names are no column here
                own = ReadKeys(position_columns=tuple(h for h in given if role_of(h) != "station"))
            return replace(stations_at(list(source.values()), own), labels=labels)
        if not isinstance(source, pd.DataFrame):
            return stations_at(source, own)
        return _from_table(Table.of(source, own))


def stations_at(matrix: Any, keys: ReadKeys) -> Stations:
    """From a row for each node. Its columns are x and y, unless `position_columns` names them."""
    try:
        columns = list(np.atleast_2d(with_gaps(matrix).T))
    except (TypeError, ValueError):
        columns = []
    if not columns or columns[0].ndim > 1 or (len(columns) > 2 and not keys.position_columns):
        raise InputError("must be a file's path, or [x, y] in meters for each node")
    headings = ["x", "y", *[""] * len(columns)][: len(columns)]
    own = ReadKeys(position_columns=keys.position_columns)
    return _from_table(Table(columns, headings, lambda row: f"row {row}", own))


def name_coordinates(table: Table) -> None:
    """Head the columns by their roles, as `position_columns` gives them."""
    split_points(table)
    given = table.keys.position_columns
    headings = list(map(table.heading, table.columns))
    if isinstance(given, Mapping):
        taken = set(map(role_of, given))
        taken |= set(COORDINATES) if taken & set(COORDINATES) else set()
        # A column loses its own role if the user gave that role to another.
        named = [heading + " unused" * (role_of(heading) in taken) for heading in headings]
        for role, name in given.items():
            column = table.find(name, "position_columns")
            unit = role_and_unit(headings[column])[1]
            named[column] = f"{role} ({unit})" if unit else role
        table.headings = named
    elif given:
        if len(given) != (own := len(headings) - len(table.from_path)):
            raise InputError(f"has {own} columns, but position_columns names {len(given)}")
        table.headings = [*given, *headings[own:]]
        for column, unit in enumerate(role_and_unit(heading)[1] for heading in headings):
            # A column keeps the unit that the file states, unless its new heading has one.
            if is_unit(unit) and not role_and_unit(table.headings[column])[1]:
                table.headings[column] += f" ({unit})"


def places_in(table: Table) -> Places | None:
    """The place in each row, if the table has columns for that."""
    present = set(map(table.role, table.columns))
    in_degrees = {"longitude", "latitude"} <= present
    if not in_degrees and "x" not in present:
        return None
    roles = ["longitude", "latitude"] if in_degrees else [role for role in "xy" if role in present]
    columns = [_column_for(table, role) for role in roles]
    units = [role_and_unit(table.heading(column))[1] for column in columns]
    values = table.numbers(columns, are_angles=in_degrees or any(map(is_degrees, units)))
    values[np.isin(values, missing_numbers(table.keys)) & (values != 0)] = np.nan
    coordinates = dict(zip(roles, zip(values.T, units, strict=True), strict=True))
    stated = ((table.heading(c), cell) for c in table.columns for cell in table.cells[c][:1])
    return places_of(coordinates, table.keys, table.crs or system_in(() if in_degrees else stated))


def _column_for(table: Table, role: str) -> int:
    """Of several columns, "lat" is preferred to "gateway_lat", which only adds a prefix to it."""
    found = {c: plain(table.heading(c)) for c in table.columns if table.role(c) == role}
    best = [c for c in found if all(found[c] in other for other in found.values())]
    if len(best) != 1:
        choices = ", ".join(map(table.label, found))
        raise InputError(f"has several columns for {role}, {choices}; choose with position_columns")
    return best[0]


def _from_file(path: Path, own: ReadKeys, keys: ReadKeys) -> Stations:
    found = file_format(path, (*TABLES, ".npy", "JSON"))
    if found == ".npy":
        return stations_at(load_npy(path), own)
    if found == "JSON":
        return _from_table(read_geojson(path, own))
    if found != "Excel":
        return _from_tables(read_tables(path, found, reading := Reading(own)), reading, path, keys)
    # The first sheet that has coordinates serves. The sheet of readings is tried last.
    sheets, errors = read_sheets(path), []
    for name in sorted(sheets, key=lambda name: name == keys.sheet):
        try:
            tables = tables_from(iter(sheets[name]), ",", reading := Reading(own))
            return _from_tables(tables, reading, path, keys)
        except InputError as error:
            errors.append(f'{error} (sheet "{name}")')
    raise InputError("; and ".join(errors[:3]))


def _from_tables(tables: list[Table], reading: Reading, path: Path, keys: ReadKeys) -> Stations:
    table, *others = Table.stacked(tables)
    if others:
        raise InputError(f"changes its headings ({others[0].where(0)}); keep one table")
    if keys.decimal and not table.decimal:
        table.keys, table.decimal = keys, keys.decimal
    for line in reading.unread:
        table.notes.append(f"{path.name}: line {line} is passed over, and not taken for units")
    return _from_table(table)


def units_of_places(table: Table) -> dict[int, list[str]]:
    """The columns that may state the unit of x and y, each with the units that it holds."""
    headed = (c for c in table.columns if _UNITS_OF_PLACES.fullmatch(plain(table.heading(c))))
    held = {column: table.labels(column)[1] for column in headed}
    return {c: held[c] for c in held if any(map(_may_measure_places, held[c]))}


def _may_measure_places(unit: str) -> bool:
    return is_unit(unit) if LENGTH.fullmatch(unit) else measures_places(unit)


def _head_with_units(table: Table) -> None:
    """A column of units may be about x and y, or about the readings."""
    headings = list(map(table.heading, table.columns))
    for column, units in units_of_places(table).items():
        axes = {"xunit": "x", "yunit": "y"}.get(plain(headings[column])[:5], "xy")
        for axis in (c for c in table.columns if table.role(c) in tuple(axes)):
            if len(set(map(unit_key, units))) == 1 and measures_places(units[0]):
                headings[axis] = with_unit(headings[axis], units[0])
            elif not role_and_unit(headings[axis])[1]:
                raise InputError(
                    f"has {', '.join(units[:4])} in column {table.label(column)}, which may be "
                    "about the positions or the readings; give x and y one unit in their headings, "
                    'as in "x (m)"'
                )
    table.headings = headings


def _from_table(table: Table) -> Stations:
    name_coordinates(table)
    _head_with_units(table)
    if (places := places_in(table)) is None:
        headings = ", ".join(map(table.label, table.columns[:12]))
        raise InputError(
            f"has no headings longitude and latitude, or x and y, on its columns {headings}; name "
            'them all in order, as in position_columns = ["station", "lat", "lon"]'
        )
    others = [column for column in table.columns if table.role(column) not in COORDINATES]
    texts = (np.array([*cells, ""], object)[codes] for codes, cells in map(table.labels, others))
    labels = [Labels(table.heading(c), own.tolist()) for c, own in zip(others, texts, strict=True)]
    if any(role_of(column.heading) == "station" for column in labels):
        labels = [column for column in labels if not column.is_row_counter]
    labels.sort(key=lambda column: (role_of(column.heading) != "station", column.is_row_counter))
    return Stations(places, labels, table)
