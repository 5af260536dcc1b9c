"""The columns of coordinates in a table of positions or of readings."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.fills import is_fill_coordinate, missing_numbers
from ensemble_sim.readers.geography import remarks_on_meters
from ensemble_sim.readers.headings import is_degrees, meters_in, plain, role_and_unit
from ensemble_sim.readers.recording import Places
from ensemble_sim.readers.tables.table import Table


def places_in(table: Table) -> Places | None:
    """The place in each row, if the table has columns for that."""
    roles = set(map(table.role, table.columns))
    if {"longitude", "latitude"} <= roles:
        columns = [_column_for(table, role) for role in ("longitude", "latitude")]
        return Places(degrees=_read(table, columns, True))
    if "x" not in roles:
        return None
    columns = [_column_for(table, role) for role in "xy" if role in roles]
    units = [role_and_unit(table.heading(column))[1] for column in columns]
    if len(columns) == 2 and all(map(is_degrees, units)):
        return Places(degrees=_read(table, columns, True))
    scales = [meters_in(unit) for unit in units]
    if None in scales:
        raise InputError(f"gives positions in unknown units, {units}; use m, km or degrees")
    meters = _read(table, columns, False) * np.array(scales)
    if not any(units) and not table.keys.position_columns:
        table.notes += remarks_on_meters(meters)
    return Places(meters=meters)


def _column_for(table: Table, role: str) -> int:
    """Of several columns, "lat" is preferred to "gateway_lat", which only adds a prefix to it."""
    found = [column for column in table.columns if table.role(column) == role]
    best = min(found, key=lambda column: len(plain(table.heading(column))))
    others = [plain(table.heading(column)) for column in found if column != best]
    name = plain(table.heading(best))
    if not all(name in other and name != other for other in others):
        raise InputError(
            f"has several columns for {role}, {', '.join(map(table.label, found))}; choose as in "
            'position_columns = { longitude = "site_lon", latitude = "site_lat" }'
        )
    return best


def _read(table: Table, columns: list[int], are_angles: bool) -> Array:
    values = table.numbers(columns, are_angles)
    is_named = np.isin(values, missing_numbers(table.keys)) & (values != 0)
    values[is_fill_coordinate(values) | is_named] = np.nan
    return values
