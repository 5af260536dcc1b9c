"""Choosing between trained and untrained decoders by their error on validation snapshots."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.learning.priors.gaussian import MAX_RANK
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.base import TrainedDecoder
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.measurement import fingerprint
from ensemble_sim.recovery.trained.mixture import Mixture, race_sizes
from ensemble_sim.recovery.trained.validation import Conditions, Validation, can_validate
from ensemble_sim.recovery.trained.wiener import Wiener

Untrained = Callable[[Observation], Estimate]

MAX_TRAINING_VALUES = 2**25  # snapshots × nodes
MAX_WORK = 2**34  # slots × nodes × (slots + rank): the multiplications of one trained decoding
_SCREEN_WORK = 2**30  # a costlier fit is first tried on a part of the snapshots
_SCREEN_SNAPSHOTS = 300
_HOPELESS = 4.0  # times the untrained decoder's error, on that part
_HEAD_START = 0.9  # a trained decoder wins a near tie: it will learn from more, and has error bars
_LOOKS = (4, 8, 16, 32)  # the untrained decoder is slow: stop at the first look that is clear
# The filter takes over below this ratio of errors. Where weights take turns, validation sees the
# first set alone and so not what tracking gains: there it is enough to keep up.
_WORTH_TRACKING, _KEEPS_UP = 0.97, 1.2


@dataclass(frozen=True)
class _Choice:
    """None is the untrained decoder. `tracked` is the Kalman filter's error over that decoder's."""

    decoder: TrainedDecoder | None
    tracked: float = np.inf


@dataclass(frozen=True, eq=False)
class _Memory:
    choice: _Choice
    track: Any
    projections: Projection


def choose_on_validation(
    observation: Observation, untrained: Untrained, key: Hashable = ()
) -> Estimate:
    """Decode with whichever of `untrained`, `wiener`, `mixture` and `kalman` does best on the last
    training snapshots when it learns from the earlier ones. The winner then learns from all.

    The choice is made once for all trials of a setting. `key` holds any settings of `untrained`.
    """
    before = observation.memory if isinstance(observation.memory, _Memory) else None
    choice = before.choice if before else _choice(observation, untrained, key)
    if before and choice.tracked < _KEEPS_UP and _changed(before.projections, observation):
        choice = replace(choice, tracked=0.0)
    observation = replace(observation, memory=before.track if before else None)
    tracked = Kalman()(observation) if choice.tracked < _WORTH_TRACKING else None
    if tracked and before:
        estimate = replace(tracked, chosen="kalman")
    elif choice.decoder:
        estimate = replace(choice.decoder(observation), chosen=choice.decoder.kind)
    else:
        estimate = _without_training(untrained)(observation)
    track = tracked.memory if tracked else None
    return replace(estimate, memory=_Memory(choice, track, observation.projections))


def _changed(before: Projection, observation: Observation) -> bool:
    now = observation.projections
    return now.matrix is not None and not np.array_equal(fingerprint(before), fingerprint(now))


def selection_bytes(nodes: int, slots: int) -> float:
    """Roughly the bytes that choosing and decoding need, besides the untrained decoder's."""
    return Mixture().bytes_needed(nodes, slots) if _affordable(nodes, slots, 2) else 0.0


def _affordable(nodes: int, slots: int, count: int) -> bool:
    work = slots * nodes * (min(slots, nodes) + min(count, nodes, MAX_RANK))
    return count * nodes <= MAX_TRAINING_VALUES and work <= MAX_WORK


def _choice(observation: Observation, untrained: Untrained, key: Hashable) -> _Choice:
    training, slots = observation.training, observation.projections.slots
    if not (training and slots and _affordable(training.nodes, slots, training.count)):
        return _Choice(None)
    if not can_validate(training):
        return _Choice(None)
    conditions = Conditions.of(observation)
    return training.remember(
        ("choice", conditions, key), lambda: _race(training, conditions, untrained)
    )


def _race(training: Training, conditions: Conditions, untrained: Untrained) -> _Choice:
    validation = Validation(training, conditions)
    coming, blind = validation.errors(_without_training(untrained)), list[float]()

    def untrained_beats(rival: Array) -> bool:
        for look in _LOOKS:
            blind.extend(itertools.islice(coming, max(0, look - len(blind))))
            lead = rival[: len(blind)] - blind
            if abs(lead.mean()) >= max(4 * lead.std() / np.sqrt(len(lead)), np.mean(blind) / 4):
                break
        return bool(lead.mean() > 0)

    count, nodes = training.count, training.nodes
    if count * nodes * min(count, nodes) > _SCREEN_WORK and count > 2 * _SCREEN_SNAPSHOTS:
        part = Validation(training, conditions, _SCREEN_SNAPSHOTS)
        if untrained_beats(race_sizes(part)[1] / _HOPELESS):
            return _Choice(None)

    clusters, least = race_sizes(validation)
    decoder: TrainedDecoder | None = Mixture(clusters=clusters) if clusters > 1 else Wiener()
    if untrained_beats(_HEAD_START * least):
        decoder, least = None, np.array(blind)
    if not training.sequential:
        return _Choice(decoder)
    tracked = np.fromiter(validation.errors(Kalman()), float, len(least))
    return _Choice(decoder, tracked.mean() / least.mean() if least.any() else np.inf)


def _without_training(untrained: Untrained) -> Untrained:
    return lambda observation: untrained(replace(observation, training=None, memory=None))
