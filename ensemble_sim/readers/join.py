"""One recording from several, such as a file for each station or for each month."""

import dataclasses
import itertools

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import ranked
from ensemble_sim.readers.recording import Places, Recording, Where, end_to_end


def join(parts: list[Recording]) -> Recording:
    """Stations are matched by name, or else by position."""
    first = parts[0]
    if len(parts) == 1:
        return first
    files = [part.where(0) for part in parts]  # names the parts in messages
    _check_alike(parts, files)
    joined = dataclasses.replace(
        first, notes=[note for part in parts for note in part.notes], rows_may_be_snapshots=False
    )
    snapshots, nodes = map(list, zip(*(part.indices for part in parts), strict=True))
    has_same_nodes = all(_has_same_nodes(first, part) for part in parts)
    if not has_same_nodes:
        nodes = [new[old] for new, old in zip(_match(joined, parts, files), nodes, strict=True)]
    if first.times is not None:
        joined.times = np.concatenate([np.asarray(part.times) for part in parts])
    elif has_same_nodes:
        joined.notes.append("with no times, the snapshots follow the order of the files")
    elif len(joined.names or ()) < sum(len(part.names or [0]) for part in parts):
        raise InputError("has other stations in each file, and no times to line them up; set time")
    if first.times is not None or has_same_nodes:
        starts = np.cumsum([0, *(index.max() + 1 for index in snapshots)])
        snapshots = [index + start for index, start in zip(snapshots, starts, strict=False)]

    # Parts with a column for each of the same nodes are stacked as they are. Any others are
    # listed one value to a row, which needs two indices for every value.
    is_stacked = all(index.ndim == 1 and np.array_equal(index, nodes[0]) for index in nodes)
    width = first.values.shape[1] if is_stacked else 1

    def listed(indices: list[Array]) -> Array:
        pairs = zip(indices, parts, strict=True)
        spread = (np.broadcast_to(index, part.values.shape) for index, part in pairs)
        return np.concatenate([index.reshape(-1, width)[:, :1] for index in spread])

    def where_in(part: Recording) -> Where:
        where, rows_for_one = part.where, part.values.shape[1] // width
        return lambda row: where(row // rows_for_one)

    joined.values = np.concatenate([part.values.reshape(-1, width) for part in parts])
    joined.snapshot_of = listed(snapshots)
    joined.node_of = nodes[0] if is_stacked else listed(nodes)
    counts = [part.values.size // width for part in parts]
    joined.where = end_to_end(list(map(where_in, parts)), counts)
    return joined


def _check_alike(parts: list[Recording], files: list[str]) -> None:
    def times(part: Recording) -> str:
        if part.times is None:
            return "none"
        if part.times.dtype.kind == "O":
            return f"the {part.times[0].calendar} calendar"
        return "dates" if part.times.dtype.kind == "M" else f"numbers {part.time_unit}".strip()

    facts = {
        "variables": [part.variable.casefold() for part in parts],
        "units": [part.units for part in parts],
        "kinds of time": list(map(times, parts)),
    }
    for noun, found in facts.items():
        stated = {fact: file for fact, file in zip(found, files, strict=True) if fact}
        if len(stated) > 1:
            both = " and ".join(f'"{fact}" in {stated[fact]}' for fact in list(stated)[:2])
            raise InputError(f"mixes {noun}, {both}; narrow path to the files that belong together")


def _has_same_nodes(one: Recording, other: Recording) -> bool:
    def outline(part: Recording) -> tuple[object, ...]:
        return part.names, part.shape, part.indices[1].max(), part.places is None

    return outline(one) == outline(other) and (
        one.places is None
        or other.places is None
        or np.array_equal(one.places.coordinates, other.places.coordinates, equal_nan=True)
    )


def _match(joined: Recording, parts: list[Recording], files: list[str]) -> list[Array]:
    """Give `joined` the stations of all the parts, and return each part's indices into them."""
    located = [part.places for part in parts if part.places]
    meters = [places.meters for places in located if places.meters is not None]
    degrees = [places.degrees for places in located if places.degrees is not None]
    stacked = [np.concatenate(k) if len(k) == len(parts) else None for k in (meters, degrees)]
    places = Places(stacked[0], stacked[1]) if any(k is not None for k in stacked) else None
    is_named = all(part.names for part in parts)
    if any(part.shape for part in parts) or not (places or (is_named and not located)):
        other = next(i for i, part in enumerate(parts) if not _has_same_nodes(parts[0], part))
        raise InputError(
            f"has other nodes in {files[other]} than in {files[0]}; files must share one grid, "
            "or all name or all locate their stations"
        )
    if places and not is_named:
        joined.names, nodes = None, places.numbered()
    else:
        joined.names, nodes = ranked([name for part in parts for name in part.names or ()])
    counts = [int(part.indices[1].max()) + 1 for part in parts]
    if places:
        file_of = np.repeat(files, counts)
        joined.places = places.one_for_each(nodes, lambda row: str(file_of[row]))
    return np.split(nodes, list(itertools.accumulate(counts))[:-1])
