"""The Wiener filter: the best linear decoder for the training snapshots' mean and covariance."""

import numpy as np

from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured
from ensemble_sim.recovery.trained.measurement import prior_view
from ensemble_sim.recovery.trained.scale import ErrorScale


class Wiener(TrainedDecoder):
    """The posterior mean under a Gaussian fitted to the training snapshots.

    field = μ + C·Pᵀ·(P·C·Pᵀ + noise)⁻¹·(samples − P·μ)

    On a series, C is multiplied by a scale that is learned from the rounds before.

    C is the principal components plus a variance for each node. With over 1,024 nodes and
    snapshots, it keeps about twice as many components as there are slots, from 512 to 2,048. All
    trained decoders refuse more than 2²⁸ slots × nodes, where slots beyond the number of nodes do
    not count. `help(es.Training)` says what becomes of faults in training.
    """

    kind: str = "wiener"

    def __call__(self, observation: Observation, /) -> Estimate:
        training = self.required(observation.training, observation.projections.slots)
        measurement, samples = measured(observation, training)
        view = prior_view(training, measurement)
        mean = gaussian_prior(training, measurement.projections.slots).mean
        scale = ErrorScale.recalled(observation.memory)
        innovation, spreads = view.innovation(samples, mean), view.spreads(scale.factor)
        field = mean + (innovation * scale.factor / spreads) @ view.gain
        std = np.sqrt(view.posterior_variances(np.ones(1), np.array([[scale.factor]])))
        if not training.sequential:
            return Estimate(field, std)
        sizes, noise = np.sqrt(spreads), measurement.noise_covariance
        scale = scale.updated(view.whitener / sizes[:, None], innovation / sizes, noise)
        return Estimate(field, std, memory=scale)
