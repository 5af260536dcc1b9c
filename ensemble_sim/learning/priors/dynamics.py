"""How the field moves in time: the linear state-space model that a Kalman filter needs.

The state holds the field's modes, which are its coordinates along the leading principal
components. The model is fitted to the usual step between training snapshots, and can advance by
any multiple or fraction of that step.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg
from cachetools import LRUCache

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import LowRankCovariance, stacked_whiteners, whitener
from ensemble_sim.learning.priors.gaussian import GaussianPrior, gaussian_prior, kept_rank
from ensemble_sim.learning.priors.transition import (
    LAGGED_MODES,
    Steps,
    fit_transition,
    octaves,
    relative_sizes,
)
from ensemble_sim.model.training import Training

MODES = 150  # More follow finer detail, and a round's work grows as their cube.
_FEWEST_STEPS = 12  # With fewer, a filter mostly follows chance and does worse than none.
_MOST_VALUES = 2**19  # Steps × modes that are fitted to. More cost time and teach little.
_STEP_TOLERANCE = 1.5  # A step within this factor of the usual one counts as usual.
# Correlations between the modes' errors are partly chance, so they are shrunk by this share. With
# none, the error on the Intel lab's temperatures is a quarter higher.
_TOWARD_DIAGONAL = 0.4
_FLOOR = 1e-10  # Of a node's variance. This much is never tracked, so no covariance is singular.


@dataclass(frozen=True, eq=False)
class Dynamics:
    """field = mean + state[:modes] @ basis + a draw from `background`, made anew each round.

    `basis` is modes × nodes and orthonormal. The state holds the modes, in the field's units, and
    then the leading ones a step earlier. In one step, state ← transition @ state + a draw from
    `process_noise`. `start` is the state's covariance before any sample.
    """

    mean: Array
    basis: Array
    background: LowRankCovariance
    transition: Array
    process_noise: Array
    start: Array

    @property
    def modes(self) -> int:
        return len(self.basis)

    def advanced(self, covariance: Array, steps: float = 1.0, factor: float = 1.0) -> Array:
        """The state's covariance so many steps later, with the process noise times `factor`."""
        transition, noise = self.over(steps)
        # In one step the lagged modes are mere copies, which saves work.
        rule = transition[: self.modes] if steps == 1 else transition
        moved, size = rule @ covariance, len(rule)
        later, lagged = factor * noise, len(covariance) - size
        spread = moved @ rule.T
        later[:size, :size] += (spread + spread.T) / 2
        later[:size, size:] += moved[:, :lagged]
        later[size:, :size] += moved[:, :lagged].T
        later[size:, size:] += covariance[:lagged, :lagged]
        return later

    def over(self, steps: float) -> tuple[Array, Array]:
        """The transition and the process noise of any number of steps, whole or not."""
        steps = round(steps, 6)
        if steps not in self._spans:
            self._spans[steps] = self._span(steps)
        return self._spans[steps]

    @cached_property
    def _spans(self) -> LRUCache[float, tuple[Array, Array]]:
        return LRUCache(16)

    def _span(self, steps: float) -> tuple[Array, Array]:
        if steps > 1:
            first = (steps + 1) // 2
            (early, early_noise), (late, late_noise) = self.over(first), self.over(steps - first)
            return late @ early, late @ early_noise @ late.T + late_noise
        # Part of a step has the mean and covariance of a whole step taken with that probability.
        # The field then keeps its variance, and its change grows in proportion to the time.
        change = self.transition - np.eye(len(self.start))
        noise = steps * self.process_noise + steps * (1 - steps) * change @ self.start @ change.T
        return self.transition - (1 - steps) * change, noise


def kalman_gain(covariance: Array, seen: Array, noise: Array) -> tuple[Array, Array]:
    """The correction of a Kalman filter, for samples = seen @ state[:modes] + noise.

    `seen` is slots × modes, and `noise` is a covariance. Returns a whitener of the innovation, and
    the gain on the white innovation: the state gains white innovation @ gain, and its covariance
    loses gainᵀ·gain. A stack of filters is corrected at once, if their noise is not singular.
    """
    modes = seen.shape[-1]
    crossed = seen @ covariance[..., :modes, :]
    spread = crossed[..., :modes] @ seen.mT + noise
    whiten = whitener(spread) if spread.ndim == 2 else stacked_whiteners(spread)
    return whiten, whiten @ crossed


def has_dynamics(training: Training) -> bool:
    """Whether the snapshots are a series that moves, with steps enough to learn how."""

    def check() -> bool:
        enough = len(_usual_steps(training)[1]) >= _FEWEST_STEPS
        return enough and len(gaussian_prior(training).loadings) > 0

    return training.sequential and training.remember("has dynamics", check)


