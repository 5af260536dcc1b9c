"""Which variables of an xarray dataset tell place, time and name, and which hold a field."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.grids import as_float
from ensemble_sim.readers.headings import meters_in, plain, role_of

Pair = tuple[xr.DataArray, xr.DataArray]

_STANDARD_NAMES = {
    "longitude": "longitude",
    "latitude": "latitude",
    "grid_longitude": "rotated longitude",
    "grid_latitude": "rotated latitude",
    "projection_x_coordinate": "x",
    "projection_y_coordinate": "y",
    "time": "time",
}
_VERTICAL = re.compile(r"depth\w?|height|altitude|z|p?lev(el)?|pressure\w*|\w*level\w*|isobaric\w*")
_ENSEMBLE = re.compile(r"number|member|realization|ensemble\w*|expver|band|channel")
_DESCRIBERS = ("bounds", "climatology", "ancillary_variables")
_BOOKKEEPING = {"cf_role", "instance_dimension", "sample_dimension", "flag_meanings"}


def role(array: xr.DataArray) -> str:
    """As `role_of`, but attributes count for more than the name."""
    units, standard = (str(array.attrs.get(key, "")).lower() for key in ("units", "standard_name"))
    if standard in _STANDARD_NAMES:
        return _STANDARD_NAMES[standard]
    if match := re.fullmatch(r"degrees?_?(e|n)(ast|orth)?", units):
        return "longitude" if match[1] == "e" else "latitude"
    if " since " in units or array.dtype.kind == "M" or array.attrs.get("axis") == "T":
        return "time"
    if str(array.attrs.get("cf_role")).endswith("_id"):
        return "station"
    found = role_of(str(array.name)) or {"X": "x", "Y": "y"}.get(str(array.attrs.get("axis")), "")
    if found in ("x", "y") and units.startswith("deg"):
        return "longitude" if found == "x" else "latitude"
    return found


def is_level(dataset: xr.Dataset, dimension: Hashable) -> bool:
    """Whether a dimension runs over heights or ensemble members, which are not snapshots."""
    attributes = dataset[dimension].attrs
    name = plain(str(dimension))
    is_named = _VERTICAL.fullmatch(name) or _ENSEMBLE.fullmatch(name)
    return bool(is_named or attributes.get("axis") == "Z" or "positive" in attributes)


def field_candidates(dataset: xr.Dataset) -> list[str]:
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
        and role(array) in ("", "hour", "day")
    }
    timed = [name for name, array in found.items() if "time" in map(role, _axes(array))]
    return timed or list(found)


def _axes(array: xr.DataArray) -> list[xr.DataArray]:
    return [array[dimension] for dimension in array.dims]


@dataclass
class Axes:
    """The coordinates that go with one variable, by role."""

    found: dict[str, xr.DataArray]

    @classmethod
    def of(cls, dataset: xr.Dataset, array: xr.DataArray) -> "Axes":
        fitting = [
            dataset[name]
            for name, other in dataset.variables.items()
            if name != array.name and set(other.dims) <= set(array.dims)
        ]
        # A dimension's own coordinate comes first, and a scalar last.
        fitting.sort(
            key=lambda other: (
                other.size == 1,
                "time" not in (other.attrs.get("standard_name"), plain(str(other.name)))
                and plain(str(other.name)) != "validtime",
                other.name not in array.dims,
            )
        )
        return cls({role(other): other for other in reversed(fitting)})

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
