"""A run's own copies of its input files.

Each file is copied once, and the copy is what is digested and what every trial reads. So a file
that is rewritten during a run cannot put two data sets into one mean.
"""

import contextlib
import hashlib
import os
import shutil
import signal
import tempfile
import threading
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from cachetools import LRUCache, cached

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import file_version
from ensemble_sim.readers.files import recording_files, short_names
from ensemble_sim.study.fingerprint import DIGITS, digest

Paths = str | tuple[str, ...]  # what a setting holds: a file, a folder, a pattern, or a list


@dataclass
class InputFiles:
    """The files that a run reads. With no `folder` for copies, they are read where they are."""

    folder: Path | None = None
    _listings: dict[Paths, list[Path]] = field(default_factory=dict)
    # For each original file, the place of its copy within `folder`, and the copy's digest.
    _copies: dict[Path, tuple[str, str]] = field(default_factory=dict)

    def fix(self, key: str, paths: Paths) -> tuple[Paths, str]:
        """What the setting `key` should read in place of `paths`, and the digest of that."""
        if paths not in self._listings:
            try:
                self._listings[paths] = recording_files(paths)
            except (InputError, OSError) as error:
                raise InputError(f"{key}: {error}") from None
        originals = self._listings[paths]
        places, digests = zip(*(self._fixed(key, file) for file in originals), strict=True)
        if len(originals) == 1:
            found, content = places[0], digests[0]
        else:
            # Among several files a path may say which station a file is from.
            found, content = places, digest([short_names(originals), digests])
        self._listings.setdefault(found, originals)  # a search varies a case that reads copies
        return (found if self.folder else paths), content

    def _fixed(self, key: str, file: Path) -> tuple[str, str]:
        try:
            if self.folder is None:
                return str(file), _file_digest(file)
            if file not in self._copies:
                # A copy keeps its folders, since their names may be stations' names.
                drive, *folders = Path(os.path.abspath(file)).parts
                place = Path(drive.strip("/\\:"), *folders).as_posix()
                self.folder.mkdir(mode=0o700, exist_ok=True)
                (self.folder / place).parent.mkdir(parents=True, exist_ok=True)
                self._copies[file] = place, _file_digest(shutil.copyfile(file, self.folder / place))
        except OSError as error:
            if error.filename == str(file) and not error.filename2:
                raise InputError(f"{key}: cannot read {file}: {error.strerror}") from None
            raise InputError(
                f"{key}: cannot keep this run's copy of {file} in {self.folder}: {error.strerror}; "
                "set the environment variable TMPDIR to a folder with room for it"
            ) from None
        place, content = self._copies[file]
        return str(self.folder / place), content

    def with_original_names(self, message: str) -> str:
        """A message that names the user's files, where it named their copies."""
        if self.folder and str(self.folder) in message:
            for original, (place, _) in self._copies.items():
                message = message.replace(str(self.folder / place), str(original))
        return message

    def contents(self) -> dict[str, bytes]:
        """The copies, for a worker that shares no disk with this process."""
        places = (place for place, _ in self._copies.values())
        return {place: Path(self.folder or "", place).read_bytes() for place in places}

    def unpacked(self, contents: Mapping[str, bytes], folder: Path) -> "InputFiles":
        """The same files on such a worker, written to its own `folder`."""
        for place, content in contents.items():
            (folder / place).parent.mkdir(parents=True, exist_ok=True)
            (folder / place).write_bytes(content)
        return replace(self, folder=folder)


@contextlib.contextmanager
def copied_inputs() -> Iterator[InputFiles]:
    """The input files of one run. The copies are deleted when it ends, or is terminated."""
    # It is made with the first copy, so that a killed run with no input files leaves nothing.
    folder = Path(tempfile.gettempdir(), f"ensemble-sim-{uuid.uuid4().hex}")
    files, owner = InputFiles(folder), os.getpid()

    def terminate(number: int, _: object) -> None:
        if os.getpid() == owner:  # and not a worker that was forked from it
            shutil.rmtree(folder, ignore_errors=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # These signals end a process without running its `finally` blocks. Only the main thread can
    # catch them, and a handler of the caller's own is left in place.
    endings = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
    in_main = threading.current_thread() is threading.main_thread()
    caught = [n for n in endings if in_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, terminate)
    try:
        yield files
    except InputError as error:
        error.args = (files.with_original_names(str(error)),)
        raise
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        for number in caught:
            signal.signal(number, signal.SIG_DFL)


@cached(LRUCache(256), key=file_version, lock=threading.Lock())
def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGITS]
