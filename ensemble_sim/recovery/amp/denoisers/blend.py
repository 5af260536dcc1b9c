"""Combining denoisers: their best weighted mean, and two small building blocks.

The weights minimize Stein's unbiased risk estimate (SURE; Stein, 1981), which gives a denoiser's
mean squared error from its input, output and divergence, without the truth. Choosing a linear
combination in this way follows Blu and Luisier, "The SURE-LET approach to image denoising" (2007).
"""

from collections.abc import Mapping

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.passing import Denoiser

# The blend's penalty on flexible denoisers stops growing at this many degrees of freedom. The
# penalty gains 2% on the scorecard's chips, and neither 25 nor 100 gains more.
_MOST_PENALIZED_FREEDOM = 50


def constant(noisy: Array, variance: float) -> tuple[Array, float]:
    """Estimate every node by the mean, which is the best guess where noise drowns the field."""
    return np.full_like(noisy, noisy.mean()), 1 / len(noisy)


def uncentered(denoise: Denoiser, offset: Array | None) -> Denoiser:
    """Make `denoise` see the readings themselves, not their departures from `offset` (nodes,).

    Subtracting an offset that differs from node to node would destroy the sparsity, or the level
    stretches, that the denoiser looks for.
    """
    if offset is None:
        return denoise

    def with_offset(noisy: Array, variance: float) -> tuple[Array, float]:
        estimate, divergence = denoise(noisy + offset, variance)
        return estimate - offset, divergence

    return with_offset


class Blend:
    """A denoiser that is the weighted mean of others, with the weights of least estimated error.

    `weights` holds the last call's weights by name. To save time, a denoiser is dropped once its
    weight is zero.
    """

    def __init__(self, denoisers: Mapping[str, Denoiser]) -> None:
        self._denoisers = dict(denoisers)
        self.weights = dict.fromkeys(denoisers, 1 / len(denoisers))

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        count = len(self._denoisers)
        if count == 1:
            return next(iter(self._denoisers.values()))(noisy, variance)
        changes, divergences = np.empty((count, len(noisy)), np.float32), np.empty(count)
        for index, denoise in enumerate(self._denoisers.values()):
            changes[index], divergences[index] = denoise(noisy, variance)
        changes -= noisy
        # Up to a constant, SURE over the noise variance is wᵀ·overlaps·w + 2·divergences·w.
        overlaps = (changes @ changes.T).astype(np.float64) / (len(noisy) * variance)
        # SURE is itself noisy where few values stand out of the noise. A penalty that grows with a
        # denoiser's degrees of freedom settles close cases in favor of the simpler one.
        penalty = (
            2 * np.sqrt((divergences * len(noisy)).clip(0, _MOST_PENALIZED_FREEDOM)) / len(noisy)
        )
        weights = _least_on_simplex(
            overlaps + np.eye(len(divergences)) / len(noisy), divergences + penalty
        )

        self.weights = dict(zip(self._denoisers, weights.tolist(), strict=True))
        self._denoisers = {
            name: each for name, each in self._denoisers.items() if self.weights[name]
        }
        return noisy + weights.astype(np.float32) @ changes, float(weights @ divergences)


def _least_on_simplex(quadratic: Array, linear: Array) -> Array:
    """The weights ≥ 0 that sum to 1 and minimize wᵀ·quadratic·w + 2·linear·w."""
    count = len(linear)
    # There are only a few denoisers, so try every subset as the ones with nonzero weight. Each
    # gives a linear system, with a Lagrange multiplier for the sum. The best solution that has no
    # negative weight is the minimum.
    subsets = (np.arange(1, 2**count)[:, np.newaxis] >> np.arange(count) & 1).astype(float)
    systems = np.zeros((len(subsets), count + 1, count + 1))
    ridge = 1e-6 * np.diag(np.diag(quadratic))
    systems[:, :-1, :-1] = subsets[:, :, None] * subsets[:, None] * (quadratic + ridge)
    systems[:, :-1, :-1] += (1 - subsets[:, None]) * np.eye(count)
    systems[:, -1, :-1] = systems[:, :-1, -1] = subsets
    right_sides = np.column_stack([-linear * subsets, np.ones(len(subsets))])
    weights = np.linalg.solve(systems, right_sides[..., None])[:, :-1, 0] * subsets
    values = ((weights @ quadratic + 2 * linear) * weights).sum(axis=1)
    return weights[np.where((weights >= 0).all(axis=1), values, np.inf).argmin()]
