"""Loading NumPy and MATLAB files. Sizes are checked before reading, and no pickle is loaded."""

import contextlib
import math
import warnings
import zipfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import opening
from ensemble_sim.readers.recording import check_size


def load_npy(path: Path) -> Array:
    with opening(".npy"):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    check_size(array.shape)
    return array


def load_npz(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Array | None]:
    """A file's arrays by name, with None for those that are not wanted."""
    arrays: dict[str, Array | None] = {}
    with opening(".npz"), zipfile.ZipFile(path) as archive, np.load(path) as stored:
        for name in (name[:-4] for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(f"{name}.npy") as member:
                version = min(np.lib.format.read_magic(member)[0], 2)
                shape = getattr(np.lib.format, f"read_array_header_{version}_0")(member)[0]
            if is_wanted(name):
                check_size(shape)
            if shape:
                arrays[name] = stored[name] if is_wanted(name) else None
    if not arrays:
        raise InputError("is a zip archive with no arrays; if it is a workbook, name it .xlsx")
    return arrays


def load_mat(path: Path, is_wanted: Callable[[str], bool]) -> dict[str, Array | None]:
    """As `load_npz`, for any version of MATLAB. A struct's fields are named as in "data.x"."""
    import pymatreader

    # The warnings are about objects, which are passed over.
    with opening("MATLAB"), warnings.catch_warnings(action="ignore"):
        listed = []
        with contextlib.suppress(TypeError):  # SciPy cannot list a file that holds an object
            listed = pymatreader.whosmat(path)
        shapes = {n: shape for n, shape, kind in listed if kind == "struct" or is_wanted(n)}
        check_size(max(shapes.values(), key=math.prod, default=()))
        stored = pymatreader.read_mat(path, list(shapes) or None)
    stored.pop("None", None)  # SciPy's name for an object
    return {name: None for name, _, _ in listed if name not in shapes} | dict(_matrices(stored))


def _matrices(struct: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    for name, value in struct.items():
        # A cell array, which comes as a list, serves only for names.
        is_names = isinstance(value, list) and all(isinstance(cell, str) for cell in value)
        if isinstance(value, dict) and not name.startswith("#"):
            yield from _matrices(value, f"{prefix}{name}.")
        elif (is_names or isinstance(value, np.ndarray)) and (array := np.asarray(value)).size > 1:
            # MATLAB stacks images along the last axis, and NumPy along the first.
            yield prefix + name, np.moveaxis(array, 2, 0) if array.ndim == 3 else array
