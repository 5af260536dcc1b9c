"""The priors that look at a node's neighbors: wavelets at every shift, patches, and segments."""

import math

import numpy as np
from scipy.fft import dctn, idctn

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.denoisers.patches import PatchMixture
from ensemble_sim.recovery.amp.denoisers.segments import smooth_segments
from ensemble_sim.recovery.amp.denoisers.undecimated import shrink_undecimated

HAAR = np.sqrt([0.5, 0.5])
# The least asymmetric Daubechies filter with four vanishing moments.
SYMLET = np.array(
    [-0.07576571478927333, -0.02963552764599851, 0.49761866763201545, 0.8037387518059161,
     0.29785779560527736, -0.09921954357684722, -0.012603967262037833, 0.0322231006040427]
)  # fmt: skip


class Undecimated:
    """Shrinks the wavelet details of a line or a grid at every shift."""

    def __init__(self, shape: tuple[int, ...], low: Array) -> None:
        self._shape, self._low = shape, low
        # Deep enough to leave only a few values unshrunk; on a grid that comes soon.
        depth = (min(shape) // len(low)).bit_length() - 1
        self._levels = max(1, min(depth, 14 if len(shape) == 1 else 4))

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        grid = noisy.reshape(self._shape)
        estimate, divergence = shrink_undecimated(grid, variance, self._low, self._levels)
        return estimate, _with_margin(divergence, 0.06 * grid.ndim)


class Patches:
    """Gives each overlapping patch of a grid the texture that suits it."""

    def __init__(self, shape: tuple[int, ...], side: int, stride: int = 1) -> None:
        self._shape, self._mixture = shape, PatchMixture(side, stride)

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        # Overstating the noise cleans up edges, unless it is already as strong as the field.
        overstated = variance * (1 + 0.18 / (1 + 10 * variance**2))
        estimate, divergence = self._mixture(noisy.reshape(self._shape), overstated)
        return estimate, _with_margin(divergence, 0.04)


class CoarsePatches:
    """Patches of the grid's lowest frequencies, resampled at `coarse`. The rest is dropped."""

    def __init__(self, shape: tuple[int, ...], coarse: tuple[int, ...]) -> None:
        self._shape, self._coarse, self._patches = shape, coarse, Patches(coarse, 4)

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        (rows, columns), share = self._coarse, math.prod(self._coarse) / len(noisy)
        spectrum = dctn(noisy.reshape(self._shape), norm="ortho")[:rows, :columns]
        small = idctn(spectrum, norm="ortho") * np.float32(share**0.5)
        estimate, divergence = self._patches(small, variance * share)
        spectrum = dctn(estimate.reshape(self._coarse), norm="ortho") * np.float32(share**-0.5)
        return idctn(spectrum, s=self._shape, norm="ortho").ravel(), divergence * share


class Segments:
    """A line that is constant between jumps, whose number is learned."""

    def __init__(self) -> None:
        self._segments = 10.0

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        count, mean = len(noisy), noisy.mean()
        centered = noisy - mean
        spread = max(float(centered @ centered) / count - variance, variance / count**0.5)
        chance = min(self._segments / count, 0.5)
        estimate, divergences, self._segments = smooth_segments(
            centered, variance, 2 * spread, chance
        )
        return estimate + mean, float(np.clip(divergences, 1, count)) / count


def _with_margin(divergence: float, margin: float) -> float:
    """Allow for what a divergence leaves out: mirrored edges, and weights learned from the same
    noise.

    A divergence that is too low makes the iteration fit its own error; one too high costs little.
    """
    return divergence + margin * divergence * (1 - divergence)
