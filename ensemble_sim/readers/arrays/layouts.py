"""Which axes of an array are snapshots and nodes."""

import math

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.places import Places
from ensemble_sim.readers.recording import Recording, as_float, check_size

IMAGE_NOTE = "read as one snapshot on a grid; if its rows are snapshots, give positions or shape"


def from_array(array: Array, places: Places | None, keys: ReadKeys) -> Recording:
    """With positions, an axis of their length holds the nodes. Without, one axis is a line, two
    are an image, and three are snapshots of images."""
    check_size(array.shape)
    if not array.size or not 1 <= array.ndim <= 3:
        raise InputError(
            f"has the shape {array.shape}; it must be nodes, snapshots × nodes, rows × columns, "
            "or snapshots × rows × columns"
        )
    nodes = len(places.coordinates) if places else math.prod(keys.shape or array.shape[-2:])
    notes = []
    if array.shape[-1] == nodes and (places or keys.shape):
        shape = keys.shape
    elif array.ndim == 2 and len(array) == nodes and places:
        array, shape = array.T, keys.shape
        notes.append("there is a row for each position, so the columns are taken for snapshots")
    elif math.prod(array.shape[-2:]) == nodes and keys.shape in (None, array.shape[-2:]):
        shape = array.shape[-2:]
    else:
        given = "positions" if places else f"shape = {list(keys.shape or ())}"
        raise InputError(f"has the shape {array.shape}, but {given} has {nodes:,} nodes")
    recording = Recording(as_float(array).reshape(-1, nodes), places, shape, notes=notes)
    if array.ndim == 2 and not (places or keys.shape):
        # max_gaps has no meaning for an image, and would be lost in reading it again as rows.
        recording.rows_may_be_snapshots = keys.max_gaps == 1
        notes.append(IMAGE_NOTE)
    return recording
