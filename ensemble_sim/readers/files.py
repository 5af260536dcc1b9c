"""Finding the files that a path names, and naming them in messages."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.formats import MAX_TABLE_BYTES, check_table_size, file_format
from ensemble_sim.readers.headings import natural_order
from ensemble_sim.readers.packaged import resolve

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# What a folder may hold beside the data: hidden files and folders, lock files, the bookkeeping of
# Spark and macOS, notes, scripts, pictures, and the side files of rasters.
_NOT_DATA = re.compile(
    r"(^|/)([.~]|_[^./]*(/|$)|(readme|licen[cs]e)[^/]*$)|"
    r"\.(md|pdf|toml|py|png|jpe?g|ini|db|prj|tfw|ovr|xml|geojson)$",
    re.I,
)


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
    except MemoryError:
        raise SourceError(f"{name} does not fit in memory; cut it to a shorter period") from None
    except OSError as error:
        raise SourceError(f"{name} cannot be read: {error.strerror or error}") from None


def recording_files(path: Paths) -> list[Path]:
    """The files of one recording, in the order in which they are read.

    `path` is a file, a folder, a pattern such as "logs/*.csv", or a list of these. A list keeps
    its order, and the files of a folder or a pattern are sorted by name, with 2 before 10. The .prj
    files of ESRI grids come last, so that a run copies them too.
    """
    if not isinstance(path, str | os.PathLike):
        if not path:
            raise SourceError("path is an empty list; name at least one file")
        return list(dict.fromkeys(file for entry in path for file in recording_files(entry)))
    place = resolve(os.fspath(path)).expanduser()
    if place.is_dir():
        inside = (file.relative_to(place) for file in place.rglob("*"))
        found = [place / file for file in inside if not _NOT_DATA.search(file.as_posix())]
    elif not place.exists() and re.search(r"[*?\[]", str(place)):
        # A folder that exists is meant as it is spelled, even if its name has brackets.
        root = next(folder for folder in place.parents if folder.is_dir())
        names = glob.glob(str(place.relative_to(root)), root_dir=root, recursive=True)
        found = [root / name for name in names]
    else:
        found = [place]
    if not (files := [existing(file) for file in found if file == place or file.is_file()]):
        raise SourceError(f"{place} {'holds' if place.is_dir() else 'matches'} no data files")
    sides = {file.with_suffix(".prj"): file for file in files if file.suffix != ".prj"}
    files.sort(key=lambda file: natural_order(str(file)))
    return files + [s for s in sides if s.is_file() and file_format(sides[s]) == "ESRI grid"]


def short_names(files: list[Path]) -> list[str]:
    """Each file's path below the folder that holds them all."""
    paths = [os.path.abspath(file) for file in files]
    shared = os.path.commonpath(list(map(os.path.dirname, paths)))
    return [Path(path).relative_to(shared).as_posix() for path in paths]


def existing(path: Path) -> Path:
    """The path of a file that is there, and is not too large to be worth a run's copying it."""
    path = path.expanduser()
    with about(str(path)):
        if not path.is_file():
            raise InputError("is a folder" if path.is_dir() else "is not a file that exists")
        # Other formats may be larger, since only a part of them may be read.
        if path.stat().st_size > MAX_TABLE_BYTES and file_format(path) == "text":
            check_table_size(path.stat().st_size)
    return path
