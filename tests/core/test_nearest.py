"""Nearest points against a full sort, and local regressions against a dense solve."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from ensemble_sim.core.layout import grid_positions
from ensemble_sim.core.nearest import NearestPoints
from ensemble_sim.core.regression import Regressions, tabled

RANDOM = np.random.default_rng(5)
POINTS = {
    "one": np.ones((1, 2)),
    "all in one place": np.ones((700, 2)),
    "a line": RANDOM.random((300, 1)),
    "a line in a plane": np.c_[np.zeros(300), RANDOM.random(300)],
    "a grid, with its ties": grid_positions((20, 30), 0.03),
    "scattered": RANDOM.random((900, 2)),
    "two distant sites": RANDOM.normal(RANDOM.integers(2, size=(1500, 1)), 1e-4, (1500, 2)),
}


@pytest.mark.parametrize("name", POINTS)
@pytest.mark.parametrize("count", [1, 16])
def test_the_nearest_points_come_in_order(name, count):
    points = POINTS[name]
    around = np.random.default_rng(0).uniform(-1, 2, (200, points.shape[1]))
    places = np.r_[points[:50], around, 1e9 * around[:2]]
    found, distances = NearestPoints(points).to(places, count), cdist(places, points)
    assert all(len(set(row)) == len(row) for row in found)
    expected = np.sort(distances)[:, :count]
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), expected, rtol=1e-12)


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("noise", [0.0, 0.3])
def test_regressions_are_the_dense_ones(dimensions, noise):
    random = np.random.default_rng(1)
    points, places = random.random((40, dimensions)), random.random((70, dimensions))
    neighbors = np.array([random.choice(40, 6, replace=False) for _ in places], np.int32)
    neighbors[random.random(neighbors.shape) < 0.2] = -1
    table = tabled(lambda squares: -np.expm1(-np.sqrt(squares)))
    weights, variances = Regressions(points, neighbors, places).solve(table, 0.4, noise)
    for place, members, found, variance in zip(places, neighbors, weights, variances, strict=True):
        near = points[members[members >= 0]]
        toward = np.exp(-cdist(near, [place])[:, 0] / 0.4)
        best = np.linalg.solve(np.exp(-cdist(near, near) / 0.4) + noise * np.eye(len(near)), toward)
        np.testing.assert_allclose(found[members >= 0], best, atol=1e-4)
        assert not found[members < 0].any()
        assert variance == pytest.approx(1 - best @ toward, abs=1e-6)
