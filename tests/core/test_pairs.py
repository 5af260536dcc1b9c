import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.special import logsumexp, softmax

from ensemble_sim.core.compiled.pairs import distance_blocks, log_crowding, posterior_blocks


def dense_crowding(points, shifts):
    differences = (points + shifts)[:, None] - points
    exponents = (np.square(shifts).sum(axis=1)[:, None] - np.square(differences).sum(axis=2)) / 2
    pulls = softmax(exponents, axis=1)[..., None] * differences
    return logsumexp(exponents, axis=1).sum(), pulls.sum(axis=0) - pulls.sum(axis=1)


@given(
    count=st.integers(1, 150),
    dimensions=st.integers(1, 9),
    spread=st.sampled_from([0.0, 0.3, 3.0, 30.0]),
    noisy=st.booleans(),
)
def test_crowding_equals_the_dense_sum(count, dimensions, spread, noisy):
    random = np.random.default_rng(count)
    points = spread * random.normal(size=(count, dimensions)) / np.arange(1, dimensions + 1)
    shifts = random.normal(size=points.shape) * noisy
    total, gradient = log_crowding(points, shifts if noisy else None)
    expected_total, expected_gradient = dense_crowding(points, shifts)
    assert total == pytest.approx(expected_total, abs=1e-5 * count)
    np.testing.assert_allclose(gradient, expected_gradient, atol=1e-4)


def test_close_pairs_far_from_the_center_keep_their_distance():
    """At 10,000 widths from the center, float32 inner products would be off by whole widths."""
    random = np.random.default_rng(0)
    points = np.repeat(1e4 * random.normal(size=(20, 3)), 2, axis=0) + random.normal(size=(40, 3))
    expected, _ = dense_crowding(points, np.zeros_like(points))
    assert expected > 2
    assert log_crowding(points)[0] == pytest.approx(expected, rel=2e-3)


def test_noise_in_many_dimensions_does_not_underflow():
    random = np.random.default_rng(1)
    points, shifts = 0.05 * random.normal(size=(30, 400)), random.normal(size=(30, 400))
    assert log_crowding(points, shifts)[0] == pytest.approx(
        dense_crowding(points, shifts)[0], rel=1e-3
    )


def test_blocks_cover_every_query():
    random = np.random.default_rng(2)
    queries, points = random.normal(size=(150, 3)), random.normal(size=(2000, 3))
    expected = cdist(queries, points, "sqeuclidean")
    distances = [block for _, block in distance_blocks(queries, points)]
    assert len(distances) > 1
    np.testing.assert_allclose(np.vstack(distances), expected, rtol=1e-12)
    for rows, posterior in posterior_blocks(queries, points):
        np.testing.assert_allclose(posterior, softmax(-expected[rows] / 2, axis=1), atol=1e-7)
