"""The type of an array, and turning a masked array into a plain one."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def with_gaps(values: Any) -> Array:
    """Numbers as a float64 array in which every masked cell is NaN, the mark of a gap.

    `np.asarray` would drop the mask, and show whatever number lies beneath it.
    """
    return np.asarray(np.ma.asarray(values, np.float64).filled(np.nan))
