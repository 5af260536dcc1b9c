"""The estimate from a handful of slots, which are too few to learn a prior from.

A decoder that fits them exactly does worse than the offset, as it takes the field's detail for a
level. Here the field is a level that all nodes share plus Gaussian detail, which together have the
declared size. The level's share and the detail's spectrum are unknown, so the linear estimates for
a range of both are averaged by how likely each makes the samples (Bayesian model averaging).
"""

import numpy as np
from scipy.special import expit, softmax

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.power_laws import frequency_basis, power_laws
from ensemble_sim.recovery.slot_noise import audible

# With more slots, message passing starts to find a lone spike, and kriging no longer mistakes one
# for a wide bump. Between 12 and 20 slots, and up to 40 point samples, the scorecard is level.
_MOST_SLOTS, _MOST_POINTS = 12, 39
# The logarithms of the ratios of the level's power to the detail's. They reach far enough to
# recover a constant field, and are weighted so that ratios near 1 are the likeliest.
_LOG_RATIOS = np.array([-12.0, -6, -3, -1, 1, 3, 6, 12, 24])
# The prior chances of a white field with no level, at a tenth of the declared size, at that size,
# and at ten times it. They are high enough to keep such a field within 5% of the offset's error.
_WHITE = {0.1: 0.14, 1.0: 0.42, 10.0: 0.14}


def has_few_slots(observation: Observation) -> bool:
    """Whether the field's size is declared, and only a few slots rise above the noise."""
    if observation.mean_square is None or not observation.mean_square.any():
        return False
    rows = observation.projections
    interpolates = rows.sampled_nodes is not None and rows.slots < rows.nodes
    most = _MOST_POINTS if interpolates else _MOST_SLOTS
    return bool(np.count_nonzero(audible(observation)) <= most)


def from_few_slots(observation: Observation) -> Estimate:
    """The posterior mean, with error bars if the slots are point samples."""
    assert observation.mean_square is not None
    layout, sizes = observation.layout, np.sqrt(observation.mean_square)
    heard = observation.subset(audible(observation))
    slots, samples = heard.projections.slots, heard.centered
    basis = frequency_basis(layout)
    weights = np.array([heard.projections.backward(slot) for slot in np.eye(slots)])
    weights = weights.reshape(slots, layout.nodes)
    rows = basis.analyze(weights * sizes)
    # The level is a band of its own.
    edges = np.union1d(basis.band_edges, 1)
    spectra, prior = _models(edges)
    grams = np.array([band @ band.T for band in np.split(rows, edges[1:-1], axis=1)])
    noise = (weights * heard.noise.by_node) @ weights.T + np.eye(slots) * heard.noise.by_slot
    covariances = np.tensordot(spectra, grams, 1) + noise
    # Two slots may have the same weights, and without noise the covariance is then singular.
    covariances += 1e-12 * np.eye(slots) * covariances.diagonal(0, 1, 2).max(initial=1e-300)
    solved = np.linalg.solve(covariances, samples)
    chances = softmax(np.log(prior) - (np.linalg.slogdet(covariances)[1] + solved @ samples) / 2)
    by_band = np.repeat((spectra.T * chances) @ solved, np.diff(edges), axis=0)
    change = sizes * basis.synthesize(np.einsum("js,sj->j", by_band, rows))

    std = None
    if heard.projections.sampled_nodes is not None:
        spectrum = np.repeat(chances @ spectra, np.diff(edges))
        across = basis.synthesize(rows * spectrum)
        explained = across * np.linalg.solve(np.tensordot(chances, covariances, 1), across)
        std = sizes * np.sqrt(np.maximum(basis.energy(spectrum) - explained.sum(axis=0), 0))
    return Estimate(observation.offset + change, std, "few slots")


def _models(edges: Array) -> tuple[Array, Array]:
    """Each model's variance for a coefficient of each band (models × bands), and its chance."""
    nodes, widths = edges[-1], np.diff(edges)
    detail = power_laws((edges[1:] + edges[:-1] - 1) / 2)
    detail *= nodes / (detail @ widths)[:, np.newaxis]
    spectra = detail[:, np.newaxis] * expit(-_LOG_RATIOS)[:, np.newaxis]
    spectra[..., 0] += nodes * expit(_LOG_RATIOS)
    prior = np.tile(1 / (1 + (_LOG_RATIOS / 2) ** 2), len(detail))
    prior *= (1 - sum(_WHITE.values())) / prior.sum()
    white = np.outer(list(_WHITE), np.ones(len(widths)))
    return np.vstack([*spectra, white]), np.append(prior, list(_WHITE.values()))
