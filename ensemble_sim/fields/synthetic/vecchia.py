"""Drawing a Gaussian field at many scattered points, at a cost in proportion to their number.

The points are drawn one after another, each from its exact distribution given the nearest of the
points that were drawn before it (Vecchia, "Estimation and model identification for continuous
spatial processes", 1988). In a shuffled order the first points lie far apart and set the broad
shape of the field, and the later ones fill in the detail, however unevenly they are spread.
"""

import math
import threading
from collections.abc import Callable, Iterator

import numpy as np
from cachetools import LRUCache, cached

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel
from ensemble_sim.core.nearest import NearestPoints
from ensemble_sim.core.regression import Regressions

# Nodes searched around each node. More follow the covariance better, and the time to prepare
# grows with the square of their number. These keep within about 1% at all distances.
_NEIGHBORS = 36
# Where the known points are at least twice as many as the further ones, they screen those from
# each other, and each is drawn from so many known points alone. That takes a tenth of the time.
_SCREENING_NEIGHBORS = 12
# Each search is among this many times the points of the one before. A larger factor takes fewer
# searches, but more of the neighbors that it finds come later and cannot be used.
_GROWTH = 1.25
_POINTS_A_SEARCH = 2**11  # their distances then take 11 MB


def vecchia_sampler(
    positions: Array, table: Array, length: float
) -> Callable[[np.random.Generator], Iterator[Array]]:
    """Independent snapshots of unit variance at `positions`, with the variogram in `table`."""
    nodes = len(positions)
    order = np.random.default_rng(0).permutation(nodes)
    place = np.argsort(order)
    neighbors, weights, stds = _regressions(positions[order], 0, table, length, 0.0)

    def snapshots(random: np.random.Generator) -> Iterator[Array]:
        while True:
            yield _add_predictions(stds * random.standard_normal(nodes), neighbors, weights)[place]

    return snapshots


def continuation(
    positions: Array, further: Array, table: Array, length: float, jitter: float
) -> Callable[[Array, Array], Array]:
    """A function that draws the field at the `further` points, given its values at `positions`.

    It takes those values, which hold white noise of the variance `jitter`, and a normal number
    with the field's variance for each further point.
    """
    nodes, place = len(positions), np.arange(len(further))
    if nodes >= 2 * len(further):
        neighbors = NearestPoints(positions).to(further, _SCREENING_NEIGHBORS)
        weights, variances = Regressions(positions, neighbors, further).solve(table, length, jitter)
        stds = np.sqrt(variances + jitter)
    else:
        np.random.default_rng(0).shuffle(place)
        points = np.concatenate([positions, further[np.argsort(place)]])
        neighbors, weights, stds = _remembered_regressions(points, nodes, table, length, jitter)
    return lambda known, normals: _add_predictions(
        np.concatenate([known, stds * normals]), neighbors, weights
    )[nodes + place]


def _regressions(
    points: Array, first: int, table: Array, length: float, jitter: float
) -> tuple[Array, Array, Array]:
    """For each point from `first` on: its neighbors, the weights that predict it from those that
    come before it, and the standard deviation of what they leave."""
    drawn, count = len(points) - first, _NEIGHBORS
    neighbors = np.empty((drawn, count), np.int32)
    weights, stds = np.empty((drawn, count)), np.empty(drawn)
    start = first
    while start < len(points):
        stop = min(max(math.ceil(start * _GROWTH), count), len(points))
        nearest = NearestPoints(points[:stop])
        for low in range(start, stop, _POINTS_A_SEARCH):
            high = min(low + _POINTS_A_SEARCH, stop)
            places, rows = points[low:high], slice(low - first, high - first)
            found = nearest.to(places, count)
            neighbors[rows] = np.where(found < np.arange(low, high)[:, None], found, -1)
            regressions = Regressions(points, neighbors[rows], places)
            weights[rows], variances = regressions.solve(table, length, jitter)
            stds[rows] = np.sqrt(variances + jitter)
        start = stop
    return neighbors, weights, stds


# Every scheme, and every probe of a search, meets a trial's further points again. Among few nodes
# their regressions take longer than the rest of the trial, and 1 MB to keep.
_remembered_regressions = cached(
    LRUCache(32),
    key=lambda points, first, table, *rest: (points.tobytes(), first, table.tobytes(), *rest),
    lock=threading.Lock(),
)(_regressions)


@kernel(fastmath=REORDER)
def _add_predictions(values: Array, neighbors: Array, weights: Array) -> Array:
    first = len(values) - len(neighbors)
    for row in range(len(neighbors)):
        prediction = 0.0
        for column in range(neighbors.shape[1]):
            prediction += weights[row, column] * values[neighbors[row, column]]
        values[first + row] += prediction
    return values
