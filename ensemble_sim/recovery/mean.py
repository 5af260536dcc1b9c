"""The mean of the readings, from sums over the nodes."""

from typing import Literal

import numpy as np

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.base import DecoderSettings

# A sum of this many standard deviations is no longer put down to independent readings. A lower
# value follows a field that moves as a whole sooner, and costs more where readings are independent.
# A round choice.
_BY_CHANCE = 3.0


class Mean(DecoderSettings):
    """The linear estimate of the field's mean with the least error, added to every node's offset.

    It takes the readings to be independent, as the work on over-the-air computation does, unless
    the sums are too large for that. The excess is then a level that all nodes share.
    """

    kind: Literal["mean"] = "mean"

    def __call__(self, observation: Observation, /) -> Estimate:
        projections, noise, nodes = (
            observation.projections,
            observation.noise,
            len(observation.offset),
        )
        # The slots are combined by least squares into one sum, in which node i has `weights[i]`.
        response = projections.forward(np.ones(nodes))
        slot_noise = np.broadcast_to(noise.by_slot, projections.slots)
        mix = response / slot_noise if slot_noise.all() else response
        total, weights = float(mix @ observation.centered), projections.backward(mix)
        if not (gain := float(weights.sum())):
            return Estimate(observation.offset.astype(float), chosen="mean")
        if (sizes := observation.mean_square) is None:
            return Estimate(observation.offset + total / gain, chosen="mean")
        variance = float(weights**2 @ (sizes + noise.by_node) + mix**2 @ slot_noise)
        shared = max(total**2 - _BY_CHANCE**2 * variance, 0.0)
        covariance = float(weights @ sizes) / nodes + shared / gain
        return Estimate(
            observation.offset + total * covariance / (variance + shared), chosen="mean"
        )
