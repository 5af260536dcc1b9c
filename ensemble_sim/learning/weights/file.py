"""Saving and loading projection weights, as a NumPy .npz archive with a format version.

`UCA.save` lists the archive's members. Every later release must open version 1.
"""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import replacing

FORMAT = "ensemble-sim weights"
VERSION = 1
PathLike = str | os.PathLike[str]


def save_weights(path: PathLike, weights: Array, notes: Mapping[str, Any] | None = None) -> None:
    """Write slots × nodes weights to exactly this path. A failed write leaves the old file whole.

    `notes` is any mapping that JSON can hold.
    """
    path = Path(path).expanduser()
    members: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "weights": checked_weights(weights, "weights"),
        "notes": json.dumps(dict(notes or {}), allow_nan=False),
    }
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as partial, partial.open("wb") as file:
            np.savez(file, **members)
    except OSError as error:
        raise InputError(f"cannot write the weights to {path}: {error.strerror}") from None


def load_weights(path: PathLike) -> tuple[Array, dict[str, Any]]:
    """The weights and notes of a saved file. A plain .npy matrix loads too, with no notes."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            stored = np.load(file, allow_pickle=False)
            if isinstance(stored, np.ndarray):
                return checked_weights(stored, str(path)), {}
            if str(stored["format"]) != FORMAT:
                raise KeyError("format")
            if (version := int(stored["version"])) > VERSION:
                raise InputError(
                    f"{path} has version {version} of the weights format, and this release reads "
                    f"up to version {VERSION}; upgrade ensemble-sim"
                )
            notes = dict(json.loads(str(stored["notes"])))
            return checked_weights(stored["weights"], str(path)), notes
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read the weights in {path}: {error.strerror or error}") from None
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            f"{path} is damaged, or holds no weights; write it with UCA.save, or write a matrix "
            "of numbers with numpy.save"
        ) from None


def checked_weights(values: Any, name: str) -> Array:
    """`values` as a float64 slots × nodes matrix, or an InputError that calls them `name`.

    A vector counts as one row, and a sparse matrix is made dense.
    """
    try:
        matrix = np.atleast_2d(values.toarray() if hasattr(values, "toarray") else values)
    except ValueError:
        raise InputError(f"{name} must have rows of the same length") from None
    if matrix.dtype.kind not in "biuf" or matrix.ndim != 2 or not matrix.size:
        raise InputError(
            f"{name} must be a slots × nodes matrix of real numbers, not {matrix.dtype} of shape "
            f"{matrix.shape}"
        )
    if not np.isfinite(matrix).all() or np.ma.is_masked(values):
        raise InputError(f"{name} holds NaN or infinity; give a silent node the weight 0")
    if not matrix.any():
        raise InputError(f"{name} is all zeros, so no node would send")
    return matrix.astype(np.float64)
