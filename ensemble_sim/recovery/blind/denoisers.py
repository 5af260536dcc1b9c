"""The priors that work node by node or in one basis, and the blend of any priors."""

from collections.abc import Mapping

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.basis import Basis
from ensemble_sim.core.shrinkage import shrink
from ensemble_sim.recovery.blind.passing import Denoiser

_SMALLEST_BAND = 6  # coefficients; fewer say too little of their prior


class InBasis:
    """Shrinks each band of an orthonormal basis under its own learned prior. The mean passes."""

    def __init__(self, basis: Basis) -> None:
        self._basis = basis
        edges = basis.band_edges
        sizes = np.diff([1, *edges[1:-1][edges[1:-1] > _SMALLEST_BAND], edges[-1]])
        self._count = len(sizes) + 1
        self._groups = np.repeat(np.arange(self._count, dtype=np.int32), [1, *sizes])

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        coefficients = self._basis.analyze(noisy)
        shrunk, slopes = shrink(coefficients, self._groups, self._count, variance)
        shrunk[0], slopes[0] = coefficients[0], 1
        return self._basis.synthesize(shrunk), float(slopes.sum()) / len(noisy)


def sparse_pixels(noisy: Array, variance: float) -> tuple[Array, float]:
    """Shrinks each node toward the median, under one learned prior."""
    middle = np.partition(noisy, len(noisy) // 2)[len(noisy) // 2]
    shrunk, slopes = shrink(noisy - middle, np.zeros(len(noisy), np.int32), 1, variance)
    return shrunk + middle, min((float(slopes[0]) + 1) / len(noisy), 1.0)


class Spikes:
    """A flat background, and a few nodes that stand out by a Gaussian height of learned mean."""

    def __init__(self) -> None:
        self._background: float | None = None
        self._share, self._height, self._spread = 0.02, 0.0, 0.0

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        if self._background is None:
            self._background, self._spread = float(np.median(noisy)), 10 * variance
        count = len(noisy)
        for _ in range(3):
            above = noisy - np.float32(self._background)
            apart, wide = above - np.float32(self._height), self._spread + variance
            odds = np.log(self._share / (1 - self._share) * (variance / wide) ** 0.5)
            against = apart**2 * np.float32(0.5 / wide) - above**2 * np.float32(0.5 / variance)
            chance = 1 / (1 + np.exp(np.clip(against - np.float32(odds), -30, 30)))
            gain = self._spread / wide
            heights = np.float32(self._height) + np.float32(gain) * apart
            estimate = np.float32(self._background) + chance * heights

            # One more spike, of any height, keeps a handful from looking all alike.
            found = float(chance.sum()) + 1e-6
            self._share = min((found + 0.5) / (count + 1), 0.5)
            self._height = float(chance @ above) / found
            scatter = float(chance @ (above - np.float32(self._height)) ** 2)
            self._spread = max(
                (scatter + variance) / max(found - 1, 1) - variance, variance / found
            )
            self._background += float((1 - chance) @ above) / max(count - found, 1)
        doubt = float((chance * (1 - chance)) @ heights**2) / variance
        return estimate, min((gain * found + doubt + 2) / count, 1.0)


class Uncentered:
    """A denoiser for the field itself, where nodes subtracted offsets that differ."""

    def __init__(self, denoise: Denoiser, offset: Array) -> None:
        self._denoise, self._offset = denoise, offset

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        estimate, slope = self._denoise(noisy + self._offset, variance)
        return estimate - self._offset, slope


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
        slopes = np.array([slope for _, slope in results])
        overlaps = (changes @ changes.T).astype(np.float64) / (len(noisy) * variance)
        weights = _least_on_simplex(overlaps + np.eye(len(slopes)) / len(noisy), slopes)

        self.weights = dict(zip(self._denoisers, weights.tolist(), strict=True))
        for name, weight in self.weights.items():
            self._idle[name] = self._idle[name] + 1 if weight == 0 else 0
            if self._idle[name] >= self._patience:
                del self._denoisers[name]
        return noisy + weights.astype(np.float32) @ changes, float(weights @ slopes)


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
