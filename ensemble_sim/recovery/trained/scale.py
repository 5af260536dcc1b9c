"""Learning, round by round, how much more or less the field varies than its training suggested.

A decoder's innovation is the part of the samples that it did not predict. If innovations keep
coming out larger than the decoder expects, so do its errors. The trained decoders therefore
multiply their prior covariance by a scale that they learn from past innovations. It follows
the variance discounting of West and Harrison (Bayesian Forecasting and Dynamic Models, 1997).
"""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array

# Evidence fades by this factor a round. Closer to 1 gives a steadier scale that follows later. A
# round choice.
_DISCOUNT = 0.9
# The training's own scale always counts as this many samples, so that weak evidence moves little. A
# round choice.
_TRAINING_WEIGHT = 4.0
# One round changes the scale by at most this factor, so that one faulty reading is soon forgotten.
# A round choice.
_LARGEST_CHANGE = 4.0


@dataclass(frozen=True)
class ErrorScale:
    """The `factor` on the prior's covariance, and the number of samples that it rests on."""

    factor: float = 1.0
    weight: float = _TRAINING_WEIGHT

    @classmethod
    def recalled(cls, memory: object) -> "ErrorScale":
        """The scale that a decoder left in `memory`, or else the training's own."""
        return memory if isinstance(memory, cls) else cls()

    def updated(self, whitener: Array, innovation: Array, noise: Array) -> "ErrorScale":
        """The scale after one more round, by a step of Fisher scoring.

        `whitener` takes the slots to independent coordinates of unit variance, `innovation` is in
        those coordinates, and `noise` is the covariance of the slots' noise.

        The strongest patterns fill the samples, but are so well measured that they add little to
        the error. So each slot is judged by how far it lies from what the other slots predict,
        which is an error of the same kind as the decoder's own.
        """
        precision = whitener.T @ whitener
        precisions = np.maximum(precision.diagonal(), np.finfo(float).tiny)
        squared_misses = np.square(innovation @ whitener) / precisions
        # The share of each miss that is the field's. A miss of mostly noise teaches little.
        shares = (precision.diagonal() - (precision @ noise * precision).sum(axis=1)) / precisions
        information = float(shares @ shares)
        renewed = (1 - _DISCOUNT) * _TRAINING_WEIGHT
        weight = _DISCOUNT * self.weight + renewed + information
        # A variance measured from w samples is uncertain, and its mean is w/(w − 2) times as large.
        evidence = shares @ (squared_misses - 1) + 2 * information / (weight - 2)
        # The pull back toward 1 is bounded, so a field far from its training is still followed.
        pull = renewed * (self.factor - 1) / (self.factor + 1)
        change = min(max(1 + (evidence - pull) / weight, 1 / _LARGEST_CHANGE), _LARGEST_CHANGE)
        return ErrorScale(self.factor * float(change), weight)
