"""Fitting covariances to point samples by maximum likelihood."""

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

_BLOCK = 64  # samples whose joint likelihood is exact; blocks count as independent
_MOST_BLOCKS = 128

# These follow the parameters of `StationaryCovariance.of`.
_RANGE, _PLACE = 1, 3
_LEAST = np.array([-40.0, -2.0, -20.0, 0.0, -2.0, -2.0])
_MOST = np.array([5.0, 9.0, 20.0, 2.0, 2.0, 2.0])
_LONGEST_STEP = np.array([3.0, 1.0, 3.0, 0.7, 0.5, 0.5])
# A weak prior, so that a handful of samples still gives a sensible fit.
_PRIOR_PRECISION = np.array([20.0, 1.0, 10.0, 1.0, 0.15, 0.15]) ** -2
# Flat in the field's standard deviation rather than in its log. Otherwise a field that the noise
# hides is fitted as no field at all, with error bars to match.
_PRIOR_SLOPE = np.array([0.5, 0, 0, 0, 0, 0])
# In spacings, the favored range is the whole side to this power.
_REACH_ON_A_LINE, _REACH = 0.75, 0.5
_NARROW_PRECISION = 4.0  # of the log range of narrow bumps, which is near one spacing
_TEMPERING = np.array([1, 1, 1, 1, 2, 2])  # a lone bump is most easily taken for anisotropy

_MOST_STEPS = 30
_SETTLED = 0.1  # a gain in log-likelihood that is not worth another step
_NUDGE = 0.01
# A step's share to try, and whether to hold the family: the likelihood has a kink at a pure one.
_ATTEMPTS = ((1.0, False), (1.0, True), (0.3, False), (0.08, False))

_SMOOTH_ENOUGH = 0.85  # the place of a Matérn fit above which the smoothest families are tried
_STRIPED = 0.5  # the anisotropy above which they are tried too: stripes look rough from across
# No field is truly stationary, so likelihoods overstate the evidence. Families that come within
# this much a sample of each other share the estimate.
_CLOSE = 0.1
_LEAST_SHARE = 0.3  # of the best family's weight
_CLEAR = 0.7  # log-likelihood a sample, which halves the error in predicting it


@dataclass(frozen=True, eq=False)
class Fit:
    """A covariance, and the share of the estimate that it earns."""

    covariance: StationaryCovariance
    weight: float
    innovation_variance: (
        float  # the usual variance of a sample, given the earlier ones of its block
    )


def fit_covariances(samples: Samples, family: str | None, narrow: bool) -> list[Fit]:
    """The likeliest covariances for values of about unit size, the best first.

    `narrow` says that the field's features are known to be about as wide as the samples' spacing.
    """
    likelihood = _Likelihood(samples, narrow)
    found = [likelihood.maximize(family)]
    close = 1 + _CLOSE * likelihood.count
    place, *anisotropy = found[0].parameters[_PLACE:]
    if family is None and (place > _SMOOTH_ENOUGH or math.hypot(*anisotropy) > _STRIPED):
        smooth = likelihood.maximize("multiquadric", anisotropy)
        gain = found[0].cost - smooth.cost
        # On a line the smoothest kernels ring in the gaps near a jump, so they must win clearly.
        if len(samples.positions) > 1 or gain > _CLEAR * likelihood.count:
            found.append(smooth)
            if gain > -close:
                found.append(likelihood.maximize("gaussian", anisotropy))
    found.sort(key=lambda point: point.cost)
    weights = np.exp([(found[0].cost - point.cost) / close for point in found])
    weights = weights[weights >= _LEAST_SHARE]
    return [
        Fit(
            likelihood.covariance(point.parameters), weight, float(np.median(point.deviations) ** 2)
        )
        for point, weight in zip(found, weights / weights.sum(), strict=False)
    ]


