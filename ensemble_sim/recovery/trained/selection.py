"""Choosing a decoder, and the scheme's settings with it, by the error on held-out snapshots."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.learning.priors.gaussian import MAX_RANK
from ensemble_sim.learning.priors.normality import looks_gaussian
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.mixture import Mixture, best_size
from ensemble_sim.recovery.trained.validation import Validation
from ensemble_sim.recovery.trained.wiener import Wiener

# The keys of a scheme that the user left open, with the values to try for them.
Variant = Mapping[str, Any]
# Plays the held-out snapshots with a variant of the scheme, which learns from the earlier ones.
Play = Callable[[Holdout, Variant], Validation]

# Past these sizes `auto` does without training, since one trained decoding would take seconds.
MAX_TRAINING_VALUES = 2**25  # snapshots × nodes
MAX_WORK = 2**34  # slots × nodes × (slots + rank): the multiplications of one trained decoding

# A fit of more multiplications than this is first tried on a few hundred snapshots. If that leaves
# several times the error of the untrained decoder, the rest would not close the gap.
_SCREEN_WORK = 2**30
_SCREEN_SNAPSHOTS = 300
_HOPELESS = 4.0

# A later variant costs more, as a longer download does, so it must lower the error to this share.
# The search ends after a few variants in a row that do not.
_WORTHWHILE = 0.97
_PATIENCE = 2
# A trained decoder wins a near tie with the untrained one, since its final fit has more snapshots
# and it gives error bars. The filter wins a near tie too, since it adapts when the field changes.
_HEAD_START = 0.9
# The untrained decoder is slow, so it is compared after each of these numbers of rounds, and stops
# as soon as the answer is clear.
_LOOKS = (4, 8, 16, 32)


@dataclass(frozen=True, eq=False)
class Scored:
    """A variant of the scheme and a decoder, with their errors in the held-out rounds."""

    variant: Variant
    decoder: Decoder
    validation: Validation
    errors: Array


def best_variant(
    variants: Iterable[Variant], holdout: Holdout, play: Play, decoder: Decoder
) -> Scored:
    """The best of the variants, cheapest first, for one decoder. A mixture also gets its size."""
    best, failures = None, 0
    for variant in variants:
        validation = play(holdout, variant)
        if isinstance(decoder, Mixture) and decoder.clusters is None:
            clusters, errors = best_size(validation)
            scored = Scored(variant, Mixture(clusters=clusters), validation, errors)
        else:
            scored = Scored(variant, decoder, validation, validation.errors(decoder))
        if best is None or scored.errors.mean() < _WORTHWHILE * best.errors.mean():
            best, failures = scored, 0
        elif (failures := failures + 1) == _PATIENCE:
            break
    assert best is not None
    return best


def best_decoder(
    training: Training,
    slots: int,
    play: Play,
    untrained: Decoder,
    variants: Sequence[Variant] = ({},),
    tracked_variants: Sequence[Variant] = (),
) -> tuple[Variant, Decoder]:
    """The best pair of a variant and one of `wiener`, `mixture`, `kalman` and `untrained`.

    `kalman` is tried on `tracked_variants`, which is empty where there is nothing to track.
    """
    count, nodes = training.count, training.nodes
    if not (slots and _affordable(nodes, slots, count) and (holdout := Holdout.of(training))):
        return variants[0], untrained

    trained = Wiener() if looks_gaussian(training) else Mixture()
    costly = count * nodes * min(count, nodes) > _SCREEN_WORK and count > 2 * _SCREEN_SNAPSHOTS
    if costly and not tracked_variants and (part := Holdout.of(training, _SCREEN_SNAPSHOTS)):
        quick = best_variant(variants[:1], part, play, trained)
        if _beats(untrained, quick.validation, quick.errors / _HOPELESS):
            return quick.variant, untrained

    best = static = best_variant(variants, holdout, play, trained)
    if static.decoder == Mixture(clusters=1):
        best = replace(static, decoder=Wiener())
    if tracked_variants:
        tracked = best_variant(tracked_variants, holdout, play, Kalman())
        if _HEAD_START * tracked.errors.mean() < static.errors.mean():
            best = tracked
    if _beats(untrained, static.validation, _HEAD_START * best.errors):
        return static.variant, untrained
    return best.variant, best.decoder


def _beats(untrained: Decoder, validation: Validation, rival: Array) -> bool:
    """Whether the untrained decoder's errors are below the rival's, judged on a few rounds."""
    # Steps of the golden ratio spread the rounds of every look evenly over the held-out time.
    order = np.argsort(np.argsort((np.arange(len(rival)) * 0.618034 + 0.5) % 1))
    coming = (validation.error_of_round(untrained, index) for index in order)
    errors: list[float] = []
    for look in _LOOKS:
        errors.extend(itertools.islice(coming, look - len(errors)))
        lead = rival[order[: len(errors)]] - errors
        if abs(lead.mean()) >= max(4 * lead.std() / np.sqrt(len(lead)), np.mean(errors) / 4):
            break
    return bool(lead.mean() > 0)


def selection_bytes(nodes: int, slots: int) -> float:
    """Roughly the bytes that choosing and decoding need, besides the untrained decoder's."""
    return Mixture().bytes_needed(nodes, slots) if _affordable(nodes, slots, 2) else 0.0


def selection_learning_bytes(nodes: int, count: int) -> float:
    """The most bytes that the candidates take to learn from `count` snapshots."""
    return Mixture().learning_bytes(nodes, count) if _affordable(nodes, 1, count) else 0.0


def _affordable(nodes: int, slots: int, count: int) -> bool:
    work = slots * nodes * (min(slots, nodes) + min(count, nodes, MAX_RANK))
    return count * nodes <= MAX_TRAINING_VALUES and work <= MAX_WORK
