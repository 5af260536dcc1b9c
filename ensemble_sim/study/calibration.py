"""Calibrating the transmit gain of a user's scheme, by playing it on draws that no trial uses.

Each stage number gets the factor at which its mean radiated power is the budget. A stage's load
depends on the factors of the stages before it, so every draw is played with the factors found so
far, and they settle in order.
"""

import contextlib
import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from cachetools import LRUCache

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.ensemble.analog.transmit_gain import MOST_DRAWS, factor_for, level_of, unit_loads
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.round import Round
from ensemble_sim.ensemble.simulation import run_rounds
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.copies import detached
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Plan, Stage, Stages
from ensemble_sim.radio.power import Calibration, Factor
from ensemble_sim.recovery.auto import Auto
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.study.cases import Case

_FIRST_TRIAL = 2**48  # far beyond both the real trials and the held-out ones
_ERROR = 0.01  # the relative standard error at which a factor is good enough
_FEWEST_TRIALS = 16  # fewer say too little of that error
_MOST_VALUES = 2**24  # draws × nodes, which take seconds

# Each call of `simulate` makes a new case. It reuses the factors of an earlier one if the digests
# agree and so do the first few draws, since a digest can miss a change in the user's code.
_CHECKED_TRIALS = 3
_found: LRUCache[tuple[str, str], Calibration] = LRUCache(256)
_found_lock = threading.Lock()


def calibrate(case: Case, world_of: Callable[[Case, int], World]) -> Calibration:
    """The factors of a case. They depend on nothing else, so every worker finds the same."""
    if case.key not in case.shared.calibrations:
        draws = _Draws(case)
        steps = draws.play(world_of(case, trial) for trial in itertools.count(_FIRST_TRIAL))
        first = list(itertools.islice(steps, _CHECKED_TRIALS))
        key = case.key, repr(first)
        if (found := _found.get(key) if case.shared.is_outside_runs else None) is None:
            *_, found = *first, *steps
            with _found_lock:
                _found[key] = found
        case.shared.calibrations[case.key] = found
    return case.shared.calibrations[case.key]


class _Mean:
    """The running mean of the nodes' loads, and the spread of their level."""

    def __init__(self) -> None:
        self.loads: Array = np.zeros(())
        self.levels: list[float] = []

    def add(self, knowledge: Knowledge, loads: Array) -> None:
        self.levels.append(level_of(knowledge, loads))
        self.loads = self.loads + (loads - self.loads) / len(self.levels)


class _StageLoads:
    """What one stage number has had to send in the draws so far."""

    def __init__(self) -> None:
        self._drawn, self._expected = _Mean(), _Mean()
        self._first: Array | None = None
        self._unit: Array = np.zeros(())  # the mean of the unit loads
        self._is_fixed = True  # whether every round has had this stage, with the same loads
        self._worst = 0.0  # the level if the largest weights were to meet the largest readings

    def add(self, world: World, weights: Projection, squares: Array, rounds: int) -> Factor:
        """Count the stage of draw number `rounds`, and return the factor so far."""
        knowledge, declared = world.knowledge, world.knowledge.reading_mean_square
        unit = unit_loads(knowledge.about(weights), weights.column_energy())
        self._drawn.add(knowledge, unit * squares)
        self._first = unit if self._first is None else self._first
        count = len(self._drawn.levels)
        self._unit = self._unit + (unit - self._unit) / count
        if self._is_fixed:
            self._is_fixed = count == rounds and np.allclose(unit, self._first, 1e-9, 0)
        if self._is_fixed:  # the readings do not steer such weights, so their mean is known
            self._expected.add(knowledge, unit * world.true_mean_square)
            return factor_for(knowledge, self._expected.loads, unit)
        worst = np.sort(unit * declared) * np.sort(squares / declared)
        self._worst = max(self._worst, level_of(knowledge, worst))
        # A rare, large load may not have come up yet. So count on at least one such draw.
        least = self._worst / count
        factor = factor_for(knowledge, self._drawn.loads, self._unit)
        return Factor(*(max(value, least) for value in factor))

    def is_precise(self, trials: int) -> bool:
        levels = np.array((self._expected if self._is_fixed else self._drawn).levels)
        # The rounds of one trial may be alike, so only whole trials count as independent.
        error = max(levels.std() / np.sqrt(min(trials, len(levels))), self._worst / len(levels))
        return bool(error <= _ERROR * levels.mean())


