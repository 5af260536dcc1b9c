"""Another library's linear operator, such as SciPy's or PyLops', as a projection."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse.linalg import aslinearoperator

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection

_PROBES = 128  # random fields that measure a row's length, to within √(2/128) of its square


class Foreign(Projection):
    """Uses only the operator's products with flat vectors, which every such operator has."""

    def __init__(self, operator: Any) -> None:
        self._operator = aslinearoperator(operator)
        super().__init__(*self._operator.shape)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return _real(self._operator.matvec(values.astype(float)), values.dtype)[start:stop]

    def backward(self, samples: Array) -> Array:
        try:
            return _real(self._operator.rmatvec(samples.astype(float)), samples.dtype)
        except NotImplementedError:
            raise InputError(
                "projections has no adjoint; give the operator an rmatvec, or pass its matrix"
            ) from None

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        rows = [self.backward(np.eye(1, self.slots, slot)[0]) for slot in self.run(start, stop)]
        return np.reshape(rows, (-1, self.nodes))

    def row_variance(self, node_variance: Array) -> Array:
        """Exact only on average: every row is taken to meet the nodes' mean variance."""
        return self._squared_lengths * np.mean(node_variance)

    @cached_property
    def _squared_lengths(self) -> Array:
        random = np.random.default_rng(0)
        probes = (random.choice([-1.0, 1.0], self.nodes) for _ in range(_PROBES))
        return sum((self.forward(probe) ** 2 for probe in probes), np.zeros(self.slots)) / _PROBES


def _real(product: Array, dtype: Any) -> Array:
    if np.iscomplexobj(product) or not np.isfinite(product).all():
        raise InputError("the products of projections must be real and finite")
    return np.asarray(product, dtype).ravel()
