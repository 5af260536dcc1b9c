"""UCA's objective and optimizers, against finite differences and dense formulas."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from analysis.uca_signals import one_sparse, random_orthonormal
from ensemble_sim.learning.weights.uca_objective import Objective, climb_fixed_point, climb_lbfgs

SNAPSHOTS = np.random.default_rng(0).laplace(size=(90, 5))
WEIGHTS = random_orthonormal(2, 5, seed=1)


def dense_objective(snapshots, weights, width):
    points = snapshots @ weights.T / width
    return -logsumexp(-cdist(points, points, "sqeuclidean") / 2, axis=1).mean()


def finite_differences(function, weights, step):
    nudges = step * np.eye(weights.size).reshape(-1, *weights.shape)
    slopes = [function(weights + nudge) - function(weights - nudge) for nudge in nudges]
    return np.reshape(slopes, weights.shape) / (2 * step)


@pytest.mark.parametrize("width", [0.05, 0.5, 5.0])
def test_value_and_gradient_match_the_formula_in_float64(width):
    value, gradient = Objective(SNAPSHOTS, 2, width)(WEIGHTS)
    assert value == pytest.approx(dense_objective(SNAPSHOTS, WEIGHTS, width), abs=1e-6)
    expected = finite_differences(lambda w: dense_objective(SNAPSHOTS, w, width), WEIGHTS, 1e-6)
    np.testing.assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize(("batch_size", "noisy"), [(None, True), (32, False), (32, True)])
def test_noisy_and_batched_gradients_match_finite_differences(batch_size, noisy):
    objective = Objective(
        SNAPSHOTS, 2, 0.5, batch_size, np.random.default_rng(2) if noisy else None
    )
    expected = finite_differences(lambda w: objective(w)[0], WEIGHTS, 1e-3)
    np.testing.assert_allclose(objective(WEIGHTS)[1], expected, atol=1e-3)


def test_minibatches_average_their_own_objectives():
    thirds = [dense_objective(third, WEIGHTS, 0.5) for third in np.split(SNAPSHOTS, 3)]
    assert Objective(SNAPSHOTS, 2, 0.5, 32)(WEIGHTS)[0] == pytest.approx(np.mean(thirds), abs=1e-6)


def test_the_confusion_matrix_gives_the_gradient():
    objective = Objective(SNAPSHOTS, 2, 0.5)
    from_matrix = WEIGHTS @ objective.confusion(WEIGHTS) / (len(SNAPSHOTS) * 0.5**2)
    np.testing.assert_allclose(from_matrix, objective(WEIGHTS)[1], atol=1e-5)


def test_the_stochastic_form_estimates_the_conditional_entropy():
    """Two signals ±1 through unit noise: H(X|Y) = E log(1 + e^(−2y)), with y ~ N(1, 1)."""
    entropy, _ = quad(lambda y: np.logaddexp(0, -2 * y) * np.exp(-((y - 1) ** 2) / 2), -9, 11)
    copies = 2000
    signals = np.repeat([[1.0], [-1.0]], copies, axis=0)
    value, _ = Objective(signals, 1, 1.0, noise=np.random.default_rng(0))(np.ones((1, 1)))
    assert -value - np.log(copies) == pytest.approx(entropy / np.sqrt(2 * np.pi), abs=0.025)


def test_both_optimizers_climb_and_lbfgs_ends_where_the_gradient_is_normal():
    objective, start = Objective(one_sparse(), 2, 1.0), random_orthonormal(2, 16, seed=0)
    lbfgs = climb_lbfgs(objective, start, 100)
    damped = climb_fixed_point(objective, start, 30, damping=0.1)
    assert objective(start)[0] + 0.1 < damped.objective <= lbfgs.objective + 0.01
    value, gradient = objective(lbfgs.weights)
    assert value == pytest.approx(lbfgs.objective, abs=1e-5)
    tangent = gradient - gradient @ lbfgs.weights.T @ lbfgs.weights
    assert np.linalg.norm(tangent) < 0.03 * np.linalg.norm(gradient)
