"""The compiled core of kriging: conditioning a Gaussian process on many small sets of samples.

One Cholesky factorization of each set gives both its likelihood and the posterior at other points
(Rasmussen and Williams, "Gaussian processes for machine learning", 2006, algorithm 2.1).

Five coefficients give the covariance at distance x, in one of three forms:

    (c0 + c1·x + c2·x²)·exp(−x)   any sum of the Matérn kernels of smoothness 1/2, 3/2 and 5/2
    c3/√(1 + x²/3)                the inverse multiquadric
    c4·exp(−x²/6)                 the Gaussian kernel

The coefficients of the two forms that are not in use must be zero.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import kernel

# Indices are unsigned, which spares Numba the test for negative ones and lets loops vectorize.
# These constants keep them so: an unsigned integer plus a plain literal is not unsigned.
_ONE, _FOUR = np.uint64(1), np.uint64(4)
# Allow fused multiply-adds, but no reordering, which would cost the exponential its accuracy.
_FUSED = {"contract"}


@kernel(fastmath=_FUSED)
def condition(
    covariance: Array,
    samples: Array,
    members: Array,
    member_edges: Array,
    targets: Array,
    target_edges: Array,
    work: Array,
    innovations: Array,
    posterior: Array,
) -> None:
    """Condition each group of targets on its own group of samples, and fill the last two arrays.

    Parameters
    ----------
    covariance : (5,)
        The coefficients c0 to c4.
    samples : (dimensions + 2, samples)
        The coordinates, then the values, then the noise variances.
    members, member_edges : uint64
        Group g uses the samples members[member_edges[g]:member_edges[g + 1]].
    targets : (dimensions, targets)
        The coordinates of the points to predict.
    target_edges : uint64
        Group g predicts the targets target_edges[g]:target_edges[g + 1].
    work : (members + dimensions, members + targets + 1)
        Scratch space, sized for the largest group.
    innovations : (2, members)
        Gets each member's standardized error when it is predicted from the members before it in its
        group, and the standard deviation of that error.
    posterior : (2, targets)
        Gets the means and the variances.
    """
    dimensions = np.uint64(len(targets))
    c0, c1, c2, c3, c4 = covariance[0], covariance[1], covariance[2], covariance[3], covariance[4]
    for group in range(len(member_edges) - 1):
        first, first_target = member_edges[group], target_edges[group]
        size = member_edges[group + 1] - first
        last = size + target_edges[group + 1] - first_target  # the column of values
        for axis in range(dimensions):
            for i in range(size):
                work[size + axis, i] = samples[axis, members[first + i]]
            for i in range(last - size):
                work[size + axis, size + i] = targets[axis, first_target + i]

        # Each row gets one member's covariances with the later members and the targets, and then
        # its value. Cholesky elimination runs across the whole row, which whitens those too.
        for row in range(size):
            member = members[first + row]
            for i in range(row, last):
                work[row, i] = 0.0
            for axis in range(size, size + dimensions):
                here = work[axis, row]
                for i in range(row, last):
                    work[row, i] += (work[axis, i] - here) ** 2
            if c4:
                for i in range(row, last):
                    work[row, i] = c4 * _exp_minus(work[row, i] * (1 / 6))
            elif c3:
                for i in range(row, last):
                    work[row, i] = c3 / np.sqrt(1 + work[row, i] * (1 / 3))
            else:
                for i in range(row, last):
                    x = np.sqrt(work[row, i])
                    work[row, i] = (c0 + x * (c1 + x * c2)) * _exp_minus(x)
            noise = samples[dimensions + _ONE, member]
            work[row, row] += noise
            work[row, last] = samples[dimensions, member]
            _subtract_rows_above(work, row, last + _ONE)
            deviation = np.sqrt(max(work[row, row], noise))
            for i in range(row, last + _ONE):
                work[row, i] *= 1 / deviation
            innovations[0, first + row], innovations[1, first + row] = work[row, last], deviation

        for i in range(first_target, first_target + last - size):
            posterior[0, i], posterior[1, i] = 0.0, c0 + c3 + c4
        for row in range(size):
            innovation = work[row, last]
            for i in range(last - size):
                posterior[0, first_target + i] += work[row, size + i] * innovation
                posterior[1, first_target + i] -= work[row, size + i] ** 2


@kernel(fastmath=_FUSED, inline="always")
def _subtract_rows_above(work: Array, row: int, columns: int) -> None:
    # Subtract four rows in one pass, since writing to memory is what limits this loop.
    for quad in range(row // _FOUR):
        a = quad * _FOUR
        b, c, d = a + _ONE, a + _ONE + _ONE, a + _FOUR - _ONE
        wa, wb, wc, wd = work[a, row], work[b, row], work[c, row], work[d, row]
        for i in range(row, columns):
            work[row, i] -= wa * work[a, i] + wb * work[b, i] + wc * work[c, i] + wd * work[d, i]
    for above in range(row - row % _FOUR, row):
        weight = work[above, row]
        for i in range(row, columns):
            work[row, i] -= weight * work[above, i]


@kernel(fastmath=_FUSED)
def _exp_minus(x: float) -> float:
    """exp(−x) for x ≥ 0, to within 1e-14. Unlike the library's function, it vectorizes.

    It is the Taylor polynomial of exp(−x/64), squared six times.
    """
    t = min(x, 48.0) * (-1 / 64)
    u = t * t
    low = (1 + t) + u * ((1 / 2 + t * (1 / 6)) + u * (1 / 24 + t * (1 / 120)))
    high = (1 / 720 + t * (1 / 5040)) + u * (1 / 40320 + t * (1 / 362880))
    value = low + u * u * u * high
    for _ in range(6):
        value *= value
    return value
