"""Choosing a decoder, and the scheme's settings with it, by the error on held-out snapshots.

The default is `kalman` on a series and `wiener` otherwise. It has two rivals: `mixture`, unless the
snapshots look Gaussian, and the untrained decoder.
"""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.learning.priors.gaussian import kept_rank
from ensemble_sim.learning.priors.normality import looks_gaussian
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.mixture import Mixture, best_size
from ensemble_sim.recovery.trained.validation import WORTHWHILE, Validation
from ensemble_sim.recovery.trained.wiener import Wiener

# The keys of a scheme that the user left open, with the values to try for them.
Variant = Mapping[str, Any]
# Plays the held-out snapshots with a variant of the scheme, which learns from the earlier ones.
Play = Callable[[Holdout, Variant], Validation]

# Past these sizes `auto` does without training, since one trained decoding would take seconds.
MAX_TRAINING_VALUES = 2**25  # snapshots × nodes
MAX_WORK = 2**34  # slots × nodes × (slots + rank): the multiplications of one trained decoding

# A rival must lower the filter's error to this share. On a field with a trend, rivals lead by a
# tenth on one stretch and lose by half on the next. On sparse events they lead by 2 to 2,000 times.
_AGAINST_THE_FILTER = 0.5
# The untrained decoder must lower any other's error to this share, since the final fit has a
# quarter more snapshots than the one that is judged.
_AGAINST_A_PRIOR = 0.9
# With N draws of a Gaussian and k slots, `wiener` has about 1/(1 − k/N) times the least possible
# error. At so many draws a slot that is 1.17, which leaves a rival no room for its margin.
_AMPLE_DRAWS = 7
# A set of more values than this is slow to fit, so its last snapshots are tried first. If those
# leave several times the error of the untrained decoder, the rest would not close the gap.
_SCREEN_VALUES, _SCREEN_SNAPSHOTS, _HOPELESS = 2**21, 300, 4.0


@dataclass(frozen=True, eq=False)
class Scored:
    """A variant of the scheme and a decoder, with their errors in the held-out rounds."""

    variant: Variant
    decoder: Decoder
    errors: Array


def best_decoder(
    training: Training,
    slots: int,
    play: Play,
    untrained: Decoder,
    variants: Sequence[Variant] = ({},),
    tracked_variants: Callable[[], Sequence[Variant]] | None = None,
) -> tuple[Variant, Decoder]:
    """The best pair of a variant and a decoder. Only a series has `tracked_variants`."""
    if not (is_affordable(training, slots) and (holdout := Holdout.of(training))):
        return variants[0], untrained
    default, for_default = (
        (Kalman(), tracked_variants()) if tracked_variants else (Wiener(), variants)
    )
    gaussian = looks_gaussian(training)
    if gaussian and training.faultless and training.count >= _AMPLE_DRAWS * slots:
        return for_default[0], default
    is_large = (
        training.count * training.nodes > _SCREEN_VALUES and training.nodes > _SCREEN_SNAPSHOTS
    )
    if is_large and not tracked_variants and (part := Holdout.of(training, _SCREEN_SNAPSHOTS)):
        quick = best_variant(variants[:1], part, play, default if gaussian else Mixture())
        if _beats(untrained, play(part, variants[0]), quick.errors / _HOPELESS):
            return variants[0], untrained

    best = best_variant(for_default, holdout, play, default)
    if not gaussian:
        mixture = best_variant(variants, holdout, play, Mixture(), best.errors)
        margin = _AGAINST_THE_FILTER if tracked_variants else WORTHWHILE
        if mixture.errors.mean() < margin * best.errors.mean():
            best = mixture
    margin = _AGAINST_THE_FILTER if isinstance(best.decoder, Kalman) else _AGAINST_A_PRIOR
    variant = best.variant if best.variant in variants else variants[0]
    if _beats(untrained, play(holdout, variant), margin * best.errors, bool(tracked_variants)):
        return variant, untrained
    return best.variant, best.decoder


def best_variant(
    variants: Iterable[Variant],
    holdout: Holdout,
    play: Play,
    decoder: Decoder,
    rival: Array | None = None,
) -> Scored:
    """The best of the variants for one decoder. The first wins a near tie.

    A mixture also gets its size, and must improve on the `rival` errors, by default Wiener's.
    """

    def scored(variant: Variant) -> Scored:
        validation = play(holdout, variant)
        if decoder != Mixture():
            return Scored(variant, decoder, validation.errors(decoder))
        to_beat = validation.errors(Wiener()) if rival is None else rival
        clusters, errors = best_size(validation, to_beat)
        return Scored(variant, Mixture(clusters=clusters), errors)

    first, *others = map(scored, variants)
    best = min([first, *others], key=lambda one: one.errors.mean())
    return best if best.errors.mean() < WORTHWHILE * first.errors.mean() else first


def is_affordable(training: Training, slots: int) -> bool:
    return is_within_limits(training.count, training.nodes, slots, kept_rank(training, slots))


def is_within_limits(snapshots: int, nodes: int, slots: int, rank: int = 0) -> bool:
    """With no `rank`, whether training of that size may be affordable."""
    work = slots * nodes * (min(slots, nodes) + rank)
    return snapshots * nodes <= MAX_TRAINING_VALUES and 0 < work <= MAX_WORK


def _beats(untrained: Decoder, validation: Validation, rival: Array, tracks: bool = False) -> bool:
    """Whether the untrained decoder's errors are below the rival's.

    It is slow, so it decodes twice as many rounds at each look, and stops once the lead is clear:
    four standard errors, and a quarter of the error. If it `tracks`, it takes the rounds in order.
    """
    trials, order = validation.trials, np.arange(len(rival))
    if not tracks:
        # Steps of the golden ratio spread the rounds of every look evenly over the held-out time.
        rounds = list(itertools.chain(*trials))
        order = np.argsort(np.argsort((order * 0.618034 + 0.5) % 1))
        trials = [[rounds[index]] for index in order]
    decoded = itertools.chain.from_iterable(validation.along(untrained, one) for one in trials)
    errors: list[float] = []
    for look in (8, 16, 32) if tracks else (4, 8, 16, 32):
        errors.extend(itertools.islice(decoded, look - len(errors)))
        lead = rival[order[:look]] - errors
        if abs(lead.mean()) >= max(4 * lead.std() / np.sqrt(len(lead)), np.mean(errors) / 4):
            break
    return bool(lead.mean() > 0)
