import itertools

import numpy as np
import pytest
import pywt
from scipy.spatial import cKDTree
from scipy.special import gamma, kv

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.fields.synthetic.matern import (
    _fourier_series,
    _ring_spectra,
    bells,
    matern_sampler,
)
from ensemble_sim.fields.synthetic.terrain import elevation
from tests.fields.scenes import rounds, stage


@pytest.mark.parametrize("kind", ["blocks", "bumps", "doppler", "heavisine"])
def test_signals_equal_wavelabs_and_declare_their_rms(kind):
    scene = stage(kind, nodes=1024)(0)
    expected = pywt.data.demo_signal(kind, 1024)
    np.testing.assert_allclose(rounds(scene, 2), [expected] * 2, atol=1e-12)
    assert not scene.known.offset.any()
    np.testing.assert_allclose(scene.known.mean_square, np.mean(expected**2))


def test_a_fixed_layout_is_shared_and_a_random_one_is_redrawn():
    fixed, scattered = stage("blocks", nodes=50), stage("blocks", nodes=50, layout="random")
    assert fixed(0).deployment is fixed(7).deployment
    first = scattered(0).deployment.positions
    assert not np.array_equal(first, scattered(1).deployment.positions)
    np.testing.assert_array_equal(first, scattered(0).deployment.positions)


def test_changing_a_snapshot_does_not_change_the_next_trials():
    scenes = stage("blocks", nodes=64)
    next(scenes(0).snapshots())[:] = 0
    assert rounds(scenes(1), 1).any()


def test_terrain_is_the_elevation_model_about_its_mean():
    scene = stage("terrain", grid=(403, 403))(0)
    heights = rounds(scene, 1).reshape(403, 403)
    np.testing.assert_allclose(heights[[0, -1]], elevation()[[0, -1]])
    assert scene.known.offset[0] == pytest.approx(heights.mean())
    assert scene.known.mean_square[0] == pytest.approx(heights.var())


def test_a_constant_field_is_exactly_at_its_offset():
    assert set(stage(lambda x, y: 0.1, nodes=77)(0).known.offset) == {0.1}


def test_declared_keys_override_the_defaults():
    field = {"kind": "hotspots", "offset": 2.0, "rms": 3.0, "value_range": [-1, 7], "train": 20}
    known = stage(field, nodes=9)(0).known
    assert (set(known.offset), set(known.mean_square), known.value_range) == ({2}, {9}, (-1, 7))


def test_spikes_have_their_count_and_heights_and_leave_training_undrawn():
    scene = stage({"kind": "spikes", "count": 3, "amplitude": [1, 2]}, nodes=20)(0)
    assert "snapshots" not in vars(scene.known.training)
    values = rounds(scene, 3000)
    assert ((values >= 1) & (values <= 2)).sum(axis=1).tolist() == [3] * 3000
    assert scene.known.mean_square[0] == pytest.approx(np.mean(values**2), rel=0.02)
    with pytest.raises(InputError, match=r"field\.count"):
        stage("spikes", nodes=11)


@pytest.mark.parametrize("kind", ["spikes", "hotspots", "gaussian"])
def test_trials_with_the_same_nodes_share_their_training_but_not_their_rounds(kind):
    scenes = stage(
        {"kind": kind, "train": 30}, trial_rounds=30, nodes=40, layout="random", placement_seed=1
    )
    later, first = scenes(5), scenes(0)
    assert later.deployment is first.deployment
    assert later.known.training is first.known.training
    assert first.known.training.sequential == (kind == "gaussian")
    drawn = np.vstack([first.known.training.snapshots, rounds(first, 30), rounds(later, 30)])
    assert len(np.unique(drawn, axis=0)) == 90
    untrained = stage({"kind": kind, "train": 0}, nodes=40, layout="random")
    assert untrained(0).known.training is None
    np.testing.assert_array_equal(rounds(untrained(0), 9), rounds(first, 9))
    assert not np.array_equal(untrained(1).deployment.positions, first.deployment.positions)


def test_untrained_hotspots_declare_their_mean_square():
    scene = stage({"kind": "hotspots", "count": 4, "width": 15, "train": 0}, grid=(10, 20))(0)
    assert scene.known.mean_square[0] == pytest.approx(np.mean(rounds(scene, 1500) ** 2), rel=0.05)


def test_training_shrinks_on_large_networks():
    assert stage("spikes", nodes=16384)(0).known.training.count == 512
    assert stage("spikes", nodes=2**18)(0).known.training is None


def matern(distance, length, smoothness):
    z = np.sqrt(2 * smoothness) * distance / length
    return 2 ** (1 - smoothness) / gamma(smoothness) * z**smoothness * kv(smoothness, z)


