"""Readings in a table: wide (a column for each station), long (a row for each reading), or turned
(a row for each station and a column for each time)."""

import re

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.arrays.layouts import from_array
from ensemble_sim.readers.fills import same
from ensemble_sim.readers.geography import check_degrees
from ensemble_sim.readers.headings import ranked, split_unit, station_key
from ensemble_sim.readers.recording import NO_POSITIONS, Recording
from ensemble_sim.readers.tables.coordinates import places_in
from ensemble_sim.readers.tables.roles import Roles, assign_roles
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.times import row_times, unit_of


def from_table(table: Table, stations: Stations | None) -> Recording:
    keys = table.keys
    if not len(table):
        raise InputError("holds no readings")
    if keys.position_columns and stations is None:
        table.name_columns(keys.position_columns)
    selectors = [_select_rows(table, name, value) for name, value in (keys.select or {}).items()]
    roles = assign_roles(table, stations, selectors)
    recording = (_read_wide if roles.is_wide else _read_long)(table, roles, stations)
    if roles.time:
        recording.times, rows = row_times(table, roles.time)
        recording.snapshot_of, recording.time_unit = rows[:, None], unit_of(table, roles.time)
    recording.notes[:0] = table.notes
    return recording


def _select_rows(table: Table, name: str, wanted: float | str) -> int:
    column = table.find(name, "select")
    if isinstance(wanted, str):
        codes, labels = table.labels(column)
        matches = [station_key(label) == station_key(wanted) for label in labels]
        kept = np.array([*matches, not wanted])[codes]
    else:
        kept = same(table.numbers([column])[:, 0], wanted)
    if not kept.any():
        raise InputError(f"has no row where {name} is {wanted!r}; change select")
    table.keep_rows(kept)
    return column


def _read_wide(table: Table, roles: Roles, stations: Stations | None) -> Recording:
    keys = table.keys
    if stations is None and keys.shape is None and len(roles.values) > 1:
        raise InputError(NO_POSITIONS)
    recording = Recording(table.numbers(roles.values), where=table.where)
    headings = [table.heading(column) for column in roles.values]
    if not table.headings or _are_automatic(headings, stations):
        if table.headings and stations:
            table.notes.append("the headings name no stations, so the positions are taken in order")
        # A first column of whole numbers may be times, so such a matrix is never turned over.
        is_turned = stations and len(table) == stations.count != len(headings)
        if (is_turned and not table.is_whole(0)) or recording.values.shape == keys.shape:
            roles.time.clear()
            return from_array(recording.values, stations.places if stations else None, keys)
        return recording
    has_units = any(heading.endswith((")", "]")) for heading in headings)
    if has_units and not (stations and stations.known(headings)):
        headings, units = map(list, zip(*map(split_unit, headings), strict=True))
        recording.units = units[0] if len(set(units)) == 1 else ""
    recording.names = headings
    if stations and stations.matches_by_name(headings):
        recording.names, recording.node_of = ranked(headings)
    return recording


def _are_automatic(headings: list[str], stations: Stations | None) -> bool:
    """Whether a program made up the headings: 0, 1, 2 as pandas does, or V1, V2, V3 as R does."""
    match = re.fullmatch(r"(|(?:v|x|var|col|column)[ _]?)([01])", headings[0], re.I)
    if not match or headings[0] == "1" or (stations and stations.known(headings[:1])):
        return False
    return headings == [f"{match[1]}{int(match[2]) + step}" for step in range(len(headings))]


def _read_long(table: Table, roles: Roles, stations: Stations | None) -> Recording:
    recording = Recording(table.numbers(roles.values), where=table.where)
    own = None if stations else places_in(table)
    if own and own.degrees is not None:
        check_degrees(own.degrees, table.where)
    if roles.station is None:
        assert own is not None
        nodes = own.numbered()
    else:
        codes, labels = table.labels(roles.station)
        if (nameless := np.array([not label for label in labels] + [True])[codes]).any():
            raise InputError(f"has a row with no station ({table.where(int(nameless.argmax()))})")
        recording.names, ranks = ranked(labels)
        nodes, recording.station_heading = ranks[codes], table.heading(roles.station)
    recording.node_of = nodes[:, None]
    recording.places = own.one_for_each(nodes, table.where) if own else None

    headings = [table.heading(column) for column in roles.values]
    if len(headings) > 1:
        dates = Table([np.array(headings, object)], None, lambda _: "a heading", table.keys)
        recording.times, recording.snapshot_of = row_times(dates, [0])
        return recording
    recording.variable, recording.units = split_unit(headings[0])
    recording.snapshot_of = np.zeros((len(table), 1), np.intp)
    if not roles.time and table.file_names is not None:
        # With no times, a file is either one station's series or one snapshot of the network.
        files = pd.factorize(table.file_names)[0]
        counted = pd.Series(files).groupby(files).cumcount().to_numpy()
        is_series = len(np.unique(files * len(table) + nodes)) == files.max() + 1 == nodes.max() + 1
        recording.snapshot_of = (counted if is_series else files)[:, None]
        recording.notes.append("with no times, the snapshots follow the order in the files")
    return recording
