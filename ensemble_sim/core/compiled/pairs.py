"""Gaussian-kernel sums and nearest points over all pairs, with no pairs × pairs matrix.

Distances come from direct differences: in float32, ‖a‖² + ‖b‖² − 2a·b loses all that a narrow
kernel needs. Points are held one coordinate a row, so that the loops over them vectorize.
"""

from collections.abc import Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.exponential import exp32
from ensemble_sim.core.compiled.jit import REORDER, kernel

_GROUP = 4  # queries that share one pass over the points
_FAR = np.float32(36.0)  # a pair this much further, in squared widths, weighs e⁻¹⁸: it is dropped
_BLOCK = 2**17  # distances held at once
_ZERO, _HALF = np.float32(0.0), np.float32(0.5)


def log_crowding(points: Array, shifts: Array | None = None) -> tuple[float, Array]:
    """Σ_i log Σ_j exp((‖s_i‖² − ‖z_i + s_i − z_j‖²)/2), and its gradient in the points z.

    Both arguments are count × dimensions; with no `shifts`, s = 0. Term i is minus the log
    posterior of point i, seen at z_i + s_i through unit Gaussian noise.
    """
    count, dimensions = points.shape
    centered = points - points.mean(axis=0)
    # Sorted along their longest axis, the points near a query are one run.
    axis = np.linalg.eigh(centered.T @ centered)[1][:, -1]
    along = centered @ axis
    order = np.argsort(along)
    along = along[order]
    columns = np.zeros((dimensions + dimensions % 2, count), np.float32)
    columns[:dimensions] = centered[order].T

    owners = np.minimum(np.arange(count + -count % _GROUP), count - 1)
    queries = np.ascontiguousarray(columns.T[owners])
    if shifts is not None:
        queries[:, :dimensions] += shifts[order[owners]]
    moved = queries - columns.T[owners]
    own = np.einsum("ij,ij->i", moved, moved)
    seen, reach = along[owners] + moved[:, :dimensions] @ axis, np.sqrt(own + _FAR)
    first = np.searchsorted(along, (seen - reach).reshape(-1, _GROUP).min(axis=1))
    last = np.searchsorted(along, (seen + reach).reshape(-1, _GROUP).max(axis=1), "right")

    sums = np.empty(len(queries), np.float32)
    on_queries, on_points = np.empty_like(queries), np.zeros_like(columns)
    scratch = np.empty((_GROUP, count), np.float32)
    _pair_sums(queries, own, columns, first, last, scratch, sums, on_queries, on_points)
    gradient = np.empty((count, dimensions))
    gradient[order] = (on_points.T - on_queries[:count])[:, :dimensions]
    return float(np.log(sums[:count], dtype=np.float64).sum()), gradient


@kernel(fastmath=REORDER)
def _pair_sums(
    queries: Array,
    own: Array,
    columns: Array,
    first: Array,
    last: Array,
    scratch: Array,
    sums: Array,
    on_queries: Array,
    on_points: Array,
) -> None:
    """Add up q_ij·(query_i − point_j) for each query and for each point; q's rows sum to 1."""
    dimensions, count = columns.shape
    for group in range(len(first)):
        i, start, stop = group * _GROUP, first[group], last[group]
        size = stop - start
        k0, k1, k2, k3 = scratch[0], scratch[1], scratch[2], scratch[3]
        y0, y1, y2, y3 = queries[i], queries[i + 1], queries[i + 2], queries[i + 3]
        for member in range(_GROUP):
            row, level = scratch[member], -own[i + member]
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
            u, pull = columns[d, start:stop], on_points[d, start:stop]
            u0, u1, u2, u3 = y0[d], y1[d], y2[d], y3[d]
            g0 = g1 = g2 = g3 = _ZERO
            for j in range(size):
                a = u[j]
                t0, t1 = k0[j] * (u0 - a), k1[j] * (u1 - a)
                t2, t3 = k2[j] * (u2 - a), k3[j] * (u3 - a)
                g0, g1, g2, g3 = g0 + t0, g1 + t1, g2 + t2, g3 + t3
                pull[j] += t0 + t1 + t2 + t3
            on_queries[i, d], on_queries[i + 1, d] = g0, g1
            on_queries[i + 2, d], on_queries[i + 3, d] = g2, g3


def distance_blocks(queries: Array, points: Array) -> Iterator[tuple[slice, Array]]:
    """Squared distances in float64, a few queries at a time: (which queries, those × points)."""
    queries = np.array(queries, np.float64, order="C")
    columns = np.array(points.T, np.float64, order="C")
    step = max(16, _BLOCK // len(points))
    for start in range(0, len(queries), step):
        rows = slice(start, start + step)
        block = np.zeros((len(queries[rows]), len(points)))
        _add_squared_distances(queries[rows], columns, block)
        yield rows, block


def posterior_blocks(queries: Array, points: Array) -> Iterator[tuple[slice, Array]]:
    """The same blocks as float32 probabilities of each point, through unit Gaussian noise."""
    for rows, block in distance_blocks(queries, points):
        excess = block - block.min(axis=1, keepdims=True)
        # Clipped, since exp and the products that follow are slow on subnormal numbers.
        weights = np.exp(-_HALF * np.minimum(excess, 2 * _FAR).astype(np.float32))
        yield rows, weights / weights.sum(axis=1, keepdims=True)


@kernel(fastmath=REORDER)
def _add_squared_distances(queries: Array, columns: Array, block: Array) -> None:
    dimensions, count = columns.shape
    for i in range(len(queries)):
        row = block[i]
        for d in range(dimensions):
            coordinate, column = queries[i, d], columns[d]
            for j in range(count):
                row[j] += (coordinate - column[j]) * (coordinate - column[j])
