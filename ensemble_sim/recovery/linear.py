"""Least squares: the field nearest to the offset among those that best explain the samples."""

from typing import Literal

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import BasisFunctions
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink
from ensemble_sim.recovery.base import DecoderSettings
from ensemble_sim.recovery.credibility import credible
from ensemble_sim.recovery.sampled_nodes import gather_by_function, gather_by_node
from ensemble_sim.recovery.slot_noise import audible

_MOST_ITERATIONS = 20_000
_ITERATION_LIMIT_REACHED = 7  # LSQR's code for why it stopped
# A band of at most this many coefficients joins the next, since so few cannot show their prior.
_SMALLEST_BAND = 4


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
        if self.shrink and observation.projections.basis_functions is not None:
            return credible(observation, shrink_bands(observation))
        kept = audible(observation)
        change, converged = _least_squares(observation, kept)
        estimate = Estimate(observation.offset + change, chosen="linear", converged=converged)
        # Where slots have vanished, those that are left may hold little more than noise too.
        return estimate if kept.all() else credible(observation, estimate)


def shrink_bands(observation: Observation) -> Estimate:
    """Each measured coefficient's posterior mean, under a prior that is learned from its band."""
    functions = observation.projections.basis_functions
    assert functions is not None
    change = _synthesized(observation, functions, shrunk=True)
    return Estimate(observation.offset + change, chosen="band shrinkage")


def _least_squares(observation: Observation, kept: Array) -> tuple[Array, bool]:
    """The pseudoinverse of the slots in `kept`, and whether its iteration, if any, converged."""
    projections, samples = observation.projections, observation.centered
    if (senders := projections.sampled_nodes) is not None:
        heard = gather_by_node(observation.subset(kept), senders[kept])
        return np.bincount(heard.nodes, heard.values, projections.nodes), True
    if (functions := projections.basis_functions) is not None:
        silenced = functions._replace(scales=functions.scales * kept)
        return _synthesized(observation, silenced, shrunk=False), True
    if projections.matrix is not None:
        return np.linalg.lstsq(projections.matrix[kept], samples[kept])[0], True
    # A subset of chips would be held as a dense matrix, so the other slots are zeroed instead.
    rows = LinearOperator(
        projections.shape,
        lambda field: projections.forward(field) * kept,
        lambda sums: projections.backward(sums * kept),
        dtype=float,
    )
    scale = np.abs(samples * kept).max() or 1.0
    change, reason = lsqr(
        rows, samples * kept / scale, atol=1e-12, btol=1e-12, iter_lim=_MOST_ITERATIONS
    )[:2]
    return change * scale, reason != _ITERATION_LIMIT_REACHED


def _synthesized(observation: Observation, functions: BasisFunctions, shrunk: bool) -> Array:
    noise = observation.noise
    sent, coefficients, variances = gather_by_function(
        functions, observation.centered, noise.by_slot
    )
    if shrunk:
        # Sensor noise is white in any orthonormal basis, if it is alike at all nodes.
        deviations = np.sqrt(variances + np.mean(noise.by_node))
        _shrink(sent, coefficients, deviations, functions.basis.band_edges)
        if observation.mean_square is not None and (energy := observation.mean_square.sum()):
            # No coefficient can hold more than the whole field's energy.
            coefficients /= 1 + (variances / energy) ** 2
    return functions.basis.synthesize(np.bincount(sent, coefficients, observation.layout.nodes))


def _shrink(sent: Array, coefficients: Array, deviations: Array, band_edges: Array) -> None:
    """Replace coefficients by their posterior means. The constant, if there is one, is left."""
    is_constant = (sent == 0) & (len(band_edges) > 2)
    # Noise too weak to matter would overflow float32.
    noisy = np.flatnonzero((deviations > 1e-12 * np.abs(coefficients)) & ~is_constant)
    if not len(noisy):
        return
    bands = band_edges[band_edges > _SMALLEST_BAND].searchsorted(sent[noisy], side="right")
    # A group shares one prior in units of its noise. So a band is split wherever its noise variance
    # differs fourfold, or the drowned coefficients would borrow the prior of the clear ones.
    octaves = np.log2(deviations[noisy] / deviations[noisy].min()).astype(int)
    groups = np.unique(bands * (octaves.max() + 1) + octaves, return_inverse=True)[1]
    scores = (coefficients[noisy] / deviations[noisy]).astype(np.float32)
    taken = scores - shrink(scores, groups.astype(np.int32), int(groups.max()) + 1, 1.0)[0]
    coefficients[noisy] -= taken * deviations[noisy]
