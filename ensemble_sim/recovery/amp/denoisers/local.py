"""Denoisers that use a node's neighbors on a line or a grid: wavelets and segments.

The methods, with their sources, are in `undecimated` and `segments`. The classes here
choose their parameters and give them the form that message passing calls.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.recovery.amp.denoisers.segments import smooth_segments
from ensemble_sim.recovery.amp.denoisers.tiles import tiles
from ensemble_sim.recovery.amp.denoisers.undecimated import shrink_undecimated

HAAR = np.sqrt([0.5, 0.5])
# The low-pass filter "sym4": the least asymmetric Daubechies filter with four vanishing moments.
SYMLET = np.array(
    [-0.07576571478927333, -0.02963552764599851, 0.49761866763201545, 0.8037387518059161,
     0.29785779560527736, -0.09921954357684722, -0.012603967262037833, 0.0322231006040427]
)  # fmt: skip


class Undecimated:
    """Shrinks the wavelet details of a line or a grid at every shift."""

    def __init__(self, shape: tuple[int, ...], low_pass: Array) -> None:
        self._shape, self._low_pass = shape, low_pass
        # Coefficients coarser than the last level keep their noise. Each level leaves half as many
        # of them on a line and a quarter as many on a grid, so a grid needs fewer levels.
        depth = (min(shape) // len(low_pass)).bit_length() - 1
        self._levels = max(1, min(depth, 14 if len(shape) == 1 else 4))

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        grid = noisy.reshape(self._shape)
        estimate, divergence = np.empty_like(grid), 0.0
        for own, seen, inner in tiles(self._shape):
            shrunk, part = shrink_undecimated(grid[seen], variance, self._low_pass, self._levels)
            estimate[own] = shrunk.reshape(grid[seen].shape)[inner]
            divergence += part * (estimate[own].size / grid.size)
        # The computed divergence ignores mirrored edges, and that the prior was learned from the
        # same noise. If it is too low, message passing fits its own error. Raising it a little
        # gains 2.5% on the scorecard's chips.
        return estimate.ravel(), divergence + 0.06 * grid.ndim * divergence * (1 - divergence)


class Segments:
    """Denoises a line that is constant between jumps.

    Each call estimates the number of segments, which sets the next call's chance of a jump.
    """

    def __init__(self) -> None:
        self._segment_count = 10.0

    def __call__(self, noisy: Array, variance: float) -> tuple[Array, float]:
        count, mean = len(noisy), noisy.mean()
        centered = noisy - mean
        field_variance = max(float(centered @ centered) / count - variance, variance / count**0.5)
        jump_chance = min(self._segment_count / count, 0.5)
        estimate, total_divergence, self._segment_count = smooth_segments(
            centered, variance, 2 * field_variance, jump_chance
        )
        return estimate + mean, float(np.clip(total_divergence, 1, count)) / count
