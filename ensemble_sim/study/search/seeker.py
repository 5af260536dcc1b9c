"""The search for the least power, or the fewest slots, whose mean error meets a target.

A few trials find the rung of the ladder; all trials then run on the rungs around it, on the same
draws. More power does not always help: it may clip the nodes' amplifiers or drain their
batteries. So a search that climbs to the top in vain looks for a dip in the error before it
gives up.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.errors import InputError
from ensemble_sim.study.search.crossing import Probe, Requirement, crossing, is_cliff, power_at
from ensemble_sim.study.search.ladder import DECIBELS_A_RUNG, Ladder, power_ladder, slot_ladder
from ensemble_sim.study.search.probing import POWERS, Prober, Steps, TrialFailedError

QUIET = {"channel.noise_power": 0.0}
_PILOT_TRIALS = 3  # more miss the right rung less often, and cost more at every rung passed
_EXTRA_RUNGS = 8  # on each side, for the interval's ends; one wider than 16 dB says nothing
_FINEST_POWER_STEP = 1.01  # 1%, about the last of the three digits that are printed
# A dip is looked for at these received SNRs, in dB. Closer ones find a narrower dip.
_SCANNED_SNRS = range(-60, 101, 4)
_DIP_HALVINGS = 2  # the bottom of a dip is found to a quarter of a rung
_SAME_ERROR = 0.01  # relative; iterative decoders turn rounding into differences below this


class Seeker:
    """The search for one case. Its errors are the metric, signed so that less is better.

    A design brings a ladder of `powers` that starts beside the answer, and needs no interval.
    """

    def __init__(self, prober: Prober, trials: int, powers: Ladder | None = None) -> None:
        case = prober.case
        search = case.scenario.search
        assert search
        self.prober, self.metric = prober, prober.metric
        self.trials, self.is_near = trials, powers is not None
        self.pilots = min(_PILOT_TRIALS, self.trials)
        self.for_power = "power" in search.varied
        most_slots = search.max_slots or case.outline.nodes
        self.ladder = powers or (
            power_ladder(case) if self.for_power else slot_ladder(case, most_slots)
        )
        self.values = list(self.ladder.values)
        self.probes: dict[float, Probe] = {}  # those with all trials, by their value

    def run(self) -> Steps[Requirement]:
        try:
            found = yield from (self._least_power() if self.for_power else self._fewest_slots())
        except (TrialFailedError, InputError) as failure:
            return Requirement(f"failed: {failure}")
        if not self.prober.saw_a_value:
            return Requirement(f'failed: search.metric: no trial has a "{self.metric.name}"')
        probes = [replace(probe, error=self.prober.turned(probe.error)) for probe in found.probes]
        return replace(found, floor=self.metric.loss(found.floor), probes=probes)

    def _fewest_slots(self) -> Steps[Requirement]:
        # Many slots are costly to decode, so the most are tried only if the search gets there.
        rung = yield from self._climb()
        if rung is None:
            floor = self.probes[self.values[-1]].error.mean
            return Requirement("out of reach", floor=floor, probes=self._ascending())
        probes = yield from self._surround(rung, 0.0)
        return Requirement(
            "found", {"slots": crossing(probes, self.prober.target, whole=True)}, probes=probes
        )

    def _least_power(self) -> Steps[Requirement]:
        noiseless = yield from self.prober.probe(math.inf, QUIET, self.trials)
        if not self.prober.meets(noiseless):
            # If a noiseless channel misses the target, no power meets it. The exception is where
            # more power raises the error, as it can by clipping or by draining batteries.
            faint, loud = (QUIET | self.ladder.changes(self.values[end]) for end in (0, -1))
            at_least = yield from self.prober.probe(math.inf, faint, self.pilots)
            at_most = yield from self.prober.probe(math.inf, loud, self.pilots)
            if math.isclose(at_least.error.mean, at_most.error.mean, rel_tol=_SAME_ERROR):
                return Requirement("out of reach", floor=noiseless.error.mean)
            noiseless = yield from self.prober.probe(math.inf, faint, self.trials)
        return (yield from self.power_above(noiseless))

    def power_above(self, noiseless: Probe) -> Steps[Requirement]:
        """The least power, given the same trials without channel noise."""
        rung = yield from self._climb()
        if rung is None:
            rung = yield from self._dip()
        if rung is None:
            least = min(probe.error.mean for probe in self.probes.values())
            return Requirement("out of reach", floor=least, probes=self._ascending())
        floor = noiseless.error.mean
        if rung == 0:
            return Requirement("met at any power", floor=floor)
        finite = math.isfinite(floor)
        probes = yield from self._surround(rung, floor if finite else 0.0)
        budget = crossing(probes, self.prober.target, noiseless if finite else None)
        amounts = {name: power_at(budget, probes, column) for name, column in POWERS.items()}
        return Requirement("found", amounts | {"budget": budget}, floor, probes)

    def _ascending(self) -> list[Probe]:
        return [self.probes[value] for value in sorted(self.probes)]

    def _climb(self) -> Steps[int | None]:
        """The first rung that meets the target, if the error only falls along the ladder."""
        rung: int | None = self.ladder.start
        if not self.is_near:
            rung = yield from self._first_meeting(self.ladder.start, self.pilots, 4)
        start = len(self.values) - 1 if rung is None else rung
        return (yield from self._first_meeting(start, self.trials, 1))

    def _first_meeting(self, rung: int, trials: int, stride: int) -> Steps[int | None]:
        """Take doubling strides until the target is bracketed, and then halve the bracket."""
        top = len(self.values) - 1
        fails, meets = -1, top + 1
        while meets - fails > 1:
            if self.prober.meets((yield from self._probe(self.values[rung], trials))):
                meets = rung
            else:
                fails = rung
            if fails < 0:
                rung = max(meets - stride, 0)
            elif meets > top:
                rung = min(fails + stride, top)
            else:
                rung = (fails + meets) // 2
            stride *= 2
        return meets if meets <= top else None

    def _dip(self) -> Steps[int | None]:
        """The first rung that meets the target on the way down into the error's deepest dip."""
        start = self.ladder.start
        pilot = yield from self.prober.measured(
            self.ladder.changes(self.values[start]), self.pilots
        )
        snr = float(np.nan_to_num(pilot.trials["channel_snr_db"].mean(), posinf=0, neginf=0))
        rungs = start + np.round((np.array(_SCANNED_SNRS) - snr) / DECIBELS_A_RUNG).astype(int)
        errors, radiated = {}, 0.0
        for rung in np.unique(rungs.clip(1, len(self.values) - 2)).tolist():
            probe = yield from self._probe(self.values[rung], self.pilots)
            errors[rung] = probe.error.mean
            before, radiated = radiated, probe.measured.trials["radiated_power"].mean()
            if 0 < radiated < _FINEST_POWER_STEP * before:
                break  # every node is at its limit, so a larger budget changes nothing
        best = yield from self._descend(min(errors, key=errors.__getitem__))
        if not self.prober.meets(best):
            return None
        self.values = sorted({*self.values, best.value})
        return (yield from self._first_meeting(self.values.index(best.value), self.trials, 1))

    def _descend(self, rung: float) -> Steps[Probe]:
        """Walk downhill with all trials, in ever shorter steps, until the target is met."""

        def at(rung: float) -> Steps[Probe]:
            whole = int(min(max(rung, 0), len(self.values) - 1))
            value = self.values[whole] * 10 ** (rung % 1 * DECIBELS_A_RUNG / 10)
            return self._probe(value, self.trials)

        best, step = (yield from at(rung)), 1.0
        for _ in range(_EXTRA_RUNGS + _DIP_HALVINGS):
            if self.prober.meets(best) or step < 0.5**_DIP_HALVINGS:
                break
            for neighbor in (rung - step, rung + step):
                probe = yield from at(neighbor)
                if probe.error.mean < best.error.mean:
                    best, rung = probe, neighbor
                    break
            else:
                step /= 2
        return best

    def _surround(self, rung: int, floor: float) -> Steps[list[Probe]]:
        """Probe outward until the target is clearly met and clearly missed, and then close in."""
        for step, start in () if self.is_near else ((1, rung), (-1, max(rung - 1, 0))):
            for end in range(start, start + step * _EXTRA_RUNGS, step):
                error = (yield from self._probe(self.values[end], self.trials)).error
                if not (
                    error.low <= self.prober.target <= error.high and 0 < end < len(self.values) - 1
                ):
                    break
        # A noisy curve may cross the target more than once, and the first crossing counts.
        probes = self._ascending()
        first = next(index for index, probe in enumerate(probes) if self.prober.meets(probe))
        fails, meets = probes[max(first - 1, 0)], probes[first]
        while (middle := self._between(fails, meets, floor)) is not None:
            probe = yield from self._probe(middle, self.trials)
            fails, meets = (fails, probe) if self.prober.meets(probe) else (probe, meets)
        return self._ascending()

    def _between(self, fails: Probe, meets: Probe, floor: float) -> float | None:
        """The next value to try: down to one slot, or in power while the error is a cliff."""
        if not self.for_power:
            return (fails.value + meets.value) // 2 if meets.value - fails.value > 1 else None
        if is_cliff(fails, meets, floor) and meets.value > _FINEST_POWER_STEP * fails.value:
            return math.sqrt(fails.value * meets.value)
        return None

    def _probe(self, value: float, trials: int) -> Steps[Probe]:
        if value in self.probes:
            return self.probes[value]
        probe = yield from self.prober.probe(value, self.ladder.changes(value), trials)
        if trials == self.trials:
            self.probes[value] = probe
        return probe
