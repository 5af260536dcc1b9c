"""Which variables of an xarray dataset tell place, time and name, and which hold a field.

cf_xarray reads the attributes of the CF conventions. A variable with none is known by its name.
"""

import contextlib
import re
from collections.abc import Hashable
from typing import Any

import cf_xarray  # noqa: F401  (importing it gives datasets their .cf)
import pandas as pd
import xarray as xr

from ensemble_sim.readers.coordinates import named_roles, system_in
from ensemble_sim.readers.headings import is_degrees, meters_in, plain, role_and_unit, role_of
from ensemble_sim.readers.keys import ReadKeys, find_name

Axes = dict[str, xr.DataArray]  # the coordinates that go with one variable, by role
Roles = dict[Hashable, str]

_LEVEL = re.compile(
    r"depth\w?|height|altitude|z|p?lev(el)?|pressure\w*|\w*level\w*|isobaric\w*|"
    r"number|member|realization|ensemble\w*|expver|band|channel"
)
_DESCRIBERS = ("bounds", "climatology", "ancillary_variables")
_BOOKKEEPING = {"cf_role", "instance_dimension", "sample_dimension", "flag_meanings"}


def look_up(dataset: xr.Dataset, name: str, key: str) -> xr.DataArray:
    names = list(dict.fromkeys(map(str, (*dataset.dims, *dataset.variables))))
    return dataset[names[find_name(name, names, key)]]


def roles_in(dataset: xr.Dataset, keys: ReadKeys) -> Roles:
    """A role for each variable and dimension: one that `role_of` gives, "rotated longitude",
    "rotated latitude", or "level" for heights and ensemble members, which are not snapshots."""
    # cf_xarray looks only at coordinates, which many files do not declare, and may load their
    # values. So it is shown every variable as a coordinate with its attributes and no data.
    cf = xr.Dataset(coords={name: ((), 0, v.attrs) for name, v in dataset.variables.items()}).cf
    axes, coordinates, standard = cf.axes, cf.coordinates, cf.standard_names
    roles = {name: role_of(str(name)) for name in (*dataset.dims, *dataset.variables)}
    levels = [name for name in roles if _LEVEL.fullmatch(plain(str(name)))]
    levels += axes.get("Z", []) + coordinates.get("vertical", [])
    # Later lines overrule earlier ones.
    roles |= {name: "level" for name in levels if name in dataset.dims}
    roles |= {name: "x" for name in axes.get("X", []) if roles[name] != "longitude"}
    roles |= {name: "y" for name in axes.get("Y", []) if roles[name] != "latitude"}
    roles |= {n: "station" for key in cf.cf_roles if key.endswith("_id") for n in cf.cf_roles[key]}
    roles |= {n: role for role in coordinates if role != "vertical" for n in coordinates[role]}
    for role in ("longitude", "latitude"):
        roles |= dict.fromkeys(standard.get(f"grid_{role}", ()), f"rotated {role}")
    for name, variable in dataset.variables.items():
        units = str(variable.attrs.get("units"))
        if variable.dtype.kind == "M" or " since " in units:
            roles[name] = "time"
        elif roles[name] in ("x", "y") and is_degrees(units):
            roles[name] = "longitude" if roles[name] == "x" else "latitude"
    return roles | {look_up(dataset, name, r).name: r for name, r in named_roles(keys).items()}


def field_candidates(dataset: xr.Dataset, roles: Roles) -> list[str]:
    """Numeric variables that describe no other, less the fixed ones if any vary in time."""
    attributes = [{**array.encoding, **array.attrs} for array in dataset.variables.values()]
    describers = {w for own in attributes for k in _DESCRIBERS for w in str(own.get(k, "")).split()}
    found = {
        str(name): array
        for name, array in dataset.data_vars.items()
        if array.ndim and array.dtype.kind in "biuf" and roles[name] in ("", "hour", "day")
        if name not in describers and not _BOOKKEEPING & array.attrs.keys()
    }
    timed = [name for name, array in found.items() if "time" in map(roles.get, array.dims)]
    return timed or list(found)


def axes_of(dataset: xr.Dataset, array: xr.DataArray, roles: Roles) -> Axes:
    fitting = [dataset[name] for name in dataset.variables if roles[name] and name != array.name]
    fitting = [other for other in fitting if set(other.dims) <= set(array.dims)]

    def demerit(other: xr.DataArray) -> tuple[bool, ...]:
        """Of several with one role, a scalar comes last. The time at which a forecast is valid
        comes before other times, and a dimension's own coordinate before other variables."""
        names = {other.attrs.get("standard_name"), plain(str(other.name))}
        return other.size == 1, not names & {"time", "validtime"}, other.name not in array.dims

    return {roles[other.name]: other for other in sorted(fitting, key=demerit)[::-1]}


def horizontal(axes: Axes) -> Axes:
    """The axes that give the positions. The first two are the pair that counts, eastward first."""
    planar, geographic, rotated = (
        {role: axes[role] for role in pair} if set(pair) <= set(axes) else {}
        for pair in ("xy", ("longitude", "latitude"), ("rotated longitude", "rotated latitude"))
    )
    if not geographic or not all(pd.notna(axis.values).any() for axis in geographic.values()):
        return planar or rotated
    # With no unit of length, x and y only count the cells.
    is_length = planar and unit_of(planar["x"]) and meters_in(unit_of(planar["x"]))
    return planar | geographic if is_length else geographic


def unit_of(axis: xr.DataArray) -> str:
    unit = str(axis.attrs.get("units", role_and_unit(str(axis.name))[1]))
    return "" if unit == "1" else unit


def stated_system(dataset: xr.Dataset, array: xr.DataArray) -> Any:
    """The coordinate system of x and y, if the file describes one that pyproj can follow."""
    named = {**array.encoding, **array.attrs}.get("grid_mapping")
    for name in sorted(dataset.variables, key=lambda name: name != named):
        attributes = dataset.variables[name].attrs
        if attributes.keys() & {"grid_mapping_name", "crs_wkt", "spatial_ref"}:
            import pyproj

            with contextlib.suppress(pyproj.exceptions.CRSError, KeyError):
                return pyproj.CRS.from_cf(attributes)
    stated = [dataset.attrs, *(variable.attrs for variable in dataset.variables.values())]
    return system_in(item for attributes in stated for item in attributes.items())
