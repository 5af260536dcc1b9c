"""Decoding one round after another, through rounds in which nothing arrives."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.copies import detached
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.reconstruct import decode


def decode_round(
    decoder: Decoder,
    observation: Observation | None,
    time: float,
    offset: Array,
    previous: Estimate | None,
    quiet: bool = False,
) -> Estimate:
    """Decode the round at `time`, given the estimate of the round before.

    No decoder is called if nothing arrived. The fusion center then goes by the forecast of its
    last estimate, or by the offset if that made none. In a round that is `quiet` by plan, it keeps
    an estimate that has no forecast, but not its error bars, which are out of date.
    """
    memory, forecast = (previous.memory, previous.forecast) if previous else (None, None)
    if quiet and previous and not forecast:
        return replace(previous, std=None)
    if observation is None:
        guess = forecast(time) if forecast else Estimate(offset.copy())
        chosen = previous.chosen if quiet and previous else "nothing received"
        return replace(guess, chosen=chosen, memory=memory, forecast=forecast)
    seen = observation if memory is None else replace(observation, memory=memory)
    if isinstance(decoder, DecoderSettings):
        estimate = decode(decoder, seen)
        if seen.held_variance is None or estimate.std is None:
            return estimate
        return replace(estimate, std=np.maximum(estimate.std, seen.held_variance**0.5))
    return detached(decode(decoder, detached(seen)))  # a user's decoder may work in place
