"""Scoring projections on held-out snapshots, with a decoder that needs no fitting.

UCA compares its kernel widths this way. It may be fitted outside any study, so it has no scheme to
play and no decoder of a user's to ask.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.pairs import posterior_blocks
from ensemble_sim.core.gaussians import whitener
from ensemble_sim.learning.holdout import MOST_HELD, ONE_IN

# More snapshots, directions or blurs would score weights more exactly, and more slowly. These are
# round choices.
_MOST_KNOWN = 1600
_SKETCH = 64  # errors over more nodes than this are measured along so many random directions
_RUNS = 50
_BLURS = (1.0, 0.5, 0.25, 0.12, 0.05)


class KernelDensityScore:
    """Decodes the held-out snapshots from noisy projections, knowing the `fit` snapshots alone.

    The decoder is the posterior mean under a kernel density: a Gaussian with b² times the data's
    covariance around each snapshot, drawn toward the mean by √(1 − b²). The best blur b counts.
    At b = 1 this is the Wiener filter, and toward 0 it is the nearest neighbor.
    """

    def __init__(self, snapshots: Array, random: np.random.Generator) -> None:
        count, nodes = snapshots.shape
        # The set may be sorted, so that its end is unlike the rest. So short runs are held out.
        is_held = np.arange(count) * _RUNS // count % ONE_IN == ONE_IN // 2
        self.fit = random.permutation(np.flatnonzero(~is_held))[:_MOST_KNOWN]
        held = random.permutation(np.flatnonzero(is_held))[:MOST_HELD]
        mean = snapshots[self.fit].mean(axis=0)
        self._known, self._unseen = snapshots[self.fit] - mean, snapshots[held] - mean
        self._targets = self._known, self._unseen
        if nodes > _SKETCH:
            sketch = random.normal(size=(nodes, _SKETCH)) / np.sqrt(_SKETCH)
            self._targets = self._known @ sketch, self._unseen @ sketch
        self._noise_seed = int(random.integers(2**63))

    def errors(self, weights: Array, noise_covariance: Array) -> Array:
        """Each held-out snapshot's squared error. All weights meet the same draws of noise."""
        codes, received = self._known @ weights.T, self._unseen @ weights.T
        variances, axes = np.linalg.eigh(noise_covariance)
        draws = np.random.default_rng(self._noise_seed).normal(size=received.shape)
        received += draws @ (axes * np.sqrt(variances.clip(0))) @ axes.T
        known, unseen = self._targets
        covariance, cross = codes.T @ codes / len(codes), codes.T @ known / len(codes)

        def decoded(blur: float) -> Array:
            shrink = np.sqrt(1 - blur**2)
            whiten = whitener(blur**2 * covariance + noise_covariance).T
            gain = blur**2 * whiten @ (whiten.T @ cross)
            estimates = received @ gain
            if shrink:
                missed = (shrink * (known - codes @ gain)).astype(np.float32)
                for rows, posterior in posterior_blocks(received @ whiten, shrink * codes @ whiten):
                    estimates[rows] += posterior @ missed
            return np.square(estimates - unseen).sum(axis=1)

        return min(map(decoded, _BLURS), key=np.sum)
