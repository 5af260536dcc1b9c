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
    names = ("haar", "dct") if problem.layout.positions.shape[1] <= 2 else ("haar",)
    levels = [_levels(make_basis(name, problem.layout).analyze(outcome.noisy)) for name in names]
    # A field's own power at least halves from one of these bands to the next; noise's does not.
    floor = max(2 * finest - max(finest, next_finest) for finest, next_finest in levels)
    floor = min(floor, *(finest for finest, _ in levels))
    floor = floor - accounted * (1 + 3 * problem.nodes**-0.5)
    largest = (_LARGEST_SHARE_IF_FLAT if flat else _LARGEST_SHARE) * (
        float(outcome.noisy.var()) - outcome.variance
    )
    return floor if 0 < floor <= largest else 0.0


def _levels(coefficients: Array) -> tuple[float, float]:
    """The variance of the finest half, and of the quarter before it, ignoring outliers."""
    count = len(coefficients)
    bands = coefficients[count // 2 :], coefficients[count // 4 : count // 2]
    finest, next_finest = (float(np.median(np.abs(band)) / 0.6745) ** 2 for band in bands)
    return finest, next_finest
