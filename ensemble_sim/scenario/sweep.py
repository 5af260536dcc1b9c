"""The [sweep] table: lists of values for keys, alone or joined by commas to move together."""

import copy
import itertools
import math
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.keys import RIVALS, joined_keys, split_key, swept_name

MAX_SWEEP_POINTS = 10**4

# The values under each entry's name. Joined keys have a row of values for each point.
Sweep = dict[str, tuple[Any, ...]]
Key = tuple[str, ...]  # the parts of a dotted key
_LISTS = np.ndarray | list | tuple | range


def checked_sweep(table: Any) -> Sweep:
    """The table with its keys in their usual spelling, or ValueError."""
    if not isinstance(table, Mapping):
        raise ValueError('must be a table of lists, such as "network.nodes" = [256, 1024]')
    entries = list(entries_of(table))
    swept = [_keys_set(key, values) for entry in entries for key, values in _columns(*entry)]
    if any(key[0] == "sweep" for keys in swept for key in keys):
        raise ValueError("a sweep cannot sweep itself")
    for ours, theirs in itertools.combinations(swept, 2):
        for key, other in itertools.product(ours, theirs):
            if _is_same(key, other):
                raise ValueError(f'"{".".join(max(key, other))}" is swept twice; keep one of them')
    sweep = dict(entries)
    if (points := math.prod(map(len, sweep.values()))) > MAX_SWEEP_POINTS:
        raise ValueError(f"has {points:,} points; the limit is {MAX_SWEEP_POINTS:,}")
    return sweep


def entries_of(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, tuple[Any, ...]]]:
    """TOML reads an unquoted `network.nodes` as a nested table; both spellings mean one key."""
    for written, values in table.items():
        if isinstance(values, Mapping):
            yield from entries_of(values, f"{prefix}{written}.")
            continue
        keys = [str(written)] if prefix == "schemes." else joined_keys(str(written))
        if not all(keys):
            raise ValueError(f'"{written}" lacks a key on one side of a comma')
        name = swept_name(", ".join(prefix + key for key in keys))
        if hasattr(values, "__array__"):  # a pandas column too
            values = np.atleast_1d(values)
        if not (isinstance(values, _LISTS) and len(values := values[: MAX_SWEEP_POINTS + 1])):
            example = "[1, 2]" if len(keys) == 1 else "[[256, 16], [4096, 64]]"
            raise ValueError(f'"{name}" needs a list of values, such as {example}')
        if len(values) > MAX_SWEEP_POINTS:
            raise ValueError(f'"{name}" has too many values; the limit is {MAX_SWEEP_POINTS:,}')
        values = _as_tuple(values)
        if len(keys) > 1:
            for row in values:
                if not isinstance(row, _LISTS) or len(row[: len(keys) + 1]) != len(keys):
                    raise ValueError(
                        f'"{name}" joins {len(keys)} keys, so each point needs a list of '
                        f"{len(keys)} values, not {reprlib.repr(row)}"
                    )
            values = tuple(map(_as_tuple, values))
        yield name, _copied(values, {})


def _copied(value: Any, copies: dict[int, Any]) -> Any:
    """With its own tables and arrays, so that the caller's later edits do not reach a scenario.

    Functions and other objects stay the caller's, and an array that is given twice stays one.
    """
    if isinstance(value, Mapping):
        return {name: _copied(item, copies) for name, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_copied(item, copies) for item in value)
    return copy.deepcopy(value, copies) if hasattr(value, "__array__") else value


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


def _columns(name: str, values: tuple[Any, ...]) -> list[tuple[str, tuple[Any, ...]]]:
    """Each key of an entry, with the values that it takes."""
    keys = joined_keys(name)
    return list(zip(keys, zip(*values, strict=True) if len(keys) > 1 else [values], strict=True))


def _keys_set(key: str, values: Iterable[Any]) -> set[Key]:
    """The keys that these values of `key` set. A table sets those that it names."""
    found = set()
    for value in values:
        if not isinstance(value, Mapping):
            found.add(tuple(split_key(key)))
            continue
        for name, item in value.items():
            found |= _keys_set(f"{key}.{name}", [item])
    return found


def _is_same(key: Key, other: Key) -> bool:
    """A single value in the place of a table is short for its kind or its path."""
    short, long = sorted((key, other))
    return long in (short, (*short, "kind"), (*short, "path"))


def outdone_by(sweep: Sweep, changes: Mapping[str, Any]) -> Iterator[str]:
    """The names of the entries that would undo `changes` at each point, and so must go.

    Raise InputError if such an entry also sweeps a key that is not changed.
    """
    given = {tuple(split_key(key)): value for key, value in changes.items()}
    fixed = {key for name, value in changes.items() for key in _keys_set(name, [value])}
    fixed |= {
        (*key[:-1], RIVALS[key]) for key in fixed if key in RIVALS and given.get(key, 1) is not None
    }
    for name, values in sweep.items():
        if ("sweep",) in given or ("sweep", name) in given:
            continue
        replaced, kept, covered = set(), set(), set()
        for column, taken in _columns(name, values):
            path = tuple(split_key(column))
            is_unset = any(given.get(path[: end + 1], 1) is None for end in range(len(path)))
            for key in _keys_set(column, taken):
                if is_unset or path in given or any(_is_same(key, other) for other in fixed):
                    replaced.add(key)
                else:
                    kept.add(key)
                    covered |= {other for other in fixed if other[: len(key)] == key}
        if kept and (clashes := replaced | covered):
            raise InputError(
                f'{".".join(min(clashes))}: the sweep of "{name}" sets this together with other '
                f'keys; change that entry, or unset "sweep.{name}"'
            )
        if replaced:
            yield name


def settings_along(name: str, values: tuple[Any, ...]) -> list[dict[str, Any]]:
    """One entry of a sweep, as the keys that each of its points sets."""
    keys = joined_keys(name)
    return [dict(zip(keys, row if len(keys) > 1 else [row], strict=True)) for row in values]


def points_of(sweep: Sweep) -> list[dict[str, Any]]:
    """Every combination of the entries' points, with the last entry changing fastest."""
    combinations = itertools.product(*itertools.starmap(settings_along, sweep.items()))
    return [{k: v for part in parts for k, v in part.items()} for parts in combinations]


def swept_values(sweep: Sweep) -> Iterator[tuple[str, Any]]:
    """Each key with each value that it takes."""
    for entry in sweep.items():
        yield from ((key, value) for key, values in _columns(*entry) for value in values)
