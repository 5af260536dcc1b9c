"""The smooth patterns in which a field is followed when there is no training to learn them from.

They are the leading eigenvectors of the covariance 1 + exp(−distance/length), where the 1 is a
level that all nodes share. A large network gets them from some of its nodes, by Nyström's method
(Williams and Seeger, "Using the Nyström method to speed up kernel machines", 2001).
"""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import cachetools
import numpy as np
from scipy.spatial.distance import cdist

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import column_forms
from ensemble_sim.core.layout import Layout
from ensemble_sim.recovery.smoothing import Shift

# These were tuned with the filters of `bank.py`. The figures are changes in the error.
_WHOLE = 64  # so few nodes get a mode each; 140 gave 1% less, in twice the time
_MODES = 48  # 32 gave 2% more, and 64 gave 1% less
_MOST_VALUES = 2**24  # modes × nodes, which take 64 MB
_LANDMARKS_A_MODE = 3
_LENGTH = 1.5  # in RMS distances of the nodes from their center; 1 and 2 gave the same
_BLOCK = 2**12  # nodes whose covariances with the landmarks fit in the processor's cache


@dataclass(frozen=True, eq=False)
class Modes:
    """Patterns (modes × nodes) of mean square about 1, and a smooth field's variance in each.

    `rest` is the variance that they leave at a node. Modes that are `whole` span every field.
    """

    patterns: Array
    variances: Array
    rest: float

    @property
    def whole(self) -> bool:
        return len(self.patterns) == self.patterns.shape[1]

    def field(self, amounts: Array) -> Array:
        return amounts.astype(self.patterns.dtype) @ self.patterns

    def node_variances(self, covariance: Array) -> Array:
        """The variance at each node, given the covariance of the modes."""
        return column_forms(covariance.astype(self.patterns.dtype), self.patterns)

    def shifted(self, of_modes: Shift, of_nodes: Shift) -> tuple[Array, Array]:
        """The change in each node's mean and variance, from shifts in both parts of a field."""
        count = len(self.patterns)
        covariance = of_modes.covariance.reshape(2, count, 2, count).sum(axis=(0, 2))
        return (
            self.field(of_modes.state.reshape(2, -1).sum(axis=0)) + of_nodes.state.sum(axis=1),
            self.node_variances(covariance) + of_nodes.covariance.sum(axis=(1, 2)),
        )


@cachetools.cached(WeakKeyDictionary(), key=lambda layout: layout)
def modes_of(layout: Layout) -> Modes:
    positions, nodes = layout.positions, layout.nodes
    places = positions - positions.mean(axis=0)
    places /= _LENGTH * np.sqrt(np.square(places).sum() / nodes) or 1.0
    if nodes <= _WHOLE:
        values, vectors = np.linalg.eigh(1 + np.exp(-cdist(places, places)))
        return Modes(vectors.T[::-1] * nodes**0.5, values[::-1].clip(0) / nodes, 0.0)
    count = min(_MODES, max(_MOST_VALUES // nodes, 4))
    chosen = np.random.default_rng(0).choice(nodes, min(nodes, _LANDMARKS_A_MODE * count), False)
    landmarks = places[chosen]
    values, vectors = np.linalg.eigh(np.exp(-cdist(landmarks, landmarks)))
    # Nodes that share their places give fewer patterns.
    kept = np.flatnonzero(values > 1e-6 * values[-1])[::-1][: count - 1]
    mixes = (vectors.T[kept] * len(chosen) ** 0.5 / values[kept, None]).astype(np.float32)
    patterns = np.ones((len(kept) + 1, nodes), np.float32)
    for start in range(0, nodes, _BLOCK):
        distances = cdist(landmarks, places[start : start + _BLOCK]).astype(np.float32)
        patterns[1:, start : start + _BLOCK] = mixes @ np.exp(-distances)
    variances = np.append(1.0, values[kept] / len(chosen))
    explained = variances @ np.einsum("ij,ij->i", patterns, patterns, dtype=float) / nodes
    return Modes(patterns, variances, max(2 - float(explained), 1e-3))
