"""The decoders of Haupt and Nowak, which minimize ‖y − Aθ‖² + 2τ‖θ‖₀ in an orthonormal basis.

Where some slots are known to be noisier than others, the squared error is weighted.
"""

import math
from abc import abstractmethod
from typing import Literal

import numpy as np
from scipy.linalg.blas import dnrm2

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.named import BasisName, check_basis, make_basis
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection, Scaled
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Briefing, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.credibility import shrunk_level
from ensemble_sim.recovery.slot_noise import gain_has_vanished, slot_weights
from ensemble_sim.recovery.steps import lift, on_cells, reduce_solve_lift
from ensemble_sim.recovery.thresholding.solvers import BoundSteps, Solver, Sweeps, mean_energy

MAX_DICTIONARY_ENTRIES = 2**30  # 4 GiB
# τ falls by at most this factor in a step. A slower fall finds better minima, in more steps. A
# round choice.
_SHRINK = 0.9
_LEAST_TAU = 1e-10  # for samples of unit size; float32 resolves no more
_MOST_ENERGY = 1e32  # of a column of weights; float32 ends at 3e38, and sums need room below that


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
        self, rows: Projection, basis: Basis, samples: Array, ones: Array | None
    ) -> Solver: ...

    def _starts_high(self) -> bool:
        """Whether a stated τ is approached from above."""
        return False

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        check_basis(self.basis, briefing.deployment)

    def __call__(self, observation: Observation, /) -> Estimate:
        # A stated τ is obeyed at any SNR, unless it was stated for a gain that has since vanished.
        if self.tau is None or gain_has_vanished(observation):
            return reduce_solve_lift(observation, self._minimize)
        cells = on_cells(observation)
        return lift(observation, cells, self._minimize(cells.observation))

    def _minimize(self, observation: Observation) -> Estimate:
        basis, rows = make_basis(self.basis, observation.layout), observation.projections
        if (weights := slot_weights(observation)).min(initial=1) < 1:
            rows = Scaled(rows, by_slot=weights)
        if not rows.slots or not (energy := mean_energy(rows)):
            return Estimate(observation.offset.astype(float), chosen=self.basis)
        if not 1 / _MOST_ENERGY < energy < _MOST_ENERGY:
            raise InputError(
                f"weights of about {(energy / rows.slots) ** 0.5:.0e} are out of this decoder's "
                'range; divide the weights and the samples by that, or use "auto"'
            )
        weighted = observation.centered * weights
        mean, ones, samples = _take_mean(rows, weighted, always=self.basis != "pixel")
        scale = dnrm2(samples) / rows.slots**0.5  # BLAS's norm neither overflows nor underflows
        if scale <= 1e-13 * np.abs(weighted).max():
            return Estimate(observation.offset + mean, chosen=self.basis)

        solver = self._solver(rows, basis, samples / scale, ones)
        stated = None if self.tau is None else self.tau / scale / scale
        noise = _sample_noise(observation, rows, weights) / scale / scale
        tau, iterations, converged = self._descend(solver, stated, noise, weights)
        change = mean + scale * solver.field()
        if self.tau is None and ones is not None and observation.mean_square is not None:
            # What the fit leaves unexplained is noise on the level too.
            error = scale * np.sqrt(np.mean(solver.residual**2) / (ones @ ones) / rows.nodes)
            change += shrunk_level(change.mean(), error) - change.mean()
        return Estimate(
            observation.offset + change,
            chosen=self.basis,
            converged=converged,
            details={
                "tau": tau * scale * scale,
                "iterations": iterations,
                "nonzeros": int(np.count_nonzero(solver.theta)),
            },
        )

    def _descend(
        self, solver: Solver, stated: float | None, noise: float, weights: Array
    ) -> tuple[float, int, bool]:
        """Step until τ and θ have settled. Returns τ, the steps taken, and whether they did."""
        least_move = self.tolerance * math.sqrt(len(solver.residual) / solver.mean_energy)
        tau = _fitting_tau(solver, noise, weights) if stated is None else stated
        if stated is None or self._starts_high():
            tau = max(tau, float(np.max(solver.correlations() ** 2)) / solver.mean_energy / 2)
        for iteration in range(1, self.max_iterations + 1):
            goal = _fitting_tau(solver, noise, weights) if stated is None else stated
            if falling := goal < 0.999 * tau and tau > _LEAST_TAU:
                tau = max(goal, _SHRINK * tau)
            if solver.step(min(tau, 1e30)) <= least_move and not falling:
                return tau, iteration, True
        return tau, self.max_iterations, False


