"""One trial: lay the field out, play its rounds, decode each, and score them.

`run_trial` does all of it, and is the place to start reading the simulator. `simulate` uses the
same parts, so that it sees the same draws.
"""

import functools
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import threadpoolctl

from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.simulation import Round, run_rounds
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.streams import Streams
from ensemble_sim.recovery.reconstruct import chosen_decoder
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.schemes.base import SchemeSettings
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
    control = scenario.schemes[case.scheme].control
    knowledge = Knowledge(
        scene.deployment,
        scene.known,
        scenario.network,
        scenario.channel,
        scenario.power.model_copy(update={"control": control}) if control else scenario.power,
        scenario.radio,
        case.slots,
        scenario.seed,
    )
    return World(
        knowledge,
        scene.snapshots,
        scene.power(case.rounds),
        Streams(scenario.seed, trial),
        scene.time_of,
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
    return decode_round(decoder, played.observation, played.field_time, offset, previous)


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

    With `keep_example`, the first round is kept for the figures. `choice` is passed in when all
    trials share their training, so that each worker need not make the same choice again.
    """
    world = world_of(case, trial)
    choice = choice or choice_of(case, world.knowledge)
    scheme = choice.applied_to(case.scenario.schemes[case.scheme])
    scores = Scores(world, case.scenario)
    estimate: Estimate | None = None
    example = None
    rounds_played = play(case, scheme, world, keep_example, lambda _: estimate)
    for played in rounds_played:
        estimate = estimate_of(played, world.knowledge, scheme.decoder, estimate)
        scores.add(played, estimate)
        if case.scenario.metrics:
            view = Decoding(case, scheme, world.knowledge).simulated(played)
            scores.add_own_metrics(view, estimate)
        if keep_example and example is None:
            example = example_of(world.knowledge.deployment, played, estimate)
    rounds = scores.rounds if case.rounds > 1 else None
    row = scores.trial_row() | {key: float(value) for key, value in choice.variant.items()}
    return StoredTrial.finished(trial, row, rounds, example)
