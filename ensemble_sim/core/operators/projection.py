"""The matrix of weights that maps n readings to k slots, and its plainest forms."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))


class Projection(LinearOperator, ABC):
    """A slots × nodes matrix. Products keep float32 input in float32; all else is float64.

    `start` and `stop` select a run of slots, so that the channel can add up part of a burst.
    """

    def __init__(self, slots: int, nodes: int) -> None:
        super().__init__(np.float64, (slots, nodes))

    @property
    def slots(self) -> int:
        return self.shape[0]

    @property
    def nodes(self) -> int:
        return self.shape[1]

    def run(self, start: int = 0, stop: int | None = None) -> range:
        """The slots that start:stop selects, by the rules of a slice."""
        if start == 0 and stop is None:
            return range(self.shape[0])
        start, stop, _ = slice(start, stop).indices(self.shape[0])
        return range(start, max(start, stop))

    @abstractmethod
    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        """Rows start:stop times a float vector with one entry a node."""

    @abstractmethod
    def backward(self, samples: Array) -> Array:
        """The transpose times a float vector with one entry a slot."""

    @abstractmethod
    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        """Rows start:stop as a dense float64 matrix."""

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        """Each node's sum of squared weights over slots start:stop."""
        return np.square(self.toarray(start, stop)).sum(axis=0)

    def column_peak(self) -> Array:
        """Each node's largest squared weight."""
        return np.square(self.toarray()).max(axis=0)

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        """In how many of slots start:stop each node sends."""
        return np.count_nonzero(self.toarray(start, stop), axis=0)

    def gram(self) -> Array:
        """The slots × slots matrix of the rows' inner products."""
        rows = self.toarray()
        return rows @ rows.T

    def __matmul__(self, other: Any) -> Any:
        if _is_float_vector(other, self.shape[1]):
            return self.forward(other)  # SciPy's checks would take as long as a small product
        return super().__matmul__(other)

    def dot(self, other: Any) -> Any:
        if isinstance(other, np.ndarray) and other.ndim and len(other) != self.nodes:
            raise InputError(
                f"the projections have {self.nodes:,} nodes but the array has shape {other.shape}; "
                "give one value a node (flatten a grid with .ravel(), and put snapshots in columns)"
            )
        return super().dot(other)

    def _matvec(self, values: Array) -> Array:
        return _apply(self.forward, values)

    def _rmatvec(self, samples: Array) -> Array:
        return _apply(self.backward, samples)

    def _adjoint(self) -> LinearOperator:
        return _Transposed(self)

    _transpose = _adjoint


class _Transposed(LinearOperator):
    def __init__(self, projection: Projection) -> None:
        super().__init__(projection.dtype, projection.shape[::-1])
        self._projection = projection

    def __matmul__(self, other: Any) -> Any:
        if _is_float_vector(other, self.shape[1]):
            return self._projection.backward(other)
        return super().__matmul__(other)

    def _matvec(self, samples: Array) -> Array:
        return _apply(self._projection.backward, samples)

    def _adjoint(self) -> LinearOperator:
        return self._projection

    _transpose = _adjoint


def _is_float_vector(values: Any, length: int) -> bool:
    return type(values) is np.ndarray and values.shape == (length,) and values.dtype in _FLOATS


def _apply(product: Callable[[Array], Array], vector: Array) -> Array:
    if vector.dtype.kind == "c":
        return _apply(product, vector.real) + 1j * _apply(product, vector.imag)
    return product(as_float(vector).ravel())


def as_float(values: Array) -> Array:
    """float32 as it is, and any other real type as float64."""
    values = np.asarray(values)
    return values if values.dtype == np.float32 else values.astype(np.float64, copy=False)


def float_vector(values: Array, length: int, each: str) -> Array:
    """`values` in the one form that kernels are compiled for. They do not check bounds."""
    if not _is_float_vector(values, length):
        values = as_float(values)
        if values.shape != (length,):
            raise InputError(f"expected {length:,} values, one a {each}, not shape {values.shape}")
    return values if values.flags.carray else values.copy()
