"""Random placements in a region of any shape: uniform, or in clusters.

The clusters are those of a Thomas process with a fixed number of nodes: each node picks one of a
few uniformly placed centers, and lies at a Gaussian distance from it.
"""

from collections.abc import Callable

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.network import Network

# A node that lands outside the region is drawn again, this much closer to its center. Nearer to 1
# keeps the clusters truer at the edges, and takes more passes where the region is a narrow sliver.
_SHRINK = 0.98


def scattered(
    network: Network,
    nodes: int,
    random: np.random.Generator,
    uniform: Callable[[int], Array],
    is_inside: Callable[[Array], Array],
    longer_side: Array | float,
) -> Array:
    """Points as nodes × dimensions, laid out as `network.layout` asks.

    `uniform(count)` draws points from the region, and `is_inside` tells which points lie in it.
    `longer_side` is the length of the region's longer side, in the units of each coordinate.
    """
    if network.layout != "clustered":
        return uniform(nodes)
    points = uniform(network.clusters)[random.integers(network.clusters, size=nodes)]
    waiting, spread = np.arange(nodes), network.cluster_spread * longer_side
    while len(waiting):
        drawn = random.normal(points[waiting], spread)
        inside = is_inside(drawn)
        points[waiting[inside]] = drawn[inside]
        waiting, spread = waiting[~inside], spread * _SHRINK
    return points
