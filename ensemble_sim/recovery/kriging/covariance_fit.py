"""Fitting covariances to point samples, by maximum likelihood under a weak prior.

The exact likelihood takes time cubic in the samples. So they are cut into compact blocks that count
as independent, which is a composite likelihood (Varin, Reid and Firth, "An overview of composite
likelihood methods", 2011). It is maximized by Fisher scoring (Mardia and Marshall, 1984), over the
six parameters of `StationaryCovariance.of`.

The priors and margins here were set against radial basis functions, on the benchmark `kriging`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.kriging.conditioning import condition
from ensemble_sim.recovery.kriging.covariance import (
    FAMILIES,
    Samples,
    StationaryCovariance,
    correlation_drops,
)
from ensemble_sim.recovery.kriging.quadtree import ZCurve

# The samples in a block, and the blocks used. Larger blocks see longer ranges, at a cost cubic in
# their size. More blocks give a steadier fit, and the cap bounds the time on large fields.
_BLOCK = 64
_MOST_BLOCKS = 128

# The arrays below have one entry for each parameter of `StationaryCovariance.of`.
_RANGE, _SMOOTHNESS = 1, 3
_LEAST = np.array([-40.0, -2.0, -20.0, 0.0, -2.0, -2.0])
_MOST = np.array([5.0, 9.0, 20.0, 2.0, 2.0, 2.0])
# A longer step reaches the optimum sooner, but more often overshoots it.
_LONGEST_STEP = np.array([3.0, 1.0, 3.0, 0.7, 0.5, 0.5])
# A Gaussian prior with these standard deviations. It is strong enough to give a sensible fit to a
# handful of samples, and weak enough for a few dozen to overrule it.
_PRIOR_PRECISION = np.array([20.0, 1.0, 10.0, 1.0, 0.15, 0.15]) ** -2
# This makes the prior flat in the field's standard deviation rather than in its log. Otherwise a
# field that the noise hides is fitted as no field at all, with error bars that are far too narrow.
_PRIOR_SLOPE = np.array([0.5, 0, 0, 0, 0, 0])
# The prior's range is the field's side to this power, both measured in sample spacings. Near 0 it
# expects features as narrow as the spacing, and near 1 as wide as the field.
_RANGE_POWER_ON_A_LINE, _RANGE_POWER = 0.75, 0.5
# Where the features are known to be narrow, the prior's precision on the log range is multiplied by
# this, to hold the range near one spacing.
_NARROW_PRECISION = 4.0

# Fisher scoring ends after this many steps, or when a step gains less log-likelihood than this.
# Going on would take time, and move the fit by less than its own uncertainty.
_MOST_STEPS = 30
_LEAST_GAIN = 0.1
# The step of the finite differences: small against the curvature, and large against rounding.
_DIFFERENCE_STEP = 0.01
# The shares of the full step to try in turn. Each is a round choice, about a third of the last.
_STEP_SHARES = (1.0, 0.3, 0.08)

# The two smoothest families are fitted only if the Matérn fit is smoother or more anisotropic than
# this (stripes look rough from across). Lower values miss fewer smooth fields, and take more fits.
_SMOOTH_ENOUGH = 0.85
_STRIPED = 0.5
# The Gaussian kernel is fitted only if the multiquadric comes within this log-likelihood per sample
# of the Matérn. It is a round choice, which only saves time.
_NEAR_TIE = 0.1
# A gain in log-likelihood per sample of about ln 2, which halves the error in predicting a sample.
_CLEAR_GAIN = 0.7


def fit_covariance(samples: Samples, family: str | None, narrow: bool) -> StationaryCovariance:
    """The likeliest covariance for values of about unit size.

    `family` is one of FAMILIES, or None to choose. `narrow` says that the field's features are
    known to be about as wide as the samples' spacing.
    """
    likelihood = _Likelihood(samples, narrow)
    found = [likelihood.maximize(family)]
    smoothness, *anisotropy = found[0].parameters[_SMOOTHNESS:]
    if family is None and (smoothness > _SMOOTH_ENOUGH or math.hypot(*anisotropy) > _STRIPED):
        smooth = likelihood.maximize("multiquadric", anisotropy)
        gain = found[0].cost - smooth.cost
        # On a line the smoothest kernels oscillate near a jump, so there they must win clearly.
        if len(samples.positions) > 1 or gain > _CLEAR_GAIN * likelihood.count:
            found.append(smooth)
            if gain > -1 - _NEAR_TIE * likelihood.count:
                found.append(likelihood.maximize("gaussian", anisotropy))
    return likelihood.covariance(min(found, key=lambda point: point.cost).parameters)


@dataclass(frozen=True, eq=False)
class _Evaluation:
    """The likelihood at one set of parameters. `cost` is minus the log posterior.

    `errors` are the samples' standardized prediction errors, and `deviations` the standard
    deviations that they were divided by.
    """

    parameters: Array
    errors: Array
    deviations: Array
    cost: float


class _Likelihood:
    """The likelihood of compact blocks spread over all the samples."""

    def __init__(self, samples: Samples, narrow: bool) -> None:
        curve = ZCurve(samples.positions)
        codes = curve.codes(samples.positions)
        order = np.argsort(codes, kind="stable")
        boxes = np.split(order, curve.boxes((codes[order], _BLOCK))[1:-1])
        # The stride is odd, since an even one would pick the same corner of every larger box.
        stride = -(-len(boxes) // _MOST_BLOCKS) | 1
        boxes = [box[:_BLOCK] for box in boxes[::stride]]
        self._blocks = samples.take(np.concatenate(boxes))
        self._dimensions, self.count = self._blocks.positions.shape
        edges = np.cumsum([0, *map(len, boxes)]).astype(np.uint64)
        self._no_targets = np.empty((self._dimensions, 0))
        self._block_arguments = (
            np.arange(self.count, dtype=np.uint64),
            edges,
            self._no_targets,
            np.zeros_like(edges),
            np.empty((_BLOCK + self._dimensions, _BLOCK + 1)),
        )

        distances = np.linalg.norm(np.diff(self._blocks.positions), axis=0)
        self._spacing = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        self._log_side = math.log(max(np.ptp(samples.positions, axis=1).max() / self._spacing, 1))
        self._range_power = (
            0.0 if narrow else _RANGE_POWER_ON_A_LINE if self._dimensions == 1 else _RANGE_POWER
        )
        self._field_variance = max(np.mean(samples.values**2) - np.median(samples.noise), 0.05)

        self._precision = _PRIOR_PRECISION.copy()
        if narrow:
            self._precision[_RANGE] *= _NARROW_PRECISION

    def covariance(self, parameters: Array) -> StationaryCovariance:
        return StationaryCovariance.of(parameters, self._spacing, self._dimensions)

    def maximize(self, family: str | None, anisotropy: Sequence[float] = (0, 0)) -> _Evaluation:
        """Fisher scoring from the best of a few starts. With no family, over blends of Matérns."""
        starts = self._starts(family)
        favored, least, most = starts[0], _LEAST.copy(), _MOST.copy()
        if family is not None:
            least[_SMOOTHNESS] = most[_SMOOTHNESS] = favored[_SMOOTHNESS]
        free = np.flatnonzero(least < most)[: None if self._dimensions == 2 else -2]

        def evaluate(parameters: Array) -> _Evaluation:
            parameters = np.minimum(np.maximum(parameters, least), most)
            errors, deviations = self._innovations(parameters)
            penalty = self._precision.dot((parameters - favored) ** 2)
            penalty -= 2 * _PRIOR_SLOPE.dot(parameters)
            cost = float((errors.dot(errors) + penalty) / 2 + np.log(deviations).sum())
            return _Evaluation(
                parameters, errors, deviations, cost if math.isfinite(cost) else math.inf
            )

        tried = (evaluate(np.append(start[:-2], anisotropy)) for start in starts)
        best = min(tried, key=lambda point: point.cost)
        for _ in range(_MOST_STEPS):
            here = best
            gradient, information = self._gradient_and_information(here, free, favored)
            at_bound = np.where(
                gradient > 0, (here.parameters <= least)[free], (here.parameters >= most)[free]
            )
            step = np.zeros(len(favored))
            step[free] = -np.linalg.solve(information + np.diag(1e15 * at_bound), gradient)
            # Stop if even the linear prediction of the gain, an optimistic one, is small.
            if -gradient.dot(step[free]) < _LEAST_GAIN:
                break
            step /= max(1.0, np.abs(step / _LONGEST_STEP).max())
            for share in _STEP_SHARES:
                best = min(best, evaluate(here.parameters + share * step), key=lambda at: at.cost)
                if best.cost < here.cost - _LEAST_GAIN:
                    break
            else:
                break
        return best

    def _starts(self, family: str | None) -> list[Array]:
        """Starting parameters: first the prior's own, then those for a short range, a smooth field,
        some noise and much noise.
        """
        starts = []
        others = [(0.0, 0.4, -2), (0.6, 1.5, -4), (0.3, 0.8, -0.5), (0.6, 1, 2)]
        for range_power, smoothness, nugget in [(self._range_power, 0.6, -2), *others]:
            smoothness = smoothness if family is None else FAMILIES.index(family)
            log_range = range_power * self._log_side
            drop = correlation_drops(math.exp(-log_range))[round(smoothness)]
            log_semivariance = math.log(self._field_variance * drop)
            starts.append(np.array([log_semivariance, log_range, nugget, smoothness, 0, 0]))
        return starts

    def _innovations(self, parameters: Array) -> Array:
        covariance, out = self.covariance(parameters), np.empty((2, self.count))
        table = covariance.table(self._blocks)
        condition(covariance.coefficients, table, *self._block_arguments, out, self._no_targets)
        return out

    def _gradient_and_information(
        self, here: _Evaluation, free: Array, favored: Array
    ) -> tuple[Array, Array]:
        """The cost's gradient and Fisher's information in the free parameters, by differences."""
        steps = np.where(
            here.parameters + _DIFFERENCE_STEP > _MOST, -_DIFFERENCE_STEP, _DIFFERENCE_STEP
        )
        perturbed = np.array([self._innovations(here.parameters + n) for n in np.diag(steps)[free]])
        widths, growth = steps[free, np.newaxis], perturbed[:, 1] / here.deviations
        error_derivatives = (perturbed[:, 0] * growth - here.errors) / widths
        log_std_derivatives = np.log(growth) / widths
        gradient = error_derivatives.dot(here.errors) + log_std_derivatives.dot(1 - here.errors**2)
        gradient += (self._precision * (here.parameters - favored) - _PRIOR_SLOPE)[free]
        information = error_derivatives.dot(error_derivatives.T)
        information += 2 * log_std_derivatives.dot(log_std_derivatives.T)
        return gradient, information + np.diag(
            self._precision[free] + 0.1 / _LONGEST_STEP[free] ** 2
        )
