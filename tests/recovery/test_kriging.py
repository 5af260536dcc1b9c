import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import RBFInterpolator
from scipy.spatial.distance import cdist

import ensemble_sim as es
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import grid_positions
from ensemble_sim.core.operators.points import Points
from ensemble_sim.recovery.kriging.covariance import Samples, StationaryCovariance
from ensemble_sim.recovery.kriging.neighborhoods import Neighborhoods

GRID = grid_positions((32, 32)) / 32


def krige(values, picked, positions, sensor=None, channel=0.0, **settings):
    return es.reconstruct(
        values,
        Points(picked, len(positions)),
        positions=positions,
        decoder={"kind": "kriging", **settings},
        sensor_noise_variance=sensor,
        channel_noise_variance=channel,
    )


def matern32(left, right, length=0.1):
    x = cdist(left, right) / length
    return (1 + x) * np.exp(-x)


@pytest.fixture(scope="module")
def fields():
    root = np.linalg.cholesky(matern32(GRID, GRID))
    return np.random.default_rng(0).normal(size=(6, len(GRID))) @ root.T


def mse(estimate, field):
    return np.mean((estimate.field - field) ** 2)


@pytest.mark.parametrize(
    ("coefficients", "formula"),
    [
        ([1, 0.7, 0.1, 0, 0], lambda x: (1 + 0.7 * x + 0.1 * x**2) * np.exp(-x)),
        ([0, 0, 0, 2, 0], lambda x: 2 / (1 + x**2 / 3) ** 0.5),
        ([0, 0, 0, 0, 2], lambda x: 2 * np.exp(-(x**2) / 6)),
    ],
)
def test_the_posterior_equals_the_dense_formulas(coefficients, formula):
    rng = np.random.default_rng(0)
    targets, metric = rng.random((2, 700)), np.array([[9.0, 2], [2, 5]])
    samples = Samples(targets[:, :37], rng.normal(size=37), rng.uniform(0, 0.1, 37))
    covariance = StationaryCovariance(np.array(coefficients, float), metric, 0.01)
    mean, variance = Neighborhoods(covariance, samples, targets).posterior(37)
    cross = formula(cdist(targets.T[:37] @ metric, targets.T @ metric))
    weights = np.linalg.solve(cross[:, :37] + np.diag(samples.noise + 0.01), cross)
    np.testing.assert_allclose(mean, samples.values @ weights, atol=1e-7)
    np.testing.assert_allclose(variance, formula(0) - (weights * cross).sum(axis=0), atol=1e-8)


@pytest.mark.parametrize(("noise", "told"), [(0, True), (0.1, True), (0.1, False), (3, True)])
def test_near_the_true_covariance_with_honest_error_bars(fields, noise, told):
    rng, ours, best, covered = np.random.default_rng(1), [], [], []
    for field in [*fields] * 3:  # neighbors err together, so coverage needs many draws
        picked = rng.choice(len(GRID), 450, replace=False)
        values = field[picked] + rng.normal(0, noise**0.5, 450)
        estimate = krige(values, picked, GRID, noise if told else None)
        cross = matern32(GRID, GRID[picked])
        oracle = cross @ np.linalg.solve(cross[picked] + noise * np.eye(450), values)
        ours.append(mse(estimate, field))
        best.append(np.mean((oracle - field) ** 2))
        unheard = np.delete(np.arange(len(GRID)), picked)
        covered.append((abs(estimate.field - field) < 1.645 * estimate.std)[unheard])
    assert np.mean(ours) < 1.12 * np.mean(best)
    assert 0.83 < np.mean(covered) < 0.96


def test_terrain_is_within_a_tenth_of_the_best_radial_basis():
    from matplotlib.cbook import get_sample_data

    field = get_sample_data("jacksboro_fault_dem.npz")["elevation"][:320:10, :320:10].ravel()
    picked = np.random.default_rng(0).choice(len(GRID), 256, replace=False)
    peers = [
        RBFInterpolator(GRID[picked], field[picked], kernel=kernel, smoothing=smoothing)(GRID)
        for kernel in ("linear", "thin_plate_spline", "cubic")
        for smoothing in (0, 1e-4, 1e-3, 1e-2)
    ]
    best = min(np.mean((peer - field) ** 2) for peer in peers)
    assert mse(krige(field[picked], picked, GRID), field) < 1.1 * best


