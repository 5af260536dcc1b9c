"""Time zones: how far ahead of UTC a clock is, by the zone's name, its offset, or its place."""

import re

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.readers.headings import plain
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.table import Table

# Hours east of UTC. Names with several common meanings, such as CST and IST, are left out.
ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1}
ZONES |= {"MESZ": 2, "EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AWST": 8, "AEST": 10}
ZONES |= {"AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7}
ZONES |= {"MDT": -6, "PST": -8, "PDT": -7, "AKST": -9, "AKDT": -8, "HST": -10}
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([-+−]?)(1[0-4]|0?\d)(?::?([0-5]\d)|(\.\d+))?")
# A region, an offset, or a name that needs `zone_offsets`.
_OTHER_ZONE = re.compile(
    r"(Africa|America|Asia|Atlantic|Australia|Europe|Pacific|US)/|(UTC|GMT)[-+]|"
    r"([-+][01]\d:?[034][05]|CST|IST|A[SD]T)$"
)


def holds_zones(table: Table, column: int) -> bool:
    """By its heading, or by its first cells."""
    may_be_one = table.kind(column) == "word" or plain(table.heading(column)) in ("zone", "offset")
    if table.role(column) or not may_be_one:
        return table.role(column) == "zone" and table.kind(column) != "empty"
    telling = ZONES.keys() - {"Z", "WET", "WEST"}  # which also serve as flags and as names
    return any(c.upper() in telling or _OTHER_ZONE.match(c) for c in table.labels(column, 50)[1])


def seconds_east(zone: str, keys: ReadKeys) -> float:
    """For a name such as CEST, or an offset such as +02:00. NaN if the zone is unknown."""
    given = {name.upper(): hours for name, hours in (keys.zone_offsets or {}).items()}
    hours = given.get(zone.upper(), ZONES.get(zone.upper(), np.nan))
    if np.isnan(hours) and (match := _OFFSET.fullmatch(zone.upper())):
        hours = int(match[2]) + int(match[3] or 0) / 60 + float(match[4] or 0)
        hours *= -1 if match[1] in ("-", "−") else 1
    return 3600 * hours


def seconds_east_in(region: str, local: Array, nodes: Array) -> Array:
    """For each local time in a zone such as Europe/Berlin. NaN if the clocks skipped that time.

    An hour comes twice when the clocks go back. A reading is from the second if its node has
    already reached that time, earlier in the file.
    """
    order = slice(None, None, -1 if local[0] > local[-1] else 1)
    times = pd.Series(local[order])
    reached = times.groupby(nodes[order]).cummax().groupby(nodes[order]).shift()
    placed = times.dt.tz_localize(region, ambiguous=~(times <= reached), nonexistent="NaT")
    return (times - placed.dt.tz_convert(None)).dt.total_seconds().to_numpy()[order]
