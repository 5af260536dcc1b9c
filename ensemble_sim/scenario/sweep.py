"""The [sweep] table: lists of values for keys, alone or joined by commas to move together."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ensemble_sim.scenario.keys import joined_keys, swept_name

MAX_SWEEP_POINTS = 10**4

# The values under each entry's name. Joined keys have a row of values for each point.
Sweep = dict[str, tuple[Any, ...]]
_LISTS = np.ndarray | list | tuple | range


def checked_sweep(table: Any) -> Sweep:
    """The table with its keys in their usual spelling, or ValueError."""
    if not isinstance(table, Mapping):
        raise ValueError('must be a table of lists, such as "network.nodes" = [256, 1024]')
    sweep = dict(_entries(table, ""))
    counts = Counter(key for name in sweep for key in joined_keys(name))
    for key, count in counts.items():
        if count > 1:
            raise ValueError(f'"{key}" is swept twice; keep one of them')
        if key.split(".")[0] == "sweep":
            raise ValueError("a sweep cannot sweep itself")
    if (points := math.prod(map(len, sweep.values()))) > MAX_SWEEP_POINTS:
        raise ValueError(f"has {points:,} points; the limit is {MAX_SWEEP_POINTS:,}")
    return sweep


def _entries(table: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """TOML reads an unquoted `network.nodes` as a nested table; both spellings mean one key."""
    for written, values in table.items():
        if isinstance(values, Mapping):
            yield from _entries(values, f"{prefix}{written}.")
            continue
        keys = [str(written)] if prefix == "schemes." else joined_keys(str(written))
        if not all(keys):
            raise ValueError(f'"{written}" lacks a key on one side of a comma')
        name = swept_name(", ".join(prefix + key for key in keys))
        if not (isinstance(values, _LISTS) and len(values)):
            example = "[1, 2]" if len(keys) == 1 else "[[256, 16], [4096, 64]]"
            raise ValueError(f'"{name}" needs a list of values, such as {example}')
        values = _as_tuple(values)
        if len(keys) > 1:
            for row in values:
                if not isinstance(row, _LISTS) or len(row) != len(keys):
                    raise ValueError(
                        f'"{name}" joins {len(keys)} keys, so each point needs a list of '
                        f"{len(keys)} values, not {row!r}"
                    )
            values = tuple(map(_as_tuple, values))
        yield name, values


def _as_tuple(values: Any) -> tuple[Any, ...]:
    return tuple(values.tolist() if isinstance(values, np.ndarray) else values)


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
    for name, values in sweep.items():
        for settings in settings_along(name, values):
            yield from settings.items()
