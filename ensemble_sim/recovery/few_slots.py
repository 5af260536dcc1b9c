"""The estimate from a handful of random sums, which are too few to learn any pattern from.

A decoder that fits them exactly does worse than the offset, as it takes the field's detail for a
level. Here the field is a level that all nodes share plus independent detail, which together have
the declared size. The level's share of that size is unknown, so the linear estimates for a range of
shares are averaged by how likely each makes the samples (Bayesian model averaging).
"""

import numpy as np
from scipy.special import expit, softmax

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.slot_noise import audible

# With more slots than this, the decoders that look for a pattern do better on smooth fields.
_MOST_SLOTS = 5
# With fewer nodes than this for each slot, the sums reveal much of the detail too.
_FEWEST_NODES_A_SLOT = 4
# The logarithms of the ratios of the level's power to the detail's that are tried. They reach far
# enough to recover a constant field, and are weighted so that ratios near 1 are the likeliest.
_LOG_RATIOS = np.arange(-8.0, 30.0)
_LOG_PRIOR = -np.log1p((_LOG_RATIOS / 2) ** 2)


def from_few_slots(observation: Observation) -> Estimate | None:
    """The estimate, or None unless the size is declared and just a few sums of chips are heard."""
    if (mean_square := observation.mean_square) is None or not observation.projections.chip_size:
        return None
    kept = audible(observation)
    most = min(_MOST_SLOTS, observation.projections.nodes // _FEWEST_NODES_A_SLOT)
    if not 0 < np.count_nonzero(kept) <= most or not mean_square.any():
        return None

    slots = np.flatnonzero(kept).tolist()
    rows = np.vstack([observation.projections.toarray(slot, slot + 1) for slot in slots])
    samples, noise = observation.centered[kept], observation.noise.subset(kept)
    noise_covariance = (rows * noise.by_node) @ rows.T + np.eye(len(rows)) * noise.by_slot
    level_shares, detail_shares = expit(_LOG_RATIOS), expit(-_LOG_RATIOS)
    response, size = rows.sum(axis=1), mean_square.mean()
    covariances = (
        np.multiply.outer(level_shares * size, np.outer(response, response))
        + np.multiply.outer(detail_shares, (rows * mean_square) @ rows.T)
        + noise_covariance
    )
    # Two slots may have drawn the same chips, and without noise the covariance is then singular.
    variances, directions = np.linalg.eigh(covariances)
    variances = np.maximum(variances, 1e-15 * variances[:, -1:])
    along = samples @ directions
    chances = softmax(_LOG_PRIOR - np.sum(np.log(variances) + along**2 / variances, axis=1) / 2)
    solved = np.einsum("sij,sj->si", directions, along / variances)
    level = size * (chances * level_shares) @ solved @ response
    detail = mean_square * ((chances * detail_shares) @ solved @ rows)
    return Estimate(observation.offset + level + detail, chosen="level")