def bump(positions, center, width):
    return np.exp(-((positions - center) ** 2).sum(axis=1) / (2 * width**2))


def best_radial_basis(field, picks, positions):
    spacing = len(picks[0]) ** -0.5
    kernels = ("thin_plate_spline", "quintic", "multiquadric", "inverse_multiquadric", "gaussian")
    fits = (
        [RBFInterpolator(positions[p], field[p], None, 1e-10, kernel, 0.5 / spacing) for p in picks]
        for kernel in kernels
    )
    return min(np.mean([(fit(positions) - field) ** 2 for fit in draws]) for draws in fits)


@pytest.mark.parametrize(
    ("center", "width", "slots", "scattered"),
    [
        ((0.4, 0.6), 0.08, 90, False),
        ((0.9, 0.15), 0.08, 90, False),
        ((0.3, 0.5), 0.07, 120, True),
        ((0.5, 0.5), 0.12, 350, False),  # well resolved
    ],
)
def test_a_bump_on_a_flat_field_is_near_the_best_radial_basis(center, width, slots, scattered):
    rng = np.random.default_rng(0)
    positions = rng.random(GRID.shape) if scattered else GRID
    field = bump(positions, center, width)
    picks = [rng.choice(len(GRID), slots, replace=False) for _ in range(6)]
    ours = np.mean([mse(krige(field[p], p, positions, 0.0), field) for p in picks])
    assert ours < 1.1 * best_radial_basis(field, picks, positions)


def test_a_dip_in_other_units_is_a_bump():
    field = bump(GRID, (0.4, 0.6), 0.08)
    picked = np.random.default_rng(0).choice(len(GRID), 90, replace=False)
    plain = krige(field[picked], picked, GRID, 0.0)
    moved = krige(290 - 50 * field[picked], picked, 1e3 * GRID + 7, 0.0)
    np.testing.assert_allclose((290 - moved.field) / 50, plain.field, atol=1e-3)


@pytest.mark.parametrize("told", [True, False])
def test_a_noisy_floor_does_not_flatten_a_bump(told):
    rng, field = np.random.default_rng(0), bump(GRID, (0.4, 0.6), 0.08)
    picked = rng.choice(len(GRID), 200, replace=False)
    estimate = krige(field[picked] + rng.normal(0, 0.01, 200), picked, GRID, 1e-4 if told else None)
    assert mse(estimate, field) < 0.01 * field.var()


@pytest.mark.parametrize(("slots", "noise"), [(60, 3), (200, 20), (600, 30)])
def test_error_bars_hold_when_noise_hides_the_field(fields, slots, noise):
    rng, covered = np.random.default_rng(0), []
    for field in [*fields] * 3:
        picked = rng.choice(len(GRID), slots, replace=False)
        estimate = krige(field[picked] + rng.normal(0, noise**0.5, slots), picked, GRID, noise)
        covered.append(abs(estimate.field - field) < 1.645 * estimate.std)
    assert 0.83 < np.mean(covered) < 0.97


def test_stripes_are_followed():
    field = np.sin(30 * (GRID[:, 0] + 0.5 * GRID[:, 1]))
    picked = np.random.default_rng(0).choice(len(GRID), 100, replace=False)
    spline = RBFInterpolator(GRID[picked], field[picked])(GRID)
    assert mse(krige(field[picked], picked, GRID, 0.0), field) < np.mean((spline - field) ** 2) / 10


@pytest.mark.parametrize(("scale", "shift", "size"), [(1e-9, 0, 1e6), (1e9, 0, 1e-6), (1, 290, 1)])
def test_units_do_not_matter(fields, scale, shift, size):
    picked = np.random.default_rng(0).choice(len(GRID), 150, replace=False)
    plain = krige(fields[0, picked], picked, GRID, 0.01)
    moved = krige(scale * fields[0, picked] + shift, picked, size * GRID + 7, 0.01 * scale**2)
    np.testing.assert_allclose((moved.field - shift) / scale, plain.field, atol=1e-5)
    np.testing.assert_allclose(moved.std / scale, plain.std, atol=1e-5)


