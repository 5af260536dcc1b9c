"""Listing a scenario's settings one by one, and writing them as plain values."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ensemble_sim.model.settings import Settings
from ensemble_sim.readers.packaged import is_packaged
from ensemble_sim.scenario.keys import NAMED_TABLES


class Leaf(NamedTuple):
    """One setting of a scenario."""

    path: tuple[str, ...]
    value: Any
    is_file: bool  # whether the value names an input file
    is_default: bool


def leaves(value: Any, prefix: tuple[str, ...] = ()) -> Iterator[Leaf]:
    """Every setting below `value` that has a value, defaults included."""
    fields, path_keys = (getattr(type(value), name, {}) for name in ("model_fields", "path_keys"))
    for name, item in value if fields else value.items():
        if item is None:
            continue
        if isinstance(item, Settings) or (not prefix and name in NAMED_TABLES):
            yield from leaves(item, (*prefix, name))
            continue
        # Every class has its own kind as the default, but the kind was still the user's choice.
        default = fields[name].default
        is_default = name != "kind" and type(item) is type(default) and item == default
        yield Leaf((*prefix, name), item, name in path_keys and is_path(item), is_default)


def is_path(value: Any) -> bool:
    """Whether a value names files of the user's: it is not numbers, nor a package's own file."""
    if isinstance(value, tuple):
        return all(isinstance(entry, str) for entry in value) and any(map(is_path, value))
    return isinstance(value, str) and not is_packaged(value)


def writable(value: Any) -> Any:
    """A value in TOML's types. Any other object becomes its name, such as "<my_decoder>"."""
    if isinstance(value, Mapping | Settings):
        return {key: writable(item) for key, item in dict(value).items() if item is not None}
    if isinstance(value, list | tuple):
        return [writable(item) for item in value]
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if value is None:  # in a list, where TOML has no way to leave it out
        return "<unset>"
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
