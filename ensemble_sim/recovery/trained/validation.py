"""Scoring decoders on rounds that were played on held-out training snapshots.

A study plays those rounds with the real scheme (`study/tuning.py`). `reconstruct` has no scheme,
so it takes them with the matrix that it was given.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.model.observation import Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.recovery.trained.measurement import Measurement

Choice = TypeVar("Choice")

# Candidates meet the same rounds, so few tell them apart. Small rounds are cheap, and often hold
# rare events, so more of those are played: as many as make up this many slots × nodes × rounds.
_WORK = 2**20
_FEWEST_ROUNDS, _MOST_ROUNDS = 16, 64
_LONGEST_TRIAL = 32  # rounds, which a filter needs to settle; a longer trial would see less variety
# A costlier candidate must lower the error to this share. Smaller gains are mostly chance.
WORTHWHILE = 0.97


class HeldOutRound(NamedTuple):
    """A training snapshot, with NaN for gaps, and its observation, or None if nothing arrived."""

    truth: Array
    observation: Observation | None
    time: float
    quiet: bool = False  # whether the round was a planned silence


def held_out_trials(holdout: Holdout, slots: int, trial_rounds: int = 1) -> list[Training]:
    """The runs of held-out snapshots on which trials are played.

    Where not all can be afforded, the trials are spread over the whole held-out time. The first
    snapshots alone would flatter a trained decoder, since they nearly repeat the last that it saw.
    """
    later, trial_rounds = holdout.later, min(trial_rounds, _LONGEST_TRIAL)
    count = min(later.count, max(_FEWEST_ROUNDS, _WORK // (slots * later.nodes)), _MOST_ROUNDS)
    firsts = range(0, count, trial_rounds)
    skipped = np.linspace(0, later.count - count, len(firsts)).astype(int)
    return [
        later.part(first + skip, min(first + trial_rounds, count) + skip)
        for first, skip in zip(firsts, skipped.tolist(), strict=True)
    ]


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out trials, each a run of rounds, that every candidate decodes."""

    holdout: Holdout
    trials: Sequence[Sequence[HeldOutRound]]
    offset: Array

    def errors(self, decoder: Decoder) -> Array:
        """Each round's mean squared error."""
        return np.array([error for trial in self.trials for error in self.along(decoder, trial)])

    def along(self, decoder: Decoder, trial: Sequence[HeldOutRound]) -> Iterator[float]:
        """The mean squared error of each round of one trial, which starts with no memory."""
        estimate = None
        for truth, observation, time, quiet in trial:
            estimate = decode_round(decoder, observation, time, self.offset, estimate, quiet)
            misses = (estimate.field - truth)[~np.isnan(truth)]
            yield float(misses @ misses) / max(len(misses), 1)


def validation_like(observation: Observation, holdout: Holdout) -> Validation:
    """The held-out snapshots, sampled with this observation's own weights and noise."""
    projections, noise, offset = observation.projections, observation.noise, observation.offset
    random, trials = np.random.default_rng(0), []
    for trial in held_out_trials(holdout, projections.slots):
        (truth,) = trial.snapshots
        sent = truth - offset + random.normal(0, np.sqrt(noise.by_node), len(truth))
        samples = projections.forward(np.nan_to_num(sent))
        samples = samples + random.normal(0, np.sqrt(noise.by_slot), len(samples))
        seen = replace(observation, centered=samples, training=holdout.earlier, memory=None)
        trials.append([HeldOutRound(truth, seen, 0.0)])
    return Validation(holdout, trials, offset)


def chosen_once(observation: Observation, purpose: str, choose: Callable[[], Choice]) -> Choice:
    """`choose()`, kept for later observations with the same training, weights and noise."""
    assert observation.training is not None
    measurement = Measurement(observation.projections, observation.noise)
    known = observation.noise.node_is_known, observation.noise.slot_is_known
    places = observation.layout.positions.tobytes()
    key = purpose, measurement, known, places, observation.offset.tobytes()
    return observation.training.remember(key, choose)
