"""Readings in a table: wide (a column for each station), long (a row for each reading), or turned
(a row for each station and a column for each time)."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.arrays.layouts import from_array
from ensemble_sim.readers.fills import missing_numbers, same
from ensemble_sim.readers.headings import ranked, split_unit, station_key
from ensemble_sim.readers.recording import Recording
from ensemble_sim.readers.tables.positions import name_coordinates, places_in
from ensemble_sim.readers.tables.roles import Roles, assign_roles
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.times import row_times, time_unit_of
from ensemble_sim.readers.units import is_label, is_unit, one_unit, with_stated


def from_table(table: Table, stations: Stations | None) -> Recording:
    if not len(table):
        raise InputError("holds no readings")
    if stations is None:
        name_coordinates(table)
    selectors = [_select_rows(table, *choice) for choice in (table.keys.select or {}).items()]
    roles = assign_roles(table, stations, selectors)
    _drop_blank_rows(table, roles)
    recording = (_read_wide if roles.is_wide else _read_long)(table, roles, stations)
    columns = {c for c in table.columns if is_label(table.heading(c))}
    stated = [u for c in columns - {roles.station, *roles.values} for u in table.labels(c)[1]]
    # Unless it stands beside a column of one variable, a "unit" may as well be a logger or a plot.
    if any(recording.variable or is_unit(unit) for unit in stated):
        recording.units = with_stated(recording.units, stated, table.keys)
    if roles.time:
        nodes = None if roles.is_wide else np.ravel(recording.indices[1])
        recording.times, rows, recording.offsets = row_times(table, roles.time, roles.zone, nodes)
        recording.snapshot_of, recording.time_unit = rows[:, None], time_unit_of(table, roles.time)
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


def _drop_blank_rows(table: Table, roles: Roles) -> None:
    """A row with no reading needs neither a station nor a time."""
    needed = roles.time if roles.station is None else [*roles.time, roles.station]
    lacks_one = np.any([table.distinct(column)[0] < 0 for column in needed], axis=0)
    if lacks_one.any():
        values = table.numbers(roles.values)
        is_gap = np.isnan(values) | np.isin(values, missing_numbers(table.keys))
        table.keep_rows(~(lacks_one & is_gap.all(axis=1)) | lacks_one.all())


def _read_wide(table: Table, roles: Roles, stations: Stations | None) -> Recording:
    keys = table.keys
    recording = Recording(table.numbers(roles.values), where=table.where)
    headings = [table.heading(column) for column in roles.values]
    if any(heading.endswith((")", "]")) for heading in headings):
        # Brackets may be part of a station's name, or mark a further column of one, such as flags.
        whole = stations.known(headings) if stations else set()
        split = [(h, "") if whole & {h, split_unit(h)[0]} else split_unit(h) for h in headings]
        headings, units = map(list, zip(*split, strict=True))
        # A column that is no station's, such as a battery's voltage, may have any unit.
        placed = (stations.known(headings) if stations else None) or set(headings)
        recording.units = one_unit([units[c] for c, h in enumerate(headings) if h in placed], keys)
    if not table.headings or _are_automatic(headings, stations):
        if table.headings and stations:
            table.notes.append("the headings name no stations, so the positions are taken in order")
        # A first column of whole numbers may be times, so such a matrix is never turned over.
        is_turned = stations and len(table) == stations.count != len(headings)
        if (is_turned and not table.is_whole(0)) or recording.values.shape == keys.shape:
            roles.time.clear()
            matrix = from_array(recording.values, stations.places if stations else None, keys)
            return replace(matrix, units=recording.units)
        return recording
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
    if own:
        own.check(table.where)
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
    recording.places = own and own.take(own.row_of_each(nodes, table.where))

    headings = [table.heading(column) for column in roles.values]
    if len(headings) > 1:
        # Brackets after a date may also hold its zone.
        split = [split_unit(h) if is_unit(split_unit(h)[1]) else (h, "") for h in headings]
        recording.units = one_unit((unit for _, unit in split), table.keys)
        dates = Table([np.array(split, object)[:, 0]], None, lambda _: "a heading", table.keys)
        recording.times, recording.snapshot_of, recording.offsets = row_times(dates, [0])
        return recording
    recording.variable, recording.units = split_unit(headings[0])
    recording.snapshot_of = np.zeros((len(table), 1), np.intp)
    if not roles.time and table.paths is not None:
        # With no times, a file is either one station's series or one snapshot of the network.
        files = pd.factorize(table.paths)[0]
        counted = pd.Series(files).groupby(files).cumcount().to_numpy()
        is_series = len(np.unique(files * len(table) + nodes)) == files.max() + 1 == nodes.max() + 1
        recording.snapshot_of = (counted if is_series else files)[:, None]
        recording.notes.append("with no times, the snapshots follow the order in the files")
    return recording
