"""The decoders of Haupt and Nowak, which minimize ‖y − Aθ‖² + 2τ‖θ‖₀ in an orthonormal basis.

Where some slots are known to be noisier than others, the squared error is weighted.
"""

import math
from abc import abstractmethod
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.named import BasisName, check_basis, make_basis
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Briefing, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.cells import through_cells
from ensemble_sim.recovery.credibility import credible
from ensemble_sim.recovery.slot_noise import audible, slot_weights
from ensemble_sim.recovery.thresholding.solvers import BoundSteps, Solver, Sweeps, WeightedRows

MAX_DICTIONARY_ENTRIES = 2**30  # 4 GiB
# τ falls by at most this factor in a step. A slower fall finds better minima, in more steps.
_SHRINK = 0.9
_LEAST_TAU = 1e-10  # for samples of unit size; float32 resolves no more


class _Thresholding(DecoderSettings):
    basis: BasisName = setting("haar", "The orthonormal basis in which the field is sparse.")
    tau: float | None = setting(
        None,
        "The price τ of a nonzero coefficient; it follows the noise and the residual if unset.",
        "field²",
        ge=0,
    )
    tolerance: float = setting(
        1e-4, "Stop when no coefficient moves by more than this share of the field's norm.", gt=0
    )
    max_iterations: int = setting(1000, "Stop after this many sweeps or steps.", gt=0)

    @abstractmethod
    def _solver(
        self, rows: WeightedRows, basis: Basis, samples: Array, ones: Array | None
    ) -> Solver: ...

    def _starts_high(self) -> bool:
        """Whether a stated τ is approached from above."""
        return False

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        check_basis(self.basis, briefing.deployment)

    def __call__(self, observation: Observation, /) -> Estimate:
        if observation.projections.shared_by_cells is not None:
            return through_cells(self, observation)
        estimate = self._minimize(observation)
        # A stated τ is obeyed at any SNR, unless it was stated for slots that have since vanished.
        if self.tau is not None and audible(observation).all():
            return estimate
        return credible(observation, estimate)

    def _minimize(self, observation: Observation) -> Estimate:
        basis = make_basis(self.basis, observation.layout)
        rows = WeightedRows(observation.projections, slot_weights(observation))
        if not rows.mean_energy:
            return Estimate(observation.offset.astype(float), chosen=self.basis)
        weighted = observation.centered * rows.weights
        mean, ones, samples = _take_mean(rows, weighted, always=self.basis != "pixel")
        scale = float(np.sqrt(np.mean(samples**2)))
        if scale <= 1e-13 * np.abs(weighted).max():
            return Estimate(observation.offset + mean, chosen=self.basis)

        solver = self._solver(rows, basis, samples / scale, ones)
        stated = None if self.tau is None else self.tau / scale**2
        noise = _sample_noise(observation, rows) / scale**2
        tau, iterations, converged = self._descend(solver, stated, noise)
        return Estimate(
            observation.offset + mean + scale * solver.field(),
            chosen=self.basis,
            converged=converged,
            details={
                "tau": tau * scale**2,
                "iterations": iterations,
                "nonzeros": int(np.count_nonzero(solver.theta)),
            },
        )

    def _descend(
        self, solver: Solver, stated: float | None, noise: float
    ) -> tuple[float, int, bool]:
        """Step until τ and θ have settled. Returns τ, the steps taken, and whether they did."""
        least_move = self.tolerance * math.sqrt(len(solver.residual) / solver.mean_energy)
        tau = _fitting_tau(solver, noise) if stated is None else stated
        if stated is None or self._starts_high():
            tau = max(tau, float(np.max(solver.correlations() ** 2)) / solver.mean_energy / 2)
        for iteration in range(1, self.max_iterations + 1):
            goal = _fitting_tau(solver, noise) if stated is None else stated
            if falling := goal < 0.999 * tau and tau > _LEAST_TAU:
                tau = max(goal, _SHRINK * tau)
            if solver.step(min(tau, 1e30)) <= least_move and not falling:
                return tau, iteration, True
        return tau, self.max_iterations, False


