"""Denoising in an orthonormal basis: transform, shrink each band, and transform back.

White noise stays white in such a basis, so `shrinkage.shrink` applies to the coefficients as they
are.
"""

import functools

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink

# Bands that end within this many coefficients of the start are too small to learn a prior from, and
# are merged into the next one. Neither 3 nor 12 gains on the scorecard.
SMALLEST_BAND = 6


class InBasis:
    """Shrinks each band of a basis under its own learned prior, and keeps the field's mean."""

    def __init__(self, basis: Basis) -> None:
        self._basis, self._groups = basis, _groups(basis)
        self._group_count = int(self._groups[-1]) + 1

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        coefficients = self._basis.analyze(noisy)
        shrunk, divergences = shrink(coefficients, self._groups, self._group_count, variance)
        shrunk[0], divergences[0] = coefficients[0], 1
        return self._basis.synthesize(shrunk), float(divergences.sum()) / len(noisy)


@functools.lru_cache(maxsize=4)
def _groups(basis: Basis) -> Array:
    """Each coefficient's band, with the coarsest merged. The mean counts as a band of its own."""
    inner = basis.band_edges[1:-1]
    sizes = np.diff([0, 1, *inner[inner > SMALLEST_BAND], basis.nodes])
    return np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
