"""Weights with only a few senders in each slot."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection


class SparseRows(Projection):
    """A sparse matrix of weights. They may be complex, in the way that `paired` describes."""

    def __init__(self, rows: csr_array) -> None:
        super().__init__(*rows.shape)
        self.rows = rows
        by_node = rows.tocsc().tocoo()
        self.nonzeros = by_node.col.astype(np.intp), by_node.row.astype(np.intp)

    @classmethod
    def of_senders(cls, senders: Array, nodes: int, weights: Array | float = 1.0) -> "SparseRows":
        """The rows in which the nodes `senders` (slots, senders in a slot) have these weights."""
        places = np.repeat(np.arange(len(senders)), senders.shape[1]), senders.ravel()
        return cls(csr_array((np.full(senders.size, weights), places), (len(senders), nodes)))

    @classmethod
    def of(cls, rows: Projection) -> "SparseRows | None":
        """The same rows as a sparse matrix, if they are one or are point samples."""
        if rows.sampled_nodes is None:
            return rows if isinstance(rows, cls) else None
        return cls.of_senders(rows.sampled_nodes[:, np.newaxis], rows.nodes, rows.sample_scales)

    @cached_property
    def _squares(self) -> csr_array:
        return abs(self.rows).power(2)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        sums = (self.rows @ values)[start:stop]
        return sums if np.iscomplexobj(sums) else sums.astype(values.dtype, copy=False)

    def backward(self, samples: Array) -> Array:
        return (samples.conj() @ self.rows).real.astype(samples.real.dtype)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self.rows[start:stop].toarray()

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return self._squares[start:stop].sum(axis=0)

    def column_peak(self) -> Array:
        return self._squares.max(axis=0).toarray().ravel()

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return np.bincount(self.rows[start:stop].indices, minlength=self.nodes)

    def row_variance(self, node_variance: Array) -> Array:
        return self._squares @ node_variance
