"""The matrix of weights that maps the readings of n nodes to the k slots of a round.

Most projections are never held as a matrix. Code that can exploit a projection's structure asks
for it through the attributes of `Projection`, and does not test for a class.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.sparse.linalg import LinearOperator

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.partition import Partition

_FLOATS = frozenset(map(np.dtype, (np.float32, np.float64)))
_BLOCK_WEIGHTS = 2**21  # weights held in memory at once; fewer would take more passes


class Transform(Protocol):
    """An orthonormal basis, as `make_basis` gives it. `core.bases.basis` describes the members."""

    band_edges: Array

    def analyze(self, values: Array) -> Array: ...

    def synthesize(self, coefficients: Array) -> Array: ...


class BasisFunctions(NamedTuple):
    """Row j of a projection is `scales[j]` times function number `indices[j]` of `basis`."""

    basis: Transform
    indices: Array
    scales: Array


class SharedByCells(NamedTuple):
    """The nodes of cell c of `partition` all send column c of `by_cell`, times `scale`."""

    by_cell: "Projection"
    partition: Partition
    scale: float


class Projection(LinearOperator, ABC):
    """A slots × nodes matrix of weights, as a SciPy `LinearOperator`.

    Row j holds the weights that the nodes send with in slot j. Products keep float32 input in
    float32, and compute anything else in float64. Where a method takes `start` and `stop`, they
    select a run of slots, so that the channel can add up part of a burst.

    Parameters
    ----------
    slots, nodes : int
        The numbers of rows and columns.

    Attributes
    ----------
    sampled_nodes : ndarray of shape (slots,), or None
        If each slot holds the reading of a single node, that node's address.
    sample_scales : float or ndarray of shape (slots,)
        The weight on that node's reading.
    basis_functions : (basis, indices, scales), or None
        If each slot holds a multiple of one function of an orthonormal basis, which and how much.
    shared_by_cells : (by_cell, partition, scale), or None
        If the nodes of a cell share their weights: those of the cells, which node is in which cell,
        and the factor on them all.
    before_gains : (projection, gains), or None
        If each node's weights are multiplied by a known gain, the weights without it and the gains.
    chip_size : float or None
        If all weights have the same magnitude, that magnitude. `chips` then gives their signs.
    has_independent_entries : bool
        Whether the weights can be taken as independent draws of mean zero, alike along a row.
    matrix : ndarray of shape (slots, nodes), or None
        The weights, if they are held in full.
    nonzeros : (nodes, slots), or None
        If the weights are sparse, where they are not zero: ordered by node, and then by slot.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> projections = es.Rademacher(seed=7, nodes=16, slots=4)
    >>> (projections @ np.ones(16)).shape, projections.chip_size, projections.sampled_nodes
    ((4,), 0.25, None)
    """

    sampled_nodes: Array | None = None
    sample_scales: Array | float = 1.0
    basis_functions: BasisFunctions | None = None
    shared_by_cells: SharedByCells | None = None
    before_gains: "tuple[Projection, Array] | None" = None
    chip_size: float | None = None
    has_independent_entries: bool = False
    matrix: Array | None = None
    nonzeros: tuple[Array, Array] | None = None

    def __init__(self, slots: int, nodes: int) -> None:
        super().__init__(np.float64, (slots, nodes))

    @property
    def slots(self) -> int:
        """The number of rows."""
        return self.shape[0]

    @property
    def nodes(self) -> int:
        """The number of columns."""
        return self.shape[1]

    def run(self, start: int = 0, stop: int | None = None) -> range:
        """The indices of a run of slots.

        Parameters
        ----------
        start, stop : int, optional
            The run of slots, as in a slice. By default it is all of them.

        Returns
        -------
        range

        Examples
        --------
        >>> Dense(np.eye(4)).run(-3)
        range(1, 4)
        """
        if start == 0 and stop is None:
            return range(self.shape[0])
        start, stop, _ = slice(start, stop).indices(self.shape[0])
        return range(start, max(start, stop))

    @abstractmethod
    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        """Multiply a run of rows by a vector. For all rows, `projections @ values` does the same.

        Parameters
        ----------
        values : float ndarray of shape (nodes,)
        start, stop : int, optional
            The run of slots, as in a slice. By default it is all of them.

        Returns
        -------
        ndarray with one entry for each slot of the run

        Examples
        --------
        >>> Dense([[1, 1], [1, -1]]).forward(np.array([3.0, 1.0]), start=1)
        array([2.])
        """

    @abstractmethod
    def backward(self, samples: Array) -> Array:
        """Multiply the transpose by a vector, as `projections.T @ samples` does.

        Parameters
        ----------
        samples : float ndarray of shape (slots,)

        Returns
        -------
        ndarray of shape (nodes,)

        Examples
        --------
        >>> Dense([[1, -1]]).backward(np.array([2.0]))
        array([ 2., -2.])
        """

    @abstractmethod
    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        """A run of rows as a dense matrix.

        Parameters
        ----------
        start, stop : int, optional
            The run of slots, as in a slice. By default it is all of them.

        Returns
        -------
        float64 ndarray of shape (slots of the run, nodes)

        Examples
        --------
        >>> import ensemble_sim as es
        >>> es.Points([2, 0], nodes=3).toarray(stop=1)
        array([[0., 0., 1.]])
        """

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        """Each node's sum of squared weights over a run of slots.

        Parameters
        ----------
        start, stop : int, optional
            The run of slots, as in a slice. By default it is all of them.

        Returns
        -------
        ndarray of shape (nodes,)

        Examples
        --------
        >>> Dense([[1, 2], [1, 0]]).column_energy()
        array([2., 4.])
        """
        return np.square(self.toarray(start, stop)).sum(axis=0)

    def column_peak(self) -> Array:
        """Each node's largest squared weight."""
        peaks = (np.abs(block).max(axis=0) for _, block in blocks(self))
        return functools.reduce(np.maximum, peaks, np.zeros(self.nodes)) ** 2

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        """The number of slots of a run in which each node has a weight that is not zero.

        Parameters
        ----------
        start, stop : int, optional
            The run of slots, as in a slice. By default it is all of them.

        Returns
        -------
        ndarray of shape (nodes,)

        Examples
        --------
        >>> Dense([[1, 2], [1, 0]]).active_slots()
        array([2, 1])
        """
        counts = (np.count_nonzero(block, axis=0) for _, block in blocks(self, start, stop))
        return sum(counts, np.zeros(self.nodes, int))

    def chips(self, start: int = 0, stop: int | None = None) -> Array:
        """The signs of the weights in a run of slots.

        Parameters
        ----------
        start, stop : int, optional
            The run of slots, as in a slice. By default it is all of them.

        Returns
        -------
        int8 ndarray of shape (slots of the run, nodes)

        Examples
        --------
        >>> Dense([[0.5, -0.5]]).chips().tolist()
        [[1, -1]]
        """
        return np.sign(self.toarray(start, stop)).astype(np.int8)

    def gram(self, node_variance: Array | None = None) -> Array:
        """The rows' inner products P·Pᵀ, or P·diag(node_variance)·Pᵀ.

        Parameters
        ----------
        node_variance : ndarray of shape (nodes,), optional
            The variances of independent errors at the nodes. The result is then the covariance
            that they give the samples.

        Returns
        -------
        ndarray of shape (slots, slots)

        Examples
        --------
        >>> Dense([[1, 1], [1, -1]]).gram().tolist()
        [[2.0, 0.0], [0.0, 2.0]]
        """
        if node_variance is None:
            return self._gram()
        if np.ptp(node_variance) == 0:
            return self._gram() * node_variance[0]
        rows = self.toarray() * np.sqrt(node_variance)
        return rows @ rows.T

    def _gram(self) -> Array:
        rows = self.toarray()
        return rows @ rows.T

    def row_variance(self, node_variance: Array) -> Array | float:
        """The variance Σ_i w_ji²·node_variance_i that independent errors at the nodes give slot j.

        Parameters
        ----------
        node_variance : ndarray of shape (nodes,)

        Returns
        -------
        ndarray of shape (slots,), or float
            A float is the mean over the slots, which needs no matrix and is exact for chips.

        Examples
        --------
        >>> Dense([[1, 2], [1, 0]]).row_variance(np.ones(2))
        array([5., 1.])
        """
        return float(self.column_energy() @ node_variance) / self.slots

    def subset(self, kept: Array) -> "Projection":
        """The projection that has only some of the slots.

        Parameters
        ----------
        kept : ndarray
            A mask of the slots, or their indices.

        Returns
        -------
        Projection

        Examples
        --------
        >>> Dense(np.eye(4)).subset(np.array([0, 3])).shape
        (2, 4)
        """
        return Scaled(self, kept=kept)

    def forward_until(self, addresses: Array, values: Array, start: int, stops: Array) -> Array:
        """The sums in a run of slots when only some nodes send, and each stops at its own slot.

        Parameters
        ----------
        addresses : int ndarray of shape (senders,)
            The nodes that send.
        values : ndarray of shape (senders,)
            What each of them sends at unit weight.
        start : int
            The first slot.
        stops : int ndarray of shape (senders,)
            The first slot in which each of them no longer sends.

        Returns
        -------
        ndarray with one entry for each slot from `start` to the last stop

        Examples
        --------
        >>> both = np.array([0, 1])
        >>> Dense(np.ones((3, 2))).forward_until(both, np.ones(2), 0, stops=np.array([1, 3]))
        array([2., 1., 1.])
        """
        slots = np.arange(start, stops.max())
        columns = self.toarray(start, stops.max())[:, addresses]
        return (columns * (slots[:, np.newaxis] < stops)) @ values

    def __matmul__(self, other: Any) -> Any:
        if _is_float_vector(other, self.shape[1]):
            return self.forward(other)  # SciPy's checks would take as long as a small product
        return super().__matmul__(other)

    def dot(self, other: Any) -> Any:
        """The product `projections @ other`.

        Parameters
        ----------
        other : ndarray of shape (nodes,) or (nodes, columns), scalar, or LinearOperator

        Returns
        -------
        ndarray of shape (slots,) or (slots, columns), or LinearOperator

        Examples
        --------
        >>> Dense([[1, 1]]).dot(np.array([3.0, 1.0]))
        array([4.])
        """
        if np.ma.isMaskedArray(other):
            other = with_gaps(other)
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