class _Draws:
    """Plays the scheme in one world after another, and keeps `calibration` up to date."""

    def __init__(self, case: Case) -> None:
        self.case, self.scheme = case, case.scenario.schemes[case.scheme]
        self.calibration = Calibration([])
        self._stages: dict[int, _StageLoads] = defaultdict(_StageLoads)
        self._rounds = self._shared_slots = 0
        self._has_sent = np.zeros(case.outline.nodes, bool)

    def play(self, worlds: Iterator[World]) -> Iterator[Calibration]:
        """Yield the calibration after each trial, until it is precise or would cost too much."""
        outline = self.case.outline
        # A trial that draws its own training snapshots costs about an eighth of a round for each.
        size = outline.nodes * (1 + outline.training_snapshots * (not outline.shares_training) // 8)
        most, failures = min(MOST_DRAWS, _MOST_VALUES // size), 0
        for trials, world in enumerate(worlds, 1):
            senders = self.calibration.senders
            try:
                self._play_trial(world)
            except Exception:
                # A scheme that fails on a rare draw should fail only the trials that meet one.
                if (failures := failures + 1) == _FEWEST_TRIALS == trials:
                    raise
            yield replace(self.calibration)
            if self._rounds >= _CHECKED_TRIALS * MOST_DRAWS and trials > failures:
                return
            if trials < _FEWEST_TRIALS:
                continue
            if max(trials, self._rounds) >= most:
                return
            needs_more_pilots = (
                world.knowledge.sync != "ideal" and self.calibration.senders > senders
            )
            if not needs_more_pilots and all(s.is_precise(trials) for s in self._stages.values()):
                return

    def _play_trial(self, world: World) -> None:
        plan, rounds = self.scheme.plan(world.knowledge.briefing), self.case.rounds
        if plan.weights is None:
            self._play_stages(world, plan, min(rounds, MOST_DRAWS))
            return
        # Without feedback the readings do not steer the weights, so nothing need be sent.
        generator = world.streams.generator("calibrated rounds")
        turns = -(-rounds // world.knowledge.every)
        count = min(turns, MOST_DRAWS // _FEWEST_TRIALS)
        for turn in np.sort(generator.choice(turns, count, replace=False)).tolist():
            self._rounds += 1
            weights = plan.weights(world.beacon_seed(plan, turn), turn)
            self._count(world, 0, Stage(weights), world.true_mean_square)
            self._has_sent |= weights.column_energy() > 0
        self.calibration.senders = int(np.count_nonzero(self._has_sent))

    def _play_stages(self, world: World, plan: Plan, rounds: int) -> None:
        knowledge, (truths, played_truths) = world.knowledge, itertools.tee(world.snapshots())
        collected = itertools.islice(truths, 0, None, knowledge.every)

        def counted(seed: int, index: int, previous: Estimate | None) -> Stages:
            self._rounds += 1
            truth = next(collected)
            values, noise_std = world.centered(
                truth, world.readings(truth, index * knowledge.every)
            )
            squares = np.nan_to_num(values**2 + noise_std**2)
            stages, seen = plan.stages_of(seed, index, previous), None
            with contextlib.suppress(StopIteration):
                for number in itertools.count():
                    stage = stages.send(seen)
                    self._count(world, number, stage, squares)
                    seen = yield stage

        told = replace(knowledge, calibrate=lambda: self.calibration)
        stand_in = replace(world, knowledge=told, snapshots=lambda: played_truths)
        known, decoder = knowledge.side_information, self.scheme.decoder
        if known.training is not None and isinstance(decoder, Auto):
            decoder = Kalman()  # `auto` makes its choice later, by playing the calibrated scheme
        estimate = _LazyEstimate(decoder, known.offset)
        counting = replace(plan, stages=counted)
        for _ in run_rounds(stand_in, counting, rounds, estimate_of=estimate.after):
            pass

    def _count(self, world: World, number: int, stage: Stage, squares: Array) -> None:
        weights, factors = stage.weights, list(self.calibration.factors)
        factor = self._stages[number].add(world, weights, squares, self._rounds)
        factors[number : number + 1] = [factor]
        symbols = world.knowledge.symbols(weights)
        self._shared_slots += symbols.slots * (symbols.sampled_nodes is None)
        self.calibration.factors = factors
        self.calibration.shared_slots = self._shared_slots / self._rounds


class _LazyEstimate:
    """Decodes a trial's rounds only once a scheme looks at `previous`, which few schemes do."""

    def __init__(self, decoder: Any, offset: Array) -> None:
        self._decoder, self._offset = decoder, offset
        self._waiting: list[tuple[Any, float, bool]] = []
        self._estimate: Estimate | None = None

    def after(self, played: Round) -> Any:
        """What stands for the estimate of this round."""
        self._waiting.append((played.observation, played.field_time, played.quiet))
        decoded = self._decoded

        class Pending:
            def __getattribute__(self, name: str) -> Any:
                return getattr(decoded(), name)

        return Pending()

    def _decoded(self) -> Estimate | None:
        for seen, time, quiet in self._waiting:
            self._estimate = decode_round(
                self._decoder, seen, time, self._offset, self._estimate, quiet
            )
        self._waiting.clear()
        return detached(self._estimate)
