"""Two ways down the objective ‖y − Aθ‖² + 2τ‖θ‖₀, with A the projections times a basis.

Both are from the work of Haupt and Nowak on signal reconstruction from noisy random projections.
"""

from abc import ABC, abstractmethod

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.thresholding.descent import sweep

# Slots that are transformed at once. More are quicker, and take more memory beside the dictionary.
# A round choice.
_BATCH = 64
# A function whose samples hold less than this share of the usual energy counts as not measured. A
# round choice.
_UNSEEN = 1e-10


def mean_energy(rows: Projection) -> float:
    """A column's sum of squares, averaged over the nodes."""
    return float(squared_lengths(rows).sum()) / rows.nodes


class Solver(ABC):
    """Holds θ and the residual between steps, in float32; `samples` must be of about unit size.

    `ones` is the samples of the constant function of unit norm. If it is given the field has a
    `level` along that function, which is fitted with no penalty.
    """

    def __init__(self, rows: Projection, basis: Basis, samples: Array, ones: Array | None) -> None:
        self.rows, self.basis = rows, basis
        self.ones = None if ones is None else ones.astype(np.float32)
        self.residual = samples.astype(np.float32)
        self.theta: Array = np.zeros(basis.nodes, np.float32)
        self.level = 0.0
        self.mean_energy = mean_energy(rows)

    @abstractmethod
    def step(self, tau: float) -> float:
        """Lower the objective, and return the largest move of a coefficient."""

    def correlations(self) -> Array:
        """Aᵀ times the residual."""
        return self.basis.analyze(self.rows.backward(self.residual))

    def field(self) -> Array:
        return self.basis.synthesize(self.theta.astype(float)) + self.level / self.basis.nodes**0.5

    def _take_level(self, samples: Array) -> float:
        """Take out of `samples`, and return, the level that explains them best."""
        if self.ones is None:
            return 0.0
        level = float(self.ones @ samples) / float(self.ones @ self.ones)
        samples -= level * self.ones
        return level


class Sweeps(Solver):
    """Coordinate descent: the level, then each coefficient from coarse to fine."""

    def __init__(self, rows: Projection, basis: Basis, samples: Array, ones: Array | None) -> None:
        super().__init__(rows, basis, samples, ones)
        self._atoms = _dictionary(rows, basis)
        self._energies = np.einsum("ij,ij->i", self._atoms, self._atoms)
        self._energies[self._energies <= _UNSEEN * self.mean_energy] = np.inf

    def step(self, tau: float) -> float:
        shift = self._take_level(self.residual)
        self.level += shift
        thresholds = np.float32(2 * tau) / self._energies
        return max(
            abs(shift), sweep(self._atoms, self._energies, thresholds, self.theta, self.residual)
        )


def _dictionary(projections: Projection, basis: Basis) -> Array:
    """Aᵀ in float32: a row of samples for each basis function."""
    atoms = np.empty((basis.nodes, projections.slots), np.float32)
    # Signs take an eighth of the memory of the weights, and less time to turn on their side.
    rows, scale = projections.toarray, 1.0
    if projections.chip_size:
        rows, scale = projections.chips, projections.chip_size
    for start in range(0, projections.slots, _BATCH):
        basis.analyze_columns(rows(start, start + _BATCH).T, atoms[:, start : start + _BATCH])
    atoms *= np.float32(scale)
    return atoms


class BoundSteps(Solver):
    """Bound optimization: a gradient step of length μ, then a threshold of √(2τμ).

    The objective falls if μ·‖AΔ‖² ≤ ‖Δ‖² for the move Δ, so a step that breaks that bound is
    shortened and tried again. Steps start from `longest`, or else from one over A's mean energy.
    """

    def __init__(
        self,
        rows: Projection,
        basis: Basis,
        samples: Array,
        ones: Array | None,
        longest: float | None,
    ) -> None:
        super().__init__(rows, basis, samples, ones)
        self._length = self._longest = longest or 1 / self.mean_energy

    def step(self, tau: float) -> float:
        gradient = self.correlations()
        length = min(1.5 * self._length, self._longest)
        while True:
            theta = self.theta + np.float32(length) * gradient
            theta[theta**2 <= 2 * tau * length] = 0
            move = theta - self.theta
            change = self.rows.forward(self.basis.synthesize(move))
            shift = self._take_level(change)
            if not length * float(change @ change) > 1.001 * float(move @ move):
                break
            length *= 0.7
        self.theta, self._length = theta, length
        self.level -= shift
        self.residual -= change
        return float(np.abs(move).max())
