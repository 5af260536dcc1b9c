"""Longitude and latitude: checking them, and turning them into meters with pyproj."""

import numpy as np

from ensemble_sim.core.arrays import Array, corners, extents
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.recording import Where

EARTH_RADIUS = 6_371_008.8  # meters, the mean radius
# An azimuthal map stretches distances at its rim, by a fifth at this angle from its middle.
_WIDEST_REGION = np.radians(60)


def check_degrees(degrees: Array, where: Where, turns: int = 1) -> None:
    """Refuse a latitude beyond a pole, or a longitude beyond `turns` whole turns."""
    if (wrong := (np.abs(degrees) > (360 * turns, 90.001)).any(axis=1)).any():
        longitude, latitude = degrees[wrong.argmax()]
        raise InputError(
            f"has longitude {longitude:.10g} and latitude {latitude:.10g} "
            f"({where(int(wrong.argmax()))}), which is no place on Earth; mend it or, if the "
            "columns are swapped or in meters, name them with position_columns"
        )


def missing_fixes(degrees: Array) -> Array:
    """Which places are (0, 0), as a receiver with no GPS fix reports, when that point is farther
    from the other stations than they are from one another."""
    is_zero = (degrees == 0).all(axis=1)
    others = degrees[~is_zero & np.isfinite(degrees).all(axis=1)]
    if not (is_zero.any() and len(others)):
        return np.zeros_like(is_zero)
    nearest = np.hypot((others[:, 0] + 180) % 360 - 180, others[:, 1]).min()
    width = max(np.ptp(unwrap(others[:, 0])), np.ptp(others[:, 1]), 1.0)
    return is_zero & (nearest > width)


def remarks_on_meters(points: Array) -> list[str]:
    """A remark if x and y, in no stated unit, look like degrees: small fractional numbers that
    lie well away from the origin, as a site's own coordinates seldom do."""
    points = points[np.isfinite(points).all(axis=1)]
    if points.shape[1] != 2 or not (points % 1).any() or (np.abs(points) > (360, 90)).any():
        return []
    width = extents(points).max()
    if np.abs(np.clip(0, *corners(points))).max() <= width / 2:
        return []
    return [
        f"x and y are read as meters, so the network is {width:.3g} m wide; if they are degrees, "
        'set position_columns = { longitude = "x", latitude = "y" }'
    ]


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
        east, north = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
        to_map = pyproj.Proj(proj="aeqd", lon_0=east, lat_0=north, R=EARTH_RADIUS)
    else:
        east, north = np.add(*corners(degrees)) / 2
        to_map = pyproj.Proj(
            proj="eqc", lon_0=east, lat_0=north, lat_ts=north, R=EARTH_RADIUS, over=True
        )
    return np.column_stack(to_map(degrees[:, 0], degrees[:, 1].clip(-90, 90)))
