"""Point samples: projections in which each slot holds the reading of one node."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection


class Points(Projection):
    """Slot j holds the reading of node `indices[j]` alone. A node may be picked more than once."""

    def __init__(self, indices: Array, nodes: int) -> None:
        self.indices = np.asarray(indices, dtype=np.intp)
        super().__init__(len(self.indices), nodes)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return values[self.indices[start:stop]]

    def backward(self, samples: Array) -> Array:
        return np.bincount(self.indices, samples, self.nodes).astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return np.equal.outer(self.indices[start:stop], np.arange(self.nodes)).astype(np.float64)

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return np.bincount(self.indices[start:stop], minlength=self.nodes)

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return self.active_slots(start, stop).astype(np.float64)

    def column_peak(self) -> Array:
        return np.minimum(self.column_energy(), 1.0)

    def gram(self) -> Array:
        return np.equal.outer(self.indices, self.indices).astype(np.float64)
