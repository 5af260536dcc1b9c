"""Longitude and latitude, and the meters that they become."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError

EARTH_RADIUS = 6_371_008.8
_REGIONAL = np.cos(np.radians(60))  # how far from their middle nodes may lie on an azimuthal map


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


def project(degrees: Array) -> Array:
    """Meters east and north of the nodes' middle, from unwrapped longitudes and latitudes.

    A region gets the azimuthal equidistant projection; anything wider the equirectangular.
    """
    if np.abs(degrees[:, 1]).max() > 90.001 or np.abs(degrees[:, 0]).max() > 720:
        raise InputError(
            f"has latitudes up to {np.abs(degrees[:, 1]).max():.6g} and longitudes up to "
            f"{np.abs(degrees[:, 0]).max():.6g}, which are not degrees; if the columns are "
            "swapped or in meters, name them with position_columns"
        )
    longitude, latitude = np.radians(degrees.T)
    across = np.cos(latitude)
    points = np.array([across * np.cos(longitude), across * np.sin(longitude), np.sin(latitude)])
    x, y, z = points.mean(axis=1)
    east, north = np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))
    forward = across * np.cos(longitude - east)
    cosine = np.sin(north) * points[2] + np.cos(north) * forward
    if cosine.min() < _REGIONAL:
        east, north = ((angles.min() + angles.max()) / 2 for angles in (longitude, latitude))
        return EARTH_RADIUS * np.c_[np.cos(north) * (longitude - east), latitude - north]
    sideways = across * np.sin(longitude - east)
    upward = np.cos(north) * points[2] - np.sin(north) * forward
    angle = np.arctan2(np.hypot(sideways, upward), cosine)
    return EARTH_RADIUS * np.c_[sideways, upward] / np.sinc(angle / np.pi)[:, None]
