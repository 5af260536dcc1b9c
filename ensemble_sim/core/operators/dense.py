"""Projections that are held as a full matrix."""

from collections.abc import Callable

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection


class Dense(Projection):
    """Any matrix, held in full."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.asarray(matrix, dtype=np.float64)
        super().__init__(*self.matrix.shape)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return (self.matrix[start:stop] @ values).astype(values.dtype, copy=False)

    def backward(self, samples: Array) -> Array:
        return (samples @ self.matrix).astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self.matrix[start:stop]

    def _matmat(self, columns: Array) -> Array:
        product = self.matrix @ columns
        return product.astype(np.float32) if columns.dtype == np.float32 else product


class Drawn(Dense):
    """One matrix of a family; `draw(seed)` gives any other."""

    def __init__(self, matrix: Array, draw: Callable[[int], Projection]) -> None:
        super().__init__(matrix)
        self.draw = draw
