"""Reference points that cover a field's area whatever the nodes are, for `map_mse`."""

import math
from collections.abc import Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.scene import Area, Truth
from ensemble_sim.model.streams import Streams

# A mean of so many independent squared Gaussian errors has a standard error of 3%, and every trial
# has new points. Twice as many would add over a fifth to the time of a trial of 4,096 nodes.
_POINTS = 2048


def in_turn(snapshots: Iterator[Array]) -> Truth:
    """The truth of a field that can be worked out without its values at the nodes."""
    return lambda at_nodes: next(snapshots)


def points_within(extent: tuple[float, ...], streams: Streams) -> Array:
    """One random point in each cell of a grid over a line or a rectangle, counted from its corner.

    The cells spread the points evenly. Chance keeps them from falling in step with a grid of nodes.
    """
    shape = [_POINTS]
    if len(extent) == 2:
        columns = min(max(round(math.sqrt(_POINTS * extent[0] / extent[1])), 1), _POINTS)
        shape = [columns, _POINTS // columns]
    cells = np.indices(shape).reshape(len(shape), -1).T
    return (cells + streams.generator("reference points").random(cells.shape)) / shape * extent


def recorded_area(source: Layout, snapshots: Iterator[Array], streams: Streams) -> Area:
    """All the stations of a recording, or the unmasked cells of its grid, or a sample of those."""
    chosen: Array | slice = slice(None)
    if source.shape and source.nodes > _POINTS:
        chosen = points_within((source.nodes,), streams)[:, 0].astype(np.intp)
    return Area(source.positions[chosen], in_turn(snapshot[chosen] for snapshot in snapshots))
