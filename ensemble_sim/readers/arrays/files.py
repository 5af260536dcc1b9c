"""Loading NumPy and MATLAB files. Sizes are checked before reading, and no pickle is loaded."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import opening
from ensemble_sim.readers.recording import check_size

# Whether each array of a file holds numbers, by its name, and a function that loads one.
NamedArrays = tuple[dict[str, bool], Callable[[str], Array]]


def load_npy(path: Path) -> Array:
    with opening(".npy"):
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    check_size(array.shape)
    return array


def open_npz(path: Path) -> NamedArrays:
    headers = {}
    with opening(".npz"), zipfile.ZipFile(path) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                read_header = np.lib.format.read_array_header_2_0
                if np.lib.format.read_magic(member) == (1, 0):
                    read_header = np.lib.format.read_array_header_1_0
                headers[name.removesuffix(".npy")] = read_header(member)
    if not headers:
        raise InputError("is a zip archive with no arrays; if it is a workbook, name it .xlsx")

    def load(name: str) -> Array:
        check_size(headers[name][0])
        with opening(".npz"), np.load(path, allow_pickle=False) as arrays:
            return arrays[name]

    return {name: t.kind in "biufcO" for name, (shape, _, t) in headers.items() if shape}, load


def open_mat(path: Path) -> NamedArrays:
    import scipy.io

    with opening("MATLAB"):
        headers = {name: (shape, kind) for name, shape, kind in scipy.io.whosmat(path)}

    def load(name: str) -> Array:
        check_size(headers[name][0])
        with opening("MATLAB"):  # MATLAB has no vectors, only matrices of one row or column
            array = scipy.io.loadmat(path, variable_names=[name], squeeze_me=True)[name]
        # MATLAB stacks images along the last axis, where NumPy stacks them along the first.
        return np.moveaxis(array, 2, 0) if np.ndim(array) == 3 else np.atleast_1d(array)

    arrays = {name: kind for name, (shape, kind) in headers.items() if shape != (1, 1)}
    if not arrays:
        raise InputError("holds no matrix; MATLAB's structs and tables are not read")
    return {name: kind not in ("char", "cell", "struct") for name, kind in arrays.items()}, load
