"""Tracking by a Kalman filter: each round's samples correct what the rounds before predict.

See Kalman, "A New Approach to Linear Filtering and Prediction Problems" (1960). The model of the
field's motion is in `learning/priors/dynamics.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import column_forms, whitener
from ensemble_sim.learning.priors.dynamics import (
    MODES,
    Dynamics,
    has_dynamics,
    kalman_gain,
    learned_dynamics,
)
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.model.settings import setting
from ensemble_sim.recovery.smoothing import Revise, Shift, Smoothable, Step
from ensemble_sim.recovery.trained.base import TrainedDecoder, measured
from ensemble_sim.recovery.trained.measurement import ROUNDING, Measurement, reused
from ensemble_sim.recovery.trained.scale import ErrorScale
from ensemble_sim.recovery.trained.wiener import Wiener


class Kalman(TrainedDecoder):
    """A Kalman filter on the leading principal components. Its first round equals `wiener`.

    It advances by the time that passed between rounds, and forecasts the rounds that are lost.
    Where the training snapshots are no series, or too few, every round equals `wiener`.

    The dynamics are an average of second-order autoregressions, and what lies outside the tracked
    components counts as new in each round. One step is the median time between training snapshots,
    and only those within a factor of 1.5 of that spacing are learned from. It takes 12 such steps,
    and with under about 20 the filter can be a few percent worse than `wiener`. Time is the field's
    own, so `radio.round_period` does not change how fast it moves.
    """

    kind: str = "kalman"
    modes: int = setting(MODES, "The most principal components to track.", gt=0, le=1024)

    @property
    def smooths(self) -> bool:
        return True

    def __call__(self, observation: Observation, /) -> Estimate:
        slots = observation.projections.slots
        training = self.required(observation.training, slots)
        if not has_dynamics(training):
            return Wiener()(observation)
        dynamics = learned_dynamics(training, self.modes, slots)
        measurement, samples = measured(observation, training)
        if len(dynamics.background.loadings):
            observed = reused(training, dynamics, partial(_ObservedModes, dynamics), measurement)
        else:  # A small field is tracked whole, and this is quicker than looking it up.
            observed = _ObservedModes(dynamics, measurement)
        before, time = observation.memory, observation.time
        if isinstance(before, Track):
            track = before.at(before.time + training.step if time is None else time)
        else:
            state = np.zeros(len(dynamics.start))
            track = Track(dynamics, training.step, time or 0.0, state, dynamics.start, ErrorScale())
        return observed.correct(track, samples)


@dataclass(frozen=True, eq=False)
class Track(Smoothable):
    """What the filter believes at `time`: the state's mean and covariance, and the errors' scale.

    `step` is the time that one step of the dynamics takes. `observed` is how the samples of that
    time were taken, if there were any.
    """

    dynamics: Dynamics
    step: float
    time: float
    state: Array
    covariance: Array
    scale: ErrorScale
    observed: "_ObservedModes | None" = None

    def at(self, time: float) -> "Track":
        """The belief at a later time, with no new samples."""
        dynamics, steps = self.dynamics, abs(time - self.time) / self.step
        state = dynamics.over(steps)[0] @ self.state
        covariance = dynamics.advanced(self.covariance, steps, self.scale.factor)
        return Track(dynamics, self.step, time, state, covariance, self.scale)

    def moments(self) -> tuple[Array, Array]:
        """Each node's mean and variance."""
        dynamics, modes, basis = self.dynamics, self.dynamics.modes, self.dynamics.basis
        tracked = column_forms(self.covariance[:modes, :modes], basis)
        variances = tracked.clip(0) + self.scale.factor * dynamics.background.node_variances
        return dynamics.mean + self.state[:modes] @ basis, variances

    def forecast(self, time: float) -> Estimate:
        """The field at a later time, for a round in which nothing arrives."""
        field, variances = self.at(time).moments()
        return Estimate(field, np.sqrt(variances))

    def steps_from(self, before: "Track") -> tuple[Sequence[Step], Revise]:
        """The smoother's covariances are in units of the errors' scale."""
        predicted, dynamics, factor = before.at(self.time), self.dynamics, before.scale.factor
        transition = dynamics.over(abs(self.time - before.time) / self.step)[0]
        whiten = whitener(predicted.covariance)
        gain = (whiten @ transition @ before.covariance).T @ whiten
        reduction = self.covariance / self.scale.factor - predicted.covariance / factor
        observed, modes = before.observed, dynamics.modes

        def revise(estimate: Estimate, shifts: Sequence[Shift]) -> Estimate:
            ((state, covariance),) = shifts
            patterns = observed.patterns(dynamics, factor) if observed else dynamics.basis
            less = factor * column_forms(covariance[:modes, :modes], patterns)
            assert estimate.std is not None
            variances = np.square(estimate.std)
            std = np.sqrt(np.maximum(variances + less, ROUNDING * variances))
            return replace(estimate, field=estimate.field + state[:modes] @ patterns, std=std)

        return [Step(Shift(self.state - predicted.state, reduction), gain)], revise


class _ObservedModes:
    """How the modes and the untracked background show in one measurement."""

    def __init__(self, dynamics: Dynamics, measurement: Measurement) -> None:
        self.seen = measurement.project(dynamics.basis).T  # slots × modes
        self.mean = measurement.project(dynamics.mean)
        self.crossed = measurement.crossed(dynamics.background)  # slots × nodes
        self.background = measurement.project(self.crossed)
        self.noise = measurement.noise_covariance

    def patterns(self, dynamics: Dynamics, factor: float) -> Array:
        """How the estimate moves with each mode, once the samples are in.

        What a mode explains of them is no longer put down to the background.
        """
        whiten = whitener(factor * self.background + self.noise)
        return dynamics.basis - (whiten @ self.seen).T @ (factor * whiten) @ self.crossed

    def correct(self, track: Track, samples: Array) -> Estimate:
        """The estimate from a predicted track and this round's samples."""
        modes, factor = track.dynamics.modes, track.scale.factor
        untracked = factor * self.background + self.noise
        whiten, state_gain = kalman_gain(track.covariance, self.seen, untracked)
        innovation = whiten @ (samples - self.mean - self.seen @ track.state[:modes])
        gain = state_gain[:, :modes] @ track.dynamics.basis + factor * whiten @ self.crossed
        field, before = track.moments()
        variances = np.maximum(before - np.einsum("ij,ij->j", gain, gain), ROUNDING * before)

        scale = track.scale.updated(whiten, innovation, self.noise)
        # What was uncertain before this round is as much larger or smaller as what is to come.
        covariance = (track.covariance - state_gain.T @ state_gain) * (scale.factor / factor)
        state = track.state + innovation @ state_gain
        after = Track(track.dynamics, track.step, track.time, state, covariance, scale, self)
        return Estimate(
            field + innovation @ gain, np.sqrt(variances), memory=after, forecast=after.forecast
        )
