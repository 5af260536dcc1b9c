"""Drawing a Gaussian field at many scattered nodes, at a cost in proportion to their number.

The nodes are drawn one after another, each from its exact distribution given the nearest of the
nodes that were drawn before it (Vecchia, "Estimation and model identification for continuous
spatial processes", 1988). In a shuffled order the first nodes lie far apart and set the broad
shape of the field, and the later ones fill in the detail, however unevenly the nodes are spread.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree

from ensemble_sim.core.arrays import Array, extents
from ensemble_sim.core.compiled.jit import REORDER, kernel

# Nodes searched around each node. More follow the covariance better, and the time to prepare
# grows with the square of their number. These keep within about 1% at all distances.
_NEIGHBORS = 36
# Each search tree holds this many times the nodes of the one before. A larger factor builds
# fewer trees, but more of the neighbors that it finds come later and cannot be used.
_GROWTH = 1.25
_TABLE_STEP = 0.01  # in the log of the squared distance; a spline is then right to 1e-10
_TABLE_SPAN = 50.0  # the table reaches down to 1e-11 of the largest distance
_NODES_A_SEARCH = 2**15  # bounds the memory of the search


def vecchia_sampler(
    positions: Array, variogram: Callable[[Array], Array]
) -> Callable[[np.random.Generator], Iterator[Array]]:
    """Independent snapshots of unit variance at `positions`, which is nodes × 2.

    `variogram` gives one minus the correlation, at each of an array of squared distances.
    """
    nodes = len(positions)
    order = np.random.default_rng(0).permutation(nodes)
    shuffled, place = np.ascontiguousarray(positions[order]), np.argsort(order)
    top = math.log(np.square(extents(positions)).sum() or 1.0) + 1
    logs = np.arange(top - _TABLE_SPAN, top, _TABLE_STEP)
    table = np.ascontiguousarray(CubicSpline(logs, variogram(np.exp(logs))).c.T)
    neighbors = _nearest(shuffled)
    weights, stds = _regressions(shuffled, neighbors, table, logs[0])

    def snapshots(random: np.random.Generator) -> Iterator[Array]:
        while True:
            yield _add_predictions(stds * random.standard_normal(nodes), neighbors, weights)[place]

    return snapshots


def _nearest(positions: Array) -> Array:
    """Each node's nearest neighbors among the nodes before it and a few after it."""
    nodes = len(positions)
    neighbors = np.empty((nodes, _NEIGHBORS), np.int32)
    start = 0
    while start < nodes:
        stop = min(max(math.ceil(start * _GROWTH), _NEIGHBORS), nodes)
        tree = KDTree(positions[:stop], balanced_tree=False)
        # Searching in the tree's own order is faster, since one search then resembles the last.
        asked = tree.indices[tree.indices >= start]
        for some in np.array_split(asked, math.ceil(len(asked) / _NODES_A_SEARCH)):
            neighbors[some] = tree.query(positions[some], _NEIGHBORS)[1]
        start = stop
    return neighbors


@kernel(fastmath=REORDER)
def _regressions(
    positions: Array, neighbors: Array, table: Array, first_log: float
) -> tuple[Array, Array]:
    """The weights that predict each node from its earlier neighbors, and the standard deviation
    of what they leave. A neighbor that comes later gets the weight zero."""
    nodes, most = neighbors.shape
    weights, stds = np.zeros((nodes, most)), np.empty(nodes)
    points, columns = np.empty((most + 1, 2)), np.empty(most, np.intp)
    root, solved = np.empty((most + 1, most + 1)), np.empty(most)
    for node in range(nodes):
        count = 0
        for column in range(most):
            if neighbors[node, column] < node:
                points[count], columns[count] = positions[neighbors[node, column]], column
                count += 1
        points[count] = positions[node]
        # A trace of white noise keeps the matrix of a very smooth field positive definite.
        noise = 1e-13 + 1e-7 * _variogram(points, max(count - 1, 0), count, table, first_log)
        # Cholesky's factor of the correlations, with the node itself in the last row.
        for row in range(count + 1):
            for column in range(row + 1):
                left = 1.0 - _variogram(points, row, column, table, first_log)
                for inner in range(column):
                    left -= root[row, inner] * root[column, inner]
                if column < row:
                    root[row, column] = left / root[column, column]
                else:
                    root[row, row] = math.sqrt(max(left, 0.0) + noise)
        stds[node] = root[count, count]
        solved[:count] = root[count, :count]
        for row in range(count - 1, -1, -1):
            weight = solved[row] / root[row, row]
            weights[node, columns[row]] = weight
            for inner in range(row):
                solved[inner] -= weight * root[row, inner]
    return weights, stds


@kernel(fastmath=REORDER, inline="always")
def _variogram(points: Array, one: int, other: int, table: Array, first_log: float) -> float:
    square = (points[one, 0] - points[other, 0]) ** 2 + (points[one, 1] - points[other, 1]) ** 2
    if square == 0.0:
        return 0.0
    along = max(math.log(square) - first_log, 0.0)
    piece = int(along * (1 / _TABLE_STEP))
    x = along - piece * _TABLE_STEP
    return ((table[piece, 0] * x + table[piece, 1]) * x + table[piece, 2]) * x + table[piece, 3]


@kernel(fastmath=REORDER)
def _add_predictions(values: Array, neighbors: Array, weights: Array) -> Array:
    for node in range(len(values)):
        prediction = 0.0
        for column in range(neighbors.shape[1]):
            prediction += weights[node, column] * values[neighbors[node, column]]
        values[node] += prediction
    return values
