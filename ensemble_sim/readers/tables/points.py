"""Points in GeoJSON, and in the well-known text (WKT) that GIS programs write into a column."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.coordinates import system_in
from ensemble_sim.readers.formats import check_table_size, opening
from ensemble_sim.readers.headings import COORDINATES, POINT, role_of
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.recording import numbered
from ensemble_sim.readers.tables.table import Table


def read_geojson(path: Path, keys: ReadKeys) -> Table:
    """A row for each feature, with its properties and its point."""
    check_table_size(path.stat().st_size)
    with opening("a GeoJSON collection of features"):
        collection, rows = json.loads(path.read_bytes()), []
        for feature in collection["features"]:
            shape = feature["geometry"] or {"type": "Point", "coordinates": [np.nan] * 2}
            if shape["type"] != "Point":
                raise InputError(f"holds a {shape['type']}, where each station must be a Point")
            row = {"id": feature.get("id"), **(feature.get("properties") or {})}
            row = {name: cell for name, cell in row.items() if role_of(name) not in COORDINATES}
            rows.append(row | dict(zip("xy", shape["coordinates"], strict=False)))
        table = Table.of(pd.DataFrame(rows).dropna(axis=1, how="all"), keys, numbered("feature"))
        # Older files may name another system than the standard's, which is degrees.
        stated = (collection.get("crs") or {}).get("properties", {})
        table.crs = system_in([("crs", stated.get("name")), ("crs", 4326)])
    return table


def split_points(table: Table) -> None:
    """Turn a column of cells such as "POINT (8.1 47.1)" into one for each coordinate."""
    found = (c for c in table.columns if any(POINT.match(str(cell)) for cell in table.cells[c][:8]))
    if (column := next(found, None)) is None or {*map(table.role, table.columns)} & {*COORDINATES}:
        return
    cells, headings = pd.Series(table.cells[column]), list(map(table.heading, table.columns))
    parts = cells.str.extract(POINT)
    # A cell with any other shape stays as it is, to be refused as no number.
    table.cells[column : column + 1] = [parts[n].fillna(cells).to_numpy(object) for n in (1, 2)]
    table.from_path = [later + 1 for later in table.from_path]
    # Several systems together make a name that is none.
    if system := " and ".join(parts[0].dropna().unique()):
        table.crs = system_in([("srid", system)])
    elif not table.keys.position_columns:
        table.notes.append(
            "the points are taken for degrees; if they are meters, set position_columns = "
            '{ x = "longitude", y = "latitude" }'
        )
    headings[column : column + 1] = ["x", "y"] if system else ["longitude", "latitude"]
    table.headings = headings
