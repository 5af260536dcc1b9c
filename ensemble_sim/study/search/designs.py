"""The findings of a search for designs as tables: each scheme's best, and all that it tried."""

import math
from typing import Any

from ensemble_sim.study.results.intervals import UNKNOWN
from ensemble_sim.study.results.reading import labels_of
from ensemble_sim.study.results.summary import with_ends
from ensemble_sim.study.search.candidates import Candidate
from ensemble_sim.study.search.designer import Design
from ensemble_sim.study.search.requirements import Rows
from ensemble_sim.study.storage.manifest import Manifest


def design_tables(manifest: Manifest, found: list[Design]) -> dict[str, Rows]:
    """The rows of `designs.csv` and `search.csv`."""
    pairs = list(zip(manifest["cases"], found, strict=True))
    return {
        "designs": [_design_row(case, design) for case, design in pairs],
        "search": [_tried_row(case, one) for case, design in pairs for one in design.candidates],
    }


def _design_row(case: Manifest, design: Design) -> dict[str, Any]:
    search, best = case["search"], design.chosen
    labels = {key: value for key, value in labels_of(case).items() if key not in ("nodes", "slots")}
    sizes = {"nodes": best.nodes if best else math.nan, "slots": best.slots if best else math.nan}
    columns: dict[str, float] = {}
    for name in (search["objective"], search["metric"], "projected_lifetime"):
        interval = design.measured.get(name, UNKNOWN)
        if name in (search["objective"], search["metric"]) or not math.isnan(interval.mean):
            columns |= with_ends(name, interval)
    return {
        **labels,
        "status": design.status,
        **sizes,
        "budget": design.budget,
        **columns,
        **sizes,  # again, since either may be the objective
        "target": search["target"],
        "at_edge": ", ".join(design.edges),
        "fresh_seed": design.seed,
    }


def _tried_row(case: Manifest, one: Candidate) -> dict[str, Any]:
    def signed(cost: float) -> float:
        return one.problem.objective.metric.loss(cost) if math.isfinite(cost) else math.nan

    return {
        **labels_of(case),
        "nodes": one.nodes,
        "slots": one.slots,
        "status": one.status,
        "trials": one.trials,
        "budget": one.budget if math.isfinite(one.cost) else math.nan,
        "estimate": signed(one.cost),
        "at_best": signed(one.bound),
    }
