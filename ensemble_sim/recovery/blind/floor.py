"""Learning sensor noise that nobody stated: the white floor under a field's spectrum."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases import make_basis
from ensemble_sim.core.walsh import Walsh
from ensemble_sim.recovery.blind.passing import Outcome
from ensemble_sim.recovery.blind.problem import Problem
from ensemble_sim.recovery.noise import known_or_zero

_FEWEST_NODES = 64
# With fewer slots than this, noise too weak to pass for texture drowns in the decoder's own error.
_FEWEST_SLOTS_A_NODE = 1 / 3
# Nothing tells white noise from white texture, so a floor is noise only up to this share of the
# readings' variance. It may be more where the rest of the field is known to be level.
_LARGEST_SHARE, _LARGEST_SHARE_IF_FLAT = 0.15, 0.6


def noise_floor(problem: Problem, outcome: Outcome, flat: bool) -> float:
    """The variance of white noise in `outcome.noisy` beyond what is accounted for, or 0."""
    observation = problem.observation
    # On orthogonal rows channel noise looks just like sensor noise.
    hidden = observation.channel_noise_variance is None and isinstance(
        observation.projections, Walsh
    )
    if (problem.sensor_noise is not None and not hidden) or problem.nodes < _FEWEST_NODES:
        return 0.0
    if not flat and observation.projections.slots < _FEWEST_SLOTS_A_NODE * problem.nodes:
        return 0.0
    accounted = outcome.variance + float(np.mean(known_or_zero(problem.sensor_noise)))
    finest, coarser = _levels(problem, outcome, "haar", 4)
    floor = finest if flat else _below_decay(finest, coarser, 4)
    if not flat and problem.layout.positions.shape[1] <= 2:
        # Wavelets leak a smooth field's slopes into their finest level; cosines do not.
        floor = max(floor, min(finest, _below_decay(*_levels(problem, outcome, "dct", 2), 2)))
    floor = floor - accounted * (1 + 3 * problem.nodes**-0.5)
    largest = (_LARGEST_SHARE_IF_FLAT if flat else _LARGEST_SHARE) * (
        float(outcome.noisy.var()) - outcome.variance
    )
    return floor if 0 < floor <= largest else 0.0


def _levels(problem: Problem, outcome: Outcome, basis: str, ratio: int) -> tuple[float, float]:
    """The variance of the finest coefficients, and of the band before, `ratio` times smaller."""
    sizes = np.abs(make_basis(basis, problem.layout).analyze(outcome.noisy))
    edge = len(sizes) // ratio
    return _quiet_variance(sizes[edge:]), _quiet_variance(sizes[edge // ratio : edge])


def _quiet_variance(sizes: Array) -> float:
    """From the lower third of Gaussian magnitudes: noise is everywhere, and texture is not."""
    third = len(sizes) // 3
    return float(np.partition(sizes, third)[third] / 0.4307) ** 2


def _below_decay(finest: float, coarser: float, ratio: int) -> float:
    """The white part of two bands' variances, if the field's own part falls `ratio`-fold."""
    return min((ratio * finest - coarser) / (ratio - 1), finest)
