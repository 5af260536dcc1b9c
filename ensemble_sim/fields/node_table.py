"""The table in `network.positions`: where each node is, and the values that are its own."""

import difflib
import functools
import json
import re
import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache, cached

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import file_version
from ensemble_sim.core.layout import MAX_NODES, Layout
from ensemble_sim.fields.network import Network
from ensemble_sim.model.quantities import watts
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams
from ensemble_sim.readers.files import about, existing
from ensemble_sim.readers.headings import (
    COORDINATES,
    SUMMARIES,
    is_index,
    measures_places,
    plain,
    role_of,
    words_in,
)
from ensemble_sim.readers.keys import ReadKeys

if TYPE_CHECKING:
    from ensemble_sim.readers.tables.stations import Stations
    from ensemble_sim.readers.tables.table import Table

# A heading is a name, and then perhaps a unit: "Noise variance", "power (mW)" or "gain_db".
_HEADING = re.compile(r"(noise[\W_]*variance|gain|power|battery)[\W_]*(.*?)[)\]\s]*", re.I)
# For each value: the words that give away a heading that was meant for it, and the right heading.
_KNOWN_COLUMNS = {
    "noise": (r"^noise|noise$|^(var|variance|sigma2?|std)$", '"noise_variance", in field²'),
    "gain": (r"^gain|gain$", '"gain_db", in decibels'),
    "power": (r"^power|power$|pwr|^(dbm|ptx|pmax)$", '"power", in W, or "power (dBm)"'),
    "battery": (r"^batt|^(bat|energy|capacity|mah)$", '"battery", in J, or "battery (Wh)"'),
}
_JOULES = {"": 1.0, "j": 1.0, "mj": 1e-3, "kj": 1e3, "wh": 3600.0, "mwh": 3.6}
_MOST_GAIN_DB = 300.0  # beyond any real link, and short of a fill value such as -999


