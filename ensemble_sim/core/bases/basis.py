"""What every orthonormal basis offers, and the two that need no transform of their own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import as_float

_ROUNDING = 1e-14  # what is left where terms cancel
_BATCH_ENTRIES = 2**18
_MAX_SURVEYED_ENTRIES = 2**33


class Basis(ABC):
    """An orthonormal basis of fields on `nodes` nodes.

    Coefficients run from the constant to the finest detail (pixels are in node order). Band b, a
    wavelet level or a ring of frequencies, is coefficients band_edges[b]:band_edges[b + 1].
    """

    def __init__(self, band_edges: Array) -> None:
        self.band_edges = band_edges
        self.nodes = int(band_edges[-1])

    @cached_property
    def bands(self) -> Array:
        """Each coefficient's band: 0, 1, … ascending, with none empty."""
        sizes = np.diff(self.band_edges)
        return np.repeat(np.arange(len(sizes)), sizes)

    def analyze(self, values: Array) -> Array:
        """The coefficients of fields (… × nodes), as a new array. float32 stays float32."""
        return self._along_last_axis(self._analyze, values)

    def synthesize(self, coefficients: Array) -> Array:
        """The inverse, and the transpose, of `analyze`."""
        return self._along_last_axis(self._synthesize, coefficients)

    def analyze_columns(self, columns: Array, out: Array) -> None:
        """Put the coefficients of fields (nodes × count) in `out`, in the precision of `out`."""
        out[...] = self.analyze(columns.T.astype(out.dtype)).T

    def energy(self, counts: Array) -> Array:
        """Σ_j counts[j]·ψ_j(i)² at each node i."""
        return sum((times @ rows**2 for times, rows in self._survey(counts)), np.zeros(self.nodes))

    def coverage(self, counts: Array) -> Array:
        """Σ_j counts[j] over the functions whose support holds each node."""
        covered = (times @ (np.abs(rows) > _ROUNDING) for times, rows in self._survey(counts))
        return sum(covered, np.zeros(self.nodes, int))

    def peak(self, functions: int) -> Array:
        """The largest ψ_j(i)² among the first `functions`, at each node i."""
        peak = np.zeros(self.nodes)
        for _, rows in self._survey((np.arange(self.nodes) < functions).astype(int)):
            np.maximum(peak, np.square(rows).max(axis=0), out=peak)
        return peak

    @abstractmethod
    def _analyze(self, rows: Array) -> Array:
        """Transform each row of a contiguous matrix, which must be left as it is."""

    @abstractmethod
    def _synthesize(self, rows: Array) -> Array: ...

    def _families(self) -> Array:
        """A label for each function, shared only by functions that never overlap."""
        return np.arange(self.nodes)

    def _survey(self, counts: Array) -> Iterator[tuple[Array, Array]]:
        """Batches of counts and functions. One row holds all of a family that share a count."""
        used = np.flatnonzero(counts)
        span = counts.max() + 1
        keys, row_of = np.unique(self._families()[used] * span + counts[used], return_inverse=True)
        if len(keys) * self.nodes > _MAX_SURVEYED_ENTRIES:
            raise InputError(
                f"the power of {len(used):,} functions of this basis on {self.nodes:,} nodes would "
                'take too long to add up; use fewer slots, or the basis "haar"'
            )
        batch = max(1, _BATCH_ENTRIES // self.nodes)
        for first in range(0, len(keys), batch):
            times = keys[first : first + batch] % span
            chosen = (first <= row_of) & (row_of < first + batch)
            coefficients = np.zeros((len(times), self.nodes))
            coefficients[row_of[chosen] - first, used[chosen]] = 1
            yield times, self._synthesize(coefficients)

    def _along_last_axis(self, transform: Callable[[Array], Array], values: Array) -> Array:
        values = as_float(values)
        if values.shape[-1:] != (self.nodes,):
            raise InputError(
                f"expected {self.nodes:,} values along the last axis, but got shape {values.shape}"
            )
        rows = (values if values.flags.carray else values.copy()).reshape(-1, self.nodes)
        return transform(rows).reshape(values.shape)


class Pixels(Basis):
    """A function for each node, all in one band."""

    def __init__(self, nodes: int) -> None:
        super().__init__(np.array([0, nodes]))

    def _analyze(self, rows: Array) -> Array:
        return rows.copy()

    _synthesize = _analyze

    def _families(self) -> Array:
        return np.zeros(self.nodes, int)


class Reordered(Basis):
    """Another basis, whose entry i is node order[i]."""

    def __init__(self, inner: Basis, order: Array) -> None:
        super().__init__(inner.band_edges)
        self._inner, self._order, self._place = inner, order, inverse_permutation(order)

    def _analyze(self, rows: Array) -> Array:
        return self._inner._analyze(rows.take(self._order, axis=1))

    def _synthesize(self, rows: Array) -> Array:
        return self._inner._synthesize(rows).take(self._place, axis=1)

    def energy(self, counts: Array) -> Array:
        return self._inner.energy(counts)[self._place]

    def coverage(self, counts: Array) -> Array:
        return self._inner.coverage(counts)[self._place]

    def peak(self, functions: int) -> Array:
        return self._inner.peak(functions)[self._place]


def inverse_permutation(order: Array) -> Array:
    place = np.empty_like(order)
    place[order] = np.arange(len(order))
    return place
