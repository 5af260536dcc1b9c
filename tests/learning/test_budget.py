import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from ensemble_sim.learning.weights.budget import EnergyBudget, quantized, water_filling


@given(slots=st.integers(1, 7), noise=st.sampled_from([1e-3, 0.3, 30.0]), seed=st.integers(0, 99))
def test_water_filling_is_the_optimum_that_a_general_solver_finds(slots, noise, seed):
    explained, variances = np.random.default_rng(seed).lognormal(size=(2, slots))

    def removed(shares):
        return (explained * shares / (variances * shares + noise)).sum()

    shares = water_filling(explained, variances, noise)
    assert shares.min() >= 0
    assert shares.mean() == pytest.approx(1)
    budget = {"type": "eq", "fun": lambda a: a.mean() - 1}
    solved = minimize(
        lambda a: -removed(a), np.ones(slots), bounds=[(0, None)] * slots, constraints=budget
    )
    assert removed(shares) >= removed(solved.x / solved.x.mean()) - 1e-9


def test_in_deep_noise_all_power_goes_to_the_best_slot():
    shares = water_filling(np.array([1.0, 4.0, 0.0]), np.array([1.0, 2.0, 0.0]), 1e6)
    np.testing.assert_allclose(shares, [0, 3, 0], atol=1e-6)


def test_the_noise_metric_is_exact_at_loud_nodes_and_charges_quiet_ones_the_mean():
    noise_std, scale = EnergyBudget(np.array([0.0, 1.0, 5.0, 6.0]), 0.2, snr=7.0).noise_metric()
    np.testing.assert_allclose(np.square(noise_std * scale), 0.2 + np.array([3, 3, 5, 6]) / 7.0)


@pytest.mark.parametrize(("bits", "least_error"), [(1, 0.3634), (2, 0.1902), (4, 0.01289)])
def test_quantizing_a_gaussian_row_reaches_the_best_uniform_quantizer(bits, least_error):
    """The errors are Max's (1960), for 2, 3 and 15 levels."""
    weights = np.random.default_rng(0).normal(size=(2, 20_000)) * [[1], [1e-3]]
    rounded = quantized(weights, bits)
    assert max(len(np.unique(row)) for row in rounded) <= 2**bits
    errors = np.square(rounded - weights).mean(axis=1) / weights.var(axis=1)
    np.testing.assert_allclose(errors, least_error, rtol=0.06)


def test_silent_rows_and_nodes_stay_silent():
    weights = np.array([[0.0, 0.0, 0.0], [0.7, 0.0, -0.7]])
    np.testing.assert_allclose(quantized(weights, 3), weights)
    assert not quantized(weights, 1)[0].any()
