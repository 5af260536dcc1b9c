"""Scoring decoders on rounds that were played on held-out training snapshots.

A study plays those rounds with the real scheme (`study/tuning.py`). `reconstruct` has no scheme,
so it takes them with the matrix that it was given.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.recovery.trained.measurement import Measurement

Choice = TypeVar("Choice")

# Slots × nodes × rounds. More rounds make a choice surer, and large rounds slow to make it.
_WORK = 2**22
_FEWEST_ROUNDS = 16
# So many tell decoders apart, since all meet the same rounds. Only a long trial needs more.
_ENOUGH_ROUNDS = 128


class HeldOutRound(NamedTuple):
    """A training snapshot, with NaN for gaps, and its observation, or None if nothing arrived."""

    truth: Array
    observation: Observation | None
    time: float


def held_out_trials(holdout: Holdout, slots: int, trial_rounds: int = 1) -> list[Training]:
    """The runs of held-out snapshots on which trials are played.

    Where not all can be afforded, the trials are spread over the whole held-out time. The first
    snapshots alone would flatter a trained decoder, since they nearly repeat the last that it saw.
    """
    later = holdout.later
    by_work = max(_FEWEST_ROUNDS, _WORK // (slots * later.nodes))
    count = min(later.count, by_work, max(trial_rounds, _ENOUGH_ROUNDS))
    firsts = range(0, count, trial_rounds)
    skipped = np.linspace(0, later.count - count, len(firsts)).astype(int)
    return [
        later.part(first + skip, min(first + trial_rounds, count) + skip)
        for first, skip in zip(firsts, skipped.tolist(), strict=True)
    ]


class Validation:
    """Held-out rounds, cut into trials of `trial_rounds` each, that every candidate decodes."""

    def __init__(
        self, holdout: Holdout, rounds: Sequence[HeldOutRound], offset: Array, trial_rounds: int = 1
    ) -> None:
        self.holdout = holdout
        self.rounds = rounds
        self._offset = offset
        self._trial_rounds = trial_rounds
        # A tracker's first rounds are its worst. Where a real trial is longer than this one, the
        # rounds after the first quarter stand in for the missing ones, and so count for more.
        count, start = len(rounds), len(rounds) // 4
        self._weights = np.ones(count)
        self._weights[start:] = max((trial_rounds - start) / (count - start), 1.0)
        self._weights /= self._weights.mean()

    def errors(self, decoder: Decoder) -> Array:
        """Each round's mean squared error, weighted so that their mean predicts a real trial's."""
        errors, estimate = np.empty(len(self.rounds)), None
        for index in range(len(errors)):
            previous = estimate if index % self._trial_rounds else None
            errors[index], estimate = self._score(decoder, index, previous)
        return errors

    def error_of_round(self, decoder: Decoder, index: int) -> float:
        """One entry of `errors`, for a decoder that carries nothing from round to round."""
        return self._score(decoder, index, None)[0]

    def _score(
        self, decoder: Decoder, index: int, previous: Estimate | None
    ) -> tuple[float, Estimate]:
        truth, observation, time = self.rounds[index]
        estimate = decode_round(decoder, observation, time, self._offset, previous)
        misses = (estimate.field - truth)[~np.isnan(truth)]
        return self._weights[index] * float(misses @ misses) / max(len(misses), 1), estimate


def validation_like(observation: Observation, holdout: Holdout) -> Validation:
    """The held-out snapshots, sampled with this observation's own weights and noise."""
    projections, noise, offset = observation.projections, observation.noise, observation.offset
    random, rounds = np.random.default_rng(0), []
    for trial in held_out_trials(holdout, projections.slots):
        (truth,) = trial.snapshots
        sent = truth - offset + random.normal(0, np.sqrt(noise.by_node), len(truth))
        samples = projections.forward(np.nan_to_num(sent))
        samples = samples + random.normal(0, np.sqrt(noise.by_slot), len(samples))
        seen = replace(observation, centered=samples, training=holdout.earlier, memory=None)
        rounds.append(HeldOutRound(truth, seen, 0.0))
    return Validation(holdout, rounds, offset)


def chosen_once(observation: Observation, purpose: str, choose: Callable[[], Choice]) -> Choice:
    """`choose()`, kept for later observations with the same training, weights and noise."""
    assert observation.training is not None
    measurement = Measurement(observation.projections, observation.noise)
    known = observation.noise.node_is_known, observation.noise.slot_is_known
    places = observation.layout.positions.tobytes()
    key = purpose, measurement, known, places, observation.offset.tobytes()
    return observation.training.remember(key, choose)
