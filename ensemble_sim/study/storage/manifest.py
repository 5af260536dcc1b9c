"""The store's record of what a study is, and whether a later study extends it."""

import json
from importlib import metadata
from typing import Any

from ensemble_sim import __version__
from ensemble_sim.scenario.files import to_toml, writable
from ensemble_sim.scenario.keys import look_up
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import Case

Manifest = dict[str, Any]
_NAMED_DIFFERENCES = 5


def manifest_of(scenario: Scenario, cases: list[Case]) -> Manifest:
    points = scenario.sweep_points()
    first = cases[0]
    return {
        "version": __version__,
        "libraries": {name: metadata.version(name) for name in ("numpy", "scipy", "numba")},
        "scenario": to_toml(scenario),
        "field_units": first.outline.units,
        "swept": {key: look_up(first.scenario, key)[1] for key in scenario.sweep},
        "cases": [
            {
                "key": case.key,
                "point": case.point,
                "scheme": case.scheme,
                "kind": case.scenario.schemes[case.scheme].kind,
                "nodes": case.outline.nodes,
                "slots": case.slots,
                "trials": case.scenario.trials,
                "shares_snapshots": case.shares_snapshots,
                "values": {k: _cell(case, k, typed) for k, typed in points[case.point].items()},
                "settings": case.settings,
                "search": case.scenario.search and case.scenario.search.model_dump(),
            }
            for case in cases
        ],
    }


def _cell(case: Case, key: str, typed: Any) -> Any:
    """A swept value for the tables: a number in base units, or else text."""
    value, _ = look_up(case.scenario, key)
    if isinstance(value, int | float):
        return value
    plain = "unset" if typed is None else writable(typed)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def what_differs(stored: Manifest, keys_with_results: set[str], new: Manifest) -> str:
    """Empty if the new study holds every stored case that has results, and so only adds."""
    for old in (case for case in stored["cases"] if case["key"] in keys_with_results):
        namesakes = [case for case in new["cases"] if case["scheme"] == old["scheme"]]
        if not namesakes:
            return f'it has the scheme "{old["scheme"]}", and this one does not'
        twins = [case for case in namesakes if case["key"] == old["key"]]
        if differences := min((_differences(old, case) for case in twins or namesakes), key=len):
            return "; ".join(differences[:_NAMED_DIFFERENCES])
    return ""


def _differences(old: Manifest, new: Manifest) -> list[str]:
    before, after = dict(old["settings"]), dict(new["settings"])
    if old["key"] == new["key"]:
        # A setting that only one of them has is at its default, and came or went with a release.
        before = {key: value for key, value in before.items() if key in after}
        after = {key: after[key] for key in before}
    if new["trials"] < old["trials"]:
        before["trials"], after["trials"] = old["trials"], new["trials"]
    if old["search"]:
        before |= {f"search.{key}": value for key, value in old["search"].items()}
        after |= {f"search.{key}": value for key, value in (new["search"] or {}).items()}
    return [
        f"{key} was {before.get(key, 'unset')} and is now {after.get(key, 'unset')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
