"""Slots that each measure one node or one basis function, with their repeats merged."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import BasisFunctions, Projection
from ensemble_sim.model.noise import Variance
from ensemble_sim.model.observation import Observation


@dataclass(frozen=True, eq=False)
class SampledNodes:
    """Each node that was heard, its centered value, and the noise variance known to be on it."""

    nodes: Array
    values: Array
    noise: Array


def gather_by_node(observation: Observation, senders: Array) -> SampledNodes:
    """Average repeats by precision. That lowers the channel's noise, but not the sensor's."""
    nodes, values, noise = merge_repeats(senders, observation.centered, observation.noise.by_slot)
    sensor = np.broadcast_to(observation.noise.by_node, observation.layout.nodes)[nodes]
    return SampledNodes(nodes, values, sensor + noise)


def gather_by_function(
    functions: BasisFunctions, samples: Array, noise: Variance
) -> tuple[Array, Array, Array]:
    """The functions that were sent, their coefficients, and the slots' noise variance on those."""
    sent = functions.scales != 0
    scales, variances = functions.scales[sent], np.broadcast_to(noise, len(samples))[sent]
    return merge_repeats(functions.indices[sent], samples[sent] / scales, variances / scales**2)


def distinct_rows(
    projections: Projection, samples: Array, noise: Variance
) -> tuple[Projection, Array, Array] | None:
    """Orthonormal rows that hold the same nodes or functions, their samples, and the slots' noise
    variance on those. None if the projections are neither point samples nor basis functions."""
    if (senders := projections.sampled_nodes) is not None:
        scales = projections.sample_scales
        nodes, values, variances = merge_repeats(senders, samples / scales, noise / scales**2)
        return Points(nodes, projections.nodes), values, variances
    if (functions := projections.basis_functions) is not None:
        sent, values, variances = gather_by_function(functions, samples, noise)
        return BasisRows(cast(Basis, functions.basis), sent), values, variances
    return None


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
