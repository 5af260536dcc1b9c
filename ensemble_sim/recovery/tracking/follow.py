"""The tracker that `auto` is where there is no training. It wraps the decoder for one round.

1. A `Bank` of Kalman filters follows the field, and says how likely it is that this round has
   nothing to do with the last. That share of the estimate is the round decoded alone.
2. The rest is a mix of three estimates, which a `Judge` picks from held-back slots. The bank is
   linear, so with many slots the others do better on edges and spikes.
3. While the rounds prove independent, the bank is dropped. It starts again once the samples
   resemble the estimates before them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.few_slots import has_few_slots
from ensemble_sim.recovery.sampled_nodes import with_distinct_rows, with_walsh_chips_undone
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.smoothing import Revise, Shift, Smoothable, Step
from ensemble_sim.recovery.tracking.bank import WHITE, Bank
from ensemble_sim.recovery.tracking.judge import ALONE, BANK, ESTIMATES, Judge, split
from ensemble_sim.recovery.tracking.modes import Modes, modes_of
from ensemble_sim.recovery.tracking.repeats import Repeats
from ensemble_sim.recovery.tracking.slots import Slots
from ensemble_sim.recovery.untrained import untrained

# An estimate with a smaller share is left out. That saves its time, and keeps exact ones exact.
_NEGLIGIBLE = 0.05
_PATIENCE = 3  # rounds; a round choice
_FEWEST_JUDGED = 10  # slots, of which three can be spared
# A test takes two more decodings. So it comes in one round of so many, and sooner at the start.
_JUDGED_EVERY, _FIRST_JUDGED = 8, (1, 2, 4)
# About ten rounds count. Independent ones pass this many standard deviations 1% of the time.
_RESEMBLANCE_KEPT, _CLEAR_RESEMBLANCE = 0.9, 2.3


@dataclass(frozen=True)
class Resemblance:
    """Recent inner products of the samples with those of the estimate before: their discounted sum,
    and the standard deviation that it would have if the rounds were independent."""

    total: float = 0.0
    deviation: float = 0.0

    def having_seen(self, samples: Array, expected: Array) -> "Resemblance":
        product, kept = float(samples @ expected), _RESEMBLANCE_KEPT
        return Resemblance(kept * self.total + product, math.hypot(kept * self.deviation, product))

    @property
    def is_clear(self) -> bool:
        return self.total > _CLEAR_RESEMBLANCE * self.deviation


@dataclass(frozen=True, eq=False)
class Alone:
    """The memory of a round that was decoded alone. `change` is its estimate less the offset."""

    time: float
    change: Array
    resemblance: Resemblance


@dataclass(frozen=True, eq=False)
class Following(Alone, Smoothable):
    """The memory of a round that was tracked."""

    offset: Array
    variance: Array
    bank: Bank
    judge: Judge
    shares: Array  # of the estimates that make up `change`
    repeats: Repeats
    seen: Observation | None  # None if nothing arrived
    age: int  # rounds since the field last changed suddenly
    unused: int  # rounds in a row in which the earlier ones were of no use

    def change_at(self, time: float) -> Array:
        """What the bank does not hold of the estimate fades as the field itself does."""
        if not self.resemblance.deviation:
            return self.change  # until two rounds have been compared, nothing shows that it fades
        bank = self.bank
        if self.resemblance.is_clear:
            # One odd round, such as one with a wild reading, can give the lead to the filters with
            # no memory. They forecast the offset, though the rounds have been alike so far.
            weights = bank.weights * bank.motion.keeps.any(axis=(1, 2))
            bank = replace(bank, weights=weights / weights.sum())
        kept = bank.share_kept(time)
        return kept * self.change + bank.mean(bank.keeps(time) - kept)

    def at(self, time: float) -> "Following":
        bank = self.bank.at(time)
        variance = self.variance + (bank.variance - self.bank.variance).clip(0)
        if not self.resemblance.deviation:  # the estimate is held, while the bank's mean fades
            variance = variance + np.square(bank.mean() - self.bank.mean())
        change = self.change_at(time)
        return replace(self, time=time, change=change, variance=variance, bank=bank, seen=None)

    def forecast(self, time: float) -> Estimate:
        later = self.at(time)
        return Estimate(self.offset + later.change, np.sqrt(later.variance))

    def steps_from(self, before: "Following") -> tuple[Sequence[Step], Revise] | None:
        if (related := 1 - self.bank.chance_of_news) < _NEGLIGIBLE:
            return None
        steps, size = self.bank.steps_from(before.bank)
        bank, pull, share = before.bank, np.zeros(1), 1.0
        if before.seen:
            # Hindsight corrects the bank's error, of which a better estimate has only a part.
            to_bank = related * self.judge.shares[BANK]
            alike = (1 - before.shares[ALONE]) * min(self.judge.error_over_banks(before.shares), 1)
            pull, share = to_bank * (bank.mean() - before.change), to_bank + (1 - to_bank) * alike
        modes, rest = bank.motion.modes, bank.rest_variance
        return steps, _Revision(modes, before.seen, rest, pull, share, size / bank.variance)


@dataclass(frozen=True, eq=False)
class _Revision:
    """Revises an estimate by `pull`, and by a `share` of the shifts that a smoother found."""

    modes: Modes
    seen: Observation | None
    rest_variance: float
    pull: Array
    share: float
    precision: Array  # the bank's at each node, in the unit of the shifts

    def __call__(self, estimate: Estimate, shifts: Sequence[Shift]) -> Estimate:
        change, less = self.modes.shifted(*shifts)
        if self.seen and self.rest_variance:
            # The bank keeps no covariance between its modes and its nodes, so a shift may undo
            # what the round measured. That part is taken back.
            rows, rest = self.seen.projections, self.rest_variance
            spread = rest * squared_lengths(rows) + self.seen.noise.by_sample(rows)
            change -= rows.backward(rest * rows.forward(change) / np.where(spread, spread, np.inf))
        assert estimate.std is not None
        return replace(
            estimate,
            field=estimate.field + self.pull + self.share * change,
            std=estimate.std * np.sqrt(1 + self.share * (less * self.precision).clip(-0.99, 0)),
        )


class _Estimates:
    """One round's estimates as changes from the offset. Each is worked out when it is needed."""

    def __init__(self, seen: Observation, predicted: Bank, before: Following | None) -> None:
        self.seen, self.predicted, self._before = seen, predicted, before

    def __getitem__(self, which: int) -> Array:
        if which == ALONE:
            return self.alone.field - self.seen.offset
        return self.bank.mean_with_memory() if which == BANK else self._renewed()

    @cached_property
    def alone(self) -> Estimate:
        return untrained(self.seen)

    @cached_property
    def bank(self) -> Bank:
        return self.predicted.corrected(Slots(self.seen, self.predicted.motion.modes))

    def _renewed(self) -> Array:
        assert self._before is not None
        seen, forecast = self.seen, self._before.change_at(self.predicted.time)
        news = replace(seen, centered=seen.centered - seen.projections.forward(forecast))
        if seen.mean_square is not None:
            news = replace(news, mean_square=np.full(seen.layout.nodes, _size_shown(news)))
        return forecast + untrained(news).field - seen.offset


