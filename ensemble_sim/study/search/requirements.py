"""A search's findings as tables: what each case needs, and how that scales with density."""

import math
from collections import defaultdict
from typing import Any

import numpy as np

from ensemble_sim.study.results.intervals import mean_interval
from ensemble_sim.study.results.reading import DENSITY_KEYS, labels_of
from ensemble_sim.study.search.crossing import Requirement
from ensemble_sim.study.storage.manifest import Manifest

Rows = list[dict[str, Any]]


def search_tables(manifest: Manifest, found: list[Requirement]) -> dict[str, Rows]:
    pairs = list(zip(manifest["cases"], found, strict=True))
    probes = [
        labels_of(case)
        | {_quantity(case): probe.value, "mse": probe.mean}
        | {"mse_low": max(probe.mean - probe.width, 0.0), "mse_high": probe.mean + probe.width}
        for case, needed in pairs
        for probe in needed.probes
    ]
    required = [_required_row(case, needed) for case, needed in pairs]
    return {"required": required, "exponents": _exponents(pairs), "search": probes}


def _quantity(case: Manifest) -> str:
    return "total" if case["search"]["vary"] == "power" else "slots"


def _with_interval(name: str, value: float, low: float, high: float) -> dict[str, float]:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _required_row(case: Manifest, needed: Requirement) -> dict[str, Any]:
    row = labels_of(case) | {"target_mse": case["search"]["target_mse"], "status": needed.status}
    bounds = (needed.value, needed.low, needed.high)
    row |= _with_interval(_quantity(case), *bounds)
    if _quantity(case) == "total":
        share = needed.peak_node_power / needed.value
        row |= _with_interval("peak_node", *(share * bound for bound in bounds))
    return row | {"floor": needed.floor}


def _exponents(pairs: list[tuple[Manifest, Requirement]]) -> Rows:
    """One fit for each scheme and each combination of the other swept keys."""
    curves = defaultdict(list)
    for case, needed in pairs:
        others = tuple(item for item in case["values"].items() if item[0] not in DENSITY_KEYS)
        curves[case["scheme"], others].append((case, needed))
    rows = []
    for (scheme, others), curve in curves.items():
        if len({case["nodes"] for case, _ in curve}) < 2:
            continue
        reached = [(case["nodes"], needed) for case, needed in curve if needed.status == "found"]
        row = {"scheme": scheme, **dict(others), "densities": len(reached)}
        quantities = {_quantity(curve[0][0]): [needed.value for _, needed in reached]}
        if "total" in quantities:
            quantities["peak_node"] = [needed.peak_node_power for _, needed in reached]
        for name, values in quantities.items():
            slope, width = _slope(reached, values)
            row |= _with_interval(name, slope, slope - width, slope + width)
        rows.append(row)
    return rows


def _slope(reached: list[tuple[int, Requirement]], values: list[float]) -> tuple[float, float]:
    """The least-squares slope of log value on log nodes, and its interval's half-width."""
    log_nodes = np.log([nodes for nodes, _ in reached])
    if len(set(log_nodes)) < 2:
        return math.nan, math.nan
    centered = log_nodes - log_nodes.mean()
    weights = centered / (centered @ centered)
    slope = float(weights @ np.log(values))
    influences = [needed.influence for _, needed in reached if needed.influence is not None]
    if len(influences) < len(reached):
        return slope, math.nan
    return slope, mean_interval(np.tensordot(weights, np.array(influences), 1))[1]
