"""Reference points, and the truth at them."""

import itertools

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import ensemble_sim as es
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network
from ensemble_sim.model.streams import Streams


def played(field, rounds=1, trial=0, **network):
    """The nodes' positions and snapshots, and those of the reference points."""
    field, network = as_field(field), Network(**network)
    scene = field.stage(network, 7, rounds)(trial)
    area = scene.area(Streams(7, trial))
    at_nodes = np.array(list(itertools.islice(scene.snapshots(), rounds)))
    at_points = np.array([area.truth(snapshot) for snapshot in at_nodes])
    return scene.deployment.positions, at_nodes, area.positions, at_points


def test_the_points_are_new_in_each_trial_and_the_same_for_any_nodes():
    _, _, points, truth = played("terrain", nodes=4)
    _, _, same, same_truth = played("terrain", nodes=300, layout="clustered")
    assert np.array_equal(points, same)
    assert np.array_equal(truth, same_truth)
    assert not np.isin(played("terrain", nodes=4, trial=1)[2], points).any()
    assert np.array_equal(played("blocks", nodes=4)[3], played("blocks", nodes=99)[3])


@pytest.mark.parametrize(
    ("network", "box"),
    [
        ({"nodes": 9}, [(0, 100), (0, 100)]),
        ({"grid": [2, 8]}, [(0, 100), (0, 25)]),
        ({"positions": [[1, 6], [2, 7]], "area": [[-10, 5], [30, 95]]}, [(-10, 30), (5, 95)]),
    ],
)
def test_the_points_cover_the_area_more_evenly_than_chance(network, box):
    points = played("front", **network)[2]
    counts = np.histogramdd(points, 4, box)[0]
    assert counts.sum() == len(points) > 2000
    assert counts.std() < 0.5 * np.sqrt(counts.mean())


def wave(x, y, rng):
    return np.sin(x / 20 + rng.uniform(0, 6)) + rng.normal(0, 1e-3, len(x))


def drifting(x, y, t, rng):
    return np.sin((x + y) / 30 + t + rng.uniform(0, 6))


@pytest.mark.parametrize(
    "field",
    [
        {"kind": "front", "sharpness": 5.0, "velocity": 9.0},
        {"kind": "hotspots", "count": 3, "width": 20.0, "hold": 2, "train": 0},
        {"kind": "hotspots", "width": 20.0, "onset": [1, 2], "velocity": 9.0, "train": 0},
        {"kind": "gaussian", "mean": 5.0, "std": 0.3, "length": 50.0, "hold": 2, "train": 0},
        {"function": lambda x, y, t: np.cos(x / 30 + t)},
        {"function": wave, "hold": 2, "train": 0},
        {"function": drifting, "train": 0},
        {"values": np.sin(np.indices((9, 60, 60)).T @ [1, 0.03, 0.02]).T, "train": 4},
    ],
)
def test_a_point_has_what_the_node_beside_it_has_in_every_round(field):
    nodes, at_nodes, points, at_points = played(field, rounds=5, nodes=400, layout="random")
    beside = cdist(nodes, points).argmin(axis=1)
    assert np.abs(np.diff(at_nodes, axis=0)).max() > 0.3
    assert np.abs(at_points[:, beside] - at_nodes).max() < 0.15


def test_a_signals_points_lie_in_step_with_its_nodes():
    nodes, at_nodes, points, at_points = played("heavisine", nodes=128)
    between = np.interp(points[:, 0], nodes[:, 0], at_nodes[0])
    assert np.median(np.abs(between - at_points[0])) < 0.005  # half a step off gives 0.14


def matern(first, second):
    scaled = np.sqrt(3) * cdist(first, second) / 20
    return (1 + scaled) * np.exp(-scaled)


@pytest.mark.parametrize("network", [{"nodes": 4}, {"nodes": 100, "layout": "clustered"}])
def test_a_gaussian_field_has_its_covariance_between_the_nodes(network):
    field = {"kind": "gaussian", "std": 2.0, "time_correlation": 0.5, "train": 0}
    nodes, at_nodes, points, at_points = played(field, rounds=1500, **network)
    places = np.r_[nodes[:20], points[::40]]
    values = np.c_[at_nodes[:, :20], at_points[:, ::40]] / 2
    for lag in (0, 1):
        found = values[lag:].T @ values[: len(values) - lag] / len(values)
        assert np.sqrt(np.mean((found - 0.5**lag * matern(places, places)) ** 2)) < 0.05
    # What the nodes leave open has the variance that exact conditioning gives.
    weights = np.linalg.solve(matern(nodes, nodes), matern(nodes, points))
    exact = 1 - np.sum(weights * matern(nodes, points), axis=0)
    left = (at_points - at_nodes @ weights) / 2
    assert np.mean(left**2) == pytest.approx(exact.mean(), rel=0.08)


@pytest.mark.parametrize("smoothness", [0.1, 5.0, 100.0])
@pytest.mark.parametrize("network", [{"nodes": 1100, "layout": "clustered"}, {"nodes": 1600}])
def test_a_gaussian_field_keeps_its_variance_at_any_smoothness(smoothness, network):
    field = {"kind": "gaussian", "smoothness": smoothness, "time_correlation": 0.0, "train": 0}
    assert played(field, rounds=100, **network)[3].var() == pytest.approx(1, abs=0.15)


def test_a_recording_is_scored_at_all_its_stations_or_unmasked_cells():
    random = np.random.default_rng(0)
    stations = es.Field(random.normal(size=(6, 3000)), random.uniform(0, 100, (3000, 2)))
    _, _, points, truth = played({"values": stations, "train": 4}, rounds=2, nodes=5)
    assert np.array_equal(points, stations.positions)
    assert np.array_equal(truth, stations.values[4:])

    image = random.normal(size=(20, 30))
    image[:8, :11] = np.nan
    assert np.array_equal(played(image, nodes=9)[3][0], image[~np.isnan(image)])


def test_among_many_nodes_a_gaussian_field_is_as_rough_as_it_should_be():
    field = {"kind": "gaussian", "time_correlation": 0.0, "train": 0}
    nodes, at_nodes, points, at_points = played(field, rounds=200, nodes=4096)
    beside = cdist(points[:200], nodes).argmin(axis=1)
    expected = 2 * (1 - matern(points[:200], nodes[beside]).diagonal())
    found = np.mean((at_points[:, :200] - at_nodes[:, beside]) ** 2)
    assert found == pytest.approx(expected.mean(), rel=0.05)
