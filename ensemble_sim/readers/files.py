"""Finding the files that a path names, and naming them in messages."""

import contextlib
import glob
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ensemble_sim.core.errors import InputError
from ensemble_sim.readers.headings import natural_order
from ensemble_sim.readers.packaged import resolve

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# What a folder may hold beside the data: hidden files, an editor's lock files, notes, scripts,
# pictures, and the side files of rasters.
_NOT_DATA = re.compile(
    r"^([.~]|readme|licen[cs]e)|\.(md|pdf|toml|py|png|jpe?g|ini|db|prj|tfw|ovr|xml)$", re.I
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
    except OSError as error:
        raise SourceError(f"{name} cannot be read: {error.strerror or error}") from None


def recording_files(path: Paths) -> list[Path]:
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
        found = [file for file in place.iterdir() if not _NOT_DATA.search(file.name)]
    elif not place.exists() and re.search(r"[*?\[]", str(place)):
        # A folder that exists is meant as it is spelled, even if its name has brackets.
        root = next(folder for folder in place.parents if folder.is_dir())
        names = glob.glob(str(place.relative_to(root)), root_dir=root, recursive=True)
        found = [root / name for name in names]
    else:
        return [existing(place)]
    if not (files := [file for file in found if file.is_file()]):
        raise SourceError(f"{place} {'holds' if place.is_dir() else 'matches'} no data files")
    return sorted(files, key=lambda file: natural_order(str(file)))


def existing(path: Path) -> Path:
    path = path.expanduser()
    if not path.is_file():
        problem = "is a folder; name a file in it" if path.is_dir() else "is not a file that exists"
        raise SourceError(f"{path} {problem}")
    return path
