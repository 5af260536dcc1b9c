"""Making the paths in a scenario absolute, so that it means the same from any working folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ensemble_sim.scenario.keys import split_key
from ensemble_sim.scenario.leaves import is_path, leaves
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.scenario.sweep import settings_along

# Swept values are not validated until their point runs, so their paths are known by these names.
PATH_KEYS = ("path", "positions")


def anchored(scenario: Scenario, folder: Path) -> Scenario:
    """The scenario with its relative paths, swept ones included, taken to start at `folder`."""
    files = [leaf for leaf in leaves(scenario) if leaf.is_file]
    changes = {".".join(leaf.path): _absolute(leaf.value, folder) for leaf in files}
    if scenario.sweep:
        changes["sweep"] = {
            name: [_anchored_point(scenario, at, folder) for at in settings_along(name, values)]
            for name, values in scenario.sweep.items()
        }
    return scenario.replace(changes) if changes else scenario


def _anchored_point(scenario: Scenario, settings: Mapping[str, Any], folder: Path) -> Any:
    row = [_anchored_value(scenario, key, value, folder) for key, value in settings.items()]
    return row if len(row) > 1 else row[0]


def _anchored_value(scenario: Scenario, key: str, value: Any, folder: Path) -> Any:
    if isinstance(value, Mapping):
        return {
            name: _anchored_value(scenario, f"{key}.{name}", item, folder)
            for name, item in value.items()
        }
    *table, last = split_key(key, scenario.schemes)
    if not table:  # `field = "readings.csv"` is short for a table with that path
        names_files = last == "field" and isinstance(value, str | Path) and Path(value).suffix != ""
    else:
        names_files = last in PATH_KEYS and len(table) == (2 if table[0] == "schemes" else 1)
    return _absolute(value, folder) if names_files else value


def _absolute(paths: Any, folder: Path) -> Any:
    if isinstance(paths, list | tuple):
        return type(paths)(_absolute(entry, folder) for entry in paths)
    if not (isinstance(paths, Path) or is_path(paths)):
        return paths
    return str(folder / Path(paths).expanduser())
