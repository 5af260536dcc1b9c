import numpy as np
import pytest
import pywt

import ensemble_sim as es
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.core.bases.rows import BasisRows
from ensemble_sim.core.layout import Layout, grid_positions
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.linear import Linear


def line(nodes):
    return Layout(grid_positions((nodes,)), (nodes,))


@pytest.mark.parametrize("slots", [1, 25, 40, 100])
@pytest.mark.parametrize(
    "make",
    [
        lambda slots: es.Rademacher(0, 40, slots),
        lambda slots: es.Walsh(0, 40, slots),
        lambda slots: Points(np.random.default_rng(0).choice(40, slots), 40),
        lambda slots: BasisRows(make_basis("haar", line(40)), slots),
        lambda slots: Dense(np.random.default_rng(0).normal(size=(slots, 40))),
    ],
)
def test_linear_is_the_pseudoinverse_about_the_offset(make, slots):
    projections, rng = make(slots), np.random.default_rng(1)
    centered, offset = rng.normal(size=slots), rng.normal(size=40)
    estimate = Linear()(Observation(centered, projections, line(40), offset))
    expected = offset + np.linalg.pinv(projections.toarray(), 1e-10) @ centered
    np.testing.assert_allclose(estimate.field, expected, atol=1e-7)


def test_repeats_are_weighted_by_their_precision():
    samples, points = [1.0, 5.0, 7.0, 9.0], Points([0, 0, 2, 2], 3)
    estimate = es.reconstruct(
        samples, points, decoder="linear", channel_noise_variance=[1, 3, 0, 1]
    )
    np.testing.assert_allclose(estimate.field, [2, 0, 7])


@pytest.mark.parametrize(
    ("noise", "share"), [(0.0, 1.0001), (1e-30, 1.0001), (1.0, 0.8), (100, 0.4)]
)
def test_shrinking_matched_samples_lowers_the_error(noise, share):
    field = pywt.data.demo_signal("Blocks", 1024)
    rows = BasisRows(make_basis("haar", line(1024)), 256)
    samples = rows @ field + np.random.default_rng(0).normal(0, noise**0.5, 256)
    observation = Observation(samples, rows, line(1024), np.zeros(1024), 0.0, noise)
    plain, shrunk = (Linear(shrink=shrink)(observation).field for shrink in (False, True))
    assert np.mean((shrunk - field) ** 2) < share * np.mean((plain - field) ** 2)
