"""Coordinates from every format pass through `places_of`, so that units, degrees and stated
coordinate systems mean the same everywhere."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array, corners
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.fills import is_fill_coordinate
from ensemble_sim.readers.geography import is_true_to_scale
from ensemble_sim.readers.headings import (
    is_degrees,
    meters_in,
    plain,
    role_and_unit,
    role_of,
    runs_backward,
)
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.places import Places

# By role, one of `headings.COORDINATES`: each node's coordinate, and its unit or "".
Coordinates = Mapping[str, tuple[Array, str]]

SYSTEM_WORDS = ("crs", "epsg", "epsgcode", "srid", "proj4", "proj4string")
# A code or a definition. pyproj would match a plain word, such as "local", to any name that has it.
_SYSTEM = re.compile(r"\d{4,6}( and |$)|\w+:[\w:.]+$|\+proj=|\w+\[")
_SAMPLED_NODES = 64  # enough to see how a map stretches, since it does so smoothly


def named_roles(keys: ReadKeys) -> dict[str, str]:
    """The role that the user's keys give to each of a file's own variables."""
    given = keys.position_columns if keys.positions is None else ()
    named = {"time": keys.time and keys.time[0], "station": keys.station}
    named |= given if isinstance(given, dict) else {}
    return {str(name): role_of(role) for role, name in named.items() if name}


def system_in(statements: Iterable[tuple[Any, Any]]) -> Any:
    """The pyproj coordinate system that a pair such as ("crs", "EPSG:3857") states, or None."""
    for name, value in statements:
        if plain(str(name)) in SYSTEM_WORDS and _SYSTEM.match(text := str(value)):
            import pyproj

            try:
                return pyproj.CRS(int(text) if text.isdigit() else text)
            except pyproj.exceptions.CRSError:
                raise InputError(f"is in the coordinate system {text}, which is unknown") from None
    return None


def places_of(coordinates: Coordinates, keys: ReadKeys, crs: Any = None) -> Places:
    """From longitude and latitude, from x and perhaps y, or from both.

    `crs` is the pyproj coordinate system that the file states for x and y.
    """
    told = dict(map(role_and_unit, keys.position_columns))
    coordinates = {role: (at, told.get(role) or unit) for role, (at, unit) in coordinates.items()}
    degrees = _points(coordinates, ("longitude", "latitude"))
    if degrees is not None and coordinates["latitude"][1].casefold().startswith("rad"):
        degrees = np.degrees(degrees)
    if (points := _points(coordinates, ("x", "y"))) is None:
        return Places(degrees=degrees)
    units = [coordinates[role][1] for role in "xy" if role in coordinates]
    if sum(map(is_degrees, units)) == 2 or (crs and crs.is_geographic and not any(units)):
        return Places(degrees=points)
    is_projected = crs and crs.is_projected
    map_unit = crs.axis_info[0].unit_conversion_factor if is_projected else 1.0
    scales = [meters_in(unit) if unit else map_unit for unit in units]
    if None in scales:
        raise InputError(f"gives positions in unknown units, {units}; use m, km or degrees")
    places = Places(points * np.array(scales), degrees)
    if is_projected:
        return _on_the_ground(places, crs, map_unit)
    is_unexplained = not (any(units) or crs or keys.position_columns)
    return replace(places, notes=_doubts_about_meters(places)) if is_unexplained else places


def _points(coordinates: Coordinates, roles: tuple[str, str]) -> Array | None:
    """Nodes × axes, with NaN where a fill value such as −9999 stands for a place."""
    if roles[0] not in coordinates:
        return None
    points = np.column_stack([coordinates[role][0] for role in roles if role in coordinates])
    if (is_fill := is_fill_coordinate(points)).any():
        # A grid that passes through x = −999 is no mistake, so a lone fill value must stand apart.
        low, high = corners(np.where(is_fill | np.isnan(points), 0, points))
        stands_apart = is_fill & ((points < low) | (points > high))
        points[is_fill.all(axis=1) | stands_apart.any(axis=1)] = np.nan
    # Under "°W", numbers that are all negative have been given their sign already.
    is_backward = [runs_backward(coordinates[role][1]) for role in roles if role in coordinates]
    return np.where(np.array(is_backward) & (points > 0).any(axis=0), -points, points)


def _on_the_ground(places: Places, crs: Any, map_unit: float) -> Places:
    """A map's own meters are kept if they are meters on the ground, as UTM's are. Those of Web
    Mercator, for one, are not, and give way to longitudes and latitudes."""
    import pyproj

    to_globe = pyproj.Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)

    def degrees_at(meters: Array) -> Array:
        return np.column_stack(to_globe.transform(*(meters / map_unit).T))

    located = np.flatnonzero(places.located)
    sample = places.coordinates[np.random.default_rng(0).choice(located, _SAMPLED_NODES)]
    if is_true_to_scale(sample, degrees_at(sample)):
        return places
    note = "the file's map stretches distances, so positions are meters on the ground"
    return Places(degrees=degrees_at(places.coordinates), notes=(note,))


def _doubts_about_meters(places: Places) -> tuple[str, ...]:
    """A remark if x and y, in no stated unit, look like degrees: small fractional numbers that
    lie well away from the origin, as a site's own coordinates seldom do."""
    points = places.coordinates.compress(places.located, axis=0)
    if points.shape[1] != 2 or not len(points):
        return ()
    low, high = corners(points)
    reach, width = np.maximum(-low, high), (high - low).max()
    is_away = np.abs(np.clip(0, low, high)).max() > width / 2
    if reach.max() > 360 or reach.min() > 90 or not is_away or not (points % 1).any():
        return ()
    return (
        f"x and y are read as meters, so the network is {width:.3g} m wide; if they are degrees, "
        'set position_columns = { longitude = "x", latitude = "y" }, or the other way round',
    )
