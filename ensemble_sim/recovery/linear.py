"""Least squares: the field nearest to the offset among those that best explain the samples."""

from typing import Literal

import numpy as np
from scipy.sparse.linalg import lsqr

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.amp.denoisers.in_basis import SMALLEST_BAND
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.credibility import credible
from ensemble_sim.recovery.sampled_nodes import with_distinct_rows
from ensemble_sim.recovery.slot_noise import audible, gain_has_vanished

_MOST_ITERATIONS = 20_000  # a round choice, which only bounds the time
_ITERATION_LIMIT_REACHED = 7  # LSQR's code for why it stopped


class Linear(DecoderSettings):
    """The minimum-norm least-squares field, about the offset.

    For point samples that is the sample where there is one and the offset elsewhere. For matched
    projections it is the sum of the basis functions, each times its sample. A slot whose gain has
    vanished, so that it holds little but noise, is left out.
    """

    kind: Literal["linear"] = "linear"
    shrink: bool = setting(
        False, "On matched projections, first shrink each band's samples against the known noise."
    )

    def __call__(self, observation: Observation, /) -> Estimate:
        distinct = with_distinct_rows(observation)
        if self.shrink and distinct.projections.basis_functions is not None:
            return credible(distinct, shrink_bands(distinct))
        change, converged = _least_squares(distinct)
        estimate = Estimate(observation.offset + change, chosen="linear", converged=converged)
        # What is left of a round whose gain has vanished may hold little more than noise.
        return credible(distinct, estimate) if gain_has_vanished(observation) else estimate


def shrink_bands(observation: Observation) -> Estimate:
    """Each coefficient's posterior mean, under a prior that is learned from its band.

    The rows must be distinct basis functions.
    """
    rows, noise, coefficients = observation.projections, observation.noise, observation.centered
    assert rows.basis_functions is not None
    basis, sent, _ = rows.basis_functions
    # Sensor noise is white in any orthonormal basis, if it is alike at all nodes.
    deviations = np.sqrt(np.broadcast_to(noise.by_slot + np.mean(noise.by_node), rows.slots))
    coefficients = _shrunk(sent, coefficients, deviations, basis.band_edges)
    if observation.mean_square is not None and (energy := observation.mean_square.sum()):
        # No coefficient can hold more than the whole field's energy.
        coefficients /= 1 + (noise.by_slot / energy) ** 2
    return Estimate(observation.offset + rows.backward(coefficients), chosen="band shrinkage")


def _least_squares(observation: Observation) -> tuple[Array, bool]:
    """The pseudoinverse of the audible slots, and whether its iteration, if any, converged."""
    rows = observation.projections
    if rows.sampled_nodes is not None or rows.basis_functions is not None:
        return rows.backward(observation.centered), True
    if not (kept := audible(observation)).all():
        observation = observation.subset(kept)
    rows, samples = observation.projections, observation.centered
    if rows.matrix is not None:
        return np.linalg.lstsq(rows.matrix, samples)[0], True
    scale = np.abs(samples).max() or 1.0
    solved = lsqr(rows, samples / scale, atol=1e-12, btol=1e-12, iter_lim=_MOST_ITERATIONS)
    change, reason = solved[:2]
    return change * scale, reason != _ITERATION_LIMIT_REACHED


def _shrunk(sent: Array, coefficients: Array, deviations: Array, band_edges: Array) -> Array:
    """The coefficients' posterior means. The constant, if there is one, is left as it is."""
    coefficients = coefficients.copy()
    is_constant = (sent == 0) & (len(band_edges) > 2)
    # Noise too weak to matter would overflow float32.
    noisy = np.flatnonzero((deviations > 1e-12 * np.abs(coefficients)) & ~is_constant)
    if not len(noisy):
        return coefficients
    bands = band_edges[band_edges > SMALLEST_BAND].searchsorted(sent[noisy], side="right")
    # A group shares one prior in units of its noise. So a band is split wherever its noise variance
    # differs fourfold, or the drowned coefficients would borrow the prior of the clear ones.
    octaves = np.log2(deviations[noisy] / deviations[noisy].min()).astype(int)
    groups = np.unique(bands * (octaves.max() + 1) + octaves, return_inverse=True)[1]
    scores = (coefficients[noisy] / deviations[noisy]).astype(np.float32)
    taken = scores - shrink(scores, groups.astype(np.int32), int(groups.max()) + 1, 1.0)[0]
    coefficients[noisy] -= taken * deviations[noisy]
    return coefficients
