"""Tracking by a Kalman filter: each round's samples correct what the rounds before predict.

See Kalman, "A New Approach to Linear Filtering and Prediction Problems" (1960). The model of the
field's motion is in `learning/priors/dynamics.py`.
"""

from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import joint_whitener
from ensemble_sim.learning.priors.dynamics import (
    MODES,
    Dynamics,
    dynamics_bytes,
    has_dynamics,
    learned_dynamics,
)
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured, trained_bytes
from ensemble_sim.recovery.trained.measurement import ROUNDING, Measurement, reused
from ensemble_sim.recovery.trained.scale import ErrorScale
from ensemble_sim.recovery.trained.wiener import Wiener


class Kalman(TrainedDecoder):
    """A Kalman filter on the leading principal components. Its first round equals `wiener`.

    It advances by the time that passed between rounds, and forecasts the rounds that are lost.
    Where the training snapshots are no series, or too few, every round equals `wiener`.
    """

    kind: str = "kalman"
    modes: int = setting(MODES, "The most principal components to track.", gt=0, le=1024)

    def __call__(self, observation: Observation, /) -> Estimate:
        training = self.required(observation.training, observation.projections.slots)
        if not has_dynamics(training):
            return Wiener()(observation)
        dynamics = learned_dynamics(training, self.modes)
        measurement, samples = measured(observation, training)
        observed = reused(training, self, lambda seen: _ObservedModes(dynamics, seen), measurement)
        before, time = observation.memory, observation.time
        if isinstance(before, Track):
            track = before.at(before.time + training.step if time is None else time)
        else:
            state = np.zeros(len(dynamics.start))
            track = Track(dynamics, training.step, time or 0.0, state, dynamics.start, ErrorScale())
        return observed.correct(track, samples)

    def learning_bytes(self, nodes: int, snapshots: int) -> float:
        # A scheme's cycle is chosen with a second prior, of the earlier snapshots.
        priors = 2 * super().learning_bytes(nodes, snapshots)
        return priors + dynamics_bytes(min(self.modes, nodes), snapshots)

    def bytes_needed(self, nodes: int, slots: int) -> float:
        # The fit holds 24 candidate rules for each of 5 folds, and the filter some 40 covariances.
        return trained_bytes(nodes, slots) + 8.0 * 250 * (min(self.modes, nodes) + 64) ** 2


@dataclass(frozen=True, eq=False)
class Track:
    """What the filter believes at `time`: the state's mean and covariance, and the errors' scale.

    `step` is the time that one step of the dynamics takes.
    """

    dynamics: Dynamics
    step: float
    time: float
    state: Array
    covariance: Array
    scale: ErrorScale

    def at(self, time: float) -> "Track":
        """The belief at a later time, with no new samples."""
        transition, noise = self.dynamics.over(abs(time - self.time) / self.step)
        covariance = transition @ self.covariance @ transition.T + self.scale.factor * noise
        covariance = (covariance + covariance.T) / 2
        return replace(self, time=time, state=transition @ self.state, covariance=covariance)

    def moments(self) -> tuple[Array, Array]:
        """Each node's mean and variance."""
        dynamics, modes, basis = self.dynamics, self.dynamics.modes, self.dynamics.basis
        tracked = np.einsum("ij,ij->j", self.covariance[:modes, :modes] @ basis, basis)
        variances = tracked.clip(0) + self.scale.factor * dynamics.background.node_variances
        return dynamics.mean + self.state[:modes] @ basis, variances

    def forecast(self, time: float) -> Estimate:
        """The field at a later time, for a round in which nothing arrives."""
        field, variances = self.at(time).moments()
        return Estimate(field, np.sqrt(variances))


class _ObservedModes:
    """How the modes and the untracked background show in one measurement."""

    def __init__(self, dynamics: Dynamics, measurement: Measurement) -> None:
        self.seen = measurement.project(dynamics.basis).T  # slots × modes
        self.mean = measurement.project(dynamics.mean)
        self.crossed = measurement.crossed(dynamics.background)  # slots × nodes
        self.background = measurement.project(self.crossed)
        self.noise = measurement.noise_covariance

    def correct(self, track: Track, samples: Array) -> Estimate:
        """The estimate from a predicted track and this round's samples."""
        modes, factor = track.dynamics.modes, track.scale.factor
        crossed = self.seen @ track.covariance[:modes]
        signal = crossed[:, :modes] @ self.seen.T + factor * self.background
        whiten, shares = joint_whitener(signal, signal + self.noise)
        innovation = whiten @ (samples - self.mean - self.seen @ track.state[:modes])
        state_gain = whiten @ crossed
        gain = state_gain[:, :modes] @ track.dynamics.basis + factor * whiten @ self.crossed
        field, before = track.moments()
        variances = np.maximum(before - np.einsum("ij,ij->j", gain, gain), ROUNDING * before)

        scale = track.scale.updated(whiten, innovation, shares)
        # What was uncertain before this round is as much larger or smaller as what is to come.
        covariance = (track.covariance - state_gain.T @ state_gain) * (scale.factor / factor)
        state = track.state + innovation @ state_gain
        after = replace(track, state=state, covariance=covariance, scale=scale)
        return Estimate(
            field + innovation @ gain, np.sqrt(variances), memory=after, forecast=after.forecast
        )
