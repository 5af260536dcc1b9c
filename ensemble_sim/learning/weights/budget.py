"""Fitting learned weights to what the nodes can afford: transmit energy, and bits of download.

Power is shared among the rows by water-filling, and the weights are then quantized row by row.
"""

import hashlib
import math
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.priors.gaussian import GaussianPrior

SCALE_BITS = 8  # for each row of quantized weights
# The clipping levels to try when a row is quantized, as shares of its largest weight. A lower level
# gives finer steps, and a larger error on the few large weights.
_CLIP_LEVELS = np.geomspace(1.0, 1 / 8, 25)


@dataclass(frozen=True, eq=False)
class EnergyBudget:
    """What a row of weights costs, and the noise that it meets.

    A row w radiates Σ_i w_i²·D_i, where D is `mean_square`. When the rows are scaled to radiate 1
    on average, the channel adds noise of variance 1/snr to each sample.
    """

    mean_square: Array
    sensor_noise_variance: float | Array
    snr: float

    @property
    def key(self) -> Hashable:
        by_node = np.append(self.mean_square, self.sensor_noise_variance)
        return hashlib.sha256(by_node.tobytes()).digest(), self.snr

    def rounded(self) -> "EnergyBudget":
        """The same, at the nearest SNR that is a power of two."""
        return (
            self if math.isinf(self.snr) else replace(self, snr=2.0 ** round(math.log2(self.snr)))
        )

    def noise_metric(self) -> tuple[float, Array | None]:
        """A noise level σ and node scales s, such that a row with ‖w·s‖ = 1 meets at most noise σ.

        At a fixed power, a row that costs more energy is sent with less gain, and so meets more
        channel noise. That is the same as noise of variance D_i/snr at each node, which can be
        added to the sensor noise. The scales are None if all nodes are alike.

        A node with less than the mean D is charged the mean. Quiet nodes are cheap to amplify, so
        UCA would otherwise spend its rows on them, though they add little to the error.
        """
        if math.isinf(self.snr) and not np.ndim(self.sensor_noise_variance):
            return math.sqrt(self.sensor_noise_variance), None
        costs = np.maximum(self.mean_square, self.mean_square.mean())
        variances = self.sensor_noise_variance + costs / self.snr
        # A noiseless node among noisy ones must not get an unbounded weight.
        variances = np.maximum(variances, 1e-6 * variances.mean())
        scale = np.sqrt(variances / variances.mean()) if np.ptp(variances) else None
        return math.sqrt(variances.mean()), scale

    def share(self, rows: Array, prior: GaussianPrior, uneven: bool) -> Array:
        """Scale rows whose outputs are uncorrelated, so that they radiate 1 on average.

        With `uneven`, the power is shared by water-filling, and otherwise equally. Water-filling is
        best for a linear decoder, but can silence slots that a nonlinear one needs.
        """
        even = rows / np.sqrt(np.square(rows) @ self.mean_square)[:, None]
        if not uneven or math.isinf(self.snr) or not len(prior.components):
            return even
        with_field = prior.times(even)
        variances = ((with_field + self.sensor_noise_variance * even) * even).sum(axis=1)
        shares = water_filling(np.square(with_field).sum(axis=1), variances, 1 / self.snr)
        return even * np.sqrt(shares)[:, None]


def water_filling(explained: Array, variances: Array, noise_variance: float) -> Array:
    """Shares of power a, averaging 1, that maximize Σ_j e_j·a_j/(v_j·a_j + noise_variance).

    That sum is the error which a linear decoder removes, given uncorrelated slots of equal cost.
    At a = 1 slot j has variance v_j, and e_j is its squared covariance with the field.
    """
    shares = np.zeros(len(explained))
    worth = np.sqrt(explained)
    order = np.argsort(-worth)[: np.count_nonzero(worth)]
    worth, variances = worth[order], variances[order]
    # a_j = (level·√e_j − noise)/v_j. Try the level that spends all on the best 1, 2, … slots.
    levels = (len(shares) + noise_variance * np.cumsum(1 / variances)) / np.cumsum(
        worth / variances
    )
    level = levels[max(int(np.sum(levels * worth > noise_variance)), 1) - 1]
    shares[order] = np.maximum(level * worth - noise_variance, 0.0) / variances
    return shares


def quantized(weights: Array, bits: int) -> Array:
    """Each row on its own uniform grid, which is clipped where that lowers the row's error.

    From two bits up the grid holds zero, so a silent node stays silent. One bit is a sign.
    """
    sizes = np.abs(weights)
    if bits == 1:
        means = sizes.mean(axis=1, keepdims=True)
        return np.where(weights < 0, -1.0, 1.0) * (means > 0) * _as_sent(means, means.max())
    top = 2 ** (bits - 1) - 1
    largest = sizes.max(axis=1, keepdims=True)
    best, least = np.zeros_like(weights), np.full(len(weights), np.inf)
    for level in _CLIP_LEVELS:
        step = _as_sent(level * largest, largest.max()) / top
        rounded = np.rint(weights / step).clip(-top, top) * step
        errors = np.square(rounded - weights).sum(axis=1)
        better = errors < least
        best[better], least[better] = rounded[better], errors[better]
    return best


def _as_sent(scales: Array, largest: float) -> Array:
    """Round scales up to the values that SCALE_BITS can encode.

    Those fall from `largest` in steps of a sixteenth of an octave.
    """
    choices = largest * 2.0 ** (np.arange(1 - 2**SCALE_BITS, 1) / 16)
    return choices[np.searchsorted(choices, scales)]
