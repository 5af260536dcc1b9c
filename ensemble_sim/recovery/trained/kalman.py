"""Tracking: each round's samples correct what the rounds before predict."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.learning.priors.dynamics import MODES, Dynamics, correct, learned_dynamics
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured
from ensemble_sim.recovery.trained.measurement import Measurement, View, reused


@dataclass(frozen=True, eq=False)
class Track:
    """The state of the dynamics after a round, and its covariance."""

    state: Array
    covariance: Array


class Kalman(TrainedDecoder):
    """A Kalman filter on the leading principal components. Its first round equals `wiener`."""

    kind: str = "kalman"
    modes: int = setting(MODES, "The most principal components to track.", gt=0, le=1024)

    def __call__(self, observation: Observation, /) -> Estimate:
        training = self.required(observation.training, observation.projections.slots)
        dynamics = learned_dynamics(training, self.modes)
        measurement, samples = measured(observation, training)
        observed = reused(training, self, lambda seen: _ObservedModes(dynamics, seen), measurement)
        if isinstance(before := observation.memory, Track):
            state, covariance = dynamics.advance(before.state), dynamics.predict(before.covariance)
        else:
            state, covariance = np.zeros(len(dynamics.start)), dynamics.start

        modes, view = dynamics.modes, observed.view
        innovation = view.innovation(samples, dynamics.mean)
        gain, covariance = correct(covariance, observed.seen)
        state = state + gain @ (innovation @ observed.span - observed.seen @ state[:modes])
        field = dynamics.mean + innovation @ view.gain + state[:modes] @ observed.effect
        doubt = np.einsum("ij,ij->j", covariance[:modes, :modes] @ observed.effect, observed.effect)
        std = np.sqrt(view.posterior_variances + np.maximum(doubt, 0.0))
        return Estimate(field, std, memory=Track(state, covariance))


class _ObservedModes:
    """How the modes show in a measurement, against the background and the noise."""

    def __init__(self, dynamics: Dynamics, measurement: Measurement) -> None:
        self.view = View(dynamics.background, measurement)
        white = self.view.see(dynamics.loadings)
        # However many slots there are, the modes move the samples within a span of their own.
        self.span, self.seen = np.linalg.qr(white.T)
        # A mode adds its loading, less what the background would make of the same samples.
        self.effect = dynamics.loadings - white @ self.view.gain
