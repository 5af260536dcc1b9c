"""The type of an array, and small steps on arrays that several packages need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def with_gaps(values: Any) -> Array:
    """Numbers as a float64 array in which every masked cell is NaN, the mark of a gap.

    `np.asarray` would drop the mask, and show whatever number lies beneath it.
    """
    return np.asarray(np.ma.asarray(values, np.float64).filled(np.nan))


def corners(points: Array) -> tuple[Array, Array]:
    """The lowest and the highest coordinates of `points` (count × dimensions)."""
    # NumPy is tens of times slower at reducing a tall, narrow array along its first axis.
    return np.array([axis.min() for axis in points.T]), np.array([axis.max() for axis in points.T])


def extents(points: Array) -> Array:
    """The sides of the box around `points` (count × dimensions)."""
    low, high = corners(points)
    return high - low
