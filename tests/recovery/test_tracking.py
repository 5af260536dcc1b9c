"""Tracking through time, and error bars on a field that departs from its training."""

from dataclasses import replace

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.exhaustive import Map
from ensemble_sim.recovery.trained.kalman import Kalman
from ensemble_sim.recovery.trained.mixture import Mixture
from ensemble_sim.recovery.trained.wiener import Wiener
from tests.learning.known_fields import coverage, mse, play, smooth_series, split

NODES = 24
SERIES = smooth_series(4000, NODES, correlation=0.9, length=3.0)
TRAINING = Training.of(SERIES[:1000])


def chips(t):
    return es.Rademacher(t, NODES, 4)


def at(times, decoder):
    clock = iter(times)
    return lambda seen: decoder(replace(seen, time=next(clock)))


def test_a_test_period_sampled_far_less_often_is_decoded_as_by_wiener():
    times = np.arange(1000, 4000, 24)
    tracked, alone = (
        play(at(times, decoder), SERIES[times], chips, TRAINING) for decoder in (Kalman(), Wiener())
    )
    assert mse(tracked, SERIES[times]) == pytest.approx(mse(alone, SERIES[times]), rel=0.03)
    assert 0.86 < coverage(tracked, SERIES[times]) < 0.94


def test_a_test_period_sampled_more_often_gains_as_if_trained_at_that_rate():
    seldom = Training.of(SERIES[:3600:4], times=np.arange(0, 3600, 4))
    times, test = np.arange(3600, 3800), SERIES[3600:3800]
    told, matched = (play(at(times, Kalman()), test, chips, past) for past in (seldom, TRAINING))
    assert mse(told, test) < 1.1 * mse(matched, test)
    assert 0.86 < coverage(told, test) < 0.94


def test_irregular_steps_are_tracked_better_with_their_times_than_without():
    times = 1000 + np.cumsum(np.random.default_rng(0).choice([1, 1, 30], 200))
    told, untold = (
        play(decoder, SERIES[times], chips, TRAINING) for decoder in (at(times, Kalman()), Kalman())
    )
    assert mse(told, SERIES[times]) < 0.85 * mse(untold, SERIES[times])


def test_a_field_that_is_held_still_is_learned_exactly():
    still = np.repeat(SERIES[2000:2001], 12, axis=0)
    estimate = play(at(np.zeros(12), Kalman()), still, chips, TRAINING)[-1]
    assert estimate.field == pytest.approx(still[0], abs=1e-3)


@pytest.mark.parametrize("lost", [1, 3])
def test_the_forecast_after_a_full_view_has_the_error_of_the_closed_form(lost):
    test = SERIES[1000:1600]
    seen = play(Kalman(), test, lambda t: es.Points(np.arange(NODES), NODES), TRAINING)
    forecasts = [estimate.forecast(t + lost) for t, estimate in enumerate(seen[:-lost])]
    assert mse(forecasts, test[lost:]) == pytest.approx(1 - 0.9 ** (2 * lost), rel=0.1)
    assert 0.86 < coverage(forecasts, test[lost:]) < 0.94


def test_a_study_scores_lost_rounds_with_the_forecast():
    scenario = {
        "slots": 3,
        "rounds": 150,
        "field": {"kind": "gaussian", "train": 600, "time_correlation": 0.98},
        "network": {"grid": [2, 2]},
        "channel": {"noise_power": 0, "beacon_miss_probability": 0.7, "missed_beacon": "silent"},
        "schemes": {"a": {"kind": "points", "decoder": "kalman"}},
    }
    estimate, errors = None, []
    for played in es.simulate_rounds(scenario):
        estimate = played.reconstruct(previous=estimate)
        if played.observation is None:
            errors.append(np.mean((estimate.field - played.truth) ** 2))
    assert len(errors) > 20
    assert np.mean(errors) < 0.35  # The offset alone would score 1.


@pytest.mark.parametrize("decoder", [Wiener(), Mixture(clusters=4), Kalman()], ids=repr)
@pytest.mark.parametrize("size", [0.3, 4.0])
@pytest.mark.parametrize("channel", [0.0, 0.3])
def test_error_bars_follow_a_field_that_varies_more_or_less(decoder, size, channel):
    test = size * SERIES[1000:1150]
    estimates = play(decoder, test, chips, TRAINING, channel=channel * size**2)
    assert 0.83 < coverage(estimates[20:], test[20:]) < 0.97


@pytest.mark.parametrize("decoder", [Wiener(), Kalman()], ids=repr)
def test_noise_is_not_taken_for_a_livelier_field(decoder):
    estimates = play(decoder, SERIES[1000:1150], chips, TRAINING, channel=30.0 * NODES)
    assert np.mean([one.std**2 for one in estimates]) == pytest.approx(1, abs=0.25)


def test_the_bars_of_map_cover_on_a_slow_series():
    training, test = split(smooth_series(700, NODES, correlation=0.98, length=3.0), 200)
    assert 0.85 < coverage(play(Map(), test, chips, training), test) < 0.97


@pytest.mark.parametrize("count", [3, 13, 20, 40])
@pytest.mark.parametrize("flaw", ["none", "trend", "gaps", "unrelated"])
def test_kalman_is_about_as_good_as_wiener_on_poor_training(count, flaw):
    ratios = []
    for seed in range(4):
        series = smooth_series(count + 40, NODES, 0.0 if flaw == "unrelated" else 0.7, seed, 3.0)
        if flaw == "trend":
            series += np.outer(np.arange(len(series)) / 10, np.linspace(0, 1, NODES))
        past, test = series[:count].copy(), series[count:]
        if flaw == "gaps":
            past[np.random.default_rng(seed).random(past.shape) < 0.2] = np.nan
        tracked, alone = (
            mse(play(decoder, test, chips, Training.of(past)), test)
            for decoder in (Kalman(), Wiener())
        )
        ratios.append(tracked / alone)
    assert np.mean(ratios) < 1.08
