"""The evidence of each component of a Gaussian mixture: the likelihood that it gives the samples.

A component's covariance is low-rank plus diagonal. By the Woodbury identity and the matrix
determinant lemma, its likelihood needs only a rank × rank factorization, as in factor analysis
(Bishop, "Pattern recognition and machine learning", 2006, section 12.2).
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel


@kernel(fastmath=REORDER)
def weigh_components(
    samples: Array,
    planes: Array,
    spreads: Array,
    shares: Array,
    evidence: Array,
    factors: Array,
) -> None:
    """Fill `evidence` and `factors` for each component, given `samples` (slots,).

    `planes` is components × (rank + 1) × slots. Under component c,

        samples = planes[c, −1] + z @ planes[c, :−1] + e,

    where z is standard normal and e_j has variance 1 + (spreads[c] − 1)·shares[j].

    evidence[c] gets the log density of the samples, up to a constant that all components share.
    factors[c], of side rank + 1, gets the lower Cholesky factor L of z's posterior precision, and
    below it the row u for which L⁻ᵀu is z's posterior mean. All three come from one Cholesky
    factorization, of the precision with the innovation as an extra row and column.
    """
    rank, slots = planes.shape[1] - 1, len(samples)
    precisions, innovation, scaled = np.empty(slots), np.empty(slots), np.empty(slots)
    for component in range(len(planes)):
        rows, factor = planes[component], factors[component]
        log_determinant = 0.0
        for slot in range(slots):
            variance = 1.0 - shares[slot] + spreads[component] * shares[slot]
            precisions[slot] = 1.0 / variance
            innovation[slot] = samples[slot] - rows[rank, slot]
            log_determinant += np.log(variance)
        for row in range(rank + 1):
            for slot in range(slots):
                scaled[slot] = precisions[slot] * (
                    innovation[slot] if row == rank else rows[row, slot]
                )
            for column in range(row + 1):
                other = innovation if column == rank else rows[column]
                total = 0.0
                for slot in range(slots):
                    total += scaled[slot] * other[slot]
                for earlier in range(column):
                    total -= factor[row, earlier] * factor[column, earlier]
                if column < row:
                    factor[row, column] = total / factor[column, column]
                elif row < rank:
                    factor[row, row] = np.sqrt(1.0 + max(total, 0.0))
                    log_determinant += 2.0 * np.log(factor[row, row])
                else:
                    evidence[component] = -0.5 * (max(total, 0.0) + log_determinant)