@pytest.mark.parametrize("smoothness", [0.1, 0.5, 1.5, 2.5, 40])
def test_the_mixture_of_bells_is_the_matern_correlation(smoothness):
    distances = np.geomspace(0.1, 200, 40)
    weights, widths = bells(20, smoothness)
    mixture = np.exp(-0.5 * (distances[:, None] / widths) ** 2) @ weights
    np.testing.assert_allclose(mixture, matern(distances, 20, smoothness), atol=1e-5)


@pytest.mark.parametrize(
    ("nodes", "layout", "length", "smoothness"),
    [
        (80, "random", 20, 0.5),
        (1201, "grid", 10, 0.5),
        (1250, "grid", 300, 1.5),
        (1100, "random", 20, 1.5),
    ],
)
def test_gaussian_differences_follow_matern_near_and_far(nodes, layout, length, smoothness):
    field = {"kind": "gaussian", "length": length, "smoothness": smoothness, "std": 2.0}
    scene = stage({**field, "time_correlation": 0, "train": 0}, nodes=nodes, layout=layout)(0)
    values, positions = rounds(scene, 400), scene.deployment.positions
    distances, neighbors = cKDTree(positions).query(positions, [2, nodes // 20, nodes])
    for rank, tolerance in enumerate((0.06, 0.08, 0.15)):
        measured = np.mean((values - values[:, neighbors[:, rank]]) ** 2) / 2
        expected = 4 * np.mean(1 - matern(distances[:, rank], length, smoothness))
        assert measured == pytest.approx(expected, rel=tolerance)
    assert np.mean(values**2) == pytest.approx(4, rel=0.2)


class UnitDraws:
    """Stands in for a generator, so that the snapshots are the columns of the covariance's root."""

    def __init__(self, nodes):
        self.rows = iter(np.eye(nodes))

    def standard_normal(self, size):
        return next(self.rows)


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize(
    ("length", "smoothness"), [(20, 0.1), (20, 0.5), (2, 1.5), (20, 2.5), (3, 30), (300, 30)]
)
def test_many_scattered_nodes_differ_as_matern_says_within_3_percent(length, smoothness, clustered):
    nodes, rng = 1200, np.random.default_rng(0)
    positions = rng.uniform(0, 100, (nodes, 2))
    if clustered:
        positions = positions[rng.integers(6, size=nodes)] + rng.normal(0, 2, (nodes, 2))
    positions[0] = positions[1]
    sampler = matern_sampler(Layout(positions), (100, 100), length, smoothness)
    root = np.array(list(itertools.islice(sampler(UnitDraws(nodes)), nodes)))
    assert np.square(root[:, 0] - root[:, 1]).sum() < 1e-5
    assert np.square(root).sum(axis=0).mean() == pytest.approx(1, rel=0.03)
    distances, neighbors = cKDTree(positions).query(positions[2:], [2, 10, 100, 1000])
    for apart, others in zip(distances.T, neighbors.T, strict=True):
        measured = np.square(root[:, 2:] - root[:, others]).sum(axis=0).mean() / 2
        assert measured == pytest.approx(np.mean(1 - matern(apart, length, smoothness)), rel=0.03)


def test_gaussian_rounds_are_correlated_and_side_information_comes_from_training():
    field = {"kind": "gaussian", "mean": 290.0, "length": 5.0, "time_correlation": 0.8}
    known = stage(field, trial_rounds=100, nodes=36)(0).known
    past = known.training.snapshots
    products, within_a_run = (
        (past[1:] - 290) * (past[:-1] - 290),
        np.diff(known.training.times) == 1,
    )
    assert products[within_a_run].mean() == pytest.approx(0.8, abs=0.03)
    assert products[~within_a_run].mean() == pytest.approx(0.0, abs=0.05)
    np.testing.assert_allclose(known.offset, past.mean(axis=0))
    np.testing.assert_allclose(known.mean_square, past.var(axis=0))


@pytest.mark.parametrize("width", [0.1, 2.0, 9.0, 500.0])
def test_both_ways_to_draw_a_bell_on_a_grid_give_its_covariance(width):
    lags = np.arange(40.0)
    bell = np.exp(-0.5 * (lags / width) ** 2)
    if width < 10:
        spectrum = _ring_spectra(40 + int(np.ceil(4.5 * width)), 1.0, np.array([width]))[0]
        np.testing.assert_allclose(np.fft.fft(spectrum).real[:40], bell, atol=5e-5)
    if width > 1:
        waves = _fourier_series(40, 1.0, width)
        np.testing.assert_allclose(waves @ waves[0], bell, atol=1e-4)
