"""Longitude and latitude, and turning them into meters with pyproj."""

import numpy as np

from ensemble_sim.core.arrays import Array, corners

_RADIUS = 6_371_008.8  # meters, the Earth's mean
# An azimuthal map stretches distances at its rim, by a fifth at this angle from its middle.
_WIDEST_REGION = np.radians(60)
# A map is true to scale within this share. UTM is within 0.1%, and taking the Earth for a sphere
# costs up to 0.6%.
_TRUE_SCALE = 0.01


def unwrap(longitudes: Array) -> Array:
    """Shift longitudes by whole turns, so that the seam falls in the widest gap between them."""
    distinct = np.unique(longitudes[np.isfinite(longitudes)])
    if len(distinct) < 2:
        return longitudes
    turned = np.unique(distinct % 360)
    gaps = np.diff(turned, append=turned[0] + 360)
    # Where they go nearly all the way around, one gap is as good as another: keep the file's.
    span = distinct[-1] - distinct[0]
    is_global = gaps.max() < 90 and span <= 360
    if not is_global and span > 360 - gaps.max() + 1e-6:
        seam = turned[gaps.argmax()] + gaps.max() / 2
        longitudes = longitudes - 360 * np.floor((longitudes - seam) / 360)
    middle = (np.nanmin(longitudes) + np.nanmax(longitudes)) / 2
    return longitudes - 360 * (0 if is_global else np.ceil((middle - 180) / 360))


def axis_order(coordinates: Array, is_longitude: bool) -> Array | slice:
    """The index that makes an axis ascend, eastward across any seam."""
    along = unwrap(coordinates) if is_longitude else coordinates
    steps = np.diff(along)
    if (steps > 0).all() or (steps < 0).all():
        return slice(None, None, 1 if (steps > 0).all() else -1)
    return np.argsort(along, kind="stable")


def project(degrees: Array) -> Array:
    """Meters east and north of the nodes' middle, from unwrapped longitudes and latitudes.

    A region gets the azimuthal equidistant projection, and anything wider the equirectangular.
    """
    import pyproj

    longitude, latitude = np.radians(degrees.T)
    across = np.cos(latitude)
    points = np.array([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
    x, y, z = middle = points.mean(axis=1)
    if (middle @ points).min() > np.cos(_WIDEST_REGION) * np.linalg.norm(middle):
        name, (east, north) = "aeqd", np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    else:
        name, (east, north) = "eqc", np.add(*corners(degrees)) / 2
    # Only the second has a parallel of true scale, and a seam that longitudes may run over.
    to_map = pyproj.Proj(proj=name, lon_0=east, lat_0=north, lat_ts=north, R=_RADIUS, over=True)
    return np.column_stack(to_map(degrees[:, 0], degrees[:, 1].clip(-90, 90)))


def is_true_to_scale(meters: Array, degrees: Array) -> bool:
    """Whether a map keeps the distances between a few points, or at least as well as `project`."""
    import pyproj

    on_globe = np.isfinite(degrees).all(axis=1)
    meters, degrees = meters[on_globe], degrees[on_globe]
    one, other = np.triu_indices(len(meters), 1)
    true = pyproj.Geod(ellps="WGS84").inv(*degrees[one].T, *degrees[other].T)[2]

    def error(points: Array) -> float:
        return np.abs(np.hypot(*(points[one] - points[other]).T) - true).max(initial=0)

    is_true = error(meters) <= _TRUE_SCALE * true.max(initial=0)
    return is_true or error(meters) <= error(project(np.c_[unwrap(degrees[:, 0]), degrees[:, 1]]))
