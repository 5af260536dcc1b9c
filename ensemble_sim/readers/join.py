"""One recording from several, such as a file for each station or for each month."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import ranked
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import Recording, end_to_end
from ensemble_sim.readers.units import unit_key


def join(parts: list[Recording]) -> Recording:
    """Stations are matched by name, or else by position."""
    if len(parts) == 1:
        return parts[0]
    _check_alike(parts)
    notes = [note for part in parts for note in part.notes]
    joined = replace(parts[0], notes=notes, rows_may_be_snapshots=False)
    if others := [part for part in parts if _nodes_of(part) != _nodes_of(joined)]:
        _match_stations(joined, parts, others[0])
    if joined.times is not None or not others:
        starts = np.cumsum([0, *(part.indices[0].max() + 1 for part in parts)])
        for part, start in zip(parts, starts, strict=False):
            part.snapshot_of = part.indices[0] + start
        notes += ["with no times, the snapshots follow the files' order"] * (joined.times is None)
    elif len(joined.names or ()) < sum(len(part.names or [0]) for part in parts):
        raise InputError("has other stations in each file, and no times to line them up; set time")

    # Parts with a column for each of the same nodes are stacked as they are. Any others are
    # listed one value to a row, which needs two indices for every value.
    joined.node_of = nodes = parts[0].indices[1]
    if nodes.ndim > 1 or not all(np.array_equal(part.indices[1], nodes) for part in parts):
        parts = list(map(_one_value_a_row, parts))
        joined.node_of = _stacked([part.node_of for part in parts])
    joined.values = np.concatenate([part.values for part in parts])
    joined.snapshot_of = _stacked([part.indices[0] for part in parts])
    joined.times = _stacked([part.times for part in parts])
    joined.offsets = _stacked([part.offsets for part in parts])
    joined.where = end_to_end([part.where for part in parts], [len(part.values) for part in parts])
    return joined


def _stacked(arrays: list[Array | None]) -> Array | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if len(present) == len(arrays) else None


def _one_value_a_row(part: Recording) -> Recording:
    spread = np.broadcast_arrays(part.values, *part.indices)
    values, rows, nodes = (array.reshape(-1, 1) for array in spread)
    listed = replace(part, values=values, snapshot_of=rows, node_of=nodes)
    listed.where = lambda row: part.where(row // part.values.shape[1])
    return listed


def _check_alike(parts: list[Recording]) -> None:
    def kind_of_time(part: Recording) -> str:
        if part.times is None:
            return "none"
        if part.times.dtype.kind == "O":
            return f"the {part.times[0].calendar} calendar"
        return "dates" if part.times.dtype.kind == "M" else f"numbers {part.time_unit}".strip()

    facts = zip(*((p.variable.casefold(), p.units, kind_of_time(p)) for p in parts), strict=True)
    for noun, found in zip(("variables", "units", "kinds of time"), facts, strict=True):
        stated = {fact: part for fact, part in zip(found, parts, strict=True) if fact}
        if len(set(map(unit_key, stated)) if noun == "units" else stated) > 1:
            both = " and ".join(f'"{fact}" in {stated[fact].where(0)}' for fact in list(stated)[:2])
            raise InputError(f"mixes {noun}, {both}; narrow path to the files that belong together")


def _nodes_of(part: Recording) -> tuple[object, ...]:
    """Equal for two parts that have the same nodes."""
    places = part.places and part.places.coordinates.tobytes()
    return part.names, part.shape, part.indices[1].max(), places


def _match_stations(joined: Recording, parts: list[Recording], other: Recording) -> None:
    """Give `joined` the stations of all the parts, and have each part's nodes refer to those."""
    meters = _stacked([part.places.meters if part.places else None for part in parts])
    degrees = _stacked([part.places.degrees if part.places else None for part in parts])
    notes = tuple(note for part in parts if part.places for note in part.places.notes)
    places = None if meters is None and degrees is None else Places(meters, degrees, notes=notes)
    is_named = all(part.names for part in parts)
    if any(part.shape or (not places and (part.places or not is_named)) for part in parts):
        raise InputError(
            f"has other nodes in {other.where(0)} than in {joined.where(0)}; files must share one "
            "grid, or all name or all locate their stations"
        )
    if places and not is_named:
        joined.names, nodes = None, places.numbered()
    else:
        joined.names, nodes = ranked([name for part in parts for name in part.names or ()])
    counts = [int(part.indices[1].max()) + 1 for part in parts]
    files = np.repeat([part.where(0) for part in parts], counts)
    joined.places = places and places.take(places.row_of_each(nodes, files.item))
    for part, own in zip(parts, np.split(nodes, np.cumsum(counts)[:-1]), strict=True):
        part.node_of = own[part.indices[1]]
