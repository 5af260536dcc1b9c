import math

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import ensemble_sim as es
from ensemble_sim.model.metric import NOT_NEGATIVE, SHARE, SIGNED
from ensemble_sim.study.results.intervals import (
    column_intervals,
    deviations_of,
    mean_interval,
    slope_interval,
)
from tests.small import small


def covered(intervals, truth):
    _, low, high = intervals
    return np.mean((low <= truth) & (truth <= high))


def autoregression(rng, correlation, shape):
    noise = rng.normal(size=(*shape[:-1], shape[-1] + 100))
    return lfilter([math.sqrt(1 - correlation**2)], [1, -correlation], noise)[..., 100:]


@pytest.mark.parametrize("successes", [0, 1, 7, 20])
def test_a_share_gets_wilsons_interval(successes):
    expected = stats.binomtest(successes, 20).proportion_ci(method="wilson")
    found = mean_interval(1.0 * (np.arange(20) < successes), SHARE)
    assert found == pytest.approx((successes / 20, *expected))


def test_twenty_successes_in_twenty_trials_leave_room_for_failure():
    row = es.run(small({"trials": 20, "goal.mse": 1e3}), workers=1).summary().iloc[0]
    assert row[["met_goal", "met_goal_low", "met_goal_high"]].tolist() == pytest.approx(
        [1, 0.8389, 1], abs=1e-4
    )


def test_values_with_no_skew_get_students_interval():
    values = np.array([-3.0, -1, 0, 1, 3]) + 2
    assert mean_interval(values)[1:] == pytest.approx(
        tuple(stats.ttest_1samp(values, 0).confidence_interval())
    )


@pytest.mark.parametrize("trials", [5, 20, 100])
@pytest.mark.parametrize(
    ("law", "bounds"),
    [
        (stats.norm(10), NOT_NEGATIVE),
        (stats.norm(), SIGNED),
        (stats.expon(), NOT_NEGATIVE),
        (stats.expon(-3), SIGNED),
        (stats.chi2(1), NOT_NEGATIVE),
        (stats.lognorm(0.8), NOT_NEGATIVE),
        (stats.beta(8, 1), SHARE),
    ],
)
def test_independent_trials_are_covered_whatever_their_skew(law, bounds, trials):
    values = law.rvs((trials, 4000), random_state=1)
    assert 0.92 <= covered(column_intervals(values, bounds), law.mean()) <= 0.99


def test_rare_failures_are_covered():
    rng = np.random.default_rng(2)
    errors = rng.exponential(size=(20, 4000)) * (rng.random((20, 4000)) < 0.2)
    assert 0.92 <= covered(column_intervals(errors, NOT_NEGATIVE), 0.2) <= 0.99


@pytest.mark.parametrize(("rounds", "correlation"), [(17, 0.5), (17, 0.9), (220, 0.0), (220, 0.8)])
def test_a_recording_is_covered_even_if_short_and_correlated(rounds, correlation):
    rng = np.random.default_rng(1)
    series = autoregression(rng, correlation, (600, 3, rounds))
    signed = [mean_interval(one[:1]) for one in series]
    errors = [mean_interval(np.mean(one**2, axis=0)[None], NOT_NEGATIVE) for one in series]
    assert 0.92 <= covered(np.transpose(signed), 0.0) <= 0.99
    assert 0.92 <= covered(np.transpose(errors), 1.0) <= 0.99


@pytest.mark.parametrize("kept", [0.0, 1.0])
def test_what_trials_add_to_a_recording_is_counted_once(kept):
    rng = np.random.default_rng(3)
    values = rng.normal(size=(400, 10, 200)) + kept * rng.normal(size=(400, 10, 1))
    found = np.transpose([mean_interval(one) for one in values])
    assert 0.92 <= covered(found, 0.0) <= 0.99


def test_a_slope_allows_for_common_draws_and_uneven_trials():
    rng = np.random.default_rng(4)
    x, found = np.arange(3.0), []
    for _ in range(500):
        values = 2 * x[:, None] + 5 * rng.normal(size=20) + rng.normal(size=(3, 20))
        points = [values[0], values[1], np.where(np.arange(20) < 18, values[2], np.nan)]
        means = np.array([np.nanmean(point) for point in points])
        found.append(slope_interval(x, means, [deviations_of(point) for point in points]))
    assert 0.92 <= covered(np.transpose(found), 2.0) <= 0.99
    # Points taken as independent would give a half-width of 1.7.
    assert np.median(np.ptp(found, axis=1)) / 2 < 0.8


def test_one_value_has_no_interval_and_equal_values_an_empty_one():
    assert np.isnan(mean_interval(np.array([2.0]))[1:]).all()
    assert mean_interval(np.array([0.1, np.nan, 0.1, 0.1]), NOT_NEGATIVE) == (0.1, 0.1, 0.1)


@pytest.mark.parametrize(("gain", "varies"), [("measured", False), ("declared", True)])
def test_energy_on_a_recording_is_uncertain_only_if_it_follows_the_readings(gain, varies):
    field = es.Field(np.random.default_rng(0).normal(size=(30, 64)), np.arange(64.0))
    changes = {"field": field, "power.gain": gain, "schemes.points": None, "trials": 2}
    row = es.run(small(changes), workers=1).summary().iloc[0]
    assert (row["energy_high"] > 1.001 * row["energy_low"]) == varies
    assert row["mse_high"] > 1.1 * row["mse_low"]
