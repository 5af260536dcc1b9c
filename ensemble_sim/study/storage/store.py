"""The SQLite file that a run resumes from. docs/contributing.md gives its format."""

import contextlib
import io
import json
import math
import sqlite3
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError

FILE_NAME = "results.sqlite"
FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"EnSi")
_SCHEMA = f"""
BEGIN;
CREATE TABLE notes (name TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE trials (
    key TEXT, trial INTEGER, error TEXT NOT NULL, row TEXT NOT NULL, rounds TEXT,
    PRIMARY KEY (key, trial)
);
CREATE TABLE examples (key TEXT PRIMARY KEY, npz BLOB NOT NULL);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Text is fetched as bytes, since damage may have left it no longer UTF-8.
_TRIAL = "trial, CAST(error AS BLOB), CAST(row AS BLOB), CAST(rounds AS BLOB)"


def _json(value: Any) -> str:
    """Python's JSON keeps NaN, infinity and every digit, which SQLite's numbers do not."""
    return json.dumps(value, separators=(",", ":"), default=lambda scalar: scalar.item())


class StoredTrial(NamedTuple):
    """A trial as it is stored. Workers encode it, to spare the one process that writes."""

    trial: int
    error: str
    row: str = "{}"
    rounds: str | None = None
    example: bytes | None = None

    @classmethod
    def finished(
        cls, trial: int, row: Any, rounds: Any, example: dict[str, Any] | None
    ) -> "StoredTrial":
        if example:
            np.savez(packed := io.BytesIO(), **example)
        return cls(
            trial, "", _json(row), rounds and _json(rounds), packed.getvalue() if example else None
        )


class Store:
    """Rows by case key and trial. Each write is a transaction, so a kill loses no stored row."""

    def __init__(self, connection: sqlite3.Connection, path: Path | str) -> None:
        self._connection = connection
        self._path = path

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path | None) -> Iterator["Store"]:
        """The folder's store, made if there is none. With no folder it is temporary."""
        path = folder / FILE_NAME if folder else ""
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
                _prepare(connection, path)
                yield cls(connection, path)
        except sqlite3.DatabaseError as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
                mend = "is the disk full? Stored trials are kept; free some space and run again"
            elif name.startswith(("SQLITE_NOTADB", "SQLITE_CORRUPT")):
                mend = "it is damaged or not a results store; choose another folder"
            else:
                mend = "check that the folder can be written"
            raise InputError(
                f"cannot use {path or 'the temporary store'} ({error}): {mend}"
            ) from None

    def note(self, name: str) -> Any:
        """A note's value, or None if there is no such note."""
        query = "SELECT CAST(json AS BLOB) FROM notes WHERE name = ?"
        try:
            found = self._connection.execute(query, (name,))
            return next((json.loads(text) for (text,) in found), None)
        except ValueError:
            raise InputError(
                f'the note "{name}" in {self._path} is damaged; run the study in another folder'
            ) from None

    def set_notes(self, **notes: Any) -> None:
        with self._connection:
            rows = [(name, _json(value)) for name, value in notes.items()]
            self._connection.executemany("REPLACE INTO notes VALUES (?, ?)", rows)

    def add(self, trials: list[tuple[str, StoredTrial]]) -> None:
        """Store trials, each under its case's key: all of them, or on an error none."""
        rows = [(key, done.trial, done.error, done.row, done.rounds) for key, done in trials]
        examples = [(key, done.example) for key, done in trials if done.example]
        with self._connection:
            self._connection.executemany("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", rows)
            self._connection.executemany("REPLACE INTO examples VALUES (?, ?)", examples)

    def forget_failures(self) -> None:
        """Delete the trials that failed or are damaged, so that the run computes them again."""
        rows = self._connection.execute(f"SELECT key, {_TRIAL} FROM trials")
        lost = [
            (key, trial)
            for key, trial, error, row, rounds in rows
            if error or _decoded(row, rounds) is None
        ]
        examples = self._connection.execute("SELECT key, npz FROM examples")
        spoiled = [(key, 0) for key, npz in examples if _arrays(npz) is None]  # from trial 0
        with self._connection:
            forget = "DELETE FROM trials WHERE key = ? AND trial = ?"
            self._connection.executemany(forget, lost + spoiled)
            forget = "DELETE FROM examples WHERE key = ?"
            self._connection.executemany(forget, [(key,) for key, _ in spoiled])

    def trial_counts(self) -> dict[str, int]:
        """How many trials are stored under each key, failed ones included."""
        return dict(self._connection.execute("SELECT key, COUNT(*) FROM trials GROUP BY key"))

    def keys_with_results(self) -> set[str]:
        found = self._connection.execute("SELECT DISTINCT key FROM trials WHERE error = ''")
        return {key for (key,) in found}

    def stored_trials(self, key: str) -> Array:
        found = self._connection.execute("SELECT trial FROM trials WHERE key = ?", (key,))
        return np.fromiter((trial for (trial,) in found), np.int64)

    def trials(
        self, key: str, count: float = math.inf, skip_damaged: bool = False
    ) -> Iterator[tuple[int, str, dict[str, Any], Any]]:
        """(trial, error, row, rounds or None) of the stored ones among a case's first `count`."""
        query = f"SELECT {_TRIAL} FROM trials WHERE key = ? AND trial < ? ORDER BY trial"
        for trial, error, row, rounds in self._connection.execute(query, (key, count)):
            if error:
                yield trial, error.decode(errors="replace"), {}, None
            elif decoded := _decoded(row, rounds):
                yield trial, "", *decoded
            elif not skip_damaged:
                raise self._damaged(f"the row of trial {trial}", key)

    def example(self, key: str) -> dict[str, Array] | None:
        """The arrays of a case's first round, if they were kept."""
        found = self._connection.execute("SELECT npz FROM examples WHERE key = ?", (key,))
        for (npz,) in found:
            if (arrays := _arrays(npz)) is None:
                raise self._damaged("the round kept for figures", key)
            return arrays
        return None

    def _damaged(self, what: str, key: str) -> InputError:
        return InputError(
            f"{self._path}: {what}, under the key {key}, is damaged; run the study again in this "
            "folder, which computes only that trial afresh"
        )


def _decoded(row: bytes, rounds: bytes | None) -> tuple[dict[str, Any], Any] | None:
    """A finished trial's row and rounds, or None if they are not what a trial stores."""
    try:
        values, columns = json.loads(row), None if rounds is None else json.loads(rounds)
        is_sound = isinstance(values["mse"], int | float | None) and (
            columns is None or {len(column) for column in columns.values()} == {len(columns["mse"])}
        )
    except (ValueError, TypeError, KeyError, AttributeError):
        return None
    return (values, columns) if is_sound else None


def _arrays(npz: bytes) -> dict[str, Array] | None:
    """The arrays in the bytes of an .npz file, or None if those are damaged."""
    try:
        return dict(np.load(io.BytesIO(npz), allow_pickle=False))
    except (ValueError, TypeError, EOFError, OSError, zipfile.BadZipFile):
        return None


def _prepare(connection: sqlite3.Connection, path: Path | str) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        connection.executescript(_SCHEMA)
    elif application != _APPLICATION_ID:
        raise InputError(f"{path} is another program's database; choose another folder")
    elif version > FORMAT_VERSION:
        raise InputError(f"{path} is in format {version}, which needs a newer ensemble-sim")
