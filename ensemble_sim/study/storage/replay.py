"""Before a run resumes, it runs a stored trial of each scheme again and compares the numbers.

That shows what no digest can: an edit to a helper of the user's decoder, to a file that the
decoder opens, or to a library.
"""

import json
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from ensemble_sim.study.cases import Case
from ensemble_sim.study.storage.store import Store, StoredTrial

# Other processors change a result by about 1 part in 10⁷, which must not stop a run. A smaller
# tolerance would catch smaller edits, and refuse more moves between machines.
_TOLERANCE = 1e-4
# An exact recovery leaves an error of rounding alone, which differs wholly between processors.
_ROUNDING = 1e-10  # as a share of the field's power
# A scenario's own metrics are compared too. Other columns are left out because a decoder may
# report anything there, such as its run time.
_COMPARED = ("mse", "energy", "coverage")


class Replay(NamedTuple):
    """A stored trial to run again."""

    case: Case
    trial: int
    row: dict[str, Any]

    def difference(self, again: StoredTrial) -> str:
        """How the trial differs when it is run again; empty if it does not."""
        what = f"trial {self.trial} of schemes.{self.case.scheme}"
        if again.error:
            return f"{what} had a result and now fails with {again.error}"
        row = json.loads(again.row)
        rounding = _ROUNDING * _number(row, "signal_power")
        margins = {"mse": rounding}
        if _number(row, "mse") <= rounding:  # a metric may then measure rounding alone too
            margins |= dict.fromkeys(self.case.scenario.metrics, max(rounding, rounding**0.5))
        for name in (*_COMPARED, *self.case.scenario.metrics):
            before, after = _number(self.row, name), _number(row, name)
            margin = margins.get(name, 0.0)
            same = math.isclose(before, after, rel_tol=_TOLERANCE) or abs(before - after) <= margin
            if not same and not (math.isnan(before) and math.isnan(after)):
                return (
                    f"{what} had {name} {before:.6g} and now gives {after:.6g}. Code or data that "
                    "it uses has changed, or it draws random numbers without a seed"
                )
        return ""


def replays(store: Store, cases: list[Case]) -> Iterator[Replay]:
    """A stored trial of each scheme, and of each function of the user's that a sweep gives it.

    It is taken from the smallest case, to be quick, but from a trial in which something reached
    the decoder if there is one.
    """
    found: dict[tuple[str, tuple[str, ...]], Replay] = {}
    for case in sorted(cases, key=lambda case: case.outline.nodes * case.slots * case.rounds):
        group = case.scheme, case.code
        if group in found and _was_decoded(found[group].row):
            continue
        for trial, error, row, _ in store.trials(case.key, skip_damaged=True):
            if not error and (group not in found or _was_decoded(row)):
                found[group] = Replay(case, trial, row)
                if _was_decoded(row):
                    break
    yield from found.values()


def _was_decoded(row: dict[str, Any]) -> bool:
    return row.get("outage") != 1


def _number(row: dict[str, Any], name: str) -> float:
    return math.nan if row.get(name) is None else row[name]
