"""Before a run resumes, it runs a few stored trials again and compares the numbers.

That shows what no digest can: an edit to a helper of the user's decoder, to a file that the
decoder opens, or to a library.
"""

import json
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ensemble_sim.model.metric import metric_named
from ensemble_sim.study.cases import Case
from ensemble_sim.study.rounding import OTHER_PROCESSOR, SAME_PROCESSOR, rounding_floor
from ensemble_sim.study.storage.manifest import Manifest
from ensemble_sim.study.storage.store import Store, StoredTrial

Row = dict[str, Any]
# A scenario's own metrics are compared too. Other columns are left out because a decoder may
# report anything there, such as its run time.
_COMPARED = ("mse", "map_mse", "energy", "coverage")


def replays(store: Store, cases: list[Case], manifest: Manifest) -> dict[Case, tuple[int, Row]]:
    """The trials to run again, with their stored rows.

    An edit may show only with noise, or only with many nodes. So each scheme, and each function
    of the user's that a sweep gives it, is replayed at both ends of each swept key. Of the cases
    at an end the smallest is taken, to be quick, unless nothing reached its decoder.
    """
    groups = defaultdict(list)
    stored = {}
    for case, described in zip(cases, manifest["cases"], strict=True):
        if found := _telling_trial(store, case):
            stored[case] = found
            groups[case.scheme, case.code].append((case, described["values"]))

    def cost(case: Case) -> tuple[bool, int]:
        return stored[case][1].get("outage") == 1, case.outline.nodes * case.slots * case.rounds

    chosen = []
    for group in groups.values():
        chosen.append(min((case for case, _ in group), key=cost))
        for key in manifest["swept"]:
            values = [at[key] for _, at in group]
            if not any(isinstance(value, str) for value in values):
                values.sort()
            for end in (values[0], values[-1]):
                chosen.append(min((case for case, at in group if at[key] == end), key=cost))
    return {case: stored[case] for case in chosen}


def _telling_trial(store: Store, case: Case) -> tuple[int, Row] | None:
    """A case's first stored trial in which something reached the decoder, or else its last."""
    found = None
    for trial, error, row, _ in store.trials(case.key, skip_damaged=True):
        if not error:
            found = trial, row
            if row.get("outage") != 1:
                break
    return found


def tolerance(stored: list[dict[str, str]], now: Mapping[str, str]) -> float:
    """The share by which a trial may differ, given the versions that stored it and that ran it."""
    is_same = all(then.get("processor") == now.get("processor") for then in stored)
    return SAME_PROCESSOR if is_same else OTHER_PROCESSOR


def difference(case: Case, row: Row, again: StoredTrial, share: float) -> str:
    """How a trial differs from its stored `row`, beyond that `share`; empty if it does not."""
    what = f"trial {again.trial} of schemes.{case.scheme}"
    if again.error:
        return f"{what} had a result and now fails with {again.error}"
    new = json.loads(again.row)
    for name in (*_COMPARED, *case.scenario.metrics):
        own = case.scenario.metrics.get(name)
        unit = own.description()["unit"] if own else metric_named(name).unit
        before, after = _number(row, name), _number(new, name)
        floor = rounding_floor(unit, _number(new, "mse"), _number(new, "signal_power"))
        is_same = math.isclose(before, after, rel_tol=share) or abs(before - after) <= floor
        if not is_same and not (math.isnan(before) and math.isnan(after)):
            return f"{what} had {name} {before:.6g} and now gives {after:.6g}"
    return ""


def _number(row: Row, name: str) -> float:
    return math.nan if row.get(name) is None else row[name]
