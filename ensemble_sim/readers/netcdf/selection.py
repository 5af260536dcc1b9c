"""Cutting an xarray dataset down to one level, and to the cells of a mask."""

import numpy as np
import pandas as pd
import xarray as xr

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.netcdf.axes import Roles, look_up
from ensemble_sim.readers.recording import check_size


def selected(dataset: xr.Dataset, variable: str, roles: Roles, keys: ReadKeys) -> xr.Dataset:
    """`select` on a dimension picks a level. On another variable, it masks where that differs."""
    masks = {}
    for name, wanted in (keys.select or {}).items():
        labels = look_up(dataset, name, "select")
        if labels.ndim == 1 and (labels.name in dataset.dims or roles[labels.dims[0]] == "level"):
            dataset = dataset.isel({labels.dims[0]: _matches(labels, wanted).values.argmax()})
        else:
            masks[labels.name] = wanted
    check_size((array := dataset[variable]).shape)
    for mask in (_matches(dataset[name], wanted) for name, wanted in masks.items()):
        kept = mask.any([dim for dim in mask.dims if dim not in array.dims])
        array = array.copy(data=array.where(kept))  # which keeps how it was packed
    return dataset.assign({variable: array})


def _matches(labels: xr.DataArray, wanted: float | str) -> xr.DataArray:
    check_size(labels.shape)
    if labels.dtype.kind in "biuf" and not isinstance(wanted, str):
        # Close enough for a level typed from the six digits that a message shows.
        distance = abs(labels - wanted)
        matches = (distance <= 1e-5 * abs(wanted)) & (distance == distance.min())
    else:
        matches = labels.astype(str) == str(wanted)
    if not matches.any():
        raise InputError(f"has no {labels.name} of {wanted!r} to select, only {listed(labels)}")
    return matches


def listed(labels: xr.DataArray, most: int = 8) -> str:
    distinct = pd.unique(labels.values.ravel())
    shown = [f"{one:.6g}" if isinstance(one, np.number) else f'"{one}"' for one in distinct[:most]]
    return ", ".join(shown) + ", …" * (1 < most < len(distinct))
