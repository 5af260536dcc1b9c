import numpy as np
import pytest

from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.learning.priors.dynamics import learned_dynamics
from ensemble_sim.learning.priors.gaussian import gaussian_prior
from ensemble_sim.learning.weights.tracking import tracking_weights
from ensemble_sim.model.training import Training
from ensemble_sim.recovery.trained.kalman import Kalman
from tests.learning.known_fields import mse, play, smooth_series, split


def poles(dynamics):
    return np.linalg.eigvals(dynamics.advance(np.eye(len(dynamics.start))))


def test_a_first_order_series_gives_its_correlation():
    dynamics = learned_dynamics(Training.of(smooth_series(4000, 6, correlation=0.7)))
    assert dynamics.transition == pytest.approx(0.7 * np.eye(6, 12), abs=0.06)
    assert dynamics.process_noise == pytest.approx((1 - 0.7**2) * np.eye(6), abs=0.06)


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
    cycle = tracking_weights(training, 2, 4, prior.node_variances, 0.0, snr)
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
    for rows in tracking_weights(training, 3, 2, np.ones(12), 0.0, np.inf):
        assert np.linalg.svd(rows @ leading.T)[1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("count", "rows"), [(2, 1), (4, 3), (50, 5)])
def test_rows_stop_at_the_rank(count, rows):
    cycle = tracking_weights(Training.of(smooth_series(count, 8)), 5, 3, np.ones(8), 0.1, 10.0)
    assert cycle.shape == (3, rows, 8)
    assert np.isfinite(cycle).all()
