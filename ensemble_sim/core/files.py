"""Writing files so that none is left half done, and none of the user's is replaced."""

import contextlib
import hashlib
import itertools
import json
import os
import uuid
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from ensemble_sim.core.errors import InputError

_RECORD = ".ensemble-sim-files.json"


def file_version(path: Path) -> tuple[object, ...]:
    """A key for a cache of what was read from a file. It changes when the file does."""
    status = path.stat()
    return path.absolute(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A file to write, with the same suffix, that takes `path`'s place once it is complete."""
    with _draft_of(path) as draft:
        yield draft
        _move_into_place(draft, path)


class OwnFiles:
    """Writes into a folder, and replaces only files that it wrote and that nobody has changed.

    It knows those by their SHA-256 digests, which it records in a hidden file in the folder.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._written: set[str] = set()
        try:
            record = json.loads((folder / _RECORD).read_bytes())
            self._digests = {name: list(digests) for name, digests in record.items()}
        except (OSError, ValueError, TypeError, AttributeError):
            self._digests = {}  # with no sound record, every file here counts as the user's

    def write(self, name: str, write: Callable[[Path], object]) -> Path:
        """Have `write` fill the file `name`, and return where it went.

        If the user has a file of that name, the new one is numbered, as in summary-2.csv.
        """
        wanted = self._folder / name
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            with _draft_of(wanted) as draft:
                write(draft)
                new = _digest(draft)
                for path in numbered(wanted, wanted.suffix):
                    old = _digest(path)
                    if old in (None, new, *self._digests.get(path.name, ())):
                        break
                # Both digests are recorded first, so the file is known whenever a kill may come.
                self._digests[path.name] = [old, new] if old else [new]
                with replacing(self._folder / _RECORD) as record:
                    record.write_text(json.dumps(self._digests), encoding="utf-8")
                _move_into_place(draft, path)
        except OSError as error:
            raise InputError(
                f"cannot write {wanted}: {error.strerror or error}. Nothing stored is lost; "
                "mend that and run again"
            ) from None
        self._written.add(path.name)
        if path != wanted:
            warnings.warn(
                f"{wanted} was edited or is not ensemble-sim's, so it is left as it is; "
                f"the new one is {path.name}",
                stacklevel=2,
            )
        return path

    def outdated(self) -> list[Path]:
        """The files that an earlier save wrote and this one has not, if they are unchanged."""
        return [
            path
            for path in self._folder.iterdir()
            if path.name in self._digests.keys() - self._written
            and _digest(path) in self._digests[path.name]
        ]


def numbered(first: Path, suffix: str = "") -> Iterator[Path]:
    """`first`, and then the same with -2, -3 and so on before its `suffix`."""
    yield first
    for number in itertools.count(2):
        yield first.with_name(f"{first.name.removesuffix(suffix)}-{number}{suffix}")


def _digest(path: Path) -> str | None:
    """None if nothing is there. A link or a folder matches no file's digest."""
    if not os.path.lexists(path):
        return None
    if path.is_symlink() or not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{uuid.uuid4().hex}-{path.name}")
    try:
        yield draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _move_into_place(draft: Path, path: Path) -> None:
    with draft.open("r+b") as file:
        os.fsync(file.fileno())
    draft.replace(path)
