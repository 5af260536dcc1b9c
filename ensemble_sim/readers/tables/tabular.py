"""Readings in a table: wide (a column for each station), long (a row for each reading), or turned
(a row for each station and a column for each time)."""

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.arrange import arrange
from ensemble_sim.readers.fills import same
from ensemble_sim.readers.headings import natural_order, split_unit, station_key
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import NO_POSITIONS, Places, Recording
from ensemble_sim.readers.tables.roles import Roles, assign_roles
from ensemble_sim.readers.tables.stations import Stations, places_in
from ensemble_sim.readers.tables.table import Table
from ensemble_sim.readers.tables.times import row_times


def from_table(table: Table, stations: Stations | None, keys: ReadKeys) -> Recording:
    selectors = [_select_rows(table, name, value) for name, value in (keys.select or {}).items()]
    if table.frame.empty:
        raise InputError("holds no readings")
    roles = assign_roles(table, stations, keys, selectors)
    read = _read_wide if roles.is_wide else _read_long
    recording = read(table, roles, stations, keys)
    recording.notes[:0] = table.notes + (stations.notes if stations else [])
    return recording


def _select_rows(table: Table, name: str, wanted: float | str) -> int:
    column = table.find(name, "select")
    if isinstance(wanted, str):
        codes, labels = table.labels(column)
        kept = np.array([*(station_key(text) == station_key(wanted) for text in labels), False])[
            codes
        ]
    else:
        kept = same(table.numbers([column])[:, 0], wanted)
    if not kept.any():
        raise InputError(f"has no row where {name} is {wanted!r}; change select")
    table.keep_rows(kept)
    return column


def _read_wide(table: Table, roles: Roles, stations: Stations | None, keys: ReadKeys) -> Recording:
    if stations is None and keys.shape is None and len(roles.values) > 1:
        raise InputError(NO_POSITIONS)
    values = table.numbers(roles.values)
    rows, columns = np.arange(len(values)), np.arange(len(roles.values))
    recording = Recording(values)
    if roles.time:
        recording.times, rows = row_times(table, roles.time, keys)
    headings = [table.heading(column) for column in roles.values]
    has_units = any(heading.endswith((")", "]")) for heading in headings)
    if has_units and not (stations and stations.share_known(headings)):
        headings, units = map(list, zip(*map(split_unit, headings), strict=True))
        recording.units = units[0] if len(set(units)) == 1 else ""
    if stations and stations.labels and table.headings:
        recording.names, columns = _ranked(headings)
        recording.places = stations.locate(recording.names)
    else:
        recording.places = stations.in_order(len(columns)) if stations else None
        recording.names = headings if table.headings else stations.names() if stations else None
    arrange(recording, rows[:, None], columns, keys, table.where)
    return recording


def _read_long(table: Table, roles: Roles, stations: Stations | None, keys: ReadKeys) -> Recording:
    recording = Recording(table.numbers(roles.values))
    if len(roles.values) > 1:
        headings = pd.DataFrame({0: [table.heading(column) for column in roles.values]})
        recording.times, rows = row_times(Table(headings, None, lambda _: "a heading"), [0], keys)
    else:
        recording.variable, recording.units = split_unit(table.heading(roles.values[0]))
        rows = np.zeros((len(table.frame), 1), np.intp)
        if roles.time:
            recording.times, rows = row_times(table, roles.time, keys)
            rows = rows[:, None]

    own = None if stations else places_in(table, keys)
    if roles.station is None:
        assert own is not None
        columns = _number_places(own)
    else:
        codes, labels = table.labels(roles.station)
        if codes.min() < 0 or "" in labels:
            nameless = np.array([not label for label in labels] + [True])[codes]
            raise InputError(f"has a row with no station ({table.where(int(nameless.argmax()))})")
        recording.names, ranks = _ranked(labels)
        columns = ranks[codes]
    if stations and recording.names:
        recording.places = stations.locate(recording.names)
    elif own:
        recording.places = _one_place_each(own, columns, table)
    arrange(recording, rows, columns[:, None], keys, table.where)
    return recording


def _ranked(labels: list[str]) -> tuple[list[str], Array]:
    """The distinct stations in the order of their names, and each label's index into them."""
    keys = [station_key(label) for label in labels]
    spellings = dict(zip(reversed(keys), reversed(labels), strict=True))
    ranks = {key: rank for rank, key in enumerate(sorted(spellings, key=natural_order))}
    return [spellings[key] for key in ranks], np.array([ranks[key] for key in keys], np.intp)


def _number_places(places: Places) -> Array:
    """Each row's node, where nodes have no names: south to north, then west to east."""
    coordinates = np.nan_to_num(places.coordinates, nan=np.inf)
    nodes = np.zeros(len(coordinates), np.int64)
    for axis in coordinates.T[::-1]:
        codes, distinct = pd.factorize(axis, sort=True)
        nodes = nodes * len(distinct) + codes
    return pd.factorize(nodes, sort=True)[0]


def _one_place_each(places: Places, nodes: Array, table: Table) -> Places:
    located = np.flatnonzero(np.isfinite(places.coordinates).all(axis=1))
    rows = np.full(nodes.max() + 1, -1)
    rows[nodes[located]] = located
    moved = (places.coordinates[located] != places.coordinates[rows[nodes[located]]]).any(axis=1)
    if moved.any():
        row = located[moved.argmax()]
        raise InputError(
            f"gives one station two positions ({table.where(row)} and "
            f"{table.where(rows[nodes[row]])}); name a table with one for each in positions"
        )
    return places.take(rows)