@dataclass(frozen=True, eq=False)
class _Point:
    """Each sample's prediction error is errors·deviations. `cost` is minus the log posterior."""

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
        stride = -(-len(boxes) // _MOST_BLOCKS) | 1  # odd, or the blocks would line up
        boxes = [box[:_BLOCK] for box in boxes[::stride]]
        self._blocks = samples.take(np.concatenate(boxes))
        self._dimensions, self.count = self._blocks.positions.shape
        edges = np.cumsum([0, *map(len, boxes)]).astype(np.uint64)
        self._no_targets = np.empty((self._dimensions, 0))
        self._layout = (
            np.arange(self.count, dtype=np.uint64),
            edges,
            self._no_targets,
            np.zeros_like(edges),
            np.empty((_BLOCK + self._dimensions, _BLOCK + 1)),
        )

        hops = np.linalg.norm(np.diff(self._blocks.positions), axis=0)
        self._spacing = float(np.median(hops[hops > 0])) if hops.any() else 1.0
        self._log_side = math.log(max(np.ptp(samples.positions, axis=1).max() / self._spacing, 1))
        self._reach = 0.0 if narrow else _REACH_ON_A_LINE if self._dimensions == 1 else _REACH
        self._signal = max(np.mean(samples.values**2) - np.median(samples.noise), 0.05)

        # Where a few samples hold most of the prediction error, as around a bump on a flat
        # field, the
        # likelihood rests on those few. The prior then counts for more.
        squares = self._innovations(self._starts(None)[0])[0] ** 2
        dispersion = max(1.0, squares.var() / (2 * squares.mean() ** 2 + 1e-300))
        self._precision = _PRIOR_PRECISION * dispersion**_TEMPERING
        if narrow:
            self._precision[_RANGE] *= _NARROW_PRECISION

    def covariance(self, parameters: Array) -> StationaryCovariance:
        return StationaryCovariance.of(parameters, self._spacing, self._dimensions)

    def maximize(self, family: str | None, anisotropy: Sequence[float] = (0, 0)) -> _Point:
        """Fisher scoring from the best of a few starts. With no family, among Matérn blends."""
        starts = self._starts(family)
        favored, least, most = starts[0], _LEAST.copy(), _MOST.copy()
        if family is not None:
            least[_PLACE] = most[_PLACE] = favored[_PLACE]
        free = np.flatnonzero(least < most)[: None if self._dimensions == 2 else -2]

        def attempt(parameters: Array) -> _Point:
            parameters = np.minimum(np.maximum(parameters, least), most)
            errors, deviations = self._innovations(parameters)
            penalty = self._precision.dot((parameters - favored) ** 2)
            penalty -= 2 * _PRIOR_SLOPE.dot(parameters)
            cost = float((errors.dot(errors) + penalty) / 2 + np.log(deviations).sum())
            return _Point(parameters, errors, deviations, cost if math.isfinite(cost) else math.inf)

        tried = (attempt(np.append(start[:-2], anisotropy)) for start in starts)
        best = min(tried, key=lambda point: point.cost)
        for _ in range(_MOST_STEPS):
            here = best
            gradient, information = self._slopes(here, free, favored)
            pressed = np.where(
                gradient > 0, (here.parameters <= least)[free], (here.parameters >= most)[free]
            )
            for share, hold_family in _ATTEMPTS:
                held = pressed | (free == _PLACE) if hold_family else pressed
                step = np.zeros(len(favored))
                step[free] = -np.linalg.solve(information + np.diag(1e15 * held), gradient)
                # What the quadratic model promises is more than the step will deliver.
                if share == 1 and not hold_family and -gradient.dot(step[free]) < _SETTLED:
                    return best
                step *= share / max(1.0, np.abs(step / _LONGEST_STEP).max())
                best = min(best, attempt(here.parameters + step), key=lambda point: point.cost)
                if best.cost < here.cost - _SETTLED:
                    break
            else:
                break
        return best

    def _starts(self, family: str | None) -> list[Array]:
        """What the prior favors; a short range; a smooth field; some noise; much noise."""
        starts = []
        others = [(0.0, 0.4, -2), (0.6, 1.5, -4), (0.3, 0.8, -0.5), (0.6, 1, 2)]
        for reach, place, nugget in [(self._reach, 0.6, -2), *others]:
            place = place if family is None else FAMILIES.index(family)
            log_range = reach * self._log_side
            drop = correlation_drops(math.exp(-log_range))[round(place)]
            starts.append(np.array([math.log(self._signal * drop), log_range, nugget, place, 0, 0]))
        return starts

    def _innovations(self, parameters: Array) -> Array:
        covariance, out = self.covariance(parameters), np.empty((2, self.count))
        table = covariance.table(self._blocks)
        condition(covariance.coefficients, table, *self._layout, out, self._no_targets)
        return out

    def _slopes(self, here: _Point, free: Array, favored: Array) -> tuple[Array, Array]:
        """The cost's gradient and Fisher's information in the free parameters, by differences."""
        nudges = np.where(here.parameters + _NUDGE > _MOST, -_NUDGE, _NUDGE)
        nudged = np.array([self._innovations(here.parameters + n) for n in np.diag(nudges)[free]])
        widths, growth = nudges[free, np.newaxis], nudged[:, 1] / here.deviations
        of_errors, of_spread = (
            (nudged[:, 0] * growth - here.errors) / widths,
            np.log(growth) / widths,
        )
        gradient = of_errors.dot(here.errors) + of_spread.dot(1 - here.errors**2)
        gradient += (self._precision * (here.parameters - favored) - _PRIOR_SLOPE)[free]
        information = of_errors.dot(of_errors.T) + 2 * of_spread.dot(of_spread.T)
        return gradient, information + np.diag(
            self._precision[free] + 0.1 / _LONGEST_STEP[free] ** 2
        )
