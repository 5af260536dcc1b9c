"""Finding the nodes that stayed silent, which the fusion center is not told.

A silent node seems to have read its offset. The observation's noise allows for that on average;
here the prior picks out the nodes where it happened, so that they can be left out.
"""

from dataclasses import replace

import numpy as np
from scipy.special import logit, logsumexp

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import whitener
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.learning.priors.gaussian import GaussianPrior, gaussian_prior
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.measurement import Measurement, View, prior_view

_LEAST_GAP_RATE = 2e-3  # any node may fail for the first time
_SUSPECT = 4.0  # standard deviations of channel noise within which a slot may be empty
_PASSES = 3  # over the suspect point samples
_MOST_FOUND = 8  # silent nodes in sums, where each costs a new posterior
_SURE = 4.0  # log odds that take a node out of the sums; real fields fake lower ones


def without_silent_nodes(
    measurement: Measurement, centered: Array, offset: Array, training: Training
) -> tuple[Measurement, Array]:
    """The measurement as it most likely happened, and its centered samples."""
    points = measurement.projections
    if points.sampled_nodes is not None:
        empty = _empty_slots(measurement, points.sampled_nodes, centered, offset, training)
        if not len(empty):
            return measurement, centered
        kept = np.delete(np.arange(points.slots), empty)
        return Measurement(points.subset(kept), measurement.noise.subset(kept)), centered[kept]
    prior = gaussian_prior(training)
    if not prior.gap_rates.any():
        return measurement, centered
    view = prior_view(training, measurement)
    for _ in range(_MOST_FOUND):
        odds = _prior_odds(prior) + silence_evidence(view, centered, prior.mean - offset)
        if odds.max() < _SURE:
            break
        rows = measurement.projections.toarray().copy()
        rows[:, odds.argmax()] = 0.0
        measurement = replace(measurement, projections=Dense(rows))
        view = View(prior, measurement)
    return measurement, centered


def silence_evidence(view: View, centered: Array, mean: Array) -> Array:
    """For each node, the log likelihood of the sums were it alone left out, less that with it.

    `mean` is of the centered field. Leaving a node out changes the white samples' covariance by
    a matrix of rank two, in the node's weights and in its covariance with the samples.
    """
    noise, weights = view.measurement.noise.by_node, view.white_weights
    crossed, innovation = view.gain + noise * weights, view.innovation(centered, mean)
    energy = np.einsum("ij,ij->j", weights, weights)
    overlap = np.einsum("ij,ij->j", weights, crossed)
    doubt = view.covariance.node_variances + noise - np.einsum("ij,ij->j", crossed, crossed)
    determinant = np.maximum((1 - overlap) ** 2 + energy * doubt, 1e-8)
    along, guess = innovation @ weights + energy * mean, innovation @ crossed + overlap * mean
    misfit = (
        energy * guess**2 + 2 * (1 - overlap) * along * guess - doubt * along**2
    ) / determinant
    return -(misfit + mean * (2 * along - energy * mean) + np.log(determinant)) / 2


def _empty_slots(
    measurement: Measurement, senders: Array, centered: Array, offset: Array, training: Training
) -> Array:
    """The point samples that are more likely noise alone than a reading near the offset."""
    prior = gaussian_prior(training)
    rounding = 1e-20 * prior.node_variances.mean()
    hiss = np.broadcast_to(measurement.noise.by_slot + rounding, len(senders))
    slots = np.flatnonzero(centered**2 <= _SUSPECT**2 * hiss)
    if not len(slots):
        return slots
    nodes, hiss, values = senders[slots], hiss[slots], centered[slots]
    odds = _prior_odds(prior)[nodes] + _log_density(values, hiss)

    # Some fields, such as spikes, sit at their offset far more often than a Gaussian would.
    blur = hiss + np.broadcast_to(measurement.noise.by_node, len(offset))[nodes]
    past = _log_density(training.snapshots[:, nodes] - offset[nodes] - values, blur)
    often = logsumexp(np.nan_to_num(past, nan=-np.inf), axis=0) - np.log(len(past))
    apart = prior.mean[nodes] - offset[nodes] - values
    odds -= np.maximum(often - _log_density(apart, prior.node_variances[nodes] + blur), 0.0)

    # Each suspect is predicted from the slots that are not, or no longer, in doubt.
    view = prior_view(training, measurement)
    innovation = view.innovation(centered, prior.mean - offset)
    for _ in range(_PASSES):
        columns = view.whitener[:, slots]
        root = whitener(columns.T @ columns)
        misses = innovation @ columns @ root.T @ root
        doubts = np.maximum(np.square(root).sum(axis=0), hiss)
        # Real readings have heavier tails than a Gaussian's, and an outlier is worth keeping.
        wide = np.log(0.1) + _log_density(misses, 4 * doubts)
        silent = odds > np.logaddexp(np.log(0.9) + _log_density(misses, doubts), wide)
        slots, odds, hiss = slots[silent], odds[silent], hiss[silent]
        if silent.all() or not len(slots):
            break
    return slots


def _prior_odds(prior: GaussianPrior) -> Array:
    return logit(prior.gap_rates.clip(_LEAST_GAP_RATE, 1 - _LEAST_GAP_RATE))


def _log_density(deviations: Array, variances: Array) -> Array:
    return -(deviations**2 / variances + np.log(variances)) / 2
