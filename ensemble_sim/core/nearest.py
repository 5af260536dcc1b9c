"""The points that lie nearest to each of some places, on a line or in a plane.

SciPy's k-d tree takes a fifth of a second to hold a million points, as long as a whole trial.
Sorting them into square cells takes a twentieth of that, and searching them is quicker too. The
tree is kept for the places that cells serve badly: those by a cluster so tight that a cell
holds hundreds of points.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array, corners
from ensemble_sim.core.compiled.jit import kernel

# Looking at more points than this for one place takes longer than asking the tree.
_MOST_CANDIDATES = 500
_MOST_SPARE = 40  # ranking more points than are needed by this takes as long as a smaller circle
_MOST_ATTEMPTS = 24  # enough to double a circle to 4,096 cells, and then bisect it to one


class NearestPoints:
    """`points` is count × dimensions. `spacing` is their distance if they filled their box."""

    def __init__(self, points: Array) -> None:
        self.points = np.ascontiguousarray(points, float)
        self._corner, high = corners(self.points)
        sides = high - self._corner
        self.span = float(sides.max())
        area = float(sides.prod()) if len(sides) == 2 else 0.0
        self.spacing = max(math.sqrt(area / len(points)), self.span / len(points)) or 1.0
        self._cells = _sort_into_cells(self.points, self._corner, sides, self.spacing)

    def to(self, places: Array, count: int) -> Array:
        """The indices of each place's `count` nearest points, the nearest first."""
        count, places = min(count, len(self.points)), np.ascontiguousarray(places, float)
        found = _search(self.points, self._corner, self.spacing, *self._cells, places, count)
        if (left := found[:, 0] < 0).any():
            found[left] = self._tree.query(places[left], count)[1].reshape(-1, count)
        return found

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.points, leafsize=32, balanced_tree=False)


@kernel
def _sort_into_cells(
    points: Array, corner: Array, sides: Array, side: float
) -> tuple[Array, Array, int]:
    """The points' indices cell by cell, where each cell starts among those, and the cells a row."""
    columns = int(sides[0] / side) + 1
    rows = int(sides[1] / side) + 1 if len(sides) == 2 else 1
    cells, starts = np.empty(len(points), np.int32), np.zeros(rows * columns + 2, np.int32)
    for point in range(len(points)):
        row = int((points[point, 1] - corner[1]) / side) if rows > 1 else 0
        cells[point] = row * columns + int((points[point, 0] - corner[0]) / side)
        starts[cells[point] + 2] += 1
    for cell in range(2, len(starts)):
        starts[cell] += starts[cell - 1]
    order = np.empty(len(points), np.int32)
    for point in range(len(points)):
        order[starts[cells[point] + 1]] = point
        starts[cells[point] + 1] += 1
    return order, starts[:-1], columns


@kernel
def _search(
    points: Array,
    corner: Array,
    side: float,
    order: Array,
    starts: Array,
    columns: int,
    places: Array,
    count: int,
) -> Array:
    """Find a circle around each place that holds enough points, and not too many. −1 if none."""
    rows, planar = (len(starts) - 1) // columns, points.shape[1] == 2
    found = np.full((len(places), count), -1, np.int32)
    squares, members = np.empty(_MOST_CANDIDATES + 1), np.empty(_MOST_CANDIDATES + 1, np.int32)
    for place in range(len(places)):
        x, y = places[place, 0], places[place, -1]
        across, up = (x - corner[0]) / side, (y - corner[-1]) / side if planar else 0.0
        # In cells. Among evenly spread points, this circle holds a third more than are needed.
        radius = math.sqrt(count * 4 / 3 / math.pi) if rows > 1 else count * 2 / 3
        too_small, too_large = 0.0, math.inf
        for attempt in range(_MOST_ATTEMPTS):
            inside = seen = 0
            bottom, top = _cells_within(up, radius, rows)
            for row in range(bottom, top):
                gap = max(row - up, up - row - 1, 0.0)
                left, right = _cells_within(across, math.sqrt(max(radius**2 - gap**2, 0)), columns)
                first, last = starts[row * columns + left], starts[row * columns + right]
                seen += last - first
                if seen > _MOST_CANDIDATES:
                    break
                for index in range(first, last):
                    point = np.uint64(order[np.uint64(index)])
                    square = (points[point, 0] - x) ** 2
                    square += (points[point, 1] - y) ** 2 if planar else 0.0
                    squares[np.uint64(inside)], members[np.uint64(inside)] = square, point
                    inside += square <= (radius * side) ** 2
            if seen > _MOST_CANDIDATES or inside > count + _MOST_SPARE:
                too_large = radius
            elif inside < count:
                too_small = radius
            else:
                _keep_nearest(squares[:inside], members, found[place])
                break
            radius = min(radius * (2.0 if attempt else math.sqrt(2)), (too_small + too_large) / 2)
    return found


@kernel(inline="always")
def _cells_within(middle: float, radius: float, cells: int) -> tuple[int, int]:
    return int(min(max(middle - radius, 0), cells)), int(min(max(middle + radius + 1, 0), cells))


@kernel(inline="always")
def _keep_nearest(squares: Array, members: Array, nearest: Array) -> None:
    """Counting the nearer ones gives each its rank, with no branch that could be mispredicted."""
    for one in range(len(squares)):
        rank = 0
        for other in range(len(squares)):
            rank += (squares[other] < squares[one]) | (
                (squares[other] == squares[one]) & (other < one)
            )
        if rank < len(nearest):
            nearest[rank] = members[one]
