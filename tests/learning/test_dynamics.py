import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.learning.priors.dynamics import learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.budget import EnergyBudget
from ensemble_sim.learning.weights.tracking import tracking_weights
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.kalman import Kalman
from tests.learning.known_fields import line_covariance, mse, play, smooth_series, split


def poles(dynamics):
    return np.linalg.eigvals(dynamics.transition)


def test_a_first_order_series_gives_its_correlation():
    dynamics = learned_dynamics(Training.of(smooth_series(4000, 6, correlation=0.7)))
    assert_first_order(dynamics, 0.7)


def assert_first_order(dynamics, correlation, steps=1.0):
    """Compare with the closed form, along the true principal components scaled to unit variance."""
    variances, axes = np.linalg.eigh(line_covariance(6))
    turn = axes.T @ dynamics.basis.T
    transition, noise = dynamics.over(steps)
    kept = turn @ (transition[:6, :6] + correlation * transition[:6, 6:]) @ turn.T
    assert np.diag(kept) == pytest.approx(correlation**steps, abs=0.06)
    renewed = np.diag(turn @ noise[:6, :6] @ turn.T) / variances
    assert renewed == pytest.approx(1 - correlation ** (2 * steps), rel=0.2)


@pytest.mark.parametrize("steps", [0.0, 0.25, 2.0, 3.5, 24.0, 1e9])
def test_any_time_step_follows_the_closed_form(steps):
    dynamics = learned_dynamics(Training.of(smooth_series(4000, 6, correlation=0.85)))
    assert_first_order(dynamics, 0.85, steps)


@pytest.mark.parametrize("missing", ["absent", "empty"])
def test_breaks_in_training_are_not_taken_for_steps(missing):
    series = smooth_series(9000, 6, correlation=0.9)
    kept = np.arange(9000) % 14 < 4
    if missing == "absent":
        training = Training.of(series[kept], times=60.0 * np.flatnonzero(kept))
    else:
        training = Training.of(np.where(kept[:, None], series, np.nan))
    assert_first_order(learned_dynamics(training), 0.9)


def test_the_weak_modes_of_a_slow_field_are_slow_too():
    series = smooth_series(1000, 24, correlation=0.999, length=1.0)
    assert np.sort(np.abs(poles(learned_dynamics(Training.of(series)))))[24] > 0.97


def test_a_faulty_reading_does_not_spoil_the_transition():
    series = smooth_series(2000, 6, correlation=0.95)
    faulty = series.copy()
    faulty[[500, 1500], 2] = -30
    clean, spoiled = (learned_dynamics(Training.of(past)) for past in (series, faulty))

    def next_field(dynamics):
        modes = (series[:-1] - dynamics.mean) @ dynamics.basis.T
        states = np.hstack([modes[1:], modes[:-1]])
        return dynamics.mean + states @ dynamics.transition[:6].T @ dynamics.basis

    errors = [np.mean((next_field(dynamics) - series[2:]) ** 2) for dynamics in (clean, spoiled)]
    assert errors[1] < 1.05 * errors[0]


@pytest.mark.parametrize("sets", [1, 2, 4])
def test_a_short_cycle_on_a_slow_field_keeps_to_the_strongest_patterns(sets):
    training, test = split(smooth_series(1100, 24, correlation=0.999, length=2.0), 100)
    cycle = tracking_weights(training, 2, sets, EnergyBudget(np.ones(24), 0.0, np.inf))
    leading = gaussian_prior(training).components[: 2 * sets].reshape(cycle.shape)
    designed, plain = (
        mse(play(Kalman(), test, lambda t, rows=rows: Dense(rows[t % sets]), training), test)
        for rows in (cycle, leading)
    )
    assert designed < 1.1 * plain


def test_a_long_cycle_beats_random_chips_on_a_slow_field():
    training, test = split(smooth_series(1100, 24, correlation=0.999, length=2.0), 100)
    cycle = tracking_weights(training, 2, 16, EnergyBudget(np.ones(24), 0.0, np.inf))
    designed, chips = (
        mse(play(Kalman(), test, weights, training), test)
        for weights in (lambda t: Dense(cycle[t % 16]), lambda t: es.Rademacher(t, 24, 2))
    )
    assert designed < chips


def test_a_traveling_wave_gives_its_frequency():
    wave = np.sin(0.4 * np.arange(600)[:, None] - np.linspace(0, 6, 10))
    noisy = wave + 0.01 * np.random.default_rng(0).normal(size=wave.shape)
    found = poles(learned_dynamics(Training.of(noisy)))
    assert np.abs(found - np.exp(0.4j)).min() < 0.01


def test_a_growing_series_gives_stable_dynamics():
    growth = 1.05 ** np.arange(100)[:, None] + 0.01 * smooth_series(100, 5)
    assert np.abs(poles(learned_dynamics(Training.of(growth)))).max() < 1


@pytest.mark.parametrize("snr", [np.inf, 30.0])
def test_a_cycle_beats_fixed_components_at_equal_energy(snr):
    training, test = split(smooth_series(800, 24, correlation=0.95, length=2.0), 200)
    prior = gaussian_prior(training)
    cycle = tracking_weights(training, 2, 4, EnergyBudget(prior.node_variances, 0.0, snr))
    assert (np.square(cycle) @ prior.node_variances).mean(axis=1) == pytest.approx(1)
    fixed = prior.components[:2]
    fixed = fixed / np.sqrt(np.square(fixed) @ prior.node_variances)[:, None]
    cycled, still = (
        mse(play(Kalman(), test, weights, training, channel=1 / snr), test)
        for weights in (lambda t: Dense(cycle[t % 4]), lambda t: Dense(fixed))
    )
    assert cycled < 0.6 * still


def test_without_memory_every_set_spans_the_principal_components():
    training = Training.of(smooth_series(2000, 12), sequential=False)
    leading = gaussian_prior(training).components[:3]
    for rows in tracking_weights(training, 3, 2, EnergyBudget(np.ones(12), 0.0, np.inf)):
        assert np.linalg.svd(rows @ leading.T)[1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("count", "rows"), [(2, 1), (4, 3), (50, 5)])
def test_rows_stop_at_the_rank(count, rows):
    cycle = tracking_weights(
        Training.of(smooth_series(count, 8)), 5, 3, EnergyBudget(np.ones(8), 0.1, 10.0)
    )
    assert cycle.shape == (3, rows, 8)
    assert np.isfinite(cycle).all()