@dataclass(frozen=True, eq=False)
class NodeTable:
    """`positions` is in meters. Where the table gave longitudes and latitudes, they are in
    `degrees`, and the meters are counted from the nodes' middle.

    `own` holds the columns that `Deployment` knows, by name, with NaN for an empty cell.
    """

    positions: Array
    degrees: Array | None = None
    names: list[str] | None = None
    own: Mapping[str, Array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def count(self, network: Network) -> int:
        """The number of nodes in a trial."""
        if network.nodes and network.nodes > len(self.positions):
            raise InputError(
                f"network.nodes = {network.nodes:,}, but network.positions has "
                f"{len(self.positions):,} nodes; remove network.nodes, or lower it"
            )
        return network.nodes or len(self.positions)

    def is_thinned(self, network: Network) -> bool:
        return self.count(network) < len(self.positions)

    def chosen(self, network: Network, streams: Streams) -> Array:
        """The rows that are nodes in this trial."""
        return random_subset(len(self.positions), self.count(network), network, streams)

    def remarks(self, network: Network) -> list[str]:
        """What the user should be told about this table on this network."""
        notes = list(self.notes)
        if self.is_thinned(network):
            notes.append(f"network.nodes picks at random among {len(self.positions):,} positions")
        noise = self.own.get("noise_variance")
        if network.sensor_noise_variance and noise is not None and not np.isnan(noise).any():
            notes.append("each node's noise_variance replaces network.sensor_noise_variance")
        return notes

    def deploy(self, rows: Array, layout: Layout, center: tuple[float, float]) -> Deployment:
        own: dict[str, Any] = {name: values[rows] for name, values in self.own.items()}
        return Deployment(layout.positions, fusion_center=center, **own)

    def name(self, row: int) -> str:
        """How a message refers to a node."""
        place = (self.positions if self.degrees is None else self.degrees)[row]
        label = f'"{self.names[row]}"' if self.names else f"number {row + 1:,}"
        return f"node {label} at ({', '.join(f'{value:.8g}' for value in place)})"


def random_subset(available: int, nodes: int, network: Network, streams: Streams) -> Array:
    """The first of one random order, so that a sweep over their number only adds nodes."""
    return np.sort(network.placement_generator(streams).permutation(available)[:nodes])


def node_table(network: Network) -> NodeTable | None:
    """The nodes that `network.positions` gives, if it is set."""
    if network.positions is None:
        return None

    try:
        if not isinstance(network.positions, str):
            return _read(network)
        version = file_version(existing(Path(network.positions)))
        return _read_file(network.read_keys().model_dump_json(exclude_unset=True), version)
    except InputError as error:
        raise InputError(f"network.positions: {error}") from None


@functools.lru_cache(maxsize=4)
def _read_file(keys: str, _version: tuple[object, ...]) -> NodeTable:
    """Every sweep point asks, so a file is read again only once its version has changed."""
    return _read(Network.model_validate(json.loads(keys)))


def stations_of(keys: ReadKeys) -> "Stations | None":
    """The rows of `positions`. A recording and a network that name one file share its parsing."""
    if keys.positions is None:
        return None
    from ensemble_sim.readers.tables.positions import read_stations

    if not isinstance(keys.positions, str):
        return read_stations(keys)
    stations = _stations_in_file(keys)
    # Reading a recording adds to the table's notes, which must not reach the next one.
    return replace(stations, table=replace(stations.table, notes=list(stations.table.notes)))


def _parsing_key(keys: ReadKeys) -> tuple[object, ...]:
    """Equal where the same file is parsed alike."""
    told = keys.missing, keys.encoding, keys.position_columns, keys.decimal, keys.sheet
    return file_version(existing(Path(keys.positions))), repr(told)


# A study has two files of positions at most: the recording's and the network's.
@cached(LRUCache(2), key=_parsing_key, lock=threading.Lock())
def _stations_in_file(keys: ReadKeys) -> "Stations":
    from ensemble_sim.readers.tables.positions import read_stations

    stations = read_stations(keys)
    assert stations is not None
    return stations


def _read(network: Network) -> NodeTable:
    import pandas as pd

    keys = network.read_keys()
    if isinstance(columns := keys.positions, Mapping) and {"x", "longitude"} & {
        role_of(str(heading)) for heading in columns
    }:
        try:
            keys = keys.model_copy(update={"positions": pd.DataFrame(dict(columns))})
        except (ValueError, MemoryError):
            raise InputError(f"its columns must have one length, up to {MAX_NODES:,}") from None
    stations = stations_of(keys)
    assert stations is not None
    places, table = stations.places, stations.table
    with about(stations.source):
        if not stations.count:
            raise InputError("has no nodes")
        if not places.located.all():
            where = table.where(int(np.argmin(places.located)))
            raise InputError(f"has a node with no position ({where}); give it one, or delete it")
        for column in stations.labels:
            if column.names[-1].casefold().rstrip(":") in SUMMARIES:
                raise InputError(
                    f'ends with a row "{column.names[-1]}" ({table.where(stations.count - 1)}), '
                    "which looks like a summary and not a node; delete it, or rename the node"
                )
        if (unfixed := places.lack_a_fix).any():
            raise InputError(
                f"has a node at longitude 0 and latitude 0 ({table.where(int(unfixed.argmax()))}), "
                "far from the others, as if it had no GPS fix; delete it or, if it is there, "
                "write 0.000001"
            )
        places.check(table.where)
        own, notes = _own_values(table)
    names = (column.names for column in stations.labels if role_of(column.heading) == "station")
    return NodeTable(
        *places.mapped(),
        next(names, None),
        own,
        tuple(f"network.positions: {note}" for note in (*table.notes, *places.notes, *notes)),
    )


def _own_values(table: "Table") -> tuple[dict[str, Array], list[str]]:
    """The columns that are understood, in SI units, and a note on the others."""
    from ensemble_sim.readers.coordinates import SYSTEM_WORDS
    from ensemble_sim.readers.tables.positions import units_of_places

    own, unused = {}, []
    heeded = [c for c, units in units_of_places(table).items() if all(map(measures_places, units))]
    for column in table.columns:
        heading = table.heading(column)
        if table.role(column) in ("station", *COORDINATES) or is_index(heading):
            continue
        if plain(heading) in SYSTEM_WORDS or column in heeded:  # it has told what x and y mean
            continue
        if (found := _understood(table, column)) is None:
            _refuse_near_miss(table, column)
            unused.append(table.label(column))
        elif found[0] in own:
            raise InputError(f"has two columns for {found[0]}; delete one")
        else:
            own[found[0]] = found[1]
    note = (
        f"{', '.join(unused)} not understood, and not used; a node's own values go in columns "
        "headed noise_variance, gain_db, power and battery"
    )
    # A column that is empty throughout sets nothing, and should not cost the faster paths.
    own = {name: values for name, values in own.items() if not np.isnan(values).all()}
    return own, [f"column{'s' * (len(unused) > 1)} {note}"] if unused else []


def _refuse_near_miss(table: "Table", column: int) -> None:
    """A column that was meant to set a node's value must not be dropped for its spelling."""
    if heading := _meant_for(table, column):
        raise InputError(
            f"has a column {table.label(column)}, which is not understood but looks meant "
            f"for {heading}; rename it so or, if it is something else, delete it"
        )


def own_value_columns(table: "Table") -> list[str]:
    """The labels of the columns that look meant to set a node's own values."""
    return [table.label(column) for column in table.columns if _meant_for(table, column)]


def _meant_for(table: "Table", column: int) -> str | None:
    """The right heading for the node's own value that a column seems to hold, if it does."""

    for word in words_in(table.heading(column)):
        for name, (stems, heading) in _KNOWN_COLUMNS.items():
            if re.search(stems, word) or _is_misspelling(word, name):
                # With no numbers it is a remark, such as "power source".
                has_digits = re.search(r"\d", "".join(table.labels(column, 50)[1]))
                return heading if has_digits and table.kind(column) != "empty" else None
    return None


def _is_misspelling(word: str, name: str) -> bool:
    """With letters swapped, or one changed, added or lost. "tower" and "rain" start differently."""
    is_alike = (
        sorted(word) == sorted(name) or difflib.SequenceMatcher(a=word, b=name).ratio() >= 0.8
    )
    return word[0] == name[0] and is_alike


def _understood(table: "Table", column: int) -> tuple[str, Array] | None:
    """The name of the value that a column holds, and that value for each node."""
    heading = unicodedata.normalize("NFKC", table.heading(column)).strip()
    # A row of units may repeat the one that ends a heading, as dB does under gain_db.
    heading = re.sub(r"(?i)(?<=[\W_])(\w+) \(\1\)$", r"\1", heading)
    if not (match := _HEADING.fullmatch(heading)):
        return None
    word, unit = match[1].lower(), match[2].replace(" ", "")
    if word.startswith("noise") and (not unit or heading[-1] in ")]"):
        name, values = "noise_variance", _numbers(table, column)
        wrong, allowed = values < 0, "0 or more"
    elif word == "gain" and unit.lower() in ("db", "dbi"):
        name, values = "gain_db", _numbers(table, column)
        wrong, allowed = np.abs(values) > _MOST_GAIN_DB, f"within ±{_MOST_GAIN_DB:g} dB"
    elif word == "battery" and unit.lower() in _JOULES:
        name, values = "battery", _numbers(table, column) * _JOULES[unit.lower()]
        wrong, allowed = values <= 0, "above 0"
    elif word == "power" and _is_power(f"1 {unit}"):
        name, values = "power", _in_watts(table, column, unit)
        wrong, allowed = values <= 0, 'above 0 W; head a column of decibels "power (dBm)"'
    else:
        return None
    if (wrong := wrong | np.isinf(values)).any():
        row = int(wrong.argmax())
        raise InputError(
            f"has {name} = {values[row]:g} ({table.where(row)}); it must be finite and {allowed}"
        )
    return name, values


def _numbers(table: "Table", column: int) -> Array:
    from ensemble_sim.readers.fills import missing_numbers

    values = table.numbers([column])[:, 0]
    return np.where(np.isin(values, missing_numbers(table.keys)), np.nan, values)


def _in_watts(table: "Table", column: int, unit: str) -> Array:
    """Cells are numbers in the heading's `unit`, or all carry their own, as "5 mW" does."""
    codes, cells = table.labels(column)
    if cells and all(_is_power(cell) and cell[-1].isalpha() for cell in cells):
        return np.array([*map(watts, cells), np.nan])[codes]
    numbers, codes = np.unique(_numbers(table, column), return_inverse=True)
    return np.array([watts(f"{n} {unit}") if np.isfinite(n) else n for n in numbers])[codes]


def _is_power(text: str) -> bool:
    try:
        watts(text)
    except ValueError:
        return False
    return True
