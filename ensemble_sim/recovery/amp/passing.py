"""Message passing: a linear step on the samples, then a denoiser, in turn.

The state is a guess whose error is independent of the rows, and its residual. Spreading the
residual back over the nodes then gives the field plus white noise of a known variance, which any
denoiser can take. Orthonormal rows give VAMP (Rangan, Schniter and Fletcher, 2019), and
independent signs AMP (Donoho, Maleki and Montanari, 2009). They differ only in the next guess.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.noise import Variance
from ensemble_sim.model.observation import Estimate
from ensemble_sim.recovery.amp.problem import Problem

# (noisy float32 values, their noise variance) -> (estimate, mean derivative by its own input)
Denoiser = Callable[[Array, float], tuple[Array, float]]

# All variances here are shares of the field's, which `Problem` has scaled to about 1.
_EXACT = 1e-12  # the smallest error variance that float32 can resolve
# One minus a divergence is divided by, so it is kept above zero. A round choice.
_LEAST_FREEDOM = 1e-3
# A low residual can be chance, so an iterate is kept up to this many times as noisy as the best
# one. That gains 0.6% on pictures over a factor of 1.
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
    from_others: tuple[Array, float] | None  # see `_denoise_unequal`


class MessagePassing:
    """One denoiser's iteration.

    `learned_noise` is sensor noise that was learned, on top of any that the problem states.
    """

    def __init__(
        self,
        problem: Problem,
        denoise: Denoiser,
        start: Iterate | None = None,
        learned_noise: float = 0.0,
    ) -> None:
        self.problem, self.rows, self.denoise = problem, problem.rows, denoise
        self.sensor_noise = learned_noise + problem.noise.by_node
        self.converged = False
        self._guess = np.zeros(self.rows.size, np.float32) if start is None else start.guess
        self._residual = self.rows.samples if start is None else start.residual
        self._best = start
        self._from_others = start.from_others if start else None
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
        variance = self.best.variance
        if problem.observation.mean_square is None:
            # Nobody says that the field lies near its offset, so only noise can discredit a level.
            quietest = float(np.min(rows.noise)) * rows.noise_is_known
            variance = quietest * rows.size / len(rows.samples)
        # Chips keep the field's energy, so an estimate of about that size has not run away.
        in_bounds = float(estimate @ estimate) <= 1.2 * problem.nodes
        if not (in_bounds and problem.observation.projections.chip_size):
            noise = np.broadcast_to(rows.noise, len(rows.samples))
            error, factor = _error_and_noise(rows.samples, noise, rows.noise_is_known)
            trust = (error / (error + factor * noise)).astype(np.float32)
            if not trust @ self._unexplained() ** 2 <= 1.05 * (trust @ rows.samples**2):
                trust *= 1 if rows.orthonormal else rows.size / (rows.size + len(trust))
                linear = rows.backward(rows.samples * trust)[: problem.nodes]
                return Estimate(problem.field(linear, variance), chosen="linear", converged=False)
        return Estimate(problem.field(estimate, variance), chosen=chosen, converged=self.converged)

    def _unexplained(self) -> Array:
        rows = self.rows
        padded = np.pad(self.best.estimate * rows.gains, (0, rows.size - self.problem.nodes))
        return rows.samples - rows.forward(padded)

    def _step(self, weights: float | Array, variance: float, advance: bool) -> None:
        rows, nodes = self.rows, self.problem.nodes
        spread = self._residual * weights
        view = rows.backward(spread)
        view += self._guess
        noisy = view[:nodes]
        by_node: Variance = variance
        if isinstance(rows.gains, np.ndarray):
            # The view is of each reading times its gain, so a weak node is a noisy one.
            noisy, by_node = noisy / rows.gains, variance / np.square(rows.gains, dtype=float)
        estimate, divergence, change, freedom = self._denoise_readings(noisy, by_node)
        if isinstance(rows.gains, np.ndarray):
            change *= rows.gains
        self._best_variance = min(variance, self._best_variance)
        if variance <= _SETBACK * self._best_variance:
            self._best = Iterate(
                estimate,
                divergence,
                noisy,
                variance,
                self._guess,
                self._residual,
                self._from_others,
            )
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

    def _denoise_readings(
        self, noisy: Array, variance: Variance
    ) -> tuple[Array, float, Array, float]:
        """The field's estimate and divergence; then the readings' change, and one minus its
        divergence.

        The rows measured readings, sensor noise included, so that is what the next guess needs.
        """
        total = variance + self.sensor_noise
        if isinstance(total, np.ndarray):
            estimate, divergence, removed = self._denoise_unequal(noisy, total)
        else:
            estimate, divergence = self.denoise(noisy, total)
            removed = max(1 - divergence, _LEAST_FREEDOM)
        change, share = estimate - noisy, variance / total
        if np.any(self.sensor_noise):
            change *= np.asarray(share, np.float32)
        return estimate, divergence, change, float(np.mean(removed * share))

    def _denoise_unequal(self, noisy: Array, variances: Array) -> tuple[Array, float, Variance]:
        """The estimate, the denoiser's divergence, and the share of each node's noise it removes.

        A denoiser takes a single noise level. So, as in expectation propagation (Minka, 2001), each
        value is first mixed with `mean`, which the last call inferred of it from the other nodes,
        and which has the error variance `spread`.
        """
        mean, spread = self._from_others or (np.zeros_like(noisy), 1.0)
        weights = (spread + variances) ** -2.0
        spread = max(spread, float(weights @ ((noisy - mean) ** 2 - variances) / weights.sum()))
        # The root leaves about the same noise on every node. Without it, the noise on the most
        # trusted nodes would pass for spikes.
        trust = np.sqrt(spread / (spread + variances))
        trust /= trust.mean()
        level = float(np.mean(trust**2 * variances + (1 - trust) ** 2 * spread))
        evened = (mean + trust * (noisy - mean)).astype(np.float32)
        estimate, divergence = self.denoise(evened, level)
        freedom = max(1 - divergence, _LEAST_FREEDOM)
        mean = evened + (estimate - evened) / freedom
        spread = max(level * divergence / freedom, _EXACT)
        self._from_others, removed = (mean, spread), variances / (spread + variances)
        return (noisy + removed * (mean - noisy)).astype(np.float32), divergence, removed

    def _move_toward(self, guess: Array, residual: Array, weights: float | Array) -> None:
        """Damping: of all mixes of the old state and the new, take the one of least residual."""
        shift = residual - self._residual
        weighted = shift * weights
        slope, curvature = float(weighted @ self._residual), float(weighted @ shift)
        length = max(-slope / (curvature or 1.0), 0.0)
        if length < 1:
            step = np.float32(length)
            guess -= self._guess
            guess *= step
            guess += self._guess
            residual = self._residual + step * shift
        self._guess, self._residual = guess, residual

    def _weigh(self) -> tuple[float | Array, float]:
        """Each row's weight in the next view, and that view's noise variance."""
        rows, residual, slots = self.rows, self._residual, len(self._residual)
        unseen = rows.size - slots if rows.orthonormal else rows.size
        if not isinstance(rows.noise, np.ndarray):
            noise, stretch = float(rows.noise), rows.size / slots
            error = max(float(residual @ residual) / slots - noise, 0.0)
            return stretch, error * unseen / slots + noise * stretch

        error, factor = _error_and_noise(residual, rows.noise, rows.noise_is_known)
        noises = factor * rows.noise
        precisions = 1 / (error + noises)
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
