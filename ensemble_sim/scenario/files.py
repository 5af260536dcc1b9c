"""Scenarios from TOML and back."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.settings import Settings
from ensemble_sim.scenario.bundled import find_bundled
from ensemble_sim.scenario.keys import input_files, is_path, leaves, split_key
from ensemble_sim.scenario.scenario import Scenario

MAX_FILE_BYTES = 2**22
Source = Scenario | str | os.PathLike[str] | Mapping[str, Any]


def load(source: Source) -> Scenario:
    """A scenario from a TOML file, a bundled name, or a dictionary shaped like the file."""
    if isinstance(source, Scenario):
        return source
    if isinstance(source, Mapping):
        return _anchored(Scenario.from_table(source), Path.cwd())
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"there is no scenario file {path}")
        path = find_bundled(str(source))
    return _anchored(Scenario.from_table(_read(path)), path.absolute().parent)


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, so it is not a scenario")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Text needs quotes, as in total = "5 mW", '
            "decimals need a point, and a Windows path needs single quotes"
        ) from None


def _anchored(scenario: Scenario, folder: Path) -> Scenario:
    """Make the paths of input files absolute, swept ones included."""

    def absolute(path: Any) -> Any:
        return str(folder / Path(path).expanduser()) if is_path(path) else path

    files = input_files(scenario)
    changes: dict[str, Any] = {key: absolute(path) for key, path in files.items()}
    for key in files.keys() & scenario.sweep.keys():
        changes[f"sweep.{key}"] = [absolute(path) for path in scenario.sweep[key]]
    return scenario.replace(changes) if changes else scenario


def parse_assignment(text: str) -> tuple[str, Any]:
    """KEY=VALUE from the command line. VALUE is TOML, or else plain text; nothing unsets KEY."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f'--set takes KEY=VALUE, such as network.nodes=256, not "{text}"')
    try:
        return key, tomllib.loads(f"value = {value}")["value"] if value else None
    except tomllib.TOMLDecodeError:
        if split_key(key)[0] == "sweep":
            raise InputError(f'{key}: write a list, such as [1, 2] or ["a", "b"]') from None
        return key, value


def to_toml(scenario: Settings) -> str:
    """The scenario with every default filled in. Python objects appear by name only."""
    root: dict[str, Any] = {}
    for (*parents, last), value, is_file, _ in leaves(scenario):
        if parents or value not in ({}, ()):
            table = root
            for part in parents:
                table = table.setdefault(part, {})
            table[last] = os.path.abspath(value) if is_file else writable(value)
    return tomli_w.dumps(root)


def writable(value: Any) -> Any:
    """A value in TOML's types."""
    if isinstance(value, Mapping | Settings):
        return {key: writable(item) for key, item in dict(value).items() if item is not None}
    if isinstance(value, list | tuple):
        return [writable(item) for item in value]
    if isinstance(value, str | int | float):
        return value
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
