"""One trial: lay the field out, play its rounds, decode each, and score them."""

import functools
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import threadpoolctl

from ensemble_sim.ensemble.setup import Setup
from ensemble_sim.ensemble.simulation import Round, run_rounds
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


def setup_of(case: Case, trial: int) -> Setup:
    scenario = case.scenario
    return Setup(
        scene=case.scene(trial),
        network=scenario.network,
        channel=scenario.channel,
        power=scenario.power,
        radio=scenario.radio,
        streams=Streams(scenario.seed, trial),
        slots=case.slots,
    )


def play(case: Case, setup: Setup, trace: bool = False) -> Iterator[Round]:
    plan = case.scenario.schemes[case.scheme].plan(setup.briefing)
    return run_rounds(setup, plan, case.rounds, processes=case.scenario.processes, trace=trace)


def estimate_of(played: Round, setup: Setup, decoder: Decoder, memory: Any = None) -> Estimate:
    """Where nothing arrived, the fusion center has only the offset to go by."""
    if played.observation is None:
        return Estimate(setup.scene.known.offset, chosen="nothing received", memory=memory)
    observation = played.observation
    return decode(decoder, observation if memory is None else replace(observation, memory=memory))


def run_trial(case: Case, trial: int, keep_example: bool = False) -> StoredTrial:
    setup = setup_of(case, trial)
    decoder = case.scenario.schemes[case.scheme].decoder
    scores = Scores(setup, case.scenario.goal)
    memory = example = None
    for played in play(case, setup, trace=keep_example):
        estimate = estimate_of(played, setup, decoder, memory)
        memory = estimate.memory
        scores.add(played, estimate)
        if keep_example and example is None:
            example = example_of(setup.scene.deployment, played, estimate)
    rounds = scores.rounds if case.rounds > 1 else None
    return StoredTrial.finished(trial, scores.trial_row(), rounds, example)
