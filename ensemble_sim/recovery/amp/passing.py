"""Message passing: a linear step on the samples, then a denoiser, in turn.

The state is a guess whose error is independent of the rows, and its residual. Spreading the
residual back over the nodes then gives the field plus white noise of a known variance, which any
denoiser can take. Orthonormal rows give VAMP (Rangan, Schniter and Fletcher, 2019), and
independent signs AMP (Donoho, Maleki and Montanari, 2009). They differ only in the next guess.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate
from ensemble_sim.recovery.amp.problem import Problem

# (noisy float32 values, their noise variance) -> (estimate, mean derivative by its own input)
Denoiser = Callable[[Array, float], tuple[Array, float]]

# All variances here are shares of the field's, which `Problem` has scaled to about 1.
_EXACT = 1e-12  # the smallest error variance that float32 can resolve
# The damped step is at least this long. A longer one stalls less often, and overshoots more.
_SHORT_STEP = 0.3
# A decoder's usual error. Held-back slots with less channel noise than this all count fully.
_USUAL_ERROR = 0.01
# Sensors whose noise exceeds the others' by less than this are denoised as if they were alike.
_POOR_SENSOR = 0.05
# An iterate is kept up to this many times as noisy as the best one. More gets past a low residual
# that was chance, and keeps more of a run that is diverging.
_SETBACK = 1.15


@dataclass(frozen=True, eq=False)
class Iterate:
    """An estimate, and the noisy view of the field that it was denoised from."""

    estimate: Array
    divergence: float
    noisy: Array
    variance: float  # of `noisy` about the readings
    guess: Array
    residual: Array


class MessagePassing:
    """One denoiser's iteration. Rows marked in `held` take no part in it, and score it.

    `learned_noise` is sensor noise that was learned, on top of any that the problem states.
    """

    def __init__(
        self,
        problem: Problem,
        denoise: Denoiser,
        held: Array | None = None,
        start: Iterate | None = None,
        learned_noise: float = 0.0,
    ) -> None:
        self.problem, self.rows, self.denoise, self._held = problem, problem.rows, denoise, held
        self.sensor_noise = learned_noise + problem.noise.by_node
        self.converged = False
        self._used = len(self.rows.samples) - (0 if held is None else np.count_nonzero(held))
        self._active = None if held is None else (~held).astype(np.float32)
        self._guess = np.zeros(self.rows.size, np.float32) if start is None else start.guess
        self._residual = self.rows.samples if start is None else start.residual
        self._best = start
        self._best_variance, self._stalls = np.inf, 0

    @property
    def best(self) -> Iterate:
        """The last iterate whose noise is near the least seen, in case the run later diverges."""
        assert self._best is not None
        return self._best

    def run(self, most: int, tolerance: float, patience: int = 2) -> "MessagePassing":
        """Go on until `patience` steps in a row lower the noise by less than `tolerance`."""
        sensor_noise = self.sensor_noise
        if isinstance(sensor_noise, np.ndarray):
            sensor_noise = float(sensor_noise.min())
        for count in range(1, most + 1):
            weights, variance = self._weigh()
            # Progress is measured with the sensors' noise included, since it cannot be removed.
            gain = 1 - (variance + sensor_noise) / (self._best_variance + sensor_noise)
            self._stalls = self._stalls + 1 if gain < tolerance else 0
            self.converged = self._stalls >= patience or variance <= _EXACT
            if not math.isfinite(variance):
                break
            last = self.converged or count == most
            self._step(weights, max(variance, _EXACT / 100), advance=not last)
            if self.converged:
                break
        return self

    def result(self, chosen: str) -> Estimate:
        """The best iterate as a field, unless it explains the samples worse than nothing would."""
        problem, rows, estimate = self.problem, self.rows, self.best.estimate
        # Chips keep the field's energy, so an estimate of about that size has not run away.
        in_bounds = float(estimate @ estimate) <= 1.2 * problem.nodes
        if not (in_bounds and problem.observation.projections.chip_size):
            noise = np.broadcast_to(rows.noise, len(rows.samples))
            error, factor = _error_and_noise(rows.samples, noise, rows.noise_is_known)
            trust = (error / (error + factor * noise)).astype(np.float32)
            if not trust @ self._unexplained() ** 2 <= 1.05 * (trust @ rows.samples**2):
                trust *= 1 if rows.orthonormal else rows.size / (rows.size + len(trust))
                linear = rows.backward(rows.samples * trust)[: problem.nodes]
                return Estimate(problem.field(linear), chosen="linear", converged=False)
        return Estimate(problem.field(estimate), chosen=chosen, converged=self.converged)

    @cached_property
    def held_back_errors(self) -> Array:
        """What the best estimate leaves of the held-back rows; the noisier ones count for less."""
        errors, noise = self._unexplained(), self.rows.noise
        if isinstance(noise, np.ndarray):
            usual = np.quantile(noise, 0.25) + (_USUAL_ERROR if self.rows.noise_is_known else 0)
            errors *= np.sqrt(usual / np.maximum(noise, usual))
        return errors[self._held]

    def _unexplained(self) -> Array:
        padded = np.pad(self.best.estimate, (0, self.rows.size - self.problem.nodes))
        return self.rows.samples - self.rows.forward(padded)

    def _step(self, weights: float | Array, variance: float, advance: bool) -> None:
        rows, nodes = self.rows, self.problem.nodes
        spread = self._residual * weights
        view = rows.backward(spread)
        view += self._guess
        noisy = view[:nodes]
        estimate, divergence, change, freedom = self._denoise_readings(noisy, variance)
        self._best_variance = min(variance, self._best_variance)
        if variance <= _SETBACK * self._best_variance:
            self._best = Iterate(estimate, divergence, noisy, variance, self._guess, self._residual)
        if not advance:
            return

        if rows.orthonormal:
            # `freedom` is one minus the divergence. The padding is known to be zero, so its
            # divergence is 0.
            freedom = max((freedom * nodes + rows.size - nodes) / rows.size, 1e-30)
            guess = np.concatenate([change, -view[nodes:]]) if rows.size > nodes else change
            guess *= np.float32(1 / freedom)
            guess += view
            residual = rows.samples - rows.forward(guess)
        else:
            guess = change + view
            residual = rows.samples - rows.forward(guess) + np.float32(1 - freedom) * spread
        self._move_toward(guess, residual, weights)

    def _denoise_readings(self, noisy: Array, variance: float) -> tuple[Array, float, Array, float]:
        """The field's estimate and divergence; then the readings' change, and one minus its
        divergence.

        The rows measured readings, sensor noise included, so that is what the next guess needs.
        """
        total = variance + self.sensor_noise
        if not isinstance(total, np.ndarray):
            estimate, divergence = self.denoise(noisy, total)
            change = estimate - noisy
            if self.sensor_noise:
                change *= np.float32(variance / total)
            return estimate, divergence, change, max(1 - divergence, 1e-3) * variance / total

        # A denoiser takes a single noise level. So a poor sensor's value is first mixed with the
        # last estimate until it is about that noisy, and a good one keeps more of its own value.
        trust = np.minimum((2 * np.quantile(total, 0.25) + _POOR_SENSOR) / total, 1)
        level = float(np.mean(trust**2 * total))
        estimate = np.zeros_like(noisy) if self._best is None else self._best.estimate
        for _ in range(12 if self._best is None and trust.min() < 0.5 else 1):
            leaning = estimate + trust * (noisy - estimate)
            estimate, divergence = self.denoise(leaning.astype(np.float32), level)
        doubt = np.minimum(total / level, 1)
        change, kept = doubt * (estimate - noisy), variance / total
        freedom = float(np.mean(kept * doubt * (1 - min(divergence, 0.999) * trust)))
        return (
            (noisy + change).astype(np.float32),
            divergence,
            (kept * change).astype(np.float32),
            freedom,
        )

    def _move_toward(self, guess: Array, residual: Array, weights: float | Array) -> None:
        """Damping: of all mixes of the old state and the new, take the one of least residual."""
        shift = residual - self._residual
        weighted = shift * weights
        slope, curvature = float(weighted @ self._residual), float(weighted @ shift)
        length = -slope / (curvature or 1.0)
        if length < _SHORT_STEP:
            # A low residual can be chance, so take at least a short step, unless that raises the
            # residual too far.
            growth = _SHORT_STEP * (2 * slope + _SHORT_STEP * curvature)
            allowed = (_SETBACK - 1) * float(self._residual * weights @ self._residual)
            length = _SHORT_STEP if growth <= allowed else max(length, 0.0)
        if length < 1:
            step = np.float32(length)
            guess -= self._guess
            guess *= step
            guess += self._guess
            residual = self._residual + step * shift
        self._guess, self._residual = guess, residual

    def _weigh(self) -> tuple[float | Array, float]:
        """Each row's weight in the next view, and that view's noise variance."""
        rows, residual, active = self.rows, self._residual, self._active
        unseen = rows.size - self._used if rows.orthonormal else rows.size
        if not isinstance(rows.noise, np.ndarray):
            used = residual if active is None else residual * active
            noise, stretch = float(rows.noise), rows.size / self._used
            error = max(float(used @ used) / self._used - noise, 0.0)
            weights = stretch if active is None else active * np.float32(stretch)
            return weights, error * unseen / self._used + noise * stretch

        kept = slice(None) if self._held is None else ~self._held
        error, factor = _error_and_noise(residual[kept], rows.noise[kept], rows.noise_is_known)
        noises = factor * rows.noise
        precisions = (1 if active is None else active) / (error + noises)
        total = precisions.sum()
        weights = (precisions * (rows.size / total)).astype(np.float32)
        if rows.orthonormal:
            return weights, float((unseen + precisions @ noises) / total)
        return weights, float(rows.size / total)


def _error_and_noise(residual: Array, noise: Array, noise_is_known: bool) -> tuple[float, float]:
    """The most likely (error, factor), where residual j has variance error + factor · noise[j]."""
    squares = np.square(residual, dtype=np.float64) + 1e-20
    if noise_is_known:
        error = min(float(squares.mean()), 2.0)  # the unknown's variance is about 1
        for _ in range(8):
            weights = (error / (error + noise)) ** 2
            error = max(float(weights @ (squares - noise) / weights.sum()), error / 100)
        return float(error), 1.0
    ratios = np.append(0.0, np.geomspace(0.03 / noise.max(), 1e3 / noise.min(), 40))
    shapes = 1 + ratios[:, np.newaxis] * noise
    errors = (squares / shapes).mean(axis=1)
    misfit = len(squares) * np.log(errors) + np.log(shapes).sum(axis=1)
    misfit[0] -= 4  # there is no channel noise, unless the samples show it
    best = misfit.argmin()
    return float(errors[best]), float(errors[best] * ratios[best])
