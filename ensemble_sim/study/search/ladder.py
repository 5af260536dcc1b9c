"""The least power, or the fewest slots, whose mean error meets a target.

Values come from a fixed ladder, so that a resumed or extended run finds its probes in the store.
A few trials find the rung; all trials then run on the rungs around it, on the same draws.
"""

import math
from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.goals import Search
from ensemble_sim.study.cases import Case
from ensemble_sim.study.checks import check_case
from ensemble_sim.study.results.intervals import mean_interval
from ensemble_sim.study.search.crossing import Probe, Requirement, interpolate, is_cliff
from ensemble_sim.study.storage.store import Store

_PILOT_TRIALS = 3
_POWER_STEP = 10**0.2  # 2 dB
_FINEST_POWER_STEP = 1.01
_POWER_RUNGS = 100  # on either side of the first guess
_SLOT_STEP = 2**0.25
_EXTRA_RUNGS = 8  # tried on each side for the ends of the interval

Wanted = tuple[Case, int]


class _TrialFailedError(Exception):
    pass


@dataclass
class _Ladder:
    """`values` ascend. `floor` is the change that takes the searched resource's limit away."""

    values: list[float]
    start: int
    changes: Callable[[float], dict[str, Any]]
    floor: dict[str, Any]


def _ladder(case: Case, search: Search) -> _Ladder:
    if search.vary == "power":
        guess = case.scenario.channel.noise_power
        rungs = range(-_POWER_RUNGS, _POWER_RUNGS + 1)
        return _Ladder(
            [guess * _POWER_STEP**rung for rung in rungs],
            _POWER_RUNGS,
            lambda watts: {"power.total": watts, "power.exponent": 0.0},
            {"channel.noise_power": 0.0},
        )
    most = search.max_slots or case.outline.nodes
    counts = {round(_SLOT_STEP**rung) for rung in range(int(math.log(most, _SLOT_STEP)) + 1)}
    values: list[float] = sorted(counts | {most})

    def changes(slots: float) -> dict[str, Any]:
        return {f"schemes.{case.scheme}.slots": slots}

    start = min(int(np.searchsorted(values, case.slots)), len(values) - 1)
    return _Ladder(values, start, changes, changes(most))


@dataclass
class _Seeker:
    """The search for one case. It yields the trials that it needs next."""

    case: Case
    search: Search
    store: Store
    probes: dict[int, Probe] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.ladder = _ladder(self.case, self.search)
        self.top = len(self.ladder.values) - 1

    def run(self) -> Generator[Wanted, None, Requirement]:
        try:
            return (yield from self._seek())
        except (_TrialFailedError, InputError) as failure:
            return Requirement(f"failed: {failure}")

    def _seek(self) -> Generator[Wanted, None, Requirement]:
        target, trials = self.search.target_mse, self.case.scenario.trials
        floor = math.nan
        # Many slots are costly to decode, so that floor is measured only if the search gets there.
        if self.search.vary == "power":
            floor = mean_interval((yield from self._errors(self.ladder.floor, trials)))[0]
            if floor > target:
                return Requirement("out of reach", floor=floor)
        rung = yield from self._first_meeting(self.ladder.start, min(_PILOT_TRIALS, trials), 4)
        rung = yield from self._first_meeting(min(rung, self.top), trials, 1)
        if rung > self.top:
            return Requirement("out of reach", floor=self.probes[self.top].mean)
        if rung == 0 and self.search.vary == "power":
            return Requirement("met at any power", floor=floor)
        for step, start in ((1, rung), (-1, max(rung - 1, 0))):
            for end in range(start, start + step * _EXTRA_RUNGS, step):
                probe = yield from self._probe(end, trials)
                if not abs(probe.mean - target) <= probe.width or end + step not in self._rungs:
                    break
        yield from self._refine(rung)
        probes = sorted(self.probes.values(), key=lambda probe: probe.value)
        return interpolate(probes, target, floor, whole=self.search.vary == "slots")

    @property
    def _rungs(self) -> range:
        return range(self.top + 1)

    def _first_meeting(self, rung: int, trials: int, stride: int) -> Generator[Wanted, None, int]:
        """Gallop to a bracket, then halve it. One past the top if no rung meets the target."""
        fails, meets = -1, self.top + 1
        while meets - fails > 1:
            if (yield from self._probe(rung, trials)).mean <= self.search.target_mse:
                meets = rung
            else:
                fails = rung
            if fails < 0:
                rung = max(meets - stride, 0)
            elif meets > self.top:
                rung = min(fails + stride, self.top)
            else:
                rung = (fails + meets) // 2
            stride *= 2
        return meets

    def _refine(self, rung: int) -> Generator[Wanted, None, None]:
        """Halve the gap below `rung`: down to one slot, or in power while the error is a cliff."""
        values, trials = self.ladder.values, self.case.scenario.trials
        if not rung:
            return
        fails, meets = self.probes[rung - 1], self.probes[rung]
        while (middle := self._between(fails, meets)) is not None:
            values.append(middle)
            probe = yield from self._probe(len(values) - 1, trials)
            met = probe.mean <= self.search.target_mse
            fails, meets = (fails, probe) if met else (probe, meets)

    def _between(self, fails: Probe, meets: Probe) -> float | None:
        if self.search.vary == "slots":
            return (fails.value + meets.value) // 2 if meets.value - fails.value > 1 else None
        worth_halving = is_cliff(fails, meets) and meets.value > _FINEST_POWER_STEP * fails.value
        return math.sqrt(fails.value * meets.value) if worth_halving else None

    def _probe(self, rung: int, trials: int) -> Generator[Wanted, None, Probe]:
        if rung in self.probes:
            return self.probes[rung]
        value = self.ladder.values[rung]
        rows = yield from self._rows(self.ladder.changes(value), trials)
        probe = Probe(
            value,
            self._errors_in(rows),
            float(np.mean([row["peak_node_power"] for row, _ in rows])),
        )
        if trials == self.case.scenario.trials:
            self.probes[rung] = probe
        return probe

    def _errors(self, changes: dict[str, Any], trials: int) -> Generator[Wanted, None, Array]:
        return self._errors_in((yield from self._rows(changes, trials)))

    def _errors_in(self, rows: list[tuple[Any, Any]]) -> Array:
        over_time = self.case.shares_snapshots
        return np.array([(rounds if over_time else row)["mse"] for row, rounds in rows])

    def _rows(self, changes: dict[str, Any], trials: int) -> Generator[Wanted, None, list[Any]]:
        case = self.case.varied(changes)
        check_case(case)
        yield case, trials
        rows = []
        for _, error, row, rounds in self.store.trials(case.key, trials):
            if error:
                raise _TrialFailedError(error)
            rows.append((row, rounds))
        return rows


def expected_probes(cases: list[Case]) -> int:
    """About how many trials a study with a search runs in all."""
    return sum(4 * case.scenario.trials + 6 * _PILOT_TRIALS for case in cases)


def search_all(
    cases: list[Case], store: Store, complete: Callable[[list[Wanted]], None]
) -> list[Requirement]:
    """All searches advance in step, so that workers stay busy."""
    searches = {
        index: _Seeker(case, case.scenario.search, store).run()
        for index, case in enumerate(cases)
        if case.scenario.search
    }
    found: dict[int, Requirement] = {}
    while len(found) < len(searches):
        wanted = []
        for index in sorted(searches.keys() - found.keys()):
            try:
                wanted.append(next(searches[index]))
            except StopIteration as finished:
                found[index] = finished.value
        complete(wanted)
    return [found[index] for index in searches]
