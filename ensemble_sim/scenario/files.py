"""Reading a scenario from TOML or the command line, and writing it back."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from ensemble_sim.core.errors import InputError
from ensemble_sim.model.settings import Settings
from ensemble_sim.scenario.bundled import find_bundled
from ensemble_sim.scenario.keys import key_by_key, look_up, split_key
from ensemble_sim.scenario.leaves import leaves, writable
from ensemble_sim.scenario.paths import anchored
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.scenario.sweep import swept_values

MAX_FILE_BYTES = 2**22
MAX_DEPTH = 32  # a swept table of schemes, the deepest real use, nests 6 deep
Source = Scenario | str | os.PathLike[str] | Mapping[str, Any]


def load(source: Source) -> Scenario:
    """Read and check a scenario.

    Parameters
    ----------
    source : str, path, dict or Scenario
        A TOML file, the name of a bundled scenario, or a dictionary shaped like the file. Paths
        in a file are relative to that file, and paths in a dictionary to the working folder.
        A file may hold 4 MB, nested 32 deep. docs/reference.md lists every key with its unit.

    Returns
    -------
    Scenario
        It cannot be changed; `Scenario.replace` makes a changed copy.

    Raises
    ------
    InputError
        If the file cannot be read, or a key is unknown or has a wrong value. The message names it.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> es.load("blocks").field.kind
    'blocks'
    >>> table = {"slots": 50, "field": "doppler", "network": {"nodes": 256}}
    >>> es.load(table | {"schemes": {"mine": "rademacher"}}).network.nodes
    256
    """
    if isinstance(source, Scenario):
        return source
    if isinstance(source, Mapping):
        return anchored(Scenario.from_table(source), Path.cwd())
    path = Path(source).expanduser()
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"there is no scenario file {path}")
        path = find_bundled(str(source))
    return anchored(Scenario.from_table(_read(path)), path.absolute().parent)


def _read(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over {MAX_FILE_BYTES >> 20} MB, so it is not a scenario")
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = _parsed(text, str(path))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        # Quoting the line with escapes shows what an editor hides, such as a no-break space.
        place = re.search(r"at line (\d+)", str(error))
        lines = text.split("\n")
        line = f" in {lines[int(place[1]) - 1][:80]!a}" if place else ""
        raise InputError(
            f"{path} is not valid TOML: {error}{line}. Text needs straight quotes, as in "
            'total = "5 mW", decimals need a point, and a Windows path needs single quotes'
        ) from None
    if not table:
        raise InputError(f"{path} holds no settings; `ensemble-sim init terrain` writes an example")
    return table


def _parsed(text: str, name: str) -> dict[str, Any]:
    """The table in TOML text, if it is shallow enough for the recursive code that reads it."""
    too_deep = InputError(f"{name} has lists or tables nested over {MAX_DEPTH} deep")
    try:
        table = tomllib.loads(text)
    except RecursionError:
        raise too_deep from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python's limit on the digits of a whole number
        raise InputError(f"{name} has a number with thousands of digits") from None
    level: list[Any] = [table]
    for _ in range(MAX_DEPTH + 1):
        members = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in members for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep
    return table


def parse_assignment(text: str) -> tuple[str, Any]:
    """The key and value in the command line's KEY=VALUE.

    VALUE is read as TOML, or else as plain text. An empty VALUE gives None, which unsets KEY.
    """
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key:
        raise InputError(f'--set takes KEY=VALUE, such as network.nodes=256, not "{text}"')
    if key.count(".") > MAX_DEPTH:
        raise InputError(f"--set has a key of over {MAX_DEPTH} parts")
    try:
        return key, _parsed(f"value = {value}", f"--set {key}")["value"] if value else None
    except tomllib.TOMLDecodeError:
        if split_key(key)[0] == "sweep":
            raise InputError(f'{key}: write a list, such as [1, 2] or ["a", "b"]') from None
        return key, value


def to_toml(scenario: Scenario) -> str:
    """The scenario with its defaults filled in. Python objects appear by name only."""
    root: dict[str, Any] = {}
    left_out = _unset_keys_of_swept_kinds(scenario)
    if scenario.channel.noise_figure_db is not None:
        left_out.add(("channel", "noise_power"))
    for path, value, _, _ in leaves(anchored(scenario, Path.cwd())):
        *parents, last = path
        if (parents or value not in ({}, ())) and left_out.isdisjoint(_prefixes(path)):
            table = root
            for part in parents:
                table = table.setdefault(part, {})
            table[last] = writable(value)
    return tomli_w.dumps(root)


def _unset_keys_of_swept_kinds(scenario: Scenario) -> set[tuple[str, ...]]:
    """Written out, one kind's defaults would pass to the other kinds of a sweep as if chosen."""
    swept = {
        changed
        for key, value in swept_values(scenario.sweep)
        for changed, _ in key_by_key(scenario, key, value)
    }
    unset = set()
    for *table, last in (split_key(key, scenario.schemes) for key in swept):
        settings = look_up(scenario, ".".join(table))[0]
        if last == "kind" and isinstance(settings, Settings):
            names = type(settings).model_fields.keys() - settings.model_fields_set - {"kind"}
            unset |= {(*table, name) for name in names}
    return unset


def _prefixes(path: tuple[str, ...]) -> list[tuple[str, ...]]:
    return [path[: length + 1] for length in range(len(path))]
