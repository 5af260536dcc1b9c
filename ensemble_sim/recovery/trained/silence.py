"""Finding the point samples whose node stayed silent, which the fusion center is not told.

A silent node seems to have read its offset. The receiver drops such slots where it expects gaps.
Here the prior also catches a node's first gap, by testing whether a slot is more likely noise alone
than the reading that the other slots predict. In sums, gaps only count as noise.
"""

import numpy as np
from scipy.special import logit, logsumexp

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import whitener
from ensemble_sim.learning.priors.gaussian import GaussianPrior, gaussian_prior
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.measurement import Measurement, prior_view

# Any node may fail for the first time. A higher rate would discard more true readings. A round
# choice.
_LEAST_GAP_RATE = 2e-3
# Standard deviations of channel noise within which a slot may be empty. A round choice.
_SUSPECT = 4.0


def without_silent_nodes(
    measurement: Measurement, centered: Array, offset: Array, training: Training
) -> tuple[Measurement, Array]:
    """The measurement and its centered samples, less the point samples that seem to be empty."""
    points = measurement.projections
    if points.sampled_nodes is None:
        return measurement, centered
    empty = _empty_slots(measurement, points.sampled_nodes, centered, offset, training)
    if not len(empty):
        return measurement, centered
    kept = np.delete(np.arange(points.slots), empty)
    return Measurement(points.subset(kept), measurement.noise.subset(kept)), centered[kept]


def _empty_slots(
    measurement: Measurement, senders: Array, centered: Array, offset: Array, training: Training
) -> Array:
    """The point samples that are more likely noise alone than a reading near the offset."""
    prior = gaussian_prior(training, len(senders))
    rounding = 1e-20 * prior.node_variances.mean()
    noise = np.broadcast_to(measurement.noise.by_slot + rounding, len(senders))
    slots = np.flatnonzero(centered**2 <= _SUSPECT**2 * noise)
    if not len(slots):
        return slots
    nodes, noise, values = senders[slots], noise[slots], centered[slots]
    odds = _prior_odds(prior)[nodes] + _log_density(values, noise)

    # Some fields, such as spikes, sit at their offset far more often than a Gaussian would.
    blur = noise + np.broadcast_to(measurement.noise.by_node, len(offset))[nodes]
    past = _log_density(training.snapshots[:, nodes] - offset[nodes] - values, blur)
    often = logsumexp(np.nan_to_num(past, nan=-np.inf), axis=0) - np.log(len(past))
    deviations = prior.mean[nodes] - offset[nodes] - values
    odds -= np.maximum(often - _log_density(deviations, prior.node_variances[nodes] + blur), 0.0)

    # Each suspect is predicted from the slots that are not, or no longer, in doubt.
    view = prior_view(training, measurement)
    innovation = view.innovation(centered, prior.mean - offset)
    while True:
        columns = view.whitener[:, slots]
        root = whitener(columns.T @ columns)
        misses = innovation @ columns @ root.T @ root
        miss_variances = np.maximum(np.square(root).sum(axis=0), noise)
        # Real readings have heavier tails than a Gaussian's, and an outlier is worth keeping.
        wide = np.log(0.1) + _log_density(misses, 4 * miss_variances)
        silent = odds > np.logaddexp(np.log(0.9) + _log_density(misses, miss_variances), wide)
        slots, odds, noise = slots[silent], odds[silent], noise[silent]
        if silent.all() or not len(slots):
            return slots


def _prior_odds(prior: GaussianPrior) -> Array:
    return logit(prior.gap_rates.clip(_LEAST_GAP_RATE, 1 - _LEAST_GAP_RATE))


def _log_density(deviations: Array, variances: Array) -> Array:
    return -(deviations**2 / variances + np.log(variances)) / 2
