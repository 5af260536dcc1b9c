"""Sums over runs of equal labels."""

import numpy as np

from ensemble_sim.core.arrays import Array


def run_starts(labels: Array) -> Array:
    """True where a run of equal labels, none of them negative, begins."""
    return np.diff(labels, prepend=-1) != 0


def running_totals(amounts: Array, labels: Array) -> Array:
    """Cumulative sums that start over with each run."""
    totals, starts = np.cumsum(amounts), run_starts(labels)
    return totals - (totals - amounts)[starts][np.cumsum(starts) - 1]