def follow(observation: Observation) -> Estimate:
    """The estimate from this round and, as far as they help, from those before it."""
    before = observation.memory if isinstance(observation.memory, Alone) else None
    seen = replace(observation, training=None, memory=None)
    time = (before.time + 1 if before else 0.0) if seen.time is None else seen.time
    resemblance = Resemblance()
    if before:
        expected = seen.projections.forward(before.change)
        resemblance = before.resemblance.having_seen(seen.centered, expected)
    is_tracked = isinstance(before, Following) and before.unused < _patience(seen, before.bank)
    if before and not is_tracked and not resemblance.is_clear:
        estimate = untrained(seen)
        return replace(estimate, memory=Alone(time, estimate.field - seen.offset, resemblance))
    if not isinstance(before, Following) or not (is_tracked or before.age):
        before = None
    return _tracked(seen, time, before, resemblance)


def _patience(observation: Observation, bank: Bank) -> float:
    """The rounds in a row that are decoded alone before the bank is dropped.

    Point samples cannot show that a rough field stays until their nodes have sent again.
    """
    rows = observation.projections
    waits = rows.sampled_nodes is not None and bank.weights[WHITE] > _NEGLIGIBLE
    return _PATIENCE + waits * rows.nodes / max(rows.slots, 1)


def _tracked(
    observation: Observation, time: float, before: Following | None, resemblance: Resemblance
) -> Estimate:
    seen = with_distinct_rows(with_walsh_chips_undone(observation))
    if not seen.projections.slots:  # every slot was silent
        estimate = before.forecast(time) if before else Estimate(seen.offset.copy())
        return replace(estimate, memory=before, forecast=before.forecast if before else None)
    if before:
        predicted = before.bank.at(time)
    else:
        size = _size_shown(seen) if seen.mean_square is None else float(seen.mean_square.mean())
        predicted = Bank.start(modes_of(seen.layout), time, size or 1.0)
    estimates = _Estimates(seen, predicted, before)
    bank = estimates.bank
    repeats = Repeats.after(before.repeats if before else None, seen, bank.variance)
    news, rows_repeat = bank.chance_of_news, repeats.floor is not None

    judge, age = Judge.of(seen), 0
    if before and news < 1 - _NEGLIGIBLE:
        judge, age = before.judge, before.age + 1
        is_due = age % _JUDGED_EVERY == 0 or age in _FIRST_JUDGED
        if is_due and _can_spare_slots(seen):
            kept, held = split(seen, rows_repeat, age)
            tried = _Estimates(kept, predicted, before)
            judge = judge.having_seen(held, np.array([tried[i] for i in ESTIMATES]), repeats)
    shares = (1 - news) * judge.shares + news * np.eye(3)[ALONE]
    shares = np.where(shares < _NEGLIGIBLE, 0.0, shares)
    shares /= shares.sum()

    change = np.sum([shares[i] * estimates[i] for i in np.flatnonzero(shares).tolist()], axis=0)
    if before and shares[BANK] < 1 and (senders := seen.projections.sampled_nodes) is not None:
        # Senders take turns, so the judge tests only the nodes that the bank knows least. Where
        # the bank is surer than there, the others' share shrinks in proportion.
        known = before.bank.variance
        to_bank = (1 - news) * (1 - known / known[senders].mean()).clip(0)
        if to_bank.mean() >= _NEGLIGIBLE and not rows_repeat:
            change += to_bank * (estimates[BANK] - change)
            shares += to_bank.mean() * (np.eye(3)[BANK] - shares)
    variance = bank.variance * judge.error_over_banks(shares)
    if repeats.floor is not None:
        variance = np.maximum(variance, repeats.floor)
    estimate = Estimate(seen.offset + change, np.sqrt(variance), "tracked")
    if shares[ALONE] == 1:
        alone = estimates.alone
        estimate = replace(alone, std=estimate.std if alone.std is None else alone.std)
    unused = before.unused + 1 if before and shares[ALONE] == 1 else 0
    memory = Following(
        time,
        change,
        resemblance,
        seen.offset,
        variance,
        bank,
        judge,
        shares,
        repeats,
        seen,
        age,
        unused,
    )
    return replace(estimate, memory=memory, forecast=memory.forecast)


def _can_spare_slots(observation: Observation) -> bool:
    heard = int(np.count_nonzero(squared_lengths(observation.projections)))
    return heard >= _FEWEST_JUDGED and not has_few_slots(observation)


def _size_shown(observation: Observation) -> float:
    """The mean square at a node that would give the samples their power above the noise."""
    rows, power = observation.projections, float(observation.centered @ observation.centered)
    above = max(power - observation.noise.by_sample(rows).sum(), power / (rows.slots + 1))
    return above / float(squared_lengths(rows).sum() or 1.0)