class CoordinateDescent(_Thresholding):
    """The paper's decoder: from zero, sweep the coefficients from coarse to fine, and give each
    its best value, or zero if that does not lower the squared error by 2τ."""

    kind: Literal["coordinate-descent"] = "coordinate-descent"

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        super().check(briefing, sampling)
        _check_dictionary(briefing.deployment.nodes, briefing.slots)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        return 4.0 * nodes * slots + super().bytes_needed(nodes, slots) + 300.0 * nodes

    def _solver(
        self, rows: WeightedRows, basis: Basis, samples: Array, ones: Array | None
    ) -> Solver:
        _check_dictionary(rows.projections.nodes, rows.projections.slots)
        return Sweeps(rows, basis, samples, ones)


class Iht(_Thresholding):
    """Iterative hard thresholding, the paper's bound optimization. It holds no matrix."""

    kind: Literal["iht"] = "iht"
    step: float | None = setting(
        None,
        "The longest step μ; a step that would raise the objective is shortened.",
        gt=0,
        le=1e12,
    )
    continuation: bool = setting(
        True, "Approach a stated τ from a high start, which avoids most poor local minima."
    )

    def _starts_high(self) -> bool:
        return self.continuation

    def _solver(
        self, rows: WeightedRows, basis: Basis, samples: Array, ones: Array | None
    ) -> Solver:
        return BoundSteps(rows, basis, samples, ones, self.step)


def _check_dictionary(nodes: int, slots: int) -> None:
    if nodes * slots > MAX_DICTIONARY_ENTRIES:
        raise InputError(
            f'decoder "coordinate-descent" would hold {nodes:,} nodes × {slots:,} slots in memory, '
            f'past its limit of {MAX_DICTIONARY_ENTRIES:,} entries; use "iht", "amp" or "auto"'
        )


def _take_mean(
    rows: WeightedRows, samples: Array, always: bool
) -> tuple[float, Array | None, Array]:
    """The least-squares mean, the samples of the unit constant, and the samples less the mean.

    Pixels hold no constant, so there (not `always`) a mean is fitted only if it stands out.
    """
    nodes = rows.projections.nodes
    ones = rows.forward(np.full(nodes, nodes**-0.5))
    strength = ones @ ones
    if strength <= 1e-12 * rows.mean_energy:
        return 0.0, None, samples
    level = ones @ samples / strength
    rest = samples - level * ones
    if not always and level**2 * strength <= 25 * np.mean(rest**2):
        return 0.0, None, samples
    return level / nodes**0.5, ones, rest


def _sample_noise(observation: Observation, rows: WeightedRows) -> float:
    """The variance of white noise on the samples that would blur a coefficient as much."""
    noise, squares = observation.noise, rows.weights**2
    # With more slots than nodes the sensors' noise repeats, and does not average out.
    reach = rows.mean_energy * max(1.0, rows.projections.nodes / _effective_slots(rows))
    return float(
        reach * np.mean(noise.by_node) + np.average(squares * noise.by_slot, weights=squares)
    )


def _effective_slots(rows: WeightedRows) -> float:
    """The number of slots, where those of little weight count for little."""
    squares = rows.weights**2
    return float(squares.sum() ** 2 / (squares @ squares))


def _fitting_tau(solver: Solver, noise: float) -> float:
    """The τ that few of the unused coefficients would pass by chance.

    What is still unexplained acts as noise, so τ falls as the fit improves.
    """
    nodes, slots = len(solver.theta), _effective_slots(solver.rows)
    used = int(np.count_nonzero(solver.theta)) + 1
    mean_square = np.average(solver.residual**2, weights=solver.rows.weights**2)
    unexplained = float(mean_square) * slots / max(slots - used, 1)
    return max(noise * math.log(nodes + 1), unexplained * math.log(1 + nodes / used))
