"""The best linear decoder for the training snapshots' mean and covariance."""

import numpy as np

from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured
from ensemble_sim.recovery.trained.measurement import prior_view


class Wiener(TrainedDecoder):
    """The posterior mean under a Gaussian fitted to the training snapshots.

    field = μ + C·Pᵀ·(P·C·Pᵀ + noise)⁻¹·(samples − P·μ)
    """

    kind: str = "wiener"

    def __call__(self, observation: Observation, /) -> Estimate:
        training = self.required(observation.training, observation.projections.slots)
        mean = gaussian_prior(training).mean
        measurement, samples = measured(observation, training)
        view = prior_view(training, measurement)
        field = mean + view.innovation(samples, mean) @ view.gain
        return Estimate(field, np.sqrt(view.posterior_variances))
