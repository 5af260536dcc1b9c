"""Denoising a level background from which a few nodes stand out.

Two priors are mixed: the zero-mean ones of `shrinkage`, and a Bernoulli-Gaussian prior with a
nonzero mean that is fitted by expectation-maximization, as in Vila and Schniter,
"Expectation-maximization Gaussian-mixture approximate message passing" (2013).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink

# Only nodes this many noise standard deviations from the background are used to fit the spikes, in
# this many steps of expectation-maximization. The scorecard is level from 1 to 3, and from 4 to 16.
_LEAST_SPIKE, _FITTING_STEPS = 2.0, 8
# The spikes are fitted to about this many nodes at most. More would add time and little precision.
# A round choice.
_MOST_FITTED = 2**15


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
        excess = (noisy - np.float32(self._background)) / deviation
        estimate, divergences = shrink(excess, np.zeros(count, np.int32), 1, 1.0)
        total_divergence = float(divergences[0])

        spikes = _SpikePrior.fit(excess)
        if spikes and (weight := spikes.weight) > 0:
            chance, heights = spikes.chance(excess), spikes.heights(excess)
            estimate += np.float32(weight) * (chance * heights - estimate)
            # The spike prior's divergence is 1 for the fitted height, plus the posterior variance:
            # from how high each spike is, and from whether a node is a spike at all.
            how_high = float(chance.sum()) * spikes.height_variance / (spikes.height_variance + 1)
            whether = float((chance * (1 - chance)) @ heights**2)
            total_divergence += weight * (1 + how_high + whether - total_divergence)

        self._background += float((excess - estimate).mean() * deviation)
        divergence = min((total_divergence + 1) / count, 1.0)  # the fitted background adds 1
        return estimate * deviation + np.float32(self._background), divergence


@dataclass(frozen=True)
class _SpikePrior:
    """A `share` of the nodes are spikes of Gaussian height, in noise standard deviations."""

    share: float
    height: float
    height_variance: float

    @classmethod
    def fit(cls, excess: Array) -> "_SpikePrior | None":
        """Fit to each node's excess over the background. None if less than one spike is found."""
        candidates = excess[np.abs(excess) > _LEAST_SPIKE]
        # A lone spike must not be skipped, so only a field with very many large values is thinned.
        step = 1 + np.count_nonzero(candidates**2 > 2 * np.log(len(excess))) // _MOST_FITTED
        count, candidates = len(excess) / step, candidates[::step].astype(np.float64)
        # Start from the nodes that pass the universal threshold, which noise alone rarely does.
        chance = (candidates**2 > 2 * np.log(count)).astype(float)
        spikes = None
        for _ in range(_FITTING_STEPS):
            if (spike_count := float(chance.sum())) < 1:
                return None
            height = float(chance @ candidates) / spike_count
            # The added 1 keeps a handful of spikes from seeming to have exactly the same height.
            scatter = float(chance @ (candidates - height) ** 2) + 1
            height_variance = max(scatter / max(spike_count - 1, 1) - 1, 1 / spike_count)
            spikes = cls(spike_count / (count + 1), height, height_variance)
            chance = spikes.chance(candidates)
        return spikes

    @property
    def weight(self) -> float:
        """This prior's share of the estimate, if positive.

        It rises from 0 to 1 as the mean height goes from √2 to 2 standard deviations of a noisy
        spike, since only then do the spikes have a height in common.
        """
        return min(self.height**2 / (self.height_variance + 1) / 2 - 1, 1.0)

    def chance(self, excess: Array) -> Array:
        """The posterior probability that each node is a spike."""
        odds = float(np.log(self.share / (1 - self.share) / (self.height_variance + 1) ** 0.5))
        return expit(
            odds + (excess**2 - (excess - self.height) ** 2 / (self.height_variance + 1)) / 2
        )

    def heights(self, excess: Array) -> Array:
        """Each node's posterior mean height, given that it is a spike."""
        return self.height + (excess - self.height) * (
            self.height_variance / (self.height_variance + 1)
        )
