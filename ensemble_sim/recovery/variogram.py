"""A stationary covariance, and its fit to samples by maximum likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.conditioning import condition
from ensemble_sim.core.quadtree import ZCurve

FAMILIES = ("exponential", "matern32", "matern52", "multiquadric", "gaussian")
_COEFFICIENTS = np.array(
    [[1, 0, 0, 0, 0], [1, 1, 0, 0, 0], [1, 1, 1 / 3, 0, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]]
)
_JITTER = 1e-11  # of the variance; keeps every matrix positive definite in float64

_BLOCK = 64  # samples whose joint likelihood is exact; blocks count as independent
_MOST_BLOCKS = 128
_MOST_STEPS = 30
_SETTLED = 0.05  # a gain in log-likelihood that is not worth another step
_NUDGE = 0.01
_MARGIN = 0.15  # a sample; the smoothest kernels do harm where they fit only a little better
# Damping, and whether to hold the family: the likelihood has a kink at each pure family.
_ATTEMPTS = ((0.1, False), (1.0, True), (10.0, False), (100.0, True))

# The parameters, in order: the logs of the semivariance at the samples' spacing, of the range in
# spacings and of the nugget over that semivariance; the place among FAMILIES; two of anisotropy.
_SMOOTHNESS = 3
_LEAST = np.array([-40.0, -2.0, -20.0, 0.0, -2.0, -2.0])
_MOST = np.array([5.0, 9.0, 20.0, 4.0, 2.0, 2.0])
_LONGEST_STEP = np.array([3.0, 1.0, 3.0, 0.7, 0.5, 0.5])
# A weak prior, so that a handful of samples still gives a sensible fit.
_PRIOR_PRECISION = np.array([20.0, 1.0, 10.0, 1.0, 0.15, 0.15]) ** -2


@dataclass(frozen=True, eq=False)
class Samples:
    """Positions (dimensions × count), values of mean zero, and their known noise variances."""

    positions: Array
    values: Array
    noise: Array

    def take(self, chosen: Array) -> "Samples":
        return Samples(self.positions[:, chosen], self.values[chosen], self.noise[chosen])


@dataclass(frozen=True, eq=False)
class Covariance:
    """A blend of two neighboring families, at distance |metric @ offset|, plus white `nugget`."""

    coefficients: Array  # as `condition` takes them
    metric: Array
    nugget: float
    smoothness: float  # the place among FAMILIES

    @property
    def variance(self) -> float:
        return self.coefficients[0] + self.coefficients[3] + self.coefficients[4]

    @property
    def range(self) -> float:
        return np.linalg.det(self.metric) ** (-1 / len(self.metric))

    def table(self, samples: Samples) -> Array:
        """The samples as `condition` takes them."""
        table = np.empty((len(self.metric) + 2, len(samples.values)))
        table[:-2], table[-2] = self.metric @ samples.positions, samples.values
        table[-1] = samples.noise + (self.nugget + _JITTER * self.variance)
        return table


def fit_covariance(samples: Samples, family: str | None) -> tuple[Covariance, Array]:
    """The likeliest covariance for values of about unit size, and under it the variance of each
    fitted sample given its block's earlier ones."""
    blocks, edges, spacing = _blocks(samples)
    dimensions, count = blocks.positions.shape
    members, no_targets = np.arange(count, dtype=np.uint64), np.zeros_like(edges)
    work, nothing = np.empty((_BLOCK + dimensions, _BLOCK + 1)), np.empty((dimensions, 0))

    def innovations(parameters: Array) -> Array:
        covariance = _covariance(parameters, spacing, dimensions)
        out, table = np.empty((2, count)), covariance.table(blocks)
        condition(
            covariance.coefficients, table, members, edges, nothing, no_targets, work, out, nothing
        )
        return out

    free = [0, 1, 2] + [_SMOOTHNESS] * (family is None) + [4, 5] * (dimensions == 2)
    starts = _starts(samples, spacing, family)
    cost, best, found = _score(innovations, starts, starts[0], free)
    if family is None and 1.5 < best[_SMOOTHNESS] < 3:
        # The smoothest families have a maximum of their own, at a shorter range.
        smooth = np.clip(
            best + np.array([0, -0.7, 0, 3.5 - best[_SMOOTHNESS], 0, 0]), _LEAST, _MOST
        )
        other = _score(innovations, [smooth], starts[0], free)
        _, best, found = other if other[0] < cost - _MARGIN * count else (cost, best, found)
    return _covariance(best, spacing, dimensions), found[1] ** 2


