"""One trial: lay the field out, play its rounds, decode each, and score them."""

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

import threadpoolctl

from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.simulation import Round, run_rounds
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.streams import Streams
from ensemble_sim.recovery.reconstruct import decode
from ensemble_sim.study.cases import Case
from ensemble_sim.study.example import example_of
from ensemble_sim.study.scores import Scores
from ensemble_sim.study.storage.store import StoredTrial


def one_blas_thread() -> AbstractContextManager[object]:
    """More would oversubscribe the cores, and BLAS's sums vary with the thread count."""
    return _libraries(len(sys.modules)).limit(limits=1)


@functools.lru_cache(maxsize=1)
def _libraries(_modules_loaded: int) -> threadpoolctl.ThreadpoolController:
    """Finding the loaded libraries is slow, so look again only after an import."""
    return threadpoolctl.ThreadpoolController()


def world_of(case: Case, trial: int) -> World:
    scenario, scene = case.scenario, case.scene(trial)
    knowledge = Knowledge(
        scene.deployment,
        scene.known,
        scenario.network,
        scenario.channel,
        scenario.power,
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


def play(case: Case, world: World, trace: bool = False) -> Iterator[Round]:
    plan = case.scenario.schemes[case.scheme].plan(world.knowledge.briefing)
    return run_rounds(world, plan, case.rounds, processes=case.scenario.processes, trace=trace)


def estimate_of(
    played: Round, world: World, decoder: Decoder, previous: Estimate | None = None
) -> Estimate:
    """Decode a round, given the estimate of the round before.

    No decoder is called if nothing arrived. The fusion center then goes by the forecast of its
    last estimate, or by the offset if that made none.
    """
    memory, forecast = (previous.memory, previous.forecast) if previous else (None, None)
    if played.observation is None:
        offset = Estimate(world.knowledge.side_information.offset)
        guess = forecast(played.field_time) if forecast else offset
        return replace(guess, chosen="nothing received", memory=memory, forecast=forecast)
    observation = played.observation
    return decode(decoder, observation if memory is None else replace(observation, memory=memory))


def run_trial(case: Case, trial: int, keep_example: bool = False) -> StoredTrial:
    world = world_of(case, trial)
    decoder = case.scenario.schemes[case.scheme].decoder
    scores = Scores(world, case.scenario.goal)
    estimate = example = None
    for played in play(case, world, trace=keep_example):
        estimate = estimate_of(played, world, decoder, estimate)
        scores.add(played, estimate)
        if keep_example and example is None:
            example = example_of(world.knowledge.deployment, played, estimate)
    rounds = scores.rounds if case.rounds > 1 else None
    return StoredTrial.finished(trial, scores.trial_row(), rounds, example)
