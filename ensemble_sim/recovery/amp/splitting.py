"""A denoiser as the prior for any rows, by plug-and-play ADMM.

Message passing needs rows that mix the nodes at random. Cosines, wavelets and point samples do not,
so here an exact data step alternates with the denoiser while its noise level falls
(Venkatakrishnan, Bouman and Wohlberg, "Plug-and-play priors for model based reconstruction", 2013).
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.passing import Denoiser
from ensemble_sim.recovery.amp.problem import Problem

# Conjugate gradients start from the last step's answer, so a loose and short solve keeps up. These
# are round choices.
_TOLERANCE, _MOST_SOLVER_STEPS = 0.01, 20
_JITTER = 1e-5  # keeps the solve sound in float32 where noiseless rows repeat


class Splitting:
    """One denoiser's iteration, from the field `start`. Levels are in its units squared."""

    def __init__(self, problem: Problem, denoise: Denoiser, start: Array) -> None:
        self._problem, self._denoise = problem, denoise
        self._rows = problem.rows
        self._sensor_noise = float(np.mean(problem.noise.by_node))
        self._estimate = problem.unknown(start)
        self._dual = np.zeros_like(self._estimate)
        self._solution = np.zeros_like(self._rows.samples)
        self._variance = 1.0

    def step(self, level: float) -> None:
        self._variance = level / self._problem.scale**2
        noisy = self._toward_samples(self._estimate - self._dual, self._variance) + self._dual
        self._estimate = self._denoise(noisy, self._variance)[0]
        self._dual = noisy - self._estimate

    def field(self) -> Array:
        """The estimate, with what it leaves of the samples put back as far as that is not noise."""
        rows, guess = self._rows, self._estimate
        noise = rows.noise * rows.noise_is_known + self._sensor_noise
        squares = (rows.samples - rows.forward(guess)) ** 2
        weights = np.broadcast_to((noise + self._variance) ** -2.0, len(squares))
        variance = max(float(np.average(squares - noise, weights=weights)), self._variance / 100)
        return self._problem.field(self._toward_samples(guess, variance))

    def _toward_samples(self, guess: Array, variance: float) -> Array:
        """The posterior mean, if the field is `guess` plus white noise of this variance."""
        rows, total = self._rows, variance + self._sensor_noise
        residual = rows.samples - rows.forward(guess)
        noise = np.asarray(rows.noise * rows.noise_is_known / total, np.float32)
        weighted = residual / (1 + noise) if rows.orthonormal else self._solve(residual, noise)
        return guess + rows.backward(weighted) * np.float32(variance / total)

    def _solve(self, residual: Array, noise: Array) -> Array:
        """(A·Aᵀ + diag(noise))⁻¹ times the residual, by conjugate gradients."""
        # Scaled to a unit diagonal, the system is better conditioned and ignores drowned slots.
        rows, scales = self._rows, (1 + noise) ** np.float32(-0.5)
        diagonal = noise * scales**2 + np.float32(_JITTER)
        system = LinearOperator(
            (len(residual), len(residual)),
            lambda values: (
                scales * rows.forward(rows.backward(scales * values)) + diagonal * values
            ),
            dtype=np.float32,
        )
        self._solution = cg(
            system, scales * residual, self._solution, rtol=_TOLERANCE, maxiter=_MOST_SOLVER_STEPS
        )[0]
        return scales * self._solution