def _blocks(samples: Samples) -> tuple[Samples, Array, float]:
    """Compact blocks spread over all the samples, their edges, and the samples' usual spacing."""
    curve = ZCurve(samples.positions)
    codes = curve.codes(samples.positions)
    order = np.argsort(codes, kind="stable")
    edges = curve.boxes((codes[order], _BLOCK))
    stride = -(-(len(edges) - 1) // _MOST_BLOCKS) | 1  # odd, or the blocks would line up
    boxes = [order[a:b][:_BLOCK] for a, b in zip(edges[:-1:stride], edges[1::stride], strict=True)]
    blocks = samples.take(np.concatenate(boxes))
    hops = np.linalg.norm(np.diff(blocks.positions), axis=0)
    spacing = np.median(hops[hops > 0]) if hops.any() else 1.0
    return blocks, np.cumsum([0, *map(len, boxes)]).astype(np.uint64), spacing


def _starts(samples: Samples, spacing: float, family: str | None) -> list[Array]:
    """Guesses from a middling range, which the prior favors, to a short and a long one."""
    side = max(np.ptp(samples.positions, axis=1).max() / spacing, 1.0)
    signal = max(np.mean(samples.values**2) - np.median(samples.noise), 0.05)
    starts = []
    for power, smoothness, nugget in [(0.5, 0.6, -2), (0.0, 0.4, -2), (0.6, 1.5, -4), (0.6, 1, 2)]:
        smoothness = smoothness if family is None else FAMILIES.index(family)
        drop = _drops(side**-power)[round(smoothness)]
        start = [math.log(signal * drop), power * math.log(side), nugget, smoothness, 0, 0]
        starts.append(np.clip(start, _LEAST, _MOST))
    return starts


def _drops(x: float) -> Array:
    """One minus each family's correlation at distance x."""
    decay, drop = math.exp(-x), -math.expm1(-x)
    materns = drop, drop - x * decay, drop - x * (1 + x / 3) * decay
    return np.array([*materns, 1 - (1 + x * x / 3) ** -0.5, -math.expm1(-x * x / 6)])


def _covariance(parameters: Array, spacing: float, dimensions: int) -> Covariance:
    log_semivariance, log_range, log_nugget, smoothness, stretch, shear = parameters.tolist()
    semivariance, x = math.exp(log_semivariance), math.exp(-log_range)
    shares = np.array([max(0, 1 - abs(smoothness - place)) for place in range(len(FAMILIES))])
    if dimensions == 2:
        # The exponential of a symmetric matrix with no trace: it stretches, and keeps areas.
        size = math.hypot(stretch, shear)
        even, odd = math.cosh(size), math.sinh(size) / size if size else 1.0
        metric = np.array(
            [[even + odd * stretch, odd * shear], [odd * shear, even - odd * stretch]]
        )
    else:
        metric = np.eye(dimensions)
    coefficients = semivariance * shares / _drops(x) @ _COEFFICIENTS
    nugget = semivariance * math.exp(log_nugget)
    return Covariance(coefficients, metric * (x / spacing), nugget, smoothness)


def _score(
    innovations: Callable[[Array], Array], starts: list[Array], favored: Array, free: list[int]
) -> tuple[float, Array, Array]:
    """Fisher scoring from the best start, with derivatives by differences and a step search."""

    def attempt(parameters: Array) -> tuple[float, Array, Array]:
        errors, deviations = found = innovations(parameters)
        penalty = _PRIOR_PRECISION @ (parameters - favored) ** 2
        cost = (errors @ errors + penalty) / 2 + np.log(deviations).sum()
        return cost if np.isfinite(cost) else np.inf, parameters, found

    cost, parameters, found = min(map(attempt, starts), key=lambda tried: tried[0])
    for _ in range(_MOST_STEPS):
        nudges = np.where(parameters + _NUDGE > _MOST, -_NUDGE, _NUDGE)
        nudged = np.array([innovations(parameters + nudge) for nudge in np.diag(nudges)[free]])
        widths = nudges[free, np.newaxis]
        error_slopes = (nudged[:, 0] * nudged[:, 1] / found[1] - found[0]) / widths
        spread_slopes = np.log(nudged[:, 1] / found[1]) / widths
        gradient = error_slopes @ found[0] + spread_slopes @ (1 - found[0] ** 2)
        gradient += (_PRIOR_PRECISION * (parameters - favored))[free]
        information = error_slopes @ error_slopes.T + 2 * spread_slopes @ spread_slopes.T
        information += np.diag(_PRIOR_PRECISION[free])
        # A parameter pressed against its bound stays out of the step.
        pinned = np.where(gradient > 0, (parameters <= _LEAST)[free], (parameters >= _MOST)[free])

        before, best = cost, (cost, parameters, found)
        for damping, hold_family in _ATTEMPTS:
            held = pinned | (hold_family & np.equal(free, _SMOOTHNESS))
            brakes = np.diag(np.where(held, 1e12, damping) / _LONGEST_STEP[free] ** 2)
            step = np.zeros(len(parameters))
            step[free] = -np.linalg.solve(information + brakes, gradient)
            step /= max(1.0, np.abs(step / _LONGEST_STEP).max())
            if (tried := attempt(np.clip(parameters + step, _LEAST, _MOST)))[0] < cost:
                best = tried
                cost = best[0]
                if before - cost >= _SETTLED:
                    break
        _, parameters, found = best
        if before - cost < _SETTLED:
            break
    return cost, parameters, found
