"""Orderings of scattered nodes that keep neighbors together, so that grid transforms apply.

They come from a k-d tree (Bentley, 1975), which halves the points again and again at the median.
"""

import numpy as np

from ensemble_sim.core.arrays import Array, extents
from ensemble_sim.core.bases.basis import inverse_permutation
from ensemble_sim.core.bases.wavelets import halving_edges


def kd_orders(guide: Array, *others: Array) -> list[Array]:
    """An order for each set of points, in which the parts of `halving_edges` form a k-d tree.

    All sets are count × dimensions. Each part is halved along the axis on which the points of
    `guide` in it spread widest. The other sets are cut along the same axes, so points at the same
    place in two orders lie in corresponding regions.
    """
    count, sets = len(guide), (guide, *others)
    # Ties on one axis are broken by the next, so that a cut through a grid line is one piece.
    sorts = [
        np.array([np.lexsort(np.roll(p, -axis, axis=1).T[::-1]) for axis in range(p.shape[1])])
        for p in sets
    ]
    ranks = [np.array([inverse_permutation(order) for order in sort]) for sort in sorts]
    orders = [np.arange(count) for _ in sets]
    for level in range((count - 1).bit_length()):
        edges = halving_edges(count, level)
        placed, sizes = guide[orders[0]], np.diff(edges)
        spread = np.maximum.reduceat(placed, edges[:-1]) - np.minimum.reduceat(placed, edges[:-1])
        row_starts = np.repeat(spread.argmax(axis=1) * count, sizes)
        part_starts = np.repeat(np.arange(len(sizes)) * count, sizes)
        for order, sort, rank in zip(orders, sorts, ranks, strict=True):
            # One sort orders every part along its own axis, since the offsets keep the parts apart.
            sorted_ranks = np.sort(part_starts + rank.take(row_starts + order)) - part_starts
            order[:] = sort.take(row_starts + sorted_ranks)
    return orders


def snap_to_rows(positions: Array) -> tuple[Array, Array]:
    """Match points in a plane with the cells of an almost full grid of the same proportions.

    Returns the point in each cell, in row-major order, and the length of each row.
    """
    count, (width, height) = len(positions), extents(positions)
    rows = int(np.clip(np.rint(np.sqrt(count * height / width)), 1, count))
    edges = count * np.arange(rows + 1) // rows
    lengths = np.diff(edges)
    row = np.repeat(np.arange(rows), lengths)
    across = (np.arange(count) - edges[row] + 0.5) / lengths[row] * (count / rows)
    cells, points = kd_orders(np.column_stack([across, row]), positions)
    return points[inverse_permutation(cells)], lengths
