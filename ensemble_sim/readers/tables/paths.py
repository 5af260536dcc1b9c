"""What a file's path says of its rows: their station, and the columns of a partitioned table."""

import itertools
import re
from os.path import commonprefix
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import station_key
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.tables.stations import Stations
from ensemble_sim.readers.tables.table import Table

PATH_PARTS = ("file", "folder", "folder 2", "folder 3")  # as the key station names them
_PIECE = re.compile(r"part[-._]?\d.*")  # how Arrow, Spark and Dask number the pieces of a table


def add_partitions(table: Table, file: Path) -> None:
    """Folders such as year=2024/station=7 hold a column each, which their files leave out."""
    for folder in itertools.takewhile(lambda name: "=" in name, file.absolute().parts[-2::-1]):
        heading, _, cell = map(unquote, folder.partition("="))
        if table.headings and heading not in table.headings:
            table.add_from_path(heading, np.array([cell], object).repeat(len(table)))


def station_from_paths(table: Table, stations: Stations) -> int | None:
    """The column of a folder such as station=7, or else a new one with the part of each row's
    path that names a station, if one does."""
    headed = [column for column in table.from_path if table.role(column) == "station"]
    if table.paths is None or (headed and not table.keys.station):
        return next(iter(headed), None)
    # A column of numbers for each position makes a table wide, unless its headings would have to be
    # the stations' names.
    by_name = stations.matches_by_name([])
    unnamed = [c for c in table.columns if not (by_name and table.heading(c)[-1:].isalpha())]
    free = [c for c in unnamed if not table.role(c) and c + 1 not in table.keys.time]
    numeric = [column for column in free if table.kind(column) == "number"]
    if len(numeric) == stations.count > 1 and not table.keys.variable:
        return None
    codes, paths = pd.factorize(table.paths)
    names = names_in_paths(paths.tolist(), stations, table.keys)
    return table.add_from_path("", np.array(names, object)[codes]) if names else None


def names_in_paths(paths: list[str], stations: Stations, keys: ReadKeys) -> tuple[str, ...]:
    """The part of each path that names a station, if one does."""
    stems = [re.sub(r"(\.[a-z]\w*)+$", "", path, flags=re.I).split("/")[::-1] for path in paths]
    # Each way to name the stations, and the part of the path that it comes from.
    found: dict[tuple[str, ...], str] = {}
    for key, parts in zip(PATH_PARTS, itertools.zip_longest(*stems, fillvalue=""), strict=False):
        if (keys.station or key) == key and not all(map(_PIECE.fullmatch, parts)):
            whole = _trimmed([part.rpartition("=")[2] for part in parts], stations)
            words = itertools.zip_longest(*(part.split("_") for part in parts), fillvalue="")
            found |= dict.fromkeys([tuple(whole)] if stations.known(whole) else words, key)
    shares = {names: stations.share_known(names) for names in found}
    # A part that is the same for all files names a station only if no other does.
    merits = {names: (share > 0, len(set(names)) > 1, share) for names, share in shares.items()}
    if not (best := [n for n in merits if merits[n] == max(merits.values()) and shares[n]]):
        return ()
    if len({tuple(map(station_key, names)) for names in best}) > 1:
        raise InputError(
            f"has paths such as {paths[0]}, in which two parts may name the station; set "
            f'station = "{found[best[0]]}" or "{found[best[1]]}", or rename the files'
        )
    stations.table.notes.append(f"the {found[best[0]].split()[0]}s are named for their stations")
    return best[0]


def _trimmed(names: list[str], stations: Stations) -> list[str]:
    """Without words that all the names share, if more stations are then known: node_1 gives 1."""
    words = [re.split(r"(\d+|[^\W\d_]+)", name) for name in names]
    shared = map(commonprefix, (words, [own[::-1] for own in words]))  # at the start, and the end
    cuts = itertools.product(*(range(1 + len(run)) for run in shared))
    choices = (["".join(own[start : len(own) - end]) for own in words] for start, end in cuts)
    return max(choices, key=lambda names: len(stations.known(names)))
