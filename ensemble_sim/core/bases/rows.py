"""Functions of an orthonormal basis as a projection, which is what the matched scheme sends.

These are the matched projections of Bajwa, Haupt, Sayeed and Nowak, "Compressive wireless sensing"
(2006). A product costs one fast transform, and no matrix is held.
"""

import functools
import numbers

import numpy as np
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import BasisFunctions, Projection, float_vector

# Up to this many different scales, the nodes' peaks are found with one pass for each scale. With
# more, looking at every function once is quicker.
_MOST_SCALES_BY_PASSES = 64


class BasisRows(Projection):
    """Each slot holds one function of an orthonormal basis, times a scale.

    Parameters
    ----------
    basis : Basis
        From `make_basis`. Its functions are numbered from the constant to the finest detail.
    functions : int, or array_like of int of shape (slots,)
        The function that each slot holds. A number k stands for the first k functions, which start
        over after the last one.
    scales : float, or array_like of shape (slots,)
        What each slot's function is multiplied by. A slot's power goes with the square of this,
        and at 0 the slot is silent.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> haar = es.make_basis("haar", es.Layout(np.arange(4.0)[:, None]))
    >>> np.abs(BasisRows(haar, 2, scales=[2, 1]).toarray()).round(3).tolist()
    [[1.0, 1.0, 1.0, 1.0], [0.5, 0.5, 0.5, 0.5]]
    """

    basis_functions: BasisFunctions

    def __init__(self, basis: Basis, functions: int | ArrayLike, scales: ArrayLike = 1.0) -> None:
        self.basis = basis
        self._indices = _checked_indices(functions, basis.nodes)
        super().__init__(len(self._indices), basis.nodes)
        factors = np.asarray(scales, dtype=np.float64)
        if factors.shape not in ((), (self.slots,)) or not np.isfinite(factors).all():
            raise InputError(f"scales must be one finite number, or {self.slots:,}, one a slot")
        self._scales = np.broadcast_to(factors, self.slots).copy()
        self.basis_functions = BasisFunctions(basis, self._indices, self._scales)

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        samples = self.basis.analyze(values)[self._indices[start:stop]]
        samples *= self._scales[start:stop]
        return samples

    def backward(self, samples: Array) -> Array:
        samples = float_vector(samples, self.slots, "slot")
        coefficients = np.bincount(self._indices, samples * self._scales, self.nodes)
        return self.basis.synthesize(coefficients.astype(samples.dtype, copy=False))

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        chosen = np.equal.outer(self._indices[start:stop], np.arange(self.nodes))
        return self.basis.synthesize(chosen * self._scales[start:stop, np.newaxis])

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        powers = np.bincount(self._indices[start:stop], self._scales[start:stop] ** 2)
        return _at_nodes(self.basis, "energy", powers.astype(float).tobytes()).copy()

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        counts = np.bincount(self._indices[start:stop], self._scales[start:stop] != 0)
        return _at_nodes(self.basis, "coverage", counts.astype(float).tobytes()).astype(int)

    def column_peak(self) -> Array:
        powers = np.zeros(self._indices.max(initial=0) + 1)
        np.maximum.at(powers, self._indices, self._scales**2)
        return _at_nodes(self.basis, "peak", powers.tobytes()).copy()

    def row_variance(self, node_variance: Array) -> Array:
        # Exact if all nodes are alike. Otherwise all functions are given the mean variance.
        powers = self._scales**2
        return powers * float(self.column_energy() @ node_variance) / (powers.sum() or 1.0)

    def subset(self, kept: Array) -> "BasisRows":
        return BasisRows(self.basis, self._indices[kept], self._scales[kept])

    def _gram(self) -> Array:
        return np.equal.outer(self._indices, self._indices) * np.outer(self._scales, self._scales)


def _checked_indices(functions: int | ArrayLike, nodes: int) -> Array:
    if isinstance(functions, numbers.Integral) and functions > 0:
        return np.arange(int(functions)) % nodes
    indices = np.array(functions)
    is_list = indices.ndim == 1 and indices.dtype.kind in "iu"
    if not is_list or ((indices < 0) | (indices >= nodes)).any():
        raise InputError(
            f"functions must be a count above 0, or a list of whole numbers from 0 to {nodes - 1:,}"
        )
    return indices.astype(np.intp)


# Every round of a study asks for the same few of these.
@functools.lru_cache(maxsize=12)
def _at_nodes(basis: Basis, measure: str, packed_weights: bytes) -> Array:
    """The basis's `energy`, `coverage` or `peak`, given the first functions' weights as float64."""
    weights = np.frombuffer(packed_weights)
    weights = np.pad(weights, (0, basis.nodes - len(weights)))
    if measure != "peak":
        return getattr(basis, measure)(weights)
    drops = np.flatnonzero(np.diff(weights, append=0.0))
    if len(drops) > _MOST_SCALES_BY_PASSES or (np.diff(weights) > 0).any():
        return basis.weighted_peak(weights)
    # The weights only fall, so each one may be applied to all the functions before it too.
    peaks = (weights[last] * basis.peak(int(last) + 1) for last in drops)
    return functools.reduce(np.maximum, peaks, np.zeros(basis.nodes))
