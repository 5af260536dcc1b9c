"""Snapshots on a grid whose axes have coordinates."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.geography import unwrap
from ensemble_sim.readers.recording import Places, Recording


def as_float(values: Array) -> Array:
    """A new float64 array in row-major order, with NaN where `values` is masked."""
    if values.dtype.kind not in "biuf":
        raise InputError(f"holds values of type {values.dtype}, not real numbers")
    numbers = np.array(np.ma.getdata(values), np.float64, order="C")
    if np.ma.is_masked(values):
        numbers[np.ma.getmaskarray(values)] = np.nan
    return numbers


def axis_order(coordinates: Array, is_longitude: bool) -> Array | slice:
    """The index that makes an axis ascend, eastward across any seam."""
    along = unwrap(coordinates) if is_longitude else coordinates
    steps = np.diff(along)
    if (steps > 0).all() or (steps < 0).all():
        return slice(None, None, 1 if (steps > 0).all() else -1)
    return np.argsort(along, kind="stable")


def rectilinear(values: Array, x: Array, y: Array, in_degrees: bool) -> Recording:
    """From snapshots × len(y) × len(x). Rows run northward and columns eastward."""
    rows, columns = axis_order(y, False), axis_order(x, in_degrees)
    values = as_float(values[:, rows][:, :, columns])
    x = unwrap(x) if in_degrees else x
    points = np.stack(np.meshgrid(x[columns], y[rows]), axis=-1).reshape(-1, 2)
    places = Places(degrees=points) if in_degrees else Places(meters=points)
    return Recording(values.reshape(len(values), -1), places, values.shape[1:])