class Dense(Projection):
    """Any matrix, held in full."""

    matrix: Array

    def __init__(self, matrix: Array) -> None:
        self.matrix = np.asarray(matrix, dtype=np.float64)
        super().__init__(*self.matrix.shape)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return (self.matrix[start:stop] @ values).astype(values.dtype, copy=False)

    def backward(self, samples: Array) -> Array:
        return (samples @ self.matrix).astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self.matrix[start:stop]

    def row_variance(self, node_variance: Array) -> Array:
        return np.einsum("ji,ji,i->j", self.matrix, self.matrix, node_variance)

    def subset(self, kept: Array) -> "Dense":
        return Dense(self.matrix[kept])

    def _matmat(self, columns: Array) -> Array:
        product = self.matrix @ columns
        return product.astype(np.float32) if columns.dtype == np.float32 else product


class Scaled(Projection):
    """The slots `kept` of another projection, times a factor for each slot and for each node.

    It holds no matrix, and uses the fast products of `whole`.
    """

    def __init__(
        self,
        whole: Projection,
        kept: Array | None = None,
        by_slot: Array | float = 1.0,
        by_node: Array | float = 1.0,
    ) -> None:
        self._whole, self._by_node = whole, by_node
        self._kept = np.arange(whole.slots)[slice(None) if kept is None else kept]
        self._by_slot = np.full(len(self._kept), by_slot)
        super().__init__(len(self._kept), whole.nodes)
        self._has_all_rows = kept is None and np.all(by_slot == 1)
        if isinstance(by_node, np.ndarray) and self._has_all_rows:
            self.before_gains, self.nonzeros = (whole, by_node), whole.nonzeros
        self.has_independent_entries = bool(
            whole.has_independent_entries and np.all(by_slot == 1) and np.all(by_node == 1)
        )

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        sums = self._whole.forward(np.multiply(values, self._by_node, dtype=values.dtype))
        kept, factors = self._kept[start:stop], self._by_slot[start:stop]
        return np.multiply(sums[kept], factors, dtype=values.dtype)

    def backward(self, samples: Array) -> Array:
        spread = np.bincount(self._kept, samples * self._by_slot, self._whole.slots)
        spread = self._whole.backward(spread.astype(samples.dtype, copy=False))
        return np.multiply(spread, self._by_node, dtype=samples.dtype)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        kept = self._kept[start:stop]
        first, last = (int(kept.min()), int(kept.max())) if len(kept) else (0, 0)
        rows = self._whole.toarray(first, last + 1)[kept - first]
        return rows * self._by_slot[start:stop, np.newaxis] * self._by_node

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        if not self._has_all_rows:
            return super().column_energy(start, stop)
        return self._whole.column_energy(start, stop) * self._by_node**2

    def column_peak(self) -> Array:
        if not self._has_all_rows:
            return super().column_peak()
        return self._whole.column_peak() * self._by_node**2

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        if not self._has_all_rows:
            return super().active_slots(start, stop)
        return self._whole.active_slots(start, stop) * (self._by_node != 0)

    def row_variance(self, node_variance: Array) -> Array:
        variances = self._whole.row_variance(node_variance * self._by_node**2)
        return np.broadcast_to(variances, self._whole.slots)[self._kept] * self._by_slot**2

    def subset(self, kept: Array) -> Projection:
        if self.before_gains is not None:
            return Scaled(self._whole.subset(kept), by_node=self._by_node)
        return Scaled(self._whole, self._kept[kept], self._by_slot[kept], self._by_node)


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


def blocks(
    weights: Projection, start: int = 0, stop: int | None = None
) -> Iterator[tuple[int, Array]]:
    """A run of slots as dense blocks of bounded size, each with the number of its first slot."""
    run, size = weights.run(start, stop), max(1, _BLOCK_WEIGHTS // weights.nodes)
    for first in run[::size]:
        yield first, weights.toarray(first, min(first + size, run.stop))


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
