"""Gaussian-kernel sums and distances over all pairs of points, without a matrix of all pairs.

They serve UCA's objective and the `map` decoder. Distances come from direct differences, because in
float32 the usual ‖a‖² + ‖b‖² − 2a·b loses the small distances that a narrow kernel depends on. The
kernels take points as dimensions × count, so that loops over the points vectorize.
"""

from collections.abc import Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

# The queries that share one pass over the points, which saves memory traffic. `_pair_sums` is
# unrolled for exactly this many.
_GROUP = 4
# A pair is skipped if its squared distance, in kernel widths, exceeds that of the query's own point
# by this much. Its weight of e⁻¹⁸ is below float32's precision. A lower value would skip more
# pairs, and bias the sums.
_FAR = np.float32(36.0)
# The distances held at once: enough to hide Python's overhead, and few enough to stay in cache.
_BLOCK = 2**17
_ZERO, _HALF = np.float32(0.0), np.float32(0.5)


def log_crowding(points: Array, shifts: Array | None = None) -> tuple[float, Array]:
    """Σ_i log Σ_j exp((‖s_i‖² − ‖z_i + s_i − z_j‖²)/2), and its gradient in the points z.

    Both arguments are count × dimensions; with no `shifts`, s = 0. Term i is minus the log
    posterior of point i, seen at z_i + s_i through unit Gaussian noise.
    """
    count, dimensions = points.shape
    centered = points - points.mean(axis=0)
    # Once the points are sorted along their longest axis, those near a query form one run.
    axis = np.linalg.eigh(centered.T @ centered)[1][:, -1]
    along = centered @ axis
    order = np.argsort(along)
    along = along[order]
    columns = np.zeros((dimensions + dimensions % 2, count), np.float32)
    columns[:dimensions] = centered[order].T

    # Query i is point i plus its shift. The last point is repeated to fill the last group.
    owners = np.minimum(np.arange(count + -count % _GROUP), count - 1)
    queries = np.ascontiguousarray(columns.T[owners])
    if shifts is not None:
        queries[:, :dimensions] += shifts[order[owners]]
    offsets = queries - columns.T[owners]
    own_squares = np.einsum("ij,ij->i", offsets, offsets)
    query_along = along[owners] + offsets[:, :dimensions] @ axis
    radius = np.sqrt(own_squares + _FAR)
    first = np.searchsorted(along, (query_along - radius).reshape(-1, _GROUP).min(axis=1))
    last = np.searchsorted(along, (query_along + radius).reshape(-1, _GROUP).max(axis=1), "right")

    sums = np.empty(len(queries), np.float32)
    query_gradients, point_gradients = np.empty_like(queries), np.zeros_like(columns)
    scratch = np.empty((_GROUP, count), np.float32)
    _pair_sums(
        queries, own_squares, columns, first, last, scratch, sums, query_gradients, point_gradients
    )
    gradient = np.empty((count, dimensions))
    gradient[order] = (point_gradients.T - query_gradients[:count])[:, :dimensions]
    return float(np.log(sums[:count], dtype=np.float64).sum()), gradient


@kernel(fastmath=REORDER)
def _pair_sums(
    queries: Array,
    own_squares: Array,
    columns: Array,
    first: Array,
    last: Array,
    scratch: Array,
    sums: Array,
    query_gradients: Array,
    point_gradients: Array,
) -> None:
    """The kernel sum of each query, and the gradient's terms for each query and each point.

    Group g of the queries meets the points first[g]:last[g] of `columns` (dimensions × count, with
    an even number of dimensions). `own_squares` holds each query's squared distance to its own
    point. With q_ij the kernel's weights, scaled to sum to 1 over j, the terms q_ij·(query_i −
    point_j) are summed over j into `query_gradients` and over i into `point_gradients`.
    """
    dimensions, count = columns.shape
    for group in range(len(first)):
        i, start, stop = group * _GROUP, first[group], last[group]
        size = stop - start
        k0, k1, k2, k3 = scratch[0], scratch[1], scratch[2], scratch[3]
        y0, y1, y2, y3 = queries[i], queries[i + 1], queries[i + 2], queries[i + 3]
        for member in range(_GROUP):
            row, level = scratch[member], -own_squares[i + member]
            for j in range(size):
                row[j] = level

        for d in range(0, dimensions, 2):
            u, v = columns[d, start:stop], columns[d + 1, start:stop]
            u0, u1, u2, u3 = y0[d], y1[d], y2[d], y3[d]
            v0, v1, v2, v3 = y0[d + 1], y1[d + 1], y2[d + 1], y3[d + 1]
            for j in range(size):
                a, b = u[j], v[j]
                k0[j] += (u0 - a) * (u0 - a) + (v0 - b) * (v0 - b)
                k1[j] += (u1 - a) * (u1 - a) + (v1 - b) * (v1 - b)
                k2[j] += (u2 - a) * (u2 - a) + (v2 - b) * (v2 - b)
                k3[j] += (u3 - a) * (u3 - a) + (v3 - b) * (v3 - b)

        for member in range(_GROUP):
            row, total = scratch[member], _ZERO
            for j in range(size):
                weight = exp32(-_HALF * min(row[j], _FAR)) if row[j] < _FAR else _ZERO
                row[j] = weight
                total += weight
            sums[i + member] = total
            share = np.float32(i + member < count) / total  # the last group is padded
            for j in range(size):
                row[j] *= share

        for d in range(dimensions):
            u, gradient = columns[d, start:stop], point_gradients[d, start:stop]
            u0, u1, u2, u3 = y0[d], y1[d], y2[d], y3[d]
            g0 = g1 = g2 = g3 = _ZERO
            for j in range(size):
                a = u[j]
                t0, t1 = k0[j] * (u0 - a), k1[j] * (u1 - a)
                t2, t3 = k2[j] * (u2 - a), k3[j] * (u3 - a)
                g0, g1, g2, g3 = g0 + t0, g1 + t1, g2 + t2, g3 + t3
                gradient[j] += t0 + t1 + t2 + t3
            query_gradients[i, d], query_gradients[i + 1, d] = g0, g1
            query_gradients[i + 2, d], query_gradients[i + 3, d] = g2, g3


def distance_blocks(queries: Array, points: Array) -> Iterator[tuple[slice, Array]]:
    """Squared distances in float64, a few queries at a time. Both arguments are count × dimensions.

    Yields a slice of the queries, and their distances as queries × points.
    """
    from scipy.spatial.distance import cdist

    step = max(16, _BLOCK // len(points))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        yield rows, cdist(queries[rows], points, "sqeuclidean")


def posterior_blocks(queries: Array, points: Array) -> Iterator[tuple[slice, Array]]:
    """Like `distance_blocks`, but yields each point's posterior probability, in float32.

    A query is taken to be one of the points, all equally likely, plus unit Gaussian noise.
    """
    for rows, block in distance_blocks(queries, points):
        excess = block - block.min(axis=1, keepdims=True)
        # Clipped, since exp and the products that follow are slow on subnormal numbers.
        weights = np.exp(-_HALF * np.minimum(excess, 2 * _FAR).astype(np.float32))
        yield rows, weights / weights.sum(axis=1, keepdims=True)
