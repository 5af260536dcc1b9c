"""Listing a scenario's settings one by one, and the input files that they name."""

from collections.abc import Iterator
from typing import Any, NamedTuple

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
    for name, item in value if isinstance(value, Settings) else value.items():
        if isinstance(item, Settings) or (not prefix and name in NAMED_TABLES):
            yield from leaves(item, (*prefix, name))
        elif item is not None:
            is_file = name in getattr(value, "path_keys", ()) and is_path(item)
            yield Leaf((*prefix, name), item, is_file, _is_default(value, name, item))


def _is_default(settings: Settings, name: str, value: Any) -> bool:
    # Every class has its own kind as the default, but the kind was still the user's choice.
    default = type(settings).model_fields[name].default
    return name != "kind" and type(value) is type(default) and value == default


def is_path(value: Any) -> bool:
    """Whether a value names files of the user's: it is not numbers, nor a package's own file."""
    if isinstance(value, tuple):
        return all(isinstance(entry, str) for entry in value) and any(map(is_path, value))
    return isinstance(value, str) and not is_packaged(value)


def input_files(scenario: Settings) -> dict[str, str | tuple[str, ...]]:
    """The path, or the list of paths, under each key that names files."""
    return {".".join(leaf.path): leaf.value for leaf in leaves(scenario) if leaf.is_file}
