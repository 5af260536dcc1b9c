"""The SQLite file that a run resumes from. docs/results.md gives its format."""

import contextlib
import io
import json
import sqlite3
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


def _json(value: Any) -> str:
    """Python's JSON keeps NaN, infinity and every digit, which SQLite's numbers do not."""
    return json.dumps(value, separators=(",", ":"), default=lambda scalar: scalar.item())


class StoredTrial(NamedTuple):
    """A trial as it is stored. Workers encode their own, which spares the one writer."""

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
    """Rows by case key and trial. Each batch is one transaction, so a kill loses no stored row."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    @classmethod
    @contextlib.contextmanager
    def open(cls, folder: Path | None) -> Iterator["Store"]:
        """The folder's store, made if there is none. With no folder it is temporary."""
        path = folder / FILE_NAME if folder else ""
        try:
            with contextlib.closing(sqlite3.connect(path, timeout=60)) as connection:
                _prepare(connection, path)
                yield cls(connection)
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
        found = self._connection.execute("SELECT json FROM notes WHERE name = ?", (name,))
        return next((json.loads(text) for (text,) in found), None)

    def set_notes(self, **notes: Any) -> None:
        with self._connection:
            rows = [(name, _json(value)) for name, value in notes.items()]
            self._connection.executemany("REPLACE INTO notes VALUES (?, ?)", rows)

    def add(self, key: str, outcomes: list[StoredTrial]) -> None:
        rows = [(key, done.trial, done.error, done.row, done.rounds) for done in outcomes]
        examples = [(key, done.example) for done in outcomes if done.example]
        with self._connection:
            self._connection.executemany("INSERT INTO trials VALUES (?, ?, ?, ?, ?)", rows)
            self._connection.executemany("REPLACE INTO examples VALUES (?, ?)", examples)

    def forget_failures(self) -> None:
        """So that the next run tries them again."""
        with self._connection:
            self._connection.execute("DELETE FROM trials WHERE error != ''")

    def keys_with_results(self) -> set[str]:
        found = self._connection.execute("SELECT DISTINCT key FROM trials WHERE error = ''")
        return {key for (key,) in found}

    def stored_trials(self, key: str) -> Array:
        found = self._connection.execute("SELECT trial FROM trials WHERE key = ?", (key,))
        return np.fromiter((trial for (trial,) in found), np.int64)

    def trials(self, key: str, count: int) -> Iterator[tuple[int, str, dict[str, Any], Any]]:
        """(trial, error, row, rounds or None) of the stored ones among a case's first `count`."""
        query = "SELECT trial, error, row, rounds FROM trials WHERE key = ? AND trial < ?"
        for trial, error, row, rounds in self._connection.execute(
            f"{query} ORDER BY trial", (key, count)
        ):
            yield trial, error, json.loads(row), rounds and json.loads(rounds)

    def example(self, key: str) -> dict[str, Array] | None:
        found = self._connection.execute("SELECT npz FROM examples WHERE key = ?", (key,))
        return next((dict(np.load(io.BytesIO(npz), allow_pickle=False)) for (npz,) in found), None)


def _prepare(connection: sqlite3.Connection, path: Path | str) -> None:
    (application,) = connection.execute("PRAGMA application_id").fetchone()
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
        connection.executescript(_SCHEMA)
    elif application != _APPLICATION_ID:
        raise InputError(f"{path} is another program's database; choose another folder")
    elif version > FORMAT_VERSION:
        raise InputError(f"{path} is in format {version}, which needs a newer ensemble-sim")
