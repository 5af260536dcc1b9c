"""The first functions of a basis as a projection, which is what the matched scheme sends."""

import functools

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.operators.projection import Projection, float_vector


class BasisRows(Projection):
    """Row j is basis function j, the coarsest first. Past the last function the rows start over."""

    def __init__(self, basis: Basis, slots: int) -> None:
        super().__init__(slots, basis.nodes)
        self.basis = basis

    def functions(self, start: int = 0, stop: int | None = None) -> Array:
        """Which basis function each of slots start:stop holds."""
        run = self.run(start, stop)
        return np.arange(run.start, run.stop) % self.nodes

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        return self.basis.analyze(values)[self.functions(start, stop)]

    def backward(self, samples: Array) -> Array:
        samples = float_vector(samples, self.slots, "slot")
        coefficients = np.bincount(self.functions(), samples, self.nodes)
        return self.basis.synthesize(coefficients.astype(samples.dtype, copy=False))

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        chosen = np.equal.outer(self.functions(start, stop), np.arange(self.nodes))
        return self.basis.synthesize(chosen)

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        return _total(self.basis, "energy", self.run(start, stop)).copy()

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        return _total(self.basis, "coverage", self.run(start, stop)).copy()

    def column_peak(self) -> Array:
        return _peak(self.basis, self.slots).copy()

    def _gram(self) -> Array:
        return np.equal.outer(self.functions(), self.functions()).astype(np.float64)


# Every round of a study asks for the same few of these.
@functools.lru_cache(maxsize=8)
def _total(basis: Basis, measure: str, run: range) -> Array:
    counts = np.bincount(np.arange(run.start, run.stop) % basis.nodes, minlength=basis.nodes)
    return getattr(basis, measure)(counts)


@functools.lru_cache(maxsize=4)
def _peak(basis: Basis, slots: int) -> Array:
    return basis.peak(slots)
