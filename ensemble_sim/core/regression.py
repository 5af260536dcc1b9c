"""The best linear prediction of a field at many places, each from a few points near it.

This is simple kriging under a correlation that depends only on distance. Near points screen off
far ones (Stein, "The screening effect in kriging", 2002), so a few do nearly as well as all.
Arrays have the places along their last axis, so that one instruction serves several of them.
"""

import math
from collections.abc import Callable

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import kernel

# A variogram is tabled against the log of the squared distance, from 10⁻²⁰ correlation lengths to
# 150, past which no Matérn field is correlated. At this step a spline is right to about 1e-9.
_FIRST_LOG, _LAST_LOG, _LOG_STEP = -92.0, 10.0, 0.02
_PLACES_AT_ONCE = 64  # their matrices then stay in the processor's cache
_LANES = np.uint64(_PLACES_AT_ONCE)


def tabled(variogram: Callable[[Array], Array]) -> Array:
    """The spline of one minus the correlation, given as a function of (distance/length)²."""
    from scipy.interpolate import CubicSpline

    logs = np.arange(_FIRST_LOG, _LAST_LOG, _LOG_STEP)
    table = np.ascontiguousarray(CubicSpline(range(len(logs)), variogram(np.exp(logs))).c.T)
    table[0], table[-1] = 0.0, (0.0, 0.0, 0.0, 1.0)
    return table


class Regressions:
    """Each of `places` with its `neighbors`, which are places × count indices into `points`.

    The index −1 stands for no neighbor, and gets the weight zero.
    """

    def __init__(self, points: Array, neighbors: Array, places: Array) -> None:
        self._places, self._count = neighbors.shape
        squares = _squared_distances(points, neighbors, np.ascontiguousarray(places))
        with np.errstate(divide="ignore"):
            self._logs = np.log(squares, out=squares)

    def solve(self, table: Array, length: float, noise: float = 0.0) -> tuple[Array, Array]:
        """The weights as places × count, and the variance that they leave at each place.

        The field has unit variance, and the points' values have white `noise` of that variance.
        """
        first_log = _FIRST_LOG + 2 * math.log(length)
        weights, variances = _solve(self._logs, self._count, table, first_log, float(noise))
        return weights[: self._places], variances[: self._places]


@kernel
def _squared_distances(points: Array, neighbors: Array, places: Array) -> Array:
    """Groups of places × pairs × places in a group. A place comes after its neighbors."""
    count = neighbors.shape[1]
    groups = -(-len(places) // _PLACES_AT_ONCE)
    squares = np.empty((groups, count * (count + 1) // 2, _PLACES_AT_ONCE))
    x, y = np.zeros((count + 1, _PLACES_AT_ONCE)), np.zeros((count + 1, _PLACES_AT_ONCE))
    for group in range(groups):
        for lane in range(_PLACES_AT_ONCE):
            place = min(group * _PLACES_AT_ONCE + lane, len(places) - 1)
            for row in range(count):
                point = neighbors[place, row]
                # Absent neighbors are put far from each other and from everything else.
                x[row, lane] = points[point, 0] - places[place, 0] if point >= 0 else 1e99 * ~row
                y[row, lane] = points[point, 1] - places[place, 1] if points.shape[1] > 1 else 0.0
        pair = 0
        for row in range(1, count + 1):
            for column in range(row):
                for i in range(_LANES):
                    across, up = x[row, i] - x[column, i], y[row, i] - y[column, i]
                    squares[group, pair, i] = across * across + up * up
                pair += 1
    return squares


@kernel(fastmath={"contract"})
def _solve(
    logs: Array, count: int, table: Array, first_log: float, noise: float
) -> tuple[Array, Array]:
    """Factor each place's correlations as L·D·Lᵀ, with the place itself in the last row."""
    weights = np.empty((len(logs), _PLACES_AT_ONCE, count))
    variances = np.empty((len(logs), _PLACES_AT_ONCE))
    lower = np.empty((count + 1, count + 1, _PLACES_AT_ONCE))
    inverse, scaled = np.empty_like(lower[0]), np.empty_like(lower[0])
    left, trace = np.empty(_PLACES_AT_ONCE), np.empty(_PLACES_AT_ONCE)
    for group in range(len(logs)):
        # A trace of white noise keeps the matrix of a very smooth field positive definite. It is
        # a hundred times the table's error at the farthest neighbor, and more than rounding.
        trace[:] = 1e-13
        for pair in range(logs.shape[1] - count, logs.shape[1]):
            _look_up(table, first_log, logs[group, pair], left)
            for i in range(_LANES):
                trace[i] = max(trace[i], 1e-7 * (1 - left[i]) if left[i] > 0 else 0.0)
        for row in range(count + 1):
            for column in range(row):
                _look_up(table, first_log, logs[group, row * (row - 1) // 2 + column], left)
                for inner in range(column):
                    for i in range(_LANES):
                        left[i] -= scaled[inner, i] * lower[column, inner, i]
                for i in range(_LANES):
                    scaled[column, i] = left[i]
                    lower[row, column, i] = left[i] * inverse[column, i]
            left[:] = 1.0 + (noise if row < count else 0.0)
            for inner in range(row):
                for i in range(_LANES):
                    left[i] -= scaled[inner, i] * lower[row, inner, i]
            for i in range(_LANES):
                variances[group, i] = max(left[i], 0.0) + trace[i]
                inverse[row, i] = 1 / variances[group, i]
        for row in range(count - 1, -1, -1):
            for i in range(_LANES):
                left[i] = weights[group, i, row] = lower[count, row, i]
            for inner in range(row):
                for i in range(_LANES):
                    lower[count, inner, i] -= left[i] * lower[row, inner, i]
    return weights.reshape(-1, count), variances.ravel()


@kernel(fastmath={"contract"}, inline="always")
def _look_up(table: Array, first_log: float, logs: Array, correlations: Array) -> None:
    for i in range(_LANES):
        along = min(max((logs[i] - first_log) * (1 / _LOG_STEP), 0.0), len(table) - 1.0)
        piece = np.uint64(np.int64(along))
        t = along - np.int64(along)
        drop = ((table[piece, 0] * t + table[piece, 1]) * t + table[piece, 2]) * t
        correlations[i] = 1.0 - (drop + table[piece, 3])
