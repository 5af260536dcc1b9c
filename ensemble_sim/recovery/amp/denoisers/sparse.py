"""The prior of a level background from which a few nodes stand out."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink

_SUSPECT = 2.0  # noise deviations; a node below this says little about the spikes' heights
_FITTING_STEPS = 8


class Sparse:
    """Shrinks nodes toward the background, under a prior learned from them.

    Where they stand out by about the same height, as spikes do, that height is learned too, which
    tells a spike from noise far better than a prior centered on the background can.
    """

    def __init__(self) -> None:
        self._background: float | None = None

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        if self._background is None:
            self._background = float(np.median(noisy))
        count, deviation = len(noisy), np.float32(variance**0.5)
        above = (noisy - np.float32(self._background)) / deviation
        estimate, divergences = shrink(above, np.zeros(count, np.int32), 1, 1.0)
        freedom = float(divergences[0])

        spikes = _SpikePrior.fit(above)
        if spikes and (alike := min(spikes.height**2 / (spikes.spread + 1) / 2 - 1, 1.0)) > 0:
            chance, heights = spikes.chance(above), spikes.heights(above)
            estimate += np.float32(alike) * (chance * heights - estimate)
            certain = float(chance.sum()) * spikes.spread / (spikes.spread + 1)
            freedom += alike * (1 + certain + float((chance * (1 - chance)) @ heights**2) - freedom)

        self._background += float((above - estimate).mean() * deviation)
        return estimate * deviation + np.float32(self._background), min((freedom + 1) / count, 1.0)


@dataclass(frozen=True)
class _SpikePrior:
    """A `share` of nodes have a Gaussian height; all is in noise deviations."""

    share: float
    height: float
    spread: float  # the heights' variance

    @classmethod
    def fit(cls, above: Array) -> "_SpikePrior | None":
        """Expectation-maximization, from the nodes that noise alone would hardly reach."""
        count, suspects = len(above), above[np.abs(above) > _SUSPECT].astype(np.float64)
        chance = (suspects**2 > 2 * np.log(count)).astype(float)
        spikes = None
        for _ in range(_FITTING_STEPS):
            if (found := float(chance.sum())) < 1:
                return None
            height = float(chance @ suspects) / found
            # One more spike of some other height keeps a handful from looking exactly alike.
            scatter = float(chance @ (suspects - height) ** 2) + 1
            spread = max(scatter / max(found - 1, 1) - 1, 1 / found)
            spikes = cls(found / (count + 1), height, spread)
            chance = spikes.chance(suspects)
        return spikes

    def chance(self, above: Array) -> Array:
        """That each node is a spike."""
        odds = float(np.log(self.share / (1 - self.share) / (self.spread + 1) ** 0.5))
        return expit(odds + (above**2 - (above - self.height) ** 2 / (self.spread + 1)) / 2)

    def heights(self, above: Array) -> Array:
        """Each node's height, if it is a spike."""
        return self.height + (above - self.height) * (self.spread / (self.spread + 1))
