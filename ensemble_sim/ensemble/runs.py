"""Cumulative sums within groups, for arrays in which each group is one run of equal labels."""

import numpy as np

from ensemble_sim.core.arrays import Array


def run_starts(labels: Array) -> Array:
    """True where a run of equal labels, none of them negative, begins."""
    return np.diff(labels, prepend=-1) != 0


def running_totals(amounts: Array, labels: Array) -> Array:
    """Cumulative sums that start over with each run.

    >>> running_totals(np.array([1, 2, 3, 4]), labels=np.array([0, 0, 5, 5]))
    array([1, 3, 3, 7])
    """
    totals, starts = np.cumsum(amounts), run_starts(labels)
    return totals - (totals - amounts)[starts][np.cumsum(starts) - 1]
