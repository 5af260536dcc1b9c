"""The local size of a field that is flat but for a few narrow bumps.

One variance cannot serve such a field. The flat samples vote for a long range and a small
variance, and a kernel fitted to them overshoots on the bumps. Dividing by the local size first
leaves something that a stationary kernel describes.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ensemble_sim.core.arrays import Array

_FEWEST_SAMPLES = 20
_FLOOR_SHARE = 0.4  # of the samples
_FLAT = 0.25  # the floor's thickness over the rms height above it; 1 for a Gaussian field
# The same, less what known noise explains. A rougher floor would be magnified under the bumps.
_SMOOTH = 0.015
_NOISIEST = 10  # times the median noise variance; a noisier sample could pass for a bump
# A bump is resolved, and best left alone, if it holds enough samples and they keep this share of
# their squared height when averaged with their neighbors.
_RESOLVING_SAMPLES = 5
_RESOLVED = 0.55
_SPACING_NEIGHBORS = 6
_CELL = 0.52  # sample spacings
_BLUR = 1.9  # cells
_PRIOR_WEIGHT = 0.01  # of the overall mean square, which takes over far from every sample
_LEAST_SIZE = 0.05  # of the size on a bump


@dataclass(frozen=True, eq=False)
class LocalScale:
    """The field is `floor` plus `size` (one a node, in any unit) times a stationary one."""

    floor: float
    size: Array


def find_local_scale(
    positions: Array, nodes: Array, values: Array, noise: Array
) -> LocalScale | None:
    """None unless the samples show a floor with bumps that they barely resolve.

    `positions` is dimensions × all nodes, from the lowest corner; the rest have an entry a sample.
    """
    usual_noise = np.median(noise)
    clear = noise <= _NOISIEST * usual_noise
    nodes, values = nodes[clear], values[clear]
    if len(nodes) < _FEWEST_SAMPLES:
        return None
    floor, thickness = _floor(values)
    squares = (values - floor) ** 2
    height = np.sqrt(squares.mean())
    if thickness >= min(_FLAT * height, _SMOOTH * height + 1.6 * np.sqrt(usual_noise)):
        return None
    spacing = _spacing(positions[:, nodes])
    if not spacing:
        return None
    squares /= height**2
    local = _local_means(positions / spacing, nodes, squares)
    # A bump's usual squared height, before and after averaging.
    peak, blurred_peak = np.mean(squares**2), np.mean(squares * local[nodes])
    if len(nodes) / peak >= _RESOLVING_SAMPLES and blurred_peak >= _RESOLVED * peak:
        return None
    # The mean square, not its root: averaging widens a bump, and squaring narrows it again.
    return LocalScale(floor, local + _LEAST_SIZE * blurred_peak)


def _floor(values: Array) -> tuple[float, float]:
    """The median and the width of the narrowest interval that holds a set share of the values."""
    ordered, count = np.sort(values), int(_FLOOR_SHARE * len(values))
    widths = ordered[count - 1 :] - ordered[: 1 - count]
    first = int(widths.argmin())
    return float(np.median(ordered[first : first + count])), float(widths[first])


def _spacing(sites: Array) -> float:
    """The side of the cube that a typical sample has to itself."""
    dimensions, count = sites.shape
    probes = sites.T[:: -(-count // 1024)]
    radius = np.median(KDTree(sites.T).query(probes, [_SPACING_NEIGHBORS + 1])[0])
    ball = math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)
    return float(radius * (ball / _SPACING_NEIGHBORS) ** (1 / dimensions))


def _local_means(positions: Array, nodes: Array, squares: Array) -> Array:
    """Gaussian-weighted means of `squares` at every node, by way of a coarse grid."""
    from scipy import ndimage

    cell, extent = _CELL, positions.max(axis=1)
    while np.prod(extent / cell + 1) > 8 * len(nodes) + 4096:  # clusters far apart
        cell *= 1.5
    places = positions / cell
    sums = np.zeros((2, *np.rint(extent / cell).astype(int) + 1))
    cells = tuple(np.rint(places[:, nodes]).astype(int))
    np.add.at(sums[0], cells, squares)
    np.add.at(sums[1], cells, 1.0)
    total, weight = (
        ndimage.gaussian_filter(grid, _BLUR, mode="constant") + _PRIOR_WEIGHT for grid in sums
    )
    # An unfiltered cubic spline is smooth and cannot go negative.
    return ndimage.map_coordinates(total / weight, places, prefilter=False, mode="nearest")
