"""A search's findings as tables: what each case needs, and how that scales with density."""

from collections import defaultdict
from typing import Any

import numpy as np

from ensemble_sim.model.metric import ERRORS
from ensemble_sim.study.results.intervals import slope_interval
from ensemble_sim.study.results.reading import DENSITY_KEYS, case_labels, keys_apart_from, labels_of
from ensemble_sim.study.results.summary import with_ends
from ensemble_sim.study.search.crossing import Amount, Probe, Requirement
from ensemble_sim.study.storage.manifest import Manifest

Rows = list[dict[str, Any]]

_AMOUNTS = {"power": ("total", "peak_node", "budget"), "slots": ("slots",)}


def search_tables(manifest: Manifest, found: list[Requirement]) -> dict[str, Rows]:
    """The rows of `required.csv`, `exponents.csv` and `search.csv`."""
    pairs = list(zip(manifest["cases"], found, strict=True))
    return {
        "required": [_required_row(case, needed) for case, needed in pairs],
        "exponents": _exponents(manifest, pairs),
        "search": [_probe_row(case, probe) for case, needed in pairs for probe in needed.probes],
    }


def _probe_row(case: Manifest, probe: Probe) -> dict[str, Any]:
    tried = {"slots": probe.value}
    if case["search"]["vary"] == "power":
        tried = {"total": probe.measured.trials["radiated_power"].mean(), "budget": probe.value}
    return labels_of(case) | tried | with_ends(case["search"]["metric"], probe.error)


def _required_row(case: Manifest, needed: Requirement) -> dict[str, Any]:
    metric, target = case["search"]["metric"], case["search"]["target"]
    aim = {} if metric == "mse" else {"metric": metric}
    aim["target_mse" if metric in ERRORS else "target"] = target
    row = labels_of(case) | aim | {"status": needed.status}
    for name in _AMOUNTS[case["search"]["vary"]]:
        row |= with_ends(name, needed.amounts.get(name, Amount()).interval)
    return row | {"floor": needed.floor}


def _exponents(manifest: Manifest, pairs: list[tuple[Manifest, Requirement]]) -> Rows:
    """One fit for each scheme and each combination of the keys that do not move with density."""
    labels = case_labels(manifest)
    fixed = [key for key in manifest["swept"] if labels[key].nunique() == 1]
    apart = keys_apart_from(labels, manifest["swept"], ["nodes"])
    keys = [key for key in (*fixed, *apart) if key not in DENSITY_KEYS]
    curves = defaultdict(list)
    for case, needed in pairs:
        others = tuple(item for item in case["values"].items() if item[0] in keys)
        curves[case["scheme"], others].append((case, needed))
    rows = []
    for (scheme, others), curve in curves.items():
        if len({case["nodes"] for case, _ in curve}) < 2:
            continue
        reached = [(case["nodes"], needed) for case, needed in curve if needed.status == "found"]
        row = {"scheme": scheme, **dict(others), "densities": len(reached)}
        for name in _AMOUNTS[curve[0][0]["search"]["vary"]]:
            amounts = [needed.amounts[name] for _, needed in reached]
            slope = slope_interval(
                np.log([nodes for nodes, _ in reached]),
                np.log([amount.interval.mean for amount in amounts]),
                [amount.influence for amount in amounts],
            )
            row |= with_ends(name, slope)
        rows.append(row)
    return rows
