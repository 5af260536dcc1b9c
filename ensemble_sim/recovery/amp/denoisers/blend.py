"""The priors that work node by node or in one basis, and the blend of any priors."""

from collections.abc import Mapping

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.passing import Denoiser

_FEW_VALUES = 50


def constant(noisy: Array, variance: float) -> tuple[Array, float]:
    """The mean everywhere: all that can be said where noise drowns the field."""
    return np.full_like(noisy, noisy.mean()), 1 / len(noisy)


def uncentered(denoise: Denoiser, offset: Array | None) -> Denoiser:
    """A field that is sparse, or level in places, is so before uneven offsets are taken away."""
    if offset is None:
        return denoise

    def with_offset(noisy: Array, variance: float) -> tuple[Array, float]:
        estimate, divergence = denoise(noisy + offset, variance)
        return estimate - offset, divergence

    return with_offset


class Blend:
    """The weighted mean of denoisers that has the least error, by Stein's unbiased estimate.

    One that goes unused `patience` times in a row is dropped.
    """

    def __init__(self, denoisers: Mapping[str, Denoiser], patience: int) -> None:
        self._denoisers, self._patience = dict(denoisers), patience
        self._idle = dict.fromkeys(denoisers, 0)
        self.weights = dict.fromkeys(denoisers, 1 / len(denoisers))

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        results = [denoise(noisy, variance) for denoise in self._denoisers.values()]
        if len(results) == 1:
            return results[0]
        changes = np.stack([estimate - noisy for estimate, _ in results])
        divergences = np.array([divergence for _, divergence in results])
        overlaps = (changes @ changes.T).astype(np.float64) / (len(noisy) * variance)
        # Where few values stand out of the noise, Stein's estimate is itself unsure: lean simple.
        caution = 2 * np.sqrt((divergences * len(noisy)).clip(0, _FEW_VALUES)) / len(noisy)
        weights = _least_on_simplex(
            overlaps + np.eye(len(divergences)) / len(noisy), divergences + caution
        )

        self.weights = dict(zip(self._denoisers, weights.tolist(), strict=True))
        for name, weight in self.weights.items():
            self._idle[name] = self._idle[name] + 1 if weight == 0 else 0
            if self._idle[name] >= self._patience:
                del self._denoisers[name]
        return noisy + weights.astype(np.float32) @ changes, float(weights @ divergences)


def _least_on_simplex(quadratic: Array, linear: Array) -> Array:
    """The weights ≥ 0 that sum to 1 and minimize wᵀ·quadratic·w + 2·linear·w."""
    count = len(linear)
    # Solve on every subset at once: there are only a few denoisers.
    inside = (np.arange(1, 2**count)[:, np.newaxis] >> np.arange(count) & 1).astype(float)
    systems = np.zeros((len(inside), count + 1, count + 1))
    ridge = 1e-6 * np.diag(np.diag(quadratic))
    systems[:, :-1, :-1] = inside[:, :, None] * inside[:, None] * (quadratic + ridge)
    systems[:, :-1, :-1] += (1 - inside[:, None]) * np.eye(count)
    systems[:, -1, :-1] = systems[:, :-1, -1] = inside
    sides = np.column_stack([-linear * inside, np.ones(len(inside))])
    weights = np.linalg.solve(systems, sides[..., None])[:, :-1, 0] * inside
    values = ((weights @ quadratic + 2 * linear) * weights).sum(axis=1)
    return weights[np.where((weights >= 0).all(axis=1), values, np.inf).argmin()]
