"""One trial: lay the field out, play its rounds, decode each, and score them.

`run_trial` does all of it, and is the place to start reading the simulator. `simulate` uses the
same parts, so that it sees the same draws.
"""

import functools
import itertools
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Any

import threadpoolctl

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.simulation import Round, run_rounds
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.streams import Streams
from ensemble_sim.recovery.reconstruct import chosen_decoder
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.recovery.smoothing import Smoother
from ensemble_sim.schemes.base import SchemeSettings
from ensemble_sim.schemes.own import OwnScheme
from ensemble_sim.study.calibration import calibrate
from ensemble_sim.study.cases import Case
from ensemble_sim.study.example import example_of
from ensemble_sim.study.scores import Scores
from ensemble_sim.study.simulated import Simulated
from ensemble_sim.study.storage.store import StoredTrial
from ensemble_sim.study.tuning import Choice, choose, tunes_itself


def one_blas_thread() -> AbstractContextManager[object]:
    """A context in which BLAS uses one thread.

    More threads would compete with the other workers, and would change the order of BLAS's sums and
    so the last digits of the results.
    """
    return _libraries(len(sys.modules)).limit(limits=1)


@functools.lru_cache(maxsize=1)
def _libraries(_modules_loaded: int) -> threadpoolctl.ThreadpoolController:
    """Finding the loaded libraries is slow, so look again only after an import."""
    return threadpoolctl.ThreadpoolController()


def world_of(case: Case, trial: int) -> World:
    """The true field and the random streams of one trial, with what the fusion center knows."""
    scenario, scene = case.scenario, case.scene(trial)
    scheme = scenario.schemes[case.scheme]
    is_own = isinstance(scheme, OwnScheme)
    knowledge = Knowledge(
        scene.deployment,
        scene.known,
        scenario.network,
        scheme.own_channel(scenario.channel),
        scenario.power,
        scenario.radio,
        case.slots,
        scenario.seed,
        {key: getattr(scheme, key) for key in ("control", "sync", "quadrature", "every")},
        scheme.sends,
        calibrate=functools.partial(calibrate, case, world_of) if is_own else None,
        dates=case.outline.dates,
    )
    return World(
        knowledge,
        scene.snapshots,
        scene.power(case.rounds, scheme.every),
        Streams(scenario.seed, trial),
        scene.time_of,
        scene.is_series and case.rounds > 1,
    )


def choice_of(case: Case, knowledge: Knowledge) -> Choice:
    """The settings and decoder that win on held-out snapshots. Each training set chooses once."""
    scheme, training = case.scenario.schemes[case.scheme], knowledge.side_information.training
    if training is None:
        return Choice({})
    return training.remember(("choice", case.key), lambda: choose(scheme, knowledge, case.rounds))


def play(
    case: Case,
    scheme: SchemeSettings,
    world: World,
    trace: bool,
    decoded: Callable[[Round], Estimate | None],
) -> Iterator[Round]:
    """Ask the scheme for its plan, and play the rounds. `decoded` gives a round's estimate."""
    plan = scheme.plan(world.knowledge.briefing)
    return run_rounds(world, plan, case.rounds, case.scenario.processes, trace, decoded)


def estimate_of(
    played: Round, knowledge: Knowledge, decoder: Decoder, previous: Estimate | None
) -> Estimate:
    offset = knowledge.side_information.offset
    return decode_round(
        decoder, played.observation, played.field_time, offset, previous, played.quiet
    )


@dataclass(frozen=True)
class Decoding:
    """How the rounds of one trial are decoded. `scheme` has the settings that were played."""

    case: Case
    scheme: SchemeSettings
    knowledge: Knowledge

    def decoder(self, named: Any) -> Decoder:
        """The decoder that `run` would use, or a named one, tuned to the scheme as played."""
        own = self.case.scenario.schemes[self.case.scheme].decoder
        if named is None or (decoder := chosen_decoder(named)) == own:
            return choice_of(self.case, self.knowledge).decoder or own
        training = self.knowledge.side_information.training
        if training is None or not tunes_itself(decoder):
            return decoder
        scheme = self.scheme.model_copy(update={"decoder": decoder})
        choice = training.remember(
            ("choice", self.case.key, repr(decoder)),
            lambda: choose(scheme, self.knowledge, self.case.rounds, settings_are_fixed=True),
        )
        return choice.decoder or decoder

    def simulated(self, played: Round) -> Simulated:
        return Simulated(played, self.knowledge.deployment, self._estimate)

    def _estimate(self, played: Round, named: Any, previous: Estimate | None) -> Estimate:
        with one_blas_thread():
            return estimate_of(played, self.knowledge, self.decoder(named), previous)


