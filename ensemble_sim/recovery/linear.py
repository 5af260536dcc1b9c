"""Least squares: the field nearest to the offset among those that best explain the samples."""

from typing import Literal

import numpy as np
from scipy.sparse.linalg import lsqr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.sampled_nodes import gather_by_node

_MOST_ITERATIONS = 20_000
_SMALLEST_BAND = 4  # coefficients; coarser bands join the next


class Linear(DecoderSettings):
    """The minimum-norm least-squares field, about the offset.

    For point samples that is the sample where there is one and the offset elsewhere. For matched
    projections it is the sum of the basis functions, each times its sample.
    """

    kind: Literal["linear"] = "linear"
    shrink: bool = setting(
        False, "On matched projections, first shrink each band's samples against the known noise."
    )

    def __call__(self, observation: Observation, /) -> Estimate:
        projections, samples = observation.projections, observation.centered
        change: Array
        converged, chosen = True, "linear"
        if (senders := projections.sampled_nodes) is not None:
            heard, change = gather_by_node(observation, senders), np.zeros(projections.nodes)
            change[heard.nodes] = heard.values
        elif isinstance(projections, BasisRows):
            change = self._synthesize(observation, projections)
            chosen = "band shrinkage" if self.shrink else chosen
        elif projections.matrix is not None:
            change = np.linalg.lstsq(projections.matrix, samples)[0]
        else:
            scale = np.abs(samples).max() or 1.0
            change, reason = lsqr(
                projections, samples / scale, atol=1e-12, btol=1e-12, iter_lim=_MOST_ITERATIONS
            )[:2]
            change, converged = change * scale, reason != 7
        return Estimate(observation.offset + change, chosen=chosen, converged=converged)

    def _synthesize(self, observation: Observation, rows: BasisRows) -> Array:
        functions = rows.functions()
        repeats = np.bincount(functions)
        coefficients = np.bincount(functions, observation.centered) / repeats
        if self.shrink:
            # Sensor noise is white in any orthonormal basis, if it is alike at all nodes.
            channel = np.broadcast_to(observation.noise.by_slot, rows.slots)
            noise = np.bincount(functions, channel) / repeats**2
            noise += np.mean(observation.noise.by_node)
            _shrink_bands(coefficients, np.sqrt(noise), rows.basis.band_edges)
        return rows.basis.synthesize(np.pad(coefficients, (0, rows.nodes - len(coefficients))))


def _shrink_bands(coefficients: Array, deviations: Array, band_edges: Array) -> None:
    """Replace coefficients by their posterior means. The constant, if there is one, is left."""
    first = int(len(band_edges) > 2)
    # Noise too weak to matter would overflow float32.
    noisy = first + np.flatnonzero((deviations > 1e-12 * np.abs(coefficients))[first:])
    if len(noisy):
        edges = band_edges[band_edges > _SMALLEST_BAND]
        bands = edges.searchsorted(noisy, side="right").astype(np.int32)
        scores = (coefficients[noisy] / deviations[noisy]).astype(np.float32)
        taken = scores - shrink(scores, bands, int(bands[-1]) + 1, 1.0)[0]
        coefficients[noisy] -= taken * deviations[noisy]
