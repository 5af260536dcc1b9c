"""Finding a file, telling its format, and loading NumPy's formats with no pickle."""

import contextlib
import glob
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.catalog import suggest
from ensemble_sim.readers.headings import natural_order
from ensemble_sim.readers.keys import ReadKeys
from ensemble_sim.readers.packaged import resolve
from ensemble_sim.readers.recording import check_size

Format = Literal["netcdf", "npy", "npz", "text"]
_SIGNATURES: dict[bytes, Format] = {
    b"CDF\x01": "netcdf",
    b"CDF\x02": "netcdf",
    b"CDF\x05": "netcdf",
    b"\x89HDF": "netcdf",
    b"\x93NUM": "npy",
    b"PK\x03\x04": "npz",
}
_BINARY_SUFFIXES = {".nc": "NetCDF", ".nc4": "NetCDF", ".npy": "NumPy", ".npz": "NumPy"}
# What a folder may hold beside the data: hidden files, an editor's lock files, and notes.
_NOT_DATA = re.compile(r"[.~]|readme|licen[cs]e|thumbs\.db|desktop\.ini", re.IGNORECASE)
_DAMAGE = (ValueError, EOFError, zipfile.BadZipFile, zlib.error, RuntimeError, SyntaxError)


class SourceError(InputError):
    """An input error whose message already names its file."""


@contextlib.contextmanager
def about(name: str) -> Iterator[None]:
    """Readers word errors without a subject, as in "has no headings"; this supplies it."""
    try:
        yield
    except SourceError:
        raise
    except InputError as error:
        raise SourceError(f"{name} {error}") from None
    except OSError as error:
        raise SourceError(f"{name} cannot be read: {error.strerror or error}") from None


def recording_files(path: str | os.PathLike | Sequence[str | os.PathLike]) -> list[Path]:
    """The files of one recording, in the order in which they are read.

    `path` is a file, a folder, a pattern such as "logs/*.csv", or a list of these. A list keeps
    its order, and the files of a folder or a pattern are sorted by name, with 2 before 10.
    """
    if not isinstance(path, str | os.PathLike):
        if not path:
            raise SourceError("path is an empty list; name at least one file")
        return list(dict.fromkeys(file for entry in path for file in recording_files(entry)))
    place = resolve(os.fspath(path)).expanduser()
    if place.is_dir():
        found = [file for file in place.iterdir() if not _NOT_DATA.match(file.name)]
    elif not place.exists() and re.search(r"[*?\[]", str(place)):
        found = [Path(name) for name in glob.glob(str(place), recursive=True)]
    else:
        return [existing(place)]
    if not (files := [file for file in found if file.is_file()]):
        raise SourceError(f"{place} {'holds' if place.is_dir() else 'matches'} no files")
    return sorted(files, key=lambda file: natural_order(str(file)))


def existing(path: Path) -> Path:
    path = path.expanduser()
    if not path.is_file():
        problem = "is a folder; name a file in it" if path.is_dir() else "is not a file that exists"
        raise SourceError(f"{path} {problem}")
    return path


def signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def file_format(path: Path) -> Format:
    start = signature(path)
    if not start:
        raise InputError("is empty")
    if start not in _SIGNATURES and (expected := _BINARY_SUFFIXES.get(path.suffix.lower())):
        raise InputError(f"is not a {expected} file, despite its name; was it downloaded whole?")
    return _SIGNATURES.get(start, "text")


@contextlib.contextmanager
def _damage_explained() -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except _DAMAGE as error:
        if "object" in str(error).lower():
            raise InputError(
                "holds Python objects, which are never loaded; save plain arrays of numbers"
            ) from None
        raise InputError("is cut short or damaged; copy or save it again") from None


def load_npy(path: Path) -> Array:
    """Mapped, not read, so that its size is known first."""
    with _damage_explained():
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    check_size(array.shape)
    return array


def npz_shapes(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """The shape and type of each array, from its header alone."""
    found = {}
    with _damage_explained(), zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    is_first_version = np.lib.format.read_magic(member) == (1, 0)
                    read_header = np.lib.format.read_array_header_2_0
                    if is_first_version:
                        read_header = np.lib.format.read_array_header_1_0
                    shape, _, dtype = read_header(member)
                found[name.removesuffix(".npy")] = shape, dtype
    if not found:
        raise InputError("is a spreadsheet or a zip archive; save the table as CSV, or unpack it")
    return found


def load_npz(path: Path, names: list[str]) -> dict[str, Array]:
    shapes = npz_shapes(path)
    for name in names:
        check_size(shapes[name][0])
    with _damage_explained(), np.load(path, allow_pickle=False) as archive:
        return {name: archive[name] for name in names}


def choose_variable(keys: ReadKeys, candidates: list[str], names: list[str]) -> str:
    """The one that the user named, or the only candidate."""
    if keys.variable is not None:
        wanted = str(keys.variable).strip()
        alike = [name for name in names if name.casefold() == wanted.casefold()]
        if wanted not in names and len(alike) != 1:
            raise InputError(f'has no variable "{wanted}"; {suggest(wanted, candidates or names)}')
        return wanted if wanted in names else alike[0]
    if not candidates:
        raise InputError(f"holds no variable that looks like a field among {names[:20]}")
    if len(candidates) > 1:
        raise InputError(
            f"has several variables, {', '.join(candidates[:20])}; choose with "
            f'variable = "{candidates[0]}"'
        )
    return candidates[0]
