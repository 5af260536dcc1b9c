"""The rows that an array of antennas receives from nodes that do not align their phases."""

from collections.abc import Callable

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.paired import in_parts
from ensemble_sim.core.operators.projection import Projection, float_vector
from ensemble_sim.core.operators.sparse_rows import SparseRows

_FAINTEST_BEAM = 1e-12  # of the strongest one's power; what is fainter is lost to rounding


def summed(product: Callable[[Array], Array], signals: Array) -> Array:
    """A product of real vectors, applied to complex `signals` of shape ([antennas,] nodes).

    The sums have the shape (slots[, antennas]).
    """
    if signals.ndim == 2:
        return np.stack([summed(product, row) for row in signals], axis=-1)
    if np.iscomplexobj(signals):
        return product(signals.real) + 1j * product(signals.imag)
    return product(signals)


class AtAntennas(Projection):
    """Rows 2·(j·M + a) and the next are the two parts of slot j's weights times `gains[a]`.

    `gains` is complex, of shape (M, nodes). A product takes 2·M of those of `weights`, which are
    complex if `is_paired`.
    """

    def __init__(self, weights: Projection, gains: Array, is_paired: bool) -> None:
        self._weights, self._gains, self._is_paired = weights, gains, is_paired
        self._a_slot = 2 * len(gains)
        super().__init__(weights.slots * self._a_slot, weights.nodes)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        signals = np.multiply(self._gains, values, dtype=np.result_type(values, np.complex64))
        sums = summed(self._weights.forward, signals)
        return in_parts(sums)[start:stop].astype(values.dtype, copy=False)

    def backward(self, samples: Array) -> Array:
        samples = float_vector(samples, self.slots, "slot")
        pairs = samples.view(np.result_type(samples, np.complex64)).reshape(-1, len(self._gains))
        total = np.zeros(self.nodes)
        for gains, heard in zip(self._gains, pairs.T, strict=True):
            for part, turned in ((gains.real, heard), (gains.imag, -1j * heard)):
                total += part * self._weights.backward(turned if self._is_paired else turned.real)
        return total.astype(samples.dtype, copy=False)

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        run = self.run(start, stop)
        first, skipped = divmod(run.start, self._a_slot)
        weights = self._weights.toarray(first, -(-run.stop // self._a_slot))
        return _blocks(weights, self._gains).reshape(-1, self.nodes)[skipped : skipped + len(run)]

    def in_beams(self) -> tuple["AtAntennas", Array]:
        """The rows of orthonormal beams whose gains are uncorrelated, and those, as (beams, M).

        Antennas hear nearly the same from nodes that lie in one direction, so their own rows can be
        far from orthogonal.
        """
        powers, beams = np.linalg.eigh(self._gains @ self._gains.conj().T)
        beams = beams[:, powers >= _FAINTEST_BEAM * powers[-1]].conj().T
        rows = AtAntennas(self._weights, beams @ self._gains, self._is_paired)
        rows.has_independent_entries = bool(self._weights.chip_size)
        return rows, beams

    def few_senders(self) -> tuple[Array, Array] | None:
        """Each slot's senders and their block of its rows, if no slot has more senders than rows.

        The shapes are (slots, senders) and (slots, 2·M, senders), padded with zeros.
        """
        if (sparse := SparseRows.of(self._weights)) is None:
            return None
        counts = np.diff(sparse.rows.indptr)
        if counts.max() > self._a_slot:
            return None
        used = np.arange(counts.max()) < counts[:, np.newaxis]
        senders, weights = np.zeros(used.shape, np.intp), np.zeros(used.shape, complex)
        senders[used], weights[used] = sparse.rows.indices, sparse.rows.data
        return senders, _blocks(weights, self._gains[:, senders].transpose(1, 0, 2))

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        if len(self.run(start, stop)) < self.slots:
            return super().column_energy(start, stop)
        return self._weights.column_energy() * np.sum(np.abs(self._gains) ** 2, axis=0)

    def row_variance(self, node_variance: Array) -> Array:
        """With paired weights, the two parts of a sample are each given the mean of both."""
        parts = np.stack([self._gains.real, self._gains.imag], axis=1) ** 2
        if self._is_paired:
            parts[:] = parts.mean(axis=1, keepdims=True)
        each = map(self._weights.row_variance, parts.reshape(-1, self.nodes) * node_variance)
        return np.stack([np.broadcast_to(one, self._weights.slots) for one in each], 1).ravel()


def _blocks(weights: Array, gains: Array) -> Array:
    """Weights (slots, columns) times gains ([slots,] M, columns), as (slots, 2·M, columns)."""
    rows = weights[:, np.newaxis] * gains
    return np.stack([rows.real, rows.imag], axis=2).reshape(len(rows), -1, rows.shape[-1])
