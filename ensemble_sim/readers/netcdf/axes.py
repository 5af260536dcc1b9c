"""Which variables of an xarray dataset tell place, time and name, and which hold a field.

cf_xarray reads the attributes of the CF conventions. A variable with none is known by its name.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import cf_xarray  # noqa: F401  (importing it gives datasets their .cf)
import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import is_degrees, meters_in, plain, role_of
from ensemble_sim.readers.recording import as_float

Pair = tuple[xr.DataArray, xr.DataArray]
Roles = dict[Hashable, str]

_LEVEL = re.compile(
    r"depth\w?|height|altitude|z|p?lev(el)?|pressure\w*|\w*level\w*|isobaric\w*|"
    r"number|member|realization|ensemble\w*|expver|band|channel"
)
_DESCRIBERS = ("bounds", "climatology", "ancillary_variables")
_BOOKKEEPING = {"cf_role", "instance_dimension", "sample_dimension", "flag_meanings"}


def roles_in(dataset: xr.Dataset) -> Roles:
    """A role for each variable and dimension: one that `role_of` gives, "rotated longitude",
    "rotated latitude", or "level" for heights and ensemble members, which are not snapshots."""
    # cf_xarray looks only at coordinates, which many files do not declare, and may load their
    # values. So it is shown every variable as a coordinate with its attributes and no data.
    cf = xr.Dataset(coords={name: ((), 0, v.attrs) for name, v in dataset.variables.items()}).cf
    axes, coordinates, standard = cf.axes, cf.coordinates, cf.standard_names
    roles = {name: role_of(str(name)) for name in (*dataset.dims, *dataset.variables)}
    levels = [name for name in roles if _LEVEL.fullmatch(plain(str(name)))]
    levels += axes.get("Z", []) + coordinates.get("vertical", [])
    dated = [
        name
        for name, variable in dataset.variables.items()
        if variable.dtype.kind == "M" or " since " in str(variable.attrs.get("units"))
    ]
    by_rising_priority = {
        "level": [name for name in levels if name in dataset.dims],
        "x": [name for name in axes.get("X", []) if roles[name] != "longitude"],
        "y": [name for name in axes.get("Y", []) if roles[name] != "latitude"],
        "station": [n for key, names in cf.cf_roles.items() if key.endswith("_id") for n in names],
        "time": coordinates.get("time", []) + dated,
        "longitude": coordinates.get("longitude"),
        "latitude": coordinates.get("latitude"),
        "rotated longitude": standard.get("grid_longitude"),
        "rotated latitude": standard.get("grid_latitude"),
    }
    for role, names in by_rising_priority.items():
        roles |= dict.fromkeys(names or (), role)
    for name, variable in dataset.variables.items():
        if roles[name] in ("x", "y") and is_degrees(str(variable.attrs.get("units"))):
            roles[name] = "longitude" if roles[name] == "x" else "latitude"
    return roles


def field_candidates(dataset: xr.Dataset, roles: Roles) -> list[str]:
    """Numeric variables that describe no other, less the fixed ones if any vary in time."""
    describers = {
        name
        for array in dataset.variables.values()
        for key in _DESCRIBERS
        for name in str({**array.encoding, **array.attrs}.get(key, "")).split()
    }
    found = {
        str(name): array
        for name, array in dataset.data_vars.items()
        if array.ndim
        and array.dtype.kind in "biuf"
        and name not in describers
        and not _BOOKKEEPING & array.attrs.keys()
        and roles[name] in ("", "hour", "day")
    }
    timed = [name for name, array in found.items() if "time" in map(roles.get, array.dims)]
    return timed or list(found)


@dataclass
class Axes:
    """The coordinates that go with one variable, by role."""

    found: dict[str, xr.DataArray]
    roles: Roles

    @classmethod
    def of(cls, dataset: xr.Dataset, array: xr.DataArray, roles: Roles) -> "Axes":
        fitting = [
            dataset[name]
            for name, other in dataset.variables.items()
            if name != array.name and set(other.dims) <= set(array.dims)
        ]
        # Of several with one role, a scalar comes last. The time at which a forecast is valid comes
        # before other times, and a dimension's own coordinate before other variables.
        fitting.sort(
            key=lambda other: (
                other.size == 1,
                "time" not in (other.attrs.get("standard_name"), plain(str(other.name)))
                and plain(str(other.name)) != "validtime",
                other.name not in array.dims,
            )
        )
        return cls({roles[other.name]: other for other in reversed(fitting)}, roles)

    def get(self, wanted: str) -> xr.DataArray | None:
        return self.found.get(wanted)

    def pair(self, first: str, second: str) -> Pair | None:
        if first in self.found and second in self.found:
            return self.found[first], self.found[second]
        return None

    @cached_property
    def geographic(self) -> Pair | None:
        pair = self.pair("longitude", "latitude")
        return pair if pair and all(axis.notnull().any() for axis in pair) else None

    @property
    def planar(self) -> Pair | None:
        """x and y, unless they only count cells where longitude and latitude are known."""
        pair = self.pair("x", "y")
        units = str(pair[0].attrs.get("units", "")) if pair else ""
        return None if self.geographic and not (units and meters_in(units)) else pair

    @property
    def horizontal(self) -> Pair | None:
        """The pair that gives the positions."""
        return self.planar or self.geographic or self.pair("rotated longitude", "rotated latitude")


def in_meters(coordinate: xr.DataArray) -> xr.DataArray:
    units = str(coordinate.attrs.get("units", ""))
    if (scale := meters_in("" if units == "1" else units)) is None:
        raise InputError(f'gives {coordinate.name} in "{units}", not in m, km or degrees')
    return xr.DataArray(as_float(coordinate.values) * scale, dims=coordinate.dims)
