"""The output folder: which run may use it, and the tables that are written to it."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path

import filelock
import pandas as pd

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.files import OwnFiles
from ensemble_sim.study.storage.manifest import Manifest, stored_versions, what_differs
from ensemble_sim.study.storage.store import FILE_NAME, Store

_OUR_NAMES = (
    *("trials", "rounds", "summary", "comparisons", "required", "exponents", "search", "scenario"),
    *("fields", "error", "heatmap", "success", "energy", "time", "topology", "timeline", "metrics"),
    "designs",
)
_TABLE_SUFFIXES, _FIGURE_SUFFIXES = (".csv", ".toml"), (".png", ".pdf")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class FolderTakenError(InputError):
    """The folder holds something that this run must not replace."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}. Nothing was changed; choose another folder")
        self.reason = reason


@contextlib.contextmanager
def claim(folder: Path | None, manifest: Manifest) -> Iterator[Store]:
    """The folder's store, locked against other runs, if this study extends the one in it."""
    with contextlib.ExitStack() as stack:
        if folder:
            _refuse_foreign_files(folder)
            stack.enter_context(_locked(folder))
        store = stack.enter_context(Store.open(folder))
        if difference := what_differs(store, manifest):
            raise FolderTakenError(f"{folder} holds the results of another scenario: {difference}")
        yield store


def begin(store: Store, manifest: Manifest) -> None:
    """Make this study the store's. Until now, the run has changed nothing in the folder."""
    versions = stored_versions(store) if store.keys_with_results() else []
    store.set_notes(study=manifest, search=None, versions=versions)
    store.forget_failures()


def _refuse_foreign_files(folder: Path) -> None:
    """A new study does not start among files that would be taken for its results."""
    if folder.is_dir() and not (folder / FILE_NAME).exists():
        for path in folder.iterdir():
            if path.stem in _OUR_NAMES and path.suffix in _TABLE_SUFFIXES + _FIGURE_SUFFIXES:
                raise FolderTakenError(f"{path} is not from a stored run, and would be replaced")


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise InputError(f"another run is using {folder}; wait, or choose another folder") from None
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}") from None
    try:
        yield
    finally:
        lock.release()


def refuse_lost_trials(folder: Path, trials: pd.DataFrame) -> None:
    """A save may replace the trials.csv of an earlier one only if it holds all of those trials."""
    path = folder / "trials.csv"
    if not path.exists() or path not in OwnFiles(folder).outdated():
        return
    # Read as text, since pandas' own parser may round a number's last digit.
    saved = pd.read_csv(path, dtype=object).rename(columns=lambda name: name.lstrip("'"))
    saved = saved[saved.pop("error").isna()].dropna(axis=1, how="all")
    # A longer sweep numbers its points anew, and text is not read back exactly as it was written.
    names = [name for name in trials.select_dtypes("number") if name in saved and name != "point"]
    kept = saved[names].astype(float).merge(trials[names].astype(float).drop_duplicates())
    if lost := len(saved) - (len(kept) if set(saved) <= set(trials) else 0):
        raise FolderTakenError(f"{path} has {lost:,} trials of another study, which would be lost")


def write_table(files: OwnFiles, name: str, table: pd.DataFrame) -> None:
    """As CSV. Text that a spreadsheet would run as a formula gains a leading apostrophe."""
    safe = table.copy(deep=False)
    for column in table.select_dtypes(exclude=["number", "bool"]):
        safe[column] = table[column].map(_as_text)
    headings = list(map(_as_text, table))
    files.write(name, lambda to: safe.to_csv(to, index=False, header=headings))


def remove_outdated(files: OwnFiles, with_figures: bool) -> None:
    """Delete the tables and figures of an earlier save that these results no longer have."""
    suffixes = _TABLE_SUFFIXES + (_FIGURE_SUFFIXES if with_figures else ())
    for path in files.outdated():
        if path.suffix in suffixes and re.sub(r"-\d+$", "", path.stem) in _OUR_NAMES:
            path.unlink()


def _as_text(cell: object) -> object:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
