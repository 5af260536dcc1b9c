"""`smoothing_lag`: the smoother against the joint Gaussian posterior, and its place in a study."""

import numpy as np
import pytest
from scipy.linalg import block_diag

import ensemble_sim as es
from ensemble_sim.learning.priors.dynamics import learned_dynamics
from ensemble_sim.recovery.trained.scale import ErrorScale
from tests.learning.known_fields import smooth_series

STUDY = {
    "seed": 1,
    "trials": 1,
    "slots": 4,
    "rounds": 24,
    "field": {"kind": "gaussian", "length": 40.0, "time_correlation": 0.98, "train": 0},
    "network": {"nodes": 25},
    "radio": {"round_period": 2.0},
    "schemes": {"a": "points"},
}


def rounds_of(**changes):
    return es.run(es.load(STUDY).replace(changes), workers=1).rounds


@pytest.mark.parametrize("modes", [3, 8])  # with a background, and tracked whole
def test_the_trained_smoother_is_the_posterior_given_all_rounds(modes, monkeypatch):
    monkeypatch.setattr(ErrorScale, "updated", lambda self, *_: self)
    series, rounds = smooth_series(305, 8, correlation=0.9, length=3.0), 5
    training, rows = es.Training.of(series[:300]), np.random.default_rng(0).normal(size=(5, 2, 8))
    samples, is_heard = np.einsum("tsn,tn->ts", rows, series[300:]), np.repeat(np.arange(5) != 2, 2)
    samples[2] = np.nan
    decoder = {"kind": "kalman", "modes": modes}
    tracker = es.Tracker(decoder=decoder, training=training, smoothing_lag="all")
    for values, matrix in zip(samples, rows, strict=True):
        tracker.update(values, matrix, sensor_noise_variance=0, channel_noise_variance=0.01)

    dynamics = learned_dynamics(training, modes, 2)
    states, blocks = [dynamics.start], np.zeros((rounds, 8, rounds, 8))
    for early in range(rounds):
        for late in range(early, rounds):
            crossed = np.linalg.matrix_power(dynamics.transition, late - early) @ states[early]
            crossed = dynamics.basis.T @ crossed[:modes, :modes] @ dynamics.basis
            blocks[late, :, early], blocks[early, :, late] = crossed, crossed.T
        blocks[early, :, early] += dynamics.background.times(np.eye(8))
        states.append(dynamics.advanced(states[-1]))
    prior, mean = blocks.reshape(40, 40), np.tile(dynamics.mean, rounds)
    seen = block_diag(*rows)[is_heard]
    gain = np.linalg.solve(seen @ prior @ seen.T + 0.01 * np.eye(8), seen @ prior)
    smoothed = tracker.smoothed()
    expected = mean + (samples.ravel()[is_heard] - seen @ mean) @ gain
    np.testing.assert_allclose(np.ravel([one.field for one in smoothed]), expected, atol=1e-6)
    variances = np.diag(prior - prior @ seen.T @ gain)
    np.testing.assert_allclose(np.ravel([one.std**2 for one in smoothed]), variances, atol=1e-6)


@pytest.mark.parametrize(("train", "decoder"), [(0, "auto"), (200, "kalman")])
def test_a_lag_lowers_the_error_and_adds_its_wait_to_the_latency(train, decoder):
    now, soon, late = (
        rounds_of(**{"smoothing_lag": n, "field.train": train, "schemes.a.decoder": decoder})
        for n in (0, 3, "all")
    )
    assert late.mse.mean() < soon.mse.mean() < 0.85 * now.mse.mean()
    assert late.mse.iloc[-1] == now.mse.iloc[-1]
    np.testing.assert_allclose(soon.mse[-4:], late.mse[-4:])
    np.testing.assert_allclose(soon.latency - now.latency, 2 * np.minimum(np.arange(24)[::-1], 3))
    np.testing.assert_array_equal(soon.energy, now.energy)


def test_an_estimate_uses_no_round_beyond_its_lag():
    keys = {"smoothing_lag": 3, "warm_up": 2, "schemes.a.every": 2}
    short, long = (rounds_of(rounds=count, **keys) for count in (10, 16))
    np.testing.assert_allclose(short.mse[:7], long.mse[:7])
    assert short.mse[8] != long.mse[8]


@pytest.mark.parametrize(
    "decoder", ["kriging", {"kind": "auto", "track": False}, lambda seen: seen.offset]
)
def test_a_decoder_that_cannot_smooth_is_refused(decoder):
    with pytest.raises(es.InputError, match=r"smoothing_lag: schemes\.a\.decoder"):
        rounds_of(**{"smoothing_lag": 1, "schemes.a.decoder": decoder})


@pytest.mark.parametrize("lag", [-1, 1.5, True, "some"])
def test_a_lag_is_a_count_or_all(lag):
    with pytest.raises(es.InputError, match="smoothing_lag"):
        es.load(STUDY | {"smoothing_lag": lag})


def test_a_lag_that_would_not_fit_in_memory_is_refused():
    with pytest.raises(es.InputError, match="lower smoothing_lag"):
        rounds_of(**{"smoothing_lag": "all", "rounds": 100_000, "network.nodes": 250_000})
