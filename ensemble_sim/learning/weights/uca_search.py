"""The search for UCA's kernel width, and for the best of its many local optima.

A wide kernel gives a smooth objective whose optimum is PCA. The search narrows the kernel step by
step, starts each width from the last one's weights, and keeps the width that decodes held-out
snapshots best. At that width, random starts then compete with those weights.
"""

import math
from collections.abc import Iterator
from typing import Literal, Self

import numpy as np
import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import principal_axes
from ensemble_sim.learning.holdout import clearly_better
from ensemble_sim.learning.weights.kernel_density import KernelDensityScore
from ensemble_sim.learning.weights.uca_objective import (
    TOLERANCE,
    Objective,
    Optimum,
    climb_fixed_point,
    climb_lbfgs,
    orthonormal,
)
from ensemble_sim.model.settings import Settings, setting

# The most widths tried, each half the one before, and how many in a row may fail to improve. Going
# on after that found no better width for spikes or hot spots.
_MOST_WIDTHS = 8
_PATIENCE = 2
# Widths and starts are compared after this many steps, and starts on this many snapshots, so that a
# loser takes little time. On one small minibatch the wrong start wins. These are round choices.
_TRIAL_ITERATIONS, _TRIAL_SNAPSHOTS = 25, 2048
# The size of the random change to the weights between widths, which leaves a saddle point. With
# none, the error on spikes is up to 17% higher.
_PERTURBATION = 0.2
# With fewer snapshots than this, a held-out error is mostly chance, so the noise sets the width. A
# round choice.
_FEWEST_SNAPSHOTS = 50


class UcaOptions(Settings):
    """How UCA is fitted."""

    kernel_width: float | None = setting(
        None, "The kernel's width h; chosen on held-out snapshots if unset.", "field", gt=0
    )
    stochastic: bool = setting(False, "Add drawn noise to the projections: the InfoMax form.")
    method: Literal["lbfgs", "fixed-point"] = setting(
        "lbfgs", "L-BFGS, or the damped fixed-point iteration of the original paper."
    )
    damping: float = setting(0.1, "The share of a fixed-point step that is taken.", gt=0, le=1)
    restarts: int = setting(3, "Random starts tried besides the first.", ge=0, le=1000)
    iterations: int = setting(60, "The most steps from one start.", gt=0, le=100_000)
    batch_size: int = setting(
        2048, "Snapshots are compared within minibatches of at most this many.", ge=16
    )

    @pydantic.model_validator(mode="after")
    def _check_method(self) -> Self:
        if self.stochastic and self.method == "fixed-point":
            raise ValueError('the stochastic form has no fixed point; use method = "lbfgs"')
        return self


class UcaSearch:
    """One fit of UCA to `snapshots` (count × dimensions), which are centered and of full rank.

    The weights act on `snapshots @ metric`, in which the noise is the same in every direction.
    Errors are measured on `snapshots` themselves. A `metric` of None is the identity.
    """

    def __init__(
        self,
        snapshots: Array,
        metric: Array | None,
        components: int,
        noise_std: float,
        options: UcaOptions,
        seed: int,
    ) -> None:
        self._snapshots = snapshots
        self._metric = metric
        self._points = snapshots if metric is None else snapshots @ metric
        self._components = components
        self._noise_std = noise_std
        self._options = options
        self._random = np.random.default_rng(seed)
        self._principal = self._in_metric(np.eye(components, snapshots.shape[1]))
        outputs = self._points @ self._principal.T
        self._spread = math.sqrt(np.square(outputs).sum() / len(outputs))

    def choose_width(self) -> tuple[float, Array | None]:
        """The kernel width, and the weights found at it, if any. An infinite width means PCA."""
        if self._options.kernel_width:
            return self._options.kernel_width, None
        if len(self._points) < _FEWEST_SNAPSHOTS:
            return 2 * self._noise_std or self._spread / 16, None

        score = KernelDensityScore(self._snapshots, self._random)
        noise = self._noise_std**2 * np.eye(self._components)

        def errors_of(weights: Array) -> Array:
            snapshot_weights = weights if self._metric is None else weights @ self._metric.T
            return score.errors(snapshot_weights, noise)

        fitting = self._snapshots[score.fit]
        axes = principal_axes(fitting - fitting.mean(axis=0), self._components)[1]
        weights = self._in_metric(np.pad(axes, ((0, self._components - len(axes)), (0, 0))))
        principal_errors = errors_of(weights)
        points = self._points[score.fit]
        tried: list[tuple[float, Array, Array]] = []
        for width in self._widths():
            start = orthonormal(weights + _PERTURBATION * self._random_start(points))
            optimum = self._climb(self._objective(points, width), start, _TRIAL_ITERATIONS)
            weights = optimum.weights
            tried.append((width, weights, errors_of(weights)))
            best = int(np.argmin([errors.sum() for _, _, errors in tried]))
            if len(tried) - best > _PATIENCE:
                break
        width, weights, errors = tried[best]
        return (width, weights) if clearly_better(errors, principal_errors) else (math.inf, None)

    def best_weights(self, width: float, start: Array | None) -> Optimum:
        """Compare the starts on a sample of the snapshots, and finish the best on them all."""
        # Beyond these bounds the optimum no longer moves, and float32 could not follow it.
        width = min(max(width, 1e-9 * self._spread), 1e4 * self._spread)
        points = self._random.permutation(self._points)  # so that each minibatch is a fair sample
        best = Optimum(self._principal if start is None else start, -math.inf)
        if self._options.restarts:
            sample = points[:_TRIAL_SNAPSHOTS]
            objective = self._objective(sample, width)
            best = self._climb(objective, best.weights, _TRIAL_ITERATIONS)
            for _ in range(self._options.restarts):
                if best.objective > -TOLERANCE and not self._options.stochastic:
                    break
                rival = self._climb(objective, self._random_start(sample), _TRIAL_ITERATIONS)
                if rival.objective > best.objective + TOLERANCE:
                    best = rival
        return self._climb(self._objective(points, width), best.weights, self._options.iterations)

    def _widths(self) -> Iterator[float]:
        """Halvings of the projections' RMS length, which end at the noise's standard deviation."""
        for halvings in range(1, _MOST_WIDTHS + 1):
            width = self._spread / 2**halvings
            if width < math.sqrt(2) * self._noise_std:
                yield self._noise_std
                return
            yield width

    def _in_metric(self, rows: Array) -> Array:
        """Orthonormal weights on `snapshots @ metric` that measure the same subspace as `rows`."""
        return orthonormal(
            rows if self._metric is None else np.linalg.solve(self._metric, rows.T).T
        )

    def _random_start(self, points: Array) -> Array:
        """Random mixtures of snapshots, which lie where the data varies."""
        return orthonormal(self._random.normal(size=(self._components, len(points))) @ points)

    def _objective(self, points: Array, width: float) -> Objective:
        noise = self._random if self._options.stochastic else None
        return Objective(points, self._components, width, self._options.batch_size, noise)

    def _climb(self, objective: Objective, start: Array, iterations: int) -> Optimum:
        iterations = min(iterations, self._options.iterations)
        if self._options.method == "lbfgs":
            return climb_lbfgs(objective, start, iterations)
        return climb_fixed_point(objective, start, iterations, self._options.damping)
