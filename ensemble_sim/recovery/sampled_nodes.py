"""Slots that each measure one node or one basis function, without their repeats and dead slots."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import BasisFunctions
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.model.noise import Variance, one_if_alike
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.power_laws import frequency_basis
from ensemble_sim.recovery.slot_noise import audible, slot_weights

SPARE_SLOTS = 8  # slots beyond the rank measure the channel noise, to within √(2/8) of itself


def with_distinct_rows(observation: Observation) -> Observation:
    """Point samples or basis functions as orthonormal rows, in order. Other rows stay as they are.

    Slots that drown in noise are dropped, and repeats are averaged by their precision.
    """
    rows, noise = observation.projections, observation.noise
    if rows.sampled_nodes is not None:
        labels, scales = rows.sampled_nodes, np.broadcast_to(rows.sample_scales, rows.slots)
    elif (functions := rows.basis_functions or _functions_in_matrix(observation)) is not None:
        basis, labels, scales = cast(Basis, functions.basis), functions.indices, functions.scales
        observation = replace(observation, projections=BasisRows(basis, labels, scales))
    else:
        return observation
    kept = (scales != 0) & audible(observation)
    variances = np.broadcast_to(noise.by_slot, rows.slots)[kept] / scales[kept] ** 2
    labels, samples, variances = merge_repeats(
        labels[kept], observation.centered[kept] / scales[kept], variances
    )
    distinct = (
        BasisRows(basis, labels) if rows.sampled_nodes is None else Points(labels, rows.nodes)
    )
    return replace(
        observation,
        centered=samples,
        projections=distinct,
        channel_noise_variance=one_if_alike(variances) if noise.slot_is_known else None,
    )


def _functions_in_matrix(observation: Observation) -> BasisFunctions | None:
    """The cosines or wavelets that the rows of a matrix are, if each is just one of them."""
    if (matrix := observation.projections.matrix) is None or not len(matrix):
        return None
    for basis in (frequency_basis(observation.layout), make_basis("haar", observation.layout)):
        # The last row alone rules out nearly every other matrix.
        for rows in (matrix[-1:], matrix):
            coefficients = basis.analyze(rows)
            indices = np.abs(coefficients).argmax(axis=1)
            scales = coefficients[np.arange(len(rows)), indices]
            if not np.allclose(scales**2, np.sum(rows**2, axis=1), rtol=1e-10, atol=0):
                break
        else:
            return BasisFunctions(basis, indices, scales)
    return None


def with_walsh_chips_undone(observation: Observation) -> Observation:
    """A whole block of Walsh chips, or more, as the point samples that least squares makes of it.

    Other rows stay as they are, and so do chips of which some are far noisier than the rest.
    """
    rows, noise, samples = observation.projections, observation.noise, observation.centered
    chips, gains = rows.before_gains or (rows, 1.0)
    if not isinstance(chips, Walsh) or chips.slots < chips.size:
        return observation
    weights = slot_weights(observation) ** 2
    if np.sum(weights > 0.25) < chips.size or np.median(weights) <= 0.25:
        return observation
    normal = LinearOperator(
        (chips.nodes, chips.nodes),
        lambda x: chips.backward(weights * chips.forward(x)),
        dtype=float,
    )
    readings = cg(normal, chips.backward(weights * samples), rtol=1e-12, maxiter=100)[0]
    variance = np.sum(weights**2 * noise.by_slot) / weights.sum() if noise.slot_is_known else None
    if variance is None and (spare := chips.slots - chips.nodes) >= SPARE_SLOTS:
        variance = np.sum((samples - chips.forward(readings)) ** 2) / spare
    return replace(
        observation,
        centered=readings,
        projections=Points(np.arange(chips.nodes), chips.nodes, gains),
        channel_noise_variance=variance and float(variance * chips.nodes / weights.sum()),
    )


def merge_repeats(labels: Array, samples: Array, noise: Variance) -> tuple[Array, Array, Array]:
    """The distinct labels, the mean by precision of each one's samples, and its variance."""
    distinct, place = np.unique(labels, return_inverse=True)
    variances = np.broadcast_to(noise, len(labels))
    # Precisions are taken relative to each label's best, which allows for samples with no noise.
    least = np.full(len(distinct), np.inf)
    np.minimum.at(least, place, variances)
    weights = np.divide(least[place], variances, out=np.ones(len(labels)), where=variances > 0)
    totals = np.bincount(place, weights)
    return distinct, np.bincount(place, weights * samples) / totals, least / totals
