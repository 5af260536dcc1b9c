"""Choosing a scheme's open settings and its decoder together, on training snapshots.

The real scheme is played through the real channel on the last training snapshots, with fresh seeds
in each round. It learns its weights from the snapshots before those, and so do the decoders. The
winner then learns from all of them. No test snapshot and no draw of a real trial takes part.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from cachetools import cached

from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.ensemble.round import Round
from ensemble_sim.ensemble.simulation import run_rounds
from ensemble_sim.ensemble.world import World
from ensemble_sim.learning.holdout import Holdout
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.model.scene import FieldPower
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.auto import Auto, Settled
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.rounds import decode_round
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.selection import Variant, best_decoder, best_variant
from ensemble_sim.recovery.trained.validation import HeldOutRound, Validation, held_out_trials
from ensemble_sim.schemes.base import SchemeSettings

# Real trials are numbered below this, so the held-out trials get random streams of their own.
FIRST_HELD_OUT_TRIAL = 2**32


class Choice(NamedTuple):
    """The values for a scheme's open keys, and the decoder that takes the place of its own, if any.

    It holds only plain settings, so that one worker can make it and send it to the others.
    """

    variant: Variant
    decoder: Decoder | None = None

    def applied_to(self, scheme: SchemeSettings) -> SchemeSettings:
        return scheme.model_copy(update={**self.variant, "decoder": self.decoder or scheme.decoder})


def has_open_settings(scheme: SchemeSettings, knowledge: Knowledge, rounds: int) -> bool:
    """Whether the scheme has keys left to choose, which would change what the nodes send."""
    return scheme.variants(knowledge.briefing, _tracked(scheme, knowledge, rounds)) != [{}]


def _tracked(scheme: SchemeSettings, knowledge: Knowledge, rounds: int) -> int:
    """The rounds that a Kalman filter would follow the field through, or 1 if there is none."""
    training = knowledge.side_information.training
    tracks = training and training.sequential and getattr(scheme.decoder, "smooths", False)
    return rounds if tracks else 1


def tunes_itself(decoder: Decoder) -> bool:
    return isinstance(decoder, DecoderSettings) and decoder.needs_validation


def choose(
    scheme: SchemeSettings, knowledge: Knowledge, rounds: int, settings_are_fixed: bool = False
) -> Choice:
    """Choose the scheme's open settings and its decoder, for trials of `rounds` rounds.

    With `settings_are_fixed`, only the decoder is chosen.
    """
    training, decoder = knowledge.side_information.training, scheme.decoder
    if training is None:
        return Choice({})

    @cached({}, key=lambda holdout, variant: (holdout, *variant.items()))
    def play(holdout: Holdout, variant: Variant) -> Validation:
        return _play(Choice(variant).applied_to(scheme), knowledge, holdout, rounds)

    def variants(tracked_rounds: int) -> Sequence[Variant]:
        return [{}] if settings_are_fixed else scheme.variants(knowledge.briefing, tracked_rounds)

    tracked = _tracked(scheme, knowledge, rounds)
    if isinstance(decoder, Auto):
        for_tracking = partial(variants, tracked) if tracked > 1 else None
        variant, best = best_decoder(
            training, knowledge.rows, play, Settled(track=decoder.track), variants(1), for_tracking
        )
        return Choice(variant, Settled.on(best))
    candidates = variants(tracked)
    is_open = len(candidates) > 1 or tunes_itself(decoder)
    if not (is_open and (holdout := Holdout.of(training))):
        return Choice(candidates[0])
    scored = best_variant(candidates, holdout, play, decoder)
    return Choice(scored.variant, scored.decoder if tunes_itself(decoder) else None)


def _play(
    scheme: SchemeSettings, knowledge: Knowledge, holdout: Holdout, rounds: int
) -> Validation:
    """Play the held-out snapshots as trials of `rounds` rounds each."""
    known = knowledge.side_information.trained_on(holdout.earlier)
    # The case's calibration has seen the power of the scored rounds, so it must not be used here.
    knowledge = replace(knowledge, side_information=known, calibrate=None)
    parts = held_out_trials(holdout, knowledge.rows, rounds)
    collected = np.concatenate([part.snapshots[:: knowledge.every] for part in parts])
    power = FieldPower.of(collected, known.offset)

    def trial(index: int, part: Training) -> list[HeldOutRound]:
        world = World(
            knowledge,
            lambda: iter(part.snapshots),
            power,
            Streams(knowledge.seed, FIRST_HELD_OUT_TRIAL + index * rounds),
            lambda round_index: float(part.times[round_index]),
            part.sequential and rounds > 1,
        )
        estimate = None

        def decoded(one: Round) -> Estimate:
            """A plan with stages needs estimates. Until a decoder is chosen, use `kalman`."""
            nonlocal estimate
            decoder = Kalman() if tunes_itself(scheme.decoder) else scheme.decoder
            estimate = decode_round(
                decoder, one.observation, one.field_time, known.offset, estimate, one.quiet
            )
            return estimate

        played = run_rounds(world, scheme.plan(knowledge.briefing), part.count, estimate_of=decoded)
        return [
            HeldOutRound(one.truth, one.observation, one.field_time, one.quiet) for one in played
        ]

    return Validation(holdout, [trial(*numbered) for numbered in enumerate(parts)], known.offset)
