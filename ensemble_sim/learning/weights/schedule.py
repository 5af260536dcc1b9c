"""Cycles of senders that serve a Kalman filter best.

Each round's senders are picked one by one, as those whose readings remove most of the error that
the filter predicts. That error does not depend on the readings, so the whole cycle is known in
advance. Counting the error of the next four rounds too did a quarter worse on the real data sets.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import column_forms
from ensemble_sim.learning.priors.dynamics import learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.training import Training

_ROUNDING = 1e-9  # of the nodes' variance: the least noise, so that rounding errors pick no sender


def schedule(training: Training, slots: int, rounds: int, noise: Array | float) -> Array:
    """The senders, as rounds × slots. `noise` is the variance of a sample from each node."""
    dynamics = learned_dynamics(training, slots=slots)
    present = 1 - gaussian_prior(training, slots).gap_rates
    modes, basis, own = dynamics.modes, dynamics.basis, dynamics.background.node_variances
    noise = noise + own + _ROUNDING * np.trace(dynamics.start) / training.nodes
    covariance, cycle = dynamics.start, []
    for _ in range(rounds):
        # For each node's sample: its variance, and that times the squared error that it removes.
        of_modes = covariance[:modes, :modes]
        variances = column_forms(of_modes, basis) + noise
        worths = column_forms(of_modes @ of_modes, basis) + own**2
        senders: list[int] = []
        for _ in range(min(slots, training.nodes)):
            benefits = present * worths / np.maximum(variances, noise)
            benefits[senders] = -np.inf
            senders.append(node := int(np.argmax(benefits)))
            # A sender with gaps removes its share of the error only in some of its turns.
            gain = covariance[:, :modes] @ basis[:, node]
            gain *= np.sqrt(present[node] / max(variances[node], noise[node]))
            now = gain[:modes]
            shared, overlap = np.array([now, covariance[:modes, :modes] @ now]) @ basis
            worths -= shared * (2 * overlap - shared * (now @ now))
            variances -= shared**2
            covariance = covariance - np.outer(gain, gain)
        cycle.append(np.resize(senders, slots))
        covariance = dynamics.advanced(covariance)
    return np.array(cycle)
