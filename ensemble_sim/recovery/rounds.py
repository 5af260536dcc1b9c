"""Decoding one round after another, through rounds in which nothing arrives."""

from dataclasses import replace

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.protocols import Decoder
from ensemble_sim.recovery.reconstruct import decode


def decode_round(
    decoder: Decoder,
    observation: Observation | None,
    time: float,
    offset: Array,
    previous: Estimate | None,
) -> Estimate:
    """Decode the round at `time`, given the estimate of the round before.

    No decoder is called if nothing arrived. The fusion center then goes by the forecast of its
    last estimate, or by the offset if that made none.
    """
    memory, forecast = (previous.memory, previous.forecast) if previous else (None, None)
    if observation is None:
        guess = forecast(time) if forecast else Estimate(offset)
        return replace(guess, chosen="nothing received", memory=memory, forecast=forecast)
    return decode(decoder, observation if memory is None else replace(observation, memory=memory))
