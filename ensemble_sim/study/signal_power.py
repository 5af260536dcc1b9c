"""How much a field varies: the yardstick that `nmse` measures an error by.

It is the error of the plainest guess, which is each node's training mean or, without training,
one mean over all nodes and rounds. It never depends on the offset that the nodes subtract.
"""

import math

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.metric import ROUNDING
from ensemble_sim.model.training import Training


class SignalPower:
    """Collects a trial's rounds, since the mean over all of them is known only at the end."""

    def __init__(self, training: Training | None) -> None:
        self._node_means: Array | None = None
        if training is not None:
            self._node_means = training.remember(
                "each node's mean", lambda: _node_means(training.snapshots)
            )
        self._rounds: list[tuple[int, float, float]] = []  # readings, their mean, mean square

    def add(self, truth: Array, nodes: Array | slice) -> None:
        """`truth` is one round's noiseless field at `nodes`, which are those with a reading."""
        if not len(truth):
            self._rounds.append((0, 0.0, math.nan))
            return
        level = float(truth.sum()) / len(truth)
        deviations = truth - (level if self._node_means is None else self._node_means[nodes])
        self._rounds.append((len(truth), level, float(deviations @ deviations) / len(truth)))

    def by_round(self) -> list[float]:
        """Each round's mean square about the guess, in the field's units squared."""
        readings = sum(count for count, _, _ in self._rounds)
        overall = math.fsum(count * level for count, level, _ in self._rounds) / (readings or 1)
        powers = (
            square + (level - overall) ** 2 if self._node_means is None else square
            for _, level, square in self._rounds
        )
        return [0.0 if power <= (ROUNDING * overall) ** 2 else power for power in powers]


def _node_means(snapshots: Array) -> Array:
    """A node with no training reading gets the mean of the other nodes."""
    present = ~np.isnan(snapshots)
    counts = present.sum(axis=0)
    means = snapshots.sum(axis=0, where=present) / np.maximum(counts, 1)
    return np.where(counts > 0, means, means[counts > 0].mean())
