"""How well each of many low-rank Gaussians explains one vector."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel


@kernel(fastmath=REORDER)
def weigh_components(
    samples: Array,
    seen: Array,
    spreads: Array,
    shares: Array,
    evidence: Array,
    factors: Array,
) -> None:
    """Under component c, samples = seen[c, −1] + z @ seen[c, :−1] + e, where z is white and e_j
    has variance 1 + (spreads[c] − 1)·shares[j].

    Writes the log density of the samples, up to a shared constant, into `evidence`. Writes into
    `factors[c]` the lower Cholesky factor L of z's posterior precision, and below it the row u
    with L⁻ᵀu the posterior mean of z. Both come from factoring one bordered matrix.
    """
    rank, slots = seen.shape[1] - 1, len(samples)
    trust, miss, scaled = np.empty(slots), np.empty(slots), np.empty(slots)
    for component in range(len(seen)):
        rows, factor = seen[component], factors[component]
        volume = 0.0
        for slot in range(slots):
            variance = 1.0 - shares[slot] + spreads[component] * shares[slot]
            trust[slot] = 1.0 / variance
            miss[slot] = samples[slot] - rows[rank, slot]
            volume += np.log(variance)
        for row in range(rank + 1):
            for slot in range(slots):
                scaled[slot] = trust[slot] * (miss[slot] if row == rank else rows[row, slot])
            for column in range(row + 1):
                other = miss if column == rank else rows[column]
                total = 0.0
                for slot in range(slots):
                    total += scaled[slot] * other[slot]
                for earlier in range(column):
                    total -= factor[row, earlier] * factor[column, earlier]
                if column < row:
                    factor[row, column] = total / factor[column, column]
                elif row < rank:
                    factor[row, row] = np.sqrt(1.0 + max(total, 0.0))
                    volume += 2.0 * np.log(factor[row, row])
                else:
                    evidence[component] = -0.5 * (max(total, 0.0) + volume)
