"""Learning sensor noise that nobody stated: the white floor under a field's spectrum.

Its size is read from a quantile of the finest wavelet coefficients, as in Donoho and Johnstone,
"Ideal spatial adaptation by wavelet shrinkage" (1994).
"""

import numpy as np
from scipy.special import ndtri

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.recovery.amp.passing import Iterate
from ensemble_sim.recovery.amp.problem import Problem

_FEWEST_NODES = 64  # with fewer, the finest band is too small for a quantile; a round choice
# With fewer slots than this, noise too weak to pass for texture drowns in the decoder's own error.
# A round choice.
_FEWEST_SLOTS_A_NODE = 1 / 3
# Nothing tells white noise from white texture, so a floor is noise only up to this share of the
# readings' variance. It may be more where the rest of the field is known to be level. These are
# round choices.
_LARGEST_SHARE, _LARGEST_SHARE_IF_FLAT = 0.15, 0.6


def estimate_sensor_noise(problem: Problem, iterate: Iterate, flat: bool) -> float:
    """The variance of white noise in `iterate.noisy` beyond what is accounted for, or 0."""
    rows = problem.observation.projections
    # On orthogonal rows channel noise looks just like sensor noise.
    hidden = not problem.noise.slot_is_known and (
        isinstance(rows, Walsh) or rows.sampled_nodes is not None
    )
    if (problem.noise.node_is_known and not hidden) or problem.nodes < _FEWEST_NODES:
        return 0.0
    if not flat and rows.slots < _FEWEST_SLOTS_A_NODE * problem.nodes:
        return 0.0
    accounted = iterate.variance + float(np.mean(problem.noise.by_node))
    # Noise is everywhere and texture is not, so the quiet third of the wavelets bounds it.
    finest, floor = _white_part(make_basis("haar", problem.layout), iterate.noisy, 4, 1 / 3)
    if flat:
        floor = finest
    elif problem.layout.positions.shape[1] <= 2:
        # Wavelets leak a smooth field's slopes into their finest level; cosines do not.
        cosines = _white_part(make_basis("dct", problem.layout), iterate.noisy, 2, 2 / 3)[1]
        floor = min(finest, max(cosines, floor))
    floor -= accounted
    least = accounted * (3 * problem.nodes**-0.5 if flat else 0.2 + 5 * problem.nodes**-0.5)
    share = _LARGEST_SHARE_IF_FLAT if flat else _LARGEST_SHARE
    if rows.slots < problem.nodes:
        # Noise of this variance would alone account for all the error in the view.
        floor = min(floor, iterate.variance / (problem.nodes / rows.slots - 1))
    most = share * (float(iterate.noisy.var()) - iterate.variance)
    return floor if least < floor <= most else 0.0


def _white_part(basis: Basis, values: Array, ratio: int, quantile: float) -> tuple[float, float]:
    """The finest band's variance, judged from a quantile, and how much of it is white.

    A field's own variance is taken to be `ratio` times higher in the band before, which is that
    many times smaller. Noise is the same in both.
    """
    sizes, edge = np.abs(basis.analyze(values)), len(values) // ratio
    finest, coarser = (
        float(np.quantile(band, quantile) / ndtri((1 + quantile) / 2)) ** 2
        for band in (sizes[edge:], sizes[edge // ratio : edge])
    )
    by_chance = 3 * finest * (edge - edge // ratio) ** -0.5
    return finest, finest - max(coarser - finest - by_chance, 0) / (ratio - 1)