@pytest.mark.parametrize("kind", ["smooth", "white", "steps", "spikes"])
@pytest.mark.parametrize("noise", [0, 1e-4])
def test_nearly_exact_readings_of_every_node_are_not_made_worse(fields, kind, noise):
    rng = np.random.default_rng(0)
    field = {
        "smooth": fields[0],
        "white": rng.normal(size=len(GRID)),
        "steps": np.sign(fields[0]),
        "spikes": 5.0 * (rng.random(len(GRID)) < 0.01),
    }[kind]
    readings = field + rng.normal(0, noise**0.5, len(GRID))
    estimate = krige(readings, np.arange(len(GRID)), GRID, noise)
    assert mse(estimate, field) <= 1.01 * np.mean((readings - field) ** 2) + 1e-12


def test_repeats_average_the_channel_noise_but_not_the_sensors(fields):
    picked = np.arange(0, len(GRID), 7)
    values = fields[0, picked]
    twice = krige(np.r_[values + 0.1, values - 0.1], np.r_[picked, picked], GRID, 0.01, 0.04)
    np.testing.assert_allclose(twice.field, krige(values, picked, GRID, 0.03).field, atol=1e-6)


def test_a_sample_known_to_be_noisy_is_ignored(fields):
    picked = np.arange(0, len(GRID), 5)
    values, noise = fields[0, picked].copy(), np.full(len(picked), 0.01)
    clean = mse(krige(values, picked, GRID, 0.0, noise), fields[0])
    values[::40], noise[::40] = 1e6, 1e12
    assert mse(krige(values, picked, GRID, 0.0, noise), fields[0]) < 1.3 * clean


def test_one_sample_and_constant_fields():
    lone = krige([3.0], [5], GRID)
    assert np.all(lone.field == 3)
    assert lone.std is None
    for level in (0.0, 290.1):
        assert np.all(krige(np.full(9, level), np.arange(9), GRID).field == level)


@given(
    nodes=st.integers(2, 600),
    slots=st.integers(2, 900),
    dimensions=st.integers(1, 3),
    places=st.sampled_from([1, 3, 1000]),
    noise=st.sampled_from([None, 0.0, 1e-3, 1e6]),
)
def test_any_layout_gives_a_sound_answer(nodes, slots, dimensions, places, noise):
    rng = np.random.default_rng(nodes)
    positions = rng.integers(places, size=(nodes, dimensions)) ** 2.0  # clustered, often coincident
    field, picked = rng.normal(size=nodes), rng.choice(nodes, slots)
    estimate = krige(field[picked], picked, positions, noise)
    assert np.abs(estimate.field).max() < 2 * np.abs(field).max()
    assert estimate.std is None or np.isfinite(estimate.std).all()


@pytest.mark.parametrize("stretch", [(1,), (1, 1e-9), (1, 1), (1, 1, 1)])
@pytest.mark.parametrize("gap", [0, 1e7])
def test_spikes_on_thin_or_distant_clusters_give_a_sound_answer(stretch, gap):
    positions = np.random.default_rng(0).random((400, len(stretch))) * stretch
    positions[::2] += gap
    field, picked = 1.0 * (np.arange(400) % 67 == 0), np.arange(200)
    estimate = krige(field[picked], picked, positions, 0.0)
    np.testing.assert_allclose(estimate.field[picked], field[picked], atol=1e-3)
    assert np.abs(estimate.field).max() < 2
    assert np.isfinite(estimate.std).all()


def test_a_large_problem_does_not_depend_on_the_number_of_threads(monkeypatch):
    rng = np.random.default_rng(0)
    positions, picked = rng.random((20000, 2)), np.arange(2000)
    values = np.sin(40 * positions[picked]).sum(axis=1) + rng.normal(0, 0.3, 2000)
    answers = []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        answers.append(krige(values, picked, positions, neighbors=48).field)
    assert np.array_equal(*answers)


def test_sums_over_nodes_are_refused():
    with pytest.raises(InputError, match="point samples"):
        es.reconstruct(np.ones(4), es.Rademacher(0, 16, 4), decoder="kriging")