def learned_dynamics(training: Training, modes: int = MODES, slots: int = 1) -> Dynamics:
    """Fitted once. Without `has_dynamics`, each step forgets the whole state."""
    key = "dynamics", modes, kept_rank(training, max(slots, modes))
    return training.remember(
        key, lambda: _fit(training, gaussian_prior(training, max(slots, modes)), modes)
    )


def _fit(training: Training, prior: GaussianPrior, most: int) -> Dynamics:
    basis, covariance, background = _split(prior, most)
    if not has_dynamics(training):
        forget = np.zeros_like(covariance)
        return Dynamics(prior.mean, basis, background, forget, covariance, covariance)
    series = prior.filled @ basis.T - basis @ prior.mean
    steps = _examples(training, series)
    transition, errors = fit_transition(steps)
    lagged = min(len(basis), LAGGED_MODES)
    process_noise = np.pad(_error_covariance(errors, covariance), (0, lagged))

    mean_square_change = np.square(steps.after - steps.now).sum(axis=1).mean()
    lag_covariance = max(1 - mean_square_change / (2 * np.trace(covariance)), 0.0) * covariance
    start = np.block(
        [
            [covariance, lag_covariance[:, :lagged]],
            [lag_covariance[:lagged], covariance[:lagged, :lagged]],
        ]
    )
    return Dynamics(prior.mean, basis, background, transition, process_noise, start)


def _split(prior: GaussianPrior, most: int) -> tuple[Array, Array, LowRankCovariance]:
    """The directions to track, the prior's covariance along them, and the rest of the prior."""
    nodes = len(prior.mean)
    if nodes > most:
        variances = np.square(prior.loadings[:most]).sum(axis=1)
        rest = LowRankCovariance(prior.loadings[most:], prior.residual)
        return prior.components[: len(variances)], np.diag(variances), rest
    # A small field is tracked whole, even in directions that no training snapshot took.
    basis = np.vstack([prior.components, scipy.linalg.null_space(prior.components).T])
    rest = LowRankCovariance(np.zeros((0, nodes)), _FLOOR * prior.node_variances)
    return basis, prior.times(basis) @ basis.T, rest


def _usual_steps(training: Training) -> tuple[Array, Array]:
    """The snapshots to learn from, and which of those the next follows after a usual step.

    A snapshot that lacks over half of the usual readings is mostly a guess, and is left out.
    """
    readings = np.count_nonzero(~np.isnan(training.snapshots), axis=1)
    read = np.flatnonzero(readings > np.median(readings) / 2)
    lengths = np.diff(training.times[read]) / training.step
    return read, np.flatnonzero((lengths < _STEP_TOLERANCE) & (lengths > 1 / _STEP_TOLERANCE))


def _examples(training: Training, series: Array) -> Steps:
    read, starts = _usual_steps(training)
    if series.shape[1] * len(starts) > _MOST_VALUES:
        starts = starts[np.linspace(0, len(starts) - 1, _MOST_VALUES // series.shape[1], dtype=int)]
    series, times = series[read], training.times[read]
    # The modes one step earlier lie on the line to the snapshot before, however long ago that was.
    earlier = np.maximum(starts - 1, 0)
    share = training.step / np.maximum(times[starts] - times[earlier], training.step)
    before = series[starts] + share[:, None] * (series[earlier] - series[starts])
    return Steps(before, series[starts], series[starts + 1])


def _error_covariance(errors: Array, field_covariance: Array) -> Array:
    """The covariance of one step's errors, from held-out errors as steps × modes."""
    count, modes = errors.shape
    # The filter learns the errors' size as it runs, so each step counts alike toward their shape.
    # Where calm and stormy spells alternate, that halves the error.
    sizes = relative_sizes(errors)
    trust = 1 / np.maximum(sizes, 1e-3)
    measured = (errors.T * trust) @ errors / (trust @ sizes or 1.0)
    measured += _TOWARD_DIAGONAL * (np.diag(np.diag(measured)) - measured)

    # Few steps miss most directions. The fallback renews a share of the field's own covariance,
    # and no smaller a share of a weak mode than of a stronger one.
    groups = octaves(modes)
    renewed = np.bincount(groups, np.diag(measured) / np.diag(field_covariance))
    roots = np.sqrt(np.maximum.accumulate(renewed / np.bincount(groups)) + _FLOOR)[groups]
    fallback = field_covariance * np.outer(roots, roots)
    return measured + modes / (modes + 2 * count) * (fallback - measured)