def run_trial(
    case: Case, trial: int, keep_example: bool = False, choice: Choice | None = None
) -> StoredTrial:
    """Play, decode and score each round of a trial.

    With `keep_example`, the first scored round is kept for the figures. `choice` is passed in when
    all trials share their training, so that each worker need not make the same choice again.
    """
    world = world_of(case, trial)
    choice = choice or choice_of(case, world.knowledge)
    scheme = choice.applied_to(case.scenario.schemes[case.scheme])
    scores = Scores(world, case.scenario, case.scene(trial))
    decoded, example = _as_scored(case, scheme, world, keep_example), None
    for played, estimate in itertools.islice(decoded, case.scenario.warm_up):
        scores.add_warm_up(played, estimate)
    for played, estimate in decoded:
        scores.add(played, estimate)
        if case.scenario.metrics:
            view = Decoding(case, scheme, world.knowledge).simulated(played)
            scores.add_own_metrics(view, estimate)
        if keep_example and example is None:
            example = example_of(world.knowledge.deployment, played, estimate)
    rounds = scores.rounds if case.scored_rounds > 1 else None
    row = scores.trial_row() | {key: float(value) for key, value in choice.variant.items()}
    return StoredTrial.finished(trial, row, rounds, example)


def replay_round(case: Case, trial: int, index: int) -> dict[str, Array]:
    """One round of a trial as an example for the figures, with the estimate that was scored."""
    with one_blas_thread():
        world = world_of(case, trial)
        scheme = choice_of(case, world.knowledge).applied_to(case.scenario.schemes[case.scheme])
        rounds = itertools.islice(_as_scored(case, scheme, world, True), index, None)
        return example_of(world.knowledge.deployment, *next(rounds))


def _as_scored(
    case: Case, scheme: SchemeSettings, world: World, trace: bool
) -> Iterator[tuple[Round, Estimate]]:
    """Each round with its estimate, which after the warm-up has waited for any later rounds."""
    decoded = _decoded(case, scheme, world, trace)
    yield from itertools.islice(decoded, case.scenario.warm_up)
    yield from _smoothed(decoded, case.lag) if case.lag else decoded


def _decoded(
    case: Case, scheme: SchemeSettings, world: World, trace: bool
) -> Iterator[tuple[Round, Estimate]]:
    """Each round, with the estimate that the fusion center has at its end."""
    estimate: Estimate | None = None
    rounds = play(case, scheme, world, trace, lambda _: estimate)
    for played in rounds:
        estimate = estimate_of(played, world.knowledge, scheme.decoder, estimate)
        yield played, estimate


def _smoothed(
    decoded: Iterator[tuple[Round, Estimate]], lag: int
) -> Iterator[tuple[Round, Estimate]]:
    """Each round, with its estimate once `lag` more are in, or as many as there are."""
    smoother, waiting = Smoother(), deque[Round]()
    for played, estimate in decoded:
        smoother.add(estimate, played.field_time)
        waiting.append(played)
        if len(waiting) > lag:
            yield _waited(waiting.popleft(), played), smoother.pop()
    for played, estimate in zip(waiting, smoother.estimates(), strict=True):
        yield _waited(played, waiting[-1]), estimate


def _waited(played: Round, last: Round) -> Round:
    """The round, with a latency that lasts until the `last` one has been collected."""
    if "latency" not in played.metrics or played is last:
        return played
    latency = last.start - played.start + last.metrics.get("latency", 0.0)
    return replace(played, metrics=played.metrics | {"latency": latency})
