"""Senders that change from round to round."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.learning.priors.dynamics import kalman_gain, learned_dynamics
from ensemble_sim.learning.weights.schedule import schedule
from tests.learning.known_fields import smooth_series

STUDY = {
    "trials": 2,
    "slots": 3,
    "rounds": 30,
    "field": {"kind": "gaussian", "time_correlation": 0.99, "train": 300},
    "network": {"nodes": 25},
    "schemes": {kind: {"kind": kind, "decoder": "kalman"} for kind in ("scheduled", "placed")},
}


def test_each_sender_is_the_one_that_leaves_the_least_error():
    training = es.Training.of(smooth_series(300, 10, correlation=0.9, length=3.0))
    dynamics = learned_dynamics(training, slots=2)
    covariance = dynamics.start
    for senders in schedule(training, 2, 4, 0.01):
        for sender in senders:
            gains = [
                kalman_gain(covariance, row[None], 0.01 * np.eye(1))[1] for row in dynamics.basis.T
            ]
            assert sender == np.argmax([np.square(gain[:, :10]).sum() for gain in gains])
            covariance = covariance - gains[sender].T @ gains[sender]
        covariance = dynamics.advanced(covariance)


def test_it_beats_fixed_sensors_on_a_slow_field_and_equals_them_on_independent_snapshots():
    slow = es.run(STUDY, workers=1).trials.groupby("scheme").mean(numeric_only=True)
    assert slow.mse["scheduled"] < 0.6 * slow.mse["placed"]
    independent = es.load(STUDY).replace({"field.time_correlation": 0.0, "rounds": 2})
    errors = es.run(independent, workers=1).trials.groupby("scheme").mse.mean()
    assert errors["scheduled"] == errors["placed"]


def test_the_lead_of_tracked_sums_over_placed_sensors_is_mostly_that_of_tracking():
    pairs = [("pca", "kalman"), ("scheduled", "kalman"), ("pca", "wiener"), ("placed", "wiener")]
    schemes = {f"{kind}-{decoder}": {"kind": kind, "decoder": decoder} for kind, decoder in pairs}
    mse = es.run(STUDY | {"schemes": schemes}, workers=1).trials.groupby("scheme").mse.mean()
    assert mse["placed-wiener"] > 4 * mse["pca-kalman"]
    assert mse["placed-wiener"] < 1.5 * mse["pca-wiener"]
    assert mse["scheduled-kalman"] < 1.5 * mse["pca-kalman"]


def test_it_needs_training():
    with pytest.raises(es.InputError, match='"scheduled" scheme learns'):
        es.run(es.load(STUDY).replace({"field.train": 0}), workers=1)
