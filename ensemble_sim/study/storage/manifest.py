"""The store's record of what a study is, and whether a later study extends it."""

import functools
import json
from collections import defaultdict
from collections.abc import Mapping
from importlib import metadata
from typing import Any

from ensemble_sim import __version__
from ensemble_sim.ensemble.knowledge import shares_slots
from ensemble_sim.scenario.files import to_toml
from ensemble_sim.scenario.keys import look_up
from ensemble_sim.scenario.leaves import writable
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.scenario.sweep import swept_values
from ensemble_sim.study.cases import Case
from ensemble_sim.study.storage.store import Store

Manifest = dict[str, Any]
_LIBRARIES = ("numpy", "scipy", "numba")
_NAMED_DIFFERENCES = 5


def manifest_of(scenario: Scenario, cases: list[Case]) -> Manifest:
    """The note "study": the scenario, and each case's key, labels and settings."""
    points = scenario.sweep_points()
    first = cases[0]
    # Most cases share one list of dates, so each list is stored once and a case has its number.
    dates: dict[bytes, tuple[int, list[int]]] = {}

    def dates_number(case: Case) -> int | None:
        if case.outline.dates is None or case.outline.dates.dtype.kind != "M":
            return None
        milliseconds = case.outline.dates[: case.rounds].astype("int64")
        if (key := milliseconds.tobytes()) not in dates:
            dates[key] = len(dates), milliseconds.tolist()
        return dates[key][0]

    objects: dict[tuple[str, str], list[Any]] = defaultdict(list)
    for key, value in swept_values(scenario.sweep):
        if "<" in (text := _text(value)):
            objects[key, text].append(value)

    def cell(case: Case, key: str, typed: Any) -> Any:
        """A swept value for the tables: a number in base units, or else text."""
        if isinstance(value := look_up(case.scenario, key)[0], int | float):
            return value
        # Functions from one factory have one name, and so have arrays. They are numbered.
        alike = list(dict.fromkeys(map(id, objects[key, text := _text(typed)])))
        return f"{text} {alike.index(id(typed)) + 1}" if len(alike) > 1 else text

    return {
        "scenario": to_toml(scenario),
        "field_units": first.outline.units,
        "swept": {key: look_up(first.scenario, key)[1] for key in points[0]},
        "metric": scenario.metric,
        "metrics": {
            name: metric.description()
            for case in cases
            for name, metric in case.scenario.metrics.items()
            if name != "map_mse" or name in scenario.metrics  # not if it was added unasked
        },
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
                "pays_to_align": _pays_to_align(case),
                "dates": dates_number(case),
                "values": {k: cell(case, k, typed) for k, typed in points[case.point].items()},
                "settings": case.settings,
                "search": case.scenario.search and case.scenario.search.description(),
            }
            for case in cases
        ],
        "dates": [milliseconds for _, milliseconds in dates.values()],
    }


def _pays_to_align(case: Case) -> bool:
    scheme = case.scenario.schemes[case.scheme]
    channel = scheme.own_channel(case.scenario.channel)
    return channel.sync != "ideal" and shares_slots(scheme.sends, channel)


def _text(typed: Any) -> str:
    plain = "unset" if typed is None else writable(typed)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


@functools.cache
def versions_in_use() -> dict[str, str]:
    """The versions of this package and of the libraries that its numbers depend on, and the kind of
    processor that the kernels are compiled for."""
    from llvmlite.binding import get_host_cpu_name
    from numba import config

    libraries = {name: metadata.version(name) for name in _LIBRARIES}
    processor = getattr(config, "CPU_NAME", None) or get_host_cpu_name()
    return {"ensemble-sim": __version__, **libraries, "processor": processor}


def stored_versions(store: Store) -> list[dict[str, str]]:
    """Each set of versions that wrote rows to the store, oldest first."""
    if (versions := store.note("versions")) is not None:
        return versions
    study = store.note("study")  # release 0.1 kept only the versions of its last run, here
    return [{"ensemble-sim": study["version"], **study["libraries"]}] if study else []


def record_versions(store: Store, versions: Mapping[str, str]) -> None:
    if versions not in (known := stored_versions(store)):
        store.set_notes(versions=[*known, versions])


def what_differs(store: Store, new: Manifest) -> str:
    """Empty if the new study holds every stored case that has results, and so only adds.

    A study that was interrupted may also lower its trials, since no table has reported them yet.
    """
    with_results = store.keys_with_results()
    if not with_results:
        return ""
    stored, counts = store.note("study")["cases"], store.trial_counts()
    finished = all(counts.get(case["key"], 0) >= case["trials"] for case in stored)
    by_key, by_scheme = defaultdict(list), defaultdict(list)
    for case in new["cases"]:
        by_key[case["key"]].append(case)
        by_scheme[case["scheme"]].append(case)
    for old in (case for case in stored if case["key"] in with_results):
        candidates = by_key[old["key"]] or by_scheme[old["scheme"]]
        if not candidates:
            return f'it has the scheme "{old["scheme"]}", and this one does not'
        if differences := min((_differences(old, case, finished) for case in candidates), key=len):
            return "; ".join(differences[:_NAMED_DIFFERENCES])
        if not by_key[old["key"]]:
            # The settings agree but their digest does not, so the stored rows would not be found.
            return f'another release stored the scheme "{old["scheme"]}", with other defaults'
    return ""


def _differences(old: Manifest, new: Manifest, finished: bool) -> list[str]:
    before, after = dict(old["settings"]), dict(new["settings"])
    if before["model version"] != after["model version"]:
        # No change of settings would let the study resume, so only the version is named.
        return [f"model version was {before['model version']} and is now {after['model version']}"]
    if old["key"] == new["key"]:
        # Equal keys mean that the user chose the same settings. A setting that only one side has
        # is then a default that a release added or removed.
        before = {key: value for key, value in before.items() if key in after}
        after = {key: after[key] for key in before}
    if finished and new["trials"] < old["trials"]:
        before["trials"], after["trials"] = old["trials"], new["trials"]
    if old["search"]:
        before |= {f"search.{key}": value for key, value in old["search"].items()}
        after |= {f"search.{key}": value for key, value in (new["search"] or {}).items()}
    return [
        f"{key} was {before.get(key, 'unset')} and is now {after.get(key, 'unset')}"
        for key in before | after
        if before.get(key) != after.get(key)
    ]
