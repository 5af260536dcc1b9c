"""What a stored study aims at, and how many nodes it takes to get there."""

import itertools
import math

import numpy as np
import pandas as pd

from ensemble_sim.study.results.reading import DENSITY_KEYS, keys_apart_from
from ensemble_sim.study.results.summary import metric_stored, with_ends
from ensemble_sim.study.storage.manifest import Manifest


def goal_of(manifest: Manifest) -> tuple[str, float] | None:
    """The column and the target of the study's [goal], if it has the same one at every point."""
    goals = {
        (settings.get("goal.metric", "mse"), settings.get("goal.mse", settings.get("goal.target")))
        for settings in (case["settings"] for case in manifest["cases"])
    }
    name, target = goals.pop()
    return None if goals or target is None else (name, target)


def fewest_nodes(
    summary: pd.DataFrame, manifest: Manifest, name: str, target: float
) -> pd.DataFrame:
    """Where the mean of the column `name` first meets `target`, as the swept nodes grow.

    There is a row for each scheme, and each combination of the keys that do not move with the
    nodes. `enough` is the first swept number that meets it, and `relapse` the first after that to
    miss it; either may be NaN. `best` is the best mean. `crossing` is interpolated. Its interval
    holds the numbers at which the mean's own covers the target, and is 0 or infinite past the ends
    of the sweep.
    """
    metric = metric_stored(manifest, name)
    # On a recording, `nodes` may differ between layouts that were asked for alike.
    density = [key for key in manifest["swept"] if key in DENSITY_KEYS] or ["nodes"]
    keys = ["scheme", *keys_apart_from(summary, manifest["swept"], density)]
    rows = []
    for labels, curve in summary.dropna(subset=name).groupby(keys, sort=False):
        if curve["nodes"].nunique() < 2:
            continue
        curve = curve.sort_values("nodes")
        losses = [metric.loss(curve[name + end]) for end in ("", "_low", "_high")]
        level = metric.loss(target)
        value, *ends = (first_crossing(list(curve["nodes"]), list(each), level) for each in losses)
        enough = curve["nodes"][losses[0] <= level].min()
        relapse = curve["nodes"][(losses[0] > level) & (curve["nodes"] > enough)].min()
        found = {"enough": enough, "relapse": relapse, "best": metric.loss(losses[0].min())}
        crossing = with_ends("crossing", tuple(np.ceil([value, min(ends), max(ends)])))
        rows.append(dict(zip(keys, labels, strict=True)) | found | crossing)
    return pd.DataFrame(rows)


def first_crossing(values: list[float], errors: list[float], target: float) -> float:
    """Where the curve first falls to the target, on log axes; 0 or infinity past its ends."""
    if any(map(math.isnan, errors)):
        return math.nan
    if errors[0] <= target:
        return 0.0
    for (left, above), (right, below) in itertools.pairwise(zip(values, errors, strict=True)):
        if below <= target:
            if above == math.inf:
                return right
            if below <= 0:  # no logarithm, so the error's axis is linear
                return left * (right / left) ** ((above - target) / (above - below))
            return left * (right / left) ** (math.log(above / target) / math.log(above / below))
    return math.inf
