"""The local size of a field that is flat but for a few narrow bumps.

One variance cannot describe such a field. The many flat samples favor a long range and a small
variance, and a kernel fitted to them overshoots on the bumps. So the field is modeled as a constant
floor plus a stationary process times a size that varies from place to place (the "vertical
rescaling" of Rasmussen and Williams, "Gaussian processes for machine learning", 2006, section
4.2.4). This module decides whether that model applies, and estimates the size.

Its constants were fitted together, on single bumps against radial basis functions. On hot spots
with little noise the model lowers the error 1.6 times, and it leaves the scorecard as it is.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from ensemble_sim.core.arrays import Array

# With fewer samples, a floor could appear by chance.
_FEWEST_SAMPLES = 20
# The floor is the narrowest interval that holds this share of the values. A smaller share finds
# floors that cover less of the field, and more false ones.
_FLOOR_SHARE = 0.4
# The floor's thickness must be under this share of the RMS height above it. The share is about 1
# for a Gaussian field. A higher limit rescales more fields, some of which are better left alone.
_FLAT = 0.25
# The same limit on the thickness that known noise does not explain. It is far stricter, because
# rescaling would magnify a rough floor.
_SMOOTH = 0.015
# Samples with more than this many times the median noise variance are ignored, since their noise
# could pass for a bump.
_NOISIEST = 10
# Bumps that the samples resolve are best left unscaled. They count as resolved if they hold this
# many samples, which keep this share of their squared height when averaged with their neighbors.
_RESOLVING_SAMPLES = 5
_RESOLVED = 0.55
# The spacing comes from the distance to this many neighbors. More give a steadier figure, but reach
# across the gaps between clusters.
_SPACING_NEIGHBORS = 6
# Local means are taken on a grid with cells of this many sample spacings, under a Gaussian of this
# many cells: about one spacing in all. A wider blur is steadier, but smears the bumps.
_CELL = 0.52
_BLUR = 1.9
# The weight of the overall mean square in each local mean. It takes over far from every sample, and
# a larger one would raise the size of the flat parts too.
_PRIOR_WEIGHT = 0.01
# This share of a bump's size is added everywhere. It lets the flat parts vary, but the larger it
# is, the less the rescaling does.
_LEAST_SIZE = 0.05


@dataclass(frozen=True, eq=False)
class LocalScale:
    """The field is `floor` plus a stationary process times `size` (nodes,), of arbitrary unit."""

    floor: float
    size: Array


def find_local_scale(
    positions: Array, nodes: Array, values: Array, noise: Array
) -> LocalScale | None:
    """The floor and local size, or None unless the samples show barely resolved bumps on a floor.

    `positions` is dimensions × all nodes, measured from the lowest corner. `nodes`, `values` and
    `noise` (variances) have one entry for each sample.
    """
    usual_noise = np.median(noise)
    reliable = noise <= _NOISIEST * usual_noise
    nodes, values = nodes[reliable], values[reliable]
    if len(nodes) < _FEWEST_SAMPLES:
        return None
    floor, thickness = _floor(values)
    squares = (values - floor) ** 2
    height = np.sqrt(squares.mean())
    if thickness >= min(_FLAT * height, _SMOOTH * height + 1.6 * np.sqrt(usual_noise)):
        return None
    sites = KDTree(positions[:, nodes].T)
    if not (spacing := _spacing(sites)):
        return None
    # A bump raises the nearest sample too. If those rise by under two standard errors (the floor is
    # about one standard deviation thick), the peaks are lone spikes, and must not be spread.
    nearest = sites.query(sites.data, [2])[1][:, 0]
    if (values - floor) @ (values[nearest] - floor) <= 2 * thickness * np.sqrt(squares.sum()):
        size = np.full(positions.shape[1], height)
        size[nodes] = np.maximum(np.sqrt(squares), height)
        return LocalScale(floor, size)
    squares /= height**2
    local_squares = _local_means(positions / spacing, nodes, squares)
    # The typical squared height on a bump, before and after averaging. The squares have mean 1, so
    # len(nodes) / peak is about the number of samples that lie on bumps.
    peak, blurred_peak = np.mean(squares**2), np.mean(squares * local_squares[nodes])
    if len(nodes) / peak >= _RESOLVING_SAMPLES and blurred_peak >= _RESOLVED * peak:
        return None
    # The size is the local mean square and not its root, because averaging widens a bump and
    # squaring narrows it again.
    return LocalScale(floor, local_squares + _LEAST_SIZE * blurred_peak)


def _floor(values: Array) -> tuple[float, float]:
    """The median and the width of the narrowest interval that holds a set share of the values."""
    ordered, count = np.sort(values), int(_FLOOR_SHARE * len(values))
    widths = ordered[count - 1 :] - ordered[: 1 - count]
    first = int(widths.argmin())
    return float(np.median(ordered[first : first + count])), float(widths[first])


def _spacing(sites: KDTree) -> float:
    """The side of the cube that a typical sample has to itself."""
    count, dimensions = sites.data.shape
    probes = sites.data[:: -(-count // 1024)]
    radius = np.median(sites.query(probes, [_SPACING_NEIGHBORS + 1])[0])
    ball = math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1)
    return float(radius * (ball / _SPACING_NEIGHBORS) ** (1 / dimensions))


def _local_means(positions: Array, nodes: Array, squares: Array) -> Array:
    """Gaussian-weighted means of `squares` at every node, by way of a coarse grid."""
    from scipy import ndimage

    cell, extent = _CELL, positions.max(axis=1)
    # Coarsen the grid where clusters lie far apart, so that its size stays in proportion to the
    # samples.
    while np.prod(extent / cell + 1) > 8 * len(nodes) + 4096:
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
