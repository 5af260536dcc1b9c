"""The interface of an orthonormal basis, and the two bases that need no transform of their own.

Besides the transforms, a basis says how its functions load each node. The `matched` scheme sends
one function in each slot, and needs that to account for the nodes' power.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import as_float

# A function's value below this is rounding error, and counts as zero.
_ROUNDING = 1e-14
# Functions × nodes that are written out at once. More take fewer calls, and more memory.
_BATCH_ENTRIES = 2**18
# Writing out more than this in all would take minutes, so it is refused.
_MAX_WRITTEN_ENTRIES = 2**33


class Basis(ABC):
    """An orthonormal basis ψ_0, ψ_1, … of the fields on a set of nodes. `make_basis` builds one.

    Coefficients run from the constant to the finest detail, except in the pixel basis, where they
    are in node order. They are grouped in bands: the levels of a wavelet, or rings of frequencies.

    Attributes
    ----------
    nodes : int
        The number of nodes, which is also the number of functions.
    band_edges : ndarray of shape (bands + 1,)
        Band b is the coefficients ``band_edges[b]:band_edges[b + 1]``.

    Examples
    --------
    >>> import numpy as np
    >>> import ensemble_sim as es
    >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
    >>> haar.band_edges
    array([0, 1, 2, 4])
    >>> haar.bands
    array([0, 1, 2, 2])
    """

    def __init__(self, band_edges: Array) -> None:
        self.band_edges = band_edges
        self.nodes = int(band_edges[-1])

    @cached_property
    def bands(self) -> Array:
        """Each coefficient's band, of shape (nodes,). Bands count up from 0, and none is empty."""
        sizes = np.diff(self.band_edges)
        return np.repeat(np.arange(len(sizes)), sizes)

    def analyze(self, values: Array) -> Array:
        """Transform fields to their coefficients.

        Parameters
        ----------
        values : array_like of shape (..., nodes)
            One field or several. A grid is flattened in row-major order.

        Returns
        -------
        ndarray of shape (..., nodes)
            A new array, in the fields' units. It is float32 for float32 input, and else float64.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> haar.analyze([3, 3, 1, 1]).round(6) + 0
        array([4., 2., 0., 0.])
        """
        return self._along_last_axis(self._analyze, values)

    def synthesize(self, coefficients: Array) -> Array:
        """Transform coefficients to fields. This is the inverse, and the transpose, of `analyze`.

        Parameters
        ----------
        coefficients : array_like of shape (..., nodes)
            One set of coefficients or several.

        Returns
        -------
        ndarray of shape (..., nodes)
            A new array. It is float32 for float32 input, and else float64.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> haar.synthesize([4, 2, 0, 0])
        array([3., 3., 1., 1.])
        """
        return self._along_last_axis(self._synthesize, coefficients)

    def analyze_columns(self, columns: Array, out: Array) -> None:
        """Like `analyze`, for fields that are columns, and into an existing array.

        Parameters
        ----------
        columns : ndarray of shape (nodes, count)
            The fields.
        out : ndarray of shape (nodes, count)
            Gets the coefficients. Its dtype, float32 or float64, sets the precision of the work.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> out = np.empty((4, 3))
        >>> haar.analyze_columns(np.ones((4, 3)), out)
        >>> out[0]
        array([2., 2., 2.])
        """
        out[...] = self.analyze(columns.T.astype(out.dtype)).T

    def energy(self, counts: Array) -> Array:
        """Each node's sum of squared weights, if function j is sent in ``counts[j]`` slots.

        Parameters
        ----------
        counts : ndarray of int, of shape (nodes,)
            How often each function is sent.

        Returns
        -------
        ndarray of shape (nodes,)
            Σ_j counts[j]·ψ_j(i)² at each node i.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> haar.energy(np.array([1, 0, 1, 0]))
        array([0.75, 0.75, 0.25, 0.25])
        """
        energies = (row_counts @ rows**2 for row_counts, rows in self._written_out(counts))
        return sum(energies, np.zeros(self.nodes))

    def coverage(self, counts: Array) -> Array:
        """The slots in which each node sends, if function j is sent in ``counts[j]`` slots.

        Parameters
        ----------
        counts : ndarray of int, of shape (nodes,)
            How often each function is sent.

        Returns
        -------
        ndarray of int, of shape (nodes,)
            The sum of `counts` over the functions whose support holds the node.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> haar.coverage(np.array([1, 0, 1, 0]))
        array([2, 2, 1, 1])
        """
        covered = (
            row_counts @ (np.abs(rows) > _ROUNDING)
            for row_counts, rows in self._written_out(counts)
        )
        return sum(covered, np.zeros(self.nodes, int))

    def peak(self, functions: int) -> Array:
        """Each node's largest squared weight among the first functions.

        Parameters
        ----------
        functions : int
            How many functions are sent, from the coarsest on.

        Returns
        -------
        ndarray of shape (nodes,)
            The largest ψ_j(i)² over j < `functions`, at each node i.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> haar.peak(3)
        array([0.5 , 0.5 , 0.25, 0.25])
        """
        return self.weighted_peak((np.arange(self.nodes) < functions).astype(int))

    def weighted_peak(self, weights: Array) -> Array:
        """Each node's largest squared weight, where each function has a power of its own.

        Parameters
        ----------
        weights : ndarray of shape (nodes,)
            The power that each function is sent with.

        Returns
        -------
        ndarray of shape (nodes,)
            The largest weights[j]·ψ_j(i)², at each node i.

        Examples
        --------
        >>> import numpy as np
        >>> import ensemble_sim as es
        >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
        >>> haar.weighted_peak(np.array([1, 0, 4, 0]))
        array([2.  , 2.  , 0.25, 0.25])
        """
        peak = np.zeros(self.nodes)
        for powers, rows in self._written_out(weights):
            np.maximum(peak, (powers[:, np.newaxis] * np.square(rows)).max(axis=0), out=peak)
        return peak

    @abstractmethod
    def _analyze(self, rows: Array) -> Array:
        """Transform each row of a contiguous matrix, which must be left as it is."""

    @abstractmethod
    def _synthesize(self, rows: Array) -> Array: ...

    def _families(self) -> Array:
        """A label for each function, shared only by functions whose supports never overlap."""
        return np.arange(self.nodes)

    def _written_out(self, counts: Array) -> Iterator[tuple[Array, Array]]:
        """The functions with a nonzero count, in batches of (each row's count, rows × nodes).

        Functions of one family do not overlap, so those with the same count are summed into one
        row. For wavelets that leaves a few rows for each level, instead of one for each function.
        """
        used = np.flatnonzero(counts)
        levels, level_of = np.unique(counts[used], return_inverse=True)
        span = len(levels)
        keys, row_of = np.unique(self._families()[used] * span + level_of, return_inverse=True)
        if len(keys) * self.nodes > _MAX_WRITTEN_ENTRIES:
            raise InputError(
                f"the power of {len(used):,} functions of this basis on {self.nodes:,} nodes would "
                'take too long to add up; use fewer slots, or the basis "haar"'
            )
        batch = max(1, _BATCH_ENTRIES // self.nodes)
        for first in range(0, len(keys), batch):
            row_counts = levels[keys[first : first + batch] % span]
            chosen = (first <= row_of) & (row_of < first + batch)
            coefficients = np.zeros((len(row_counts), self.nodes))
            coefficients[row_of[chosen] - first, used[chosen]] = 1
            yield row_counts, self._synthesize(coefficients)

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
    """Another basis, applied to the nodes in a different order: its entry i is node order[i]."""

    def __init__(self, inner: Basis, order: Array) -> None:
        super().__init__(inner.band_edges)
        self._inner, self._order, self._inverse_order = inner, order, inverse_permutation(order)

    def _analyze(self, rows: Array) -> Array:
        return self._inner._analyze(rows.take(self._order, axis=1))

    def _synthesize(self, rows: Array) -> Array:
        return self._inner._synthesize(rows).take(self._inverse_order, axis=1)

    def energy(self, counts: Array) -> Array:
        return self._inner.energy(counts)[self._inverse_order]

    def coverage(self, counts: Array) -> Array:
        return self._inner.coverage(counts)[self._inverse_order]

    def peak(self, functions: int) -> Array:
        return self._inner.peak(functions)[self._inverse_order]

    def weighted_peak(self, weights: Array) -> Array:
        return self._inner.weighted_peak(weights)[self._inverse_order]


def inverse_permutation(order: Array) -> Array:
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    return inverse