class CoordinateDescent(_Thresholding):
    """The paper's decoder: from zero, sweep the coefficients from coarse to fine, and give each
    its best value, or zero if that does not lower the squared error by 2τ.

    It minimizes ‖y − Aθ‖² + 2τ‖θ‖₀, where θ holds the coefficients, A is the weights times the
    basis, and y is the centered samples. The mean has no penalty, and slots that are known to be
    noisier count for less. An unset τ starts high and falls to the larger of σ²·ln n, for the known
    noise variance σ² and n nodes, and the residual variance times ln(1 + n/nonzeros). A is held in
    memory, and may have 2³⁰ entries.
    """

    kind: Literal["coordinate-descent"] = "coordinate-descent"

    def check(self, briefing: Briefing, sampling: Sampling) -> None:
        super().check(briefing, sampling)
        _check_dictionary(briefing.deployment.nodes, briefing.slots)

    def _solver(self, rows: Projection, basis: Basis, samples: Array, ones: Array | None) -> Solver:
        _check_dictionary(rows.nodes, rows.slots)
        return Sweeps(rows, basis, samples, ones)


class Iht(_Thresholding):
    """Iterative hard thresholding, the paper's bound optimization. It holds no matrix.

    Its objective is that of `coordinate-descent`. It takes a gradient step μ, and then thresholds
    at √(2τμ). The paper's plain form has `continuation = false` and a `step` of 1/‖A‖², which for
    chips is about (1 + √(slots/nodes))⁻². That stalls far from the best minimum.
    """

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

    def _solver(self, rows: Projection, basis: Basis, samples: Array, ones: Array | None) -> Solver:
        return BoundSteps(rows, basis, samples, ones, self.step)


def _check_dictionary(nodes: int, slots: int) -> None:
    if nodes * slots > MAX_DICTIONARY_ENTRIES:
        raise InputError(
            f'decoder "coordinate-descent" would hold {nodes:,} nodes × {slots:,} slots in memory, '
            f'past its limit of {MAX_DICTIONARY_ENTRIES:,} entries; use "iht", "amp" or "auto"'
        )


def _take_mean(rows: Projection, samples: Array, always: bool) -> tuple[float, Array | None, Array]:
    """The least-squares mean, the samples of the unit constant, and the samples less the mean.

    Pixels hold no constant, so there (not `always`) a mean is fitted only if it stands five
    standard errors out.
    """
    nodes = rows.nodes
    ones = rows.forward(np.full(nodes, nodes**-0.5))
    strength = ones @ ones
    if strength <= 1e-12 * mean_energy(rows):
        return 0.0, None, samples
    level = ones @ samples / strength
    rest = samples - level * ones
    if not always and abs(level) * strength**0.5 <= 5 * dnrm2(rest) / len(rest) ** 0.5:
        return 0.0, None, samples
    return level / nodes**0.5, ones, rest


def _sample_noise(observation: Observation, rows: Projection, weights: Array) -> float:
    """The variance of white noise on the samples that would blur a coefficient as much."""
    noise, squares = observation.noise, weights**2
    # With more slots than nodes the sensors' noise repeats, and does not average out.
    reach = mean_energy(rows) * max(1.0, rows.nodes / _effective_slots(weights))
    return float(
        reach * np.mean(noise.by_node) + np.average(squares * noise.by_slot, weights=squares)
    )


def _effective_slots(weights: Array) -> float:
    """The number of slots, where those of little weight count for little."""
    squares = weights**2
    return float(squares.sum() ** 2 / (squares @ squares))


def _fitting_tau(solver: Solver, noise: float, weights: Array) -> float:
    """The τ that few of the unused coefficients would pass by chance.

    What is still unexplained acts as noise, so τ falls as the fit improves.
    """
    nodes, slots = len(solver.theta), _effective_slots(weights)
    used = int(np.count_nonzero(solver.theta)) + 1
    mean_square = np.average(solver.residual**2, weights=weights**2)
    unexplained = float(mean_square) * slots / max(slots - used, 1)
    return max(noise * math.log(nodes + 1), unexplained * math.log(1 + nodes / used))
