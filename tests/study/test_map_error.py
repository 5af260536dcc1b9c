"""`map_mse`: its rule, its value, and when a study is judged by it."""

import math
import tomllib

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

import ensemble_sim as es
from ensemble_sim.core.layout import grid_positions
from ensemble_sim.recovery.interpolation import Interpolation
from ensemble_sim.study.results import report
from tests.small import small

RANDOM = np.random.default_rng(2)
# With as many slots as nodes and no channel noise, this scheme delivers each reading as it is.
EVERY_READING = {
    "kind": "points",
    "decoder": lambda seen: (
        seen.offset
        + np.linalg.lstsq(seen.projections @ np.eye(seen.layout.nodes), seen.centered)[0]
    ),
}
NODES = {"sweep.network.nodes": [32, 64]}


def matern(first, second):
    scaled = np.sqrt(3) * cdist(first, second) / 20
    return (1 + scaled) * np.exp(-scaled)


@pytest.mark.parametrize(
    ("side", "exact"),
    [(2, 0.671), (3, 0.429), (4, 0.267), (6, 0.114), (8, 0.0584), (16, 0.0133), (32, 0.0048)],
)
def test_the_rule_is_near_the_best_one_for_a_gaussian_field(side, exact):
    """`exact` is the mean variance of the field given the readings, whose noise is 0.01."""
    random = np.random.default_rng(side)
    nodes, places = grid_positions((side, side), 100 / side), random.uniform(0, 100, (500, 2))
    covariance = matern(nodes, nodes) + 0.01 * np.eye(side**2)
    best = np.linalg.solve(covariance, matern(nodes, places))
    assert 1 - np.mean(np.sum(best * matern(nodes, places), 0)) == pytest.approx(exact, rel=0.06)
    # Any rule's error is the best one's, plus the mean square of its difference from that.
    carry = Interpolation(es.Layout(nodes), places)
    readings = random.normal(size=(60, side**2)) @ np.linalg.cholesky(covariance).T
    assert np.mean([(carry(each) - each @ best) ** 2 for each in readings]) < 0.2 * exact


def test_a_study_gives_that_error():
    study = {"trials": 12, "rounds": 5, "schemes": {"all": EVERY_READING}}
    study["field"] = {"kind": "gaussian", "time_correlation": 0.0, "train": 0}
    study["network"] = {"sensor_noise_variance": 0.01}
    summary = es.run(study | {"sweep": {"network.nodes, slots": [[16, 16], [64, 64]]}}).summary()
    assert summary["mse"].tolist() == pytest.approx([0.01, 0.01], rel=0.15)
    assert (summary["map_mse"] / [0.267, 0.0584]).between(0.95, 1.2).all()


@pytest.mark.parametrize(
    "nodes",
    [
        np.full((1, 2), 3.0),
        np.full((5, 2), 3.0),
        RANDOM.uniform(0, 5, (3, 2)),
        RANDOM.uniform(0, 5, (200, 2)),
        np.c_[np.linspace(0, 5, 40), np.zeros(40)],
        RANDOM.uniform(0, 5, (40, 1)),
    ],
)
def test_the_rule_is_sane_anywhere(nodes):
    places = np.random.default_rng(0).uniform(-10, 10, (300, nodes.shape[1]))
    carry = Interpolation(es.Layout(nodes), np.r_[nodes[:1], places, places + 200])
    for values in (nodes[:, 0], 1.0 * (nodes[:, 0] > 2), np.cos(np.arange(len(nodes)) ** 2)):
        found = carry(values)
        assert found[0] == pytest.approx(values[0])
        assert np.abs(found - values.mean()).max() <= 2 * np.ptp(values)
        np.testing.assert_allclose(found[-300:], values.mean(), atol=1e-6)
        np.testing.assert_allclose(carry(1e6 - 3 * values), 1e6 - 3 * found, atol=1e-5)


def test_on_terrain_it_falls_as_nodes_are_added():
    changes = {"trials": 2, "field": "terrain", "schemes": {"a": "matched"}}
    changes["sweep"] = {"network.nodes, slots": [[16, 16], [64, 64], [256, 64], [4096, 64]]}
    summary = es.run(small(changes)).summary()
    assert summary["mse"][0] < summary["mse"][3] / 10
    assert summary["map_mse"].is_monotonic_decreasing
    assert summary["map_mse"][[0, 3]].tolist() == pytest.approx([20_000, 7_610], rel=0.1)


def with_gaps(shape):
    values = np.sin(np.indices(shape).sum(axis=0) / 5) + RANDOM.normal(0, 0.1, shape)
    return np.where(RANDOM.random(shape) < 0.1, np.nan, values)


MASKED = np.where(np.tri(9, 12, -3), np.nan, with_gaps((12, 9, 12)))
STATIONS = {"values": with_gaps((12, 50)), "positions": RANDOM.uniform(0, 100, (50, 2))}
FIELDS = {
    "doppler": {"field": "doppler", "network.layout": "random"},
    "terrain": {"field": "terrain", "network": {"grid": [4, 9]}},
    "front": {"field": {"kind": "front", "velocity": 3.0}, "network.layout": "clustered"},
    "hotspots": {"field": {"kind": "hotspots", "train": 20}, "network.nodes": 47},
    "gaussian": {"field": {"kind": "gaussian", "train": 0, "hold": 2}},
    "own nodes": {"field": "front", "network.positions": RANDOM.uniform(50, 90, (30, 2))},
    "function": {"field": lambda x, y: np.where(x < 80, y, np.nan)},
    "family": {"field": {"function": lambda x, y, rng: x + rng.normal(), "train": 0}},
    "grid": {"field": MASKED, "network.nodes": 30},
    "line": {"field": np.arange(50.0), "network.positions": np.c_[np.arange(9, 39), [0] * 30]},
    "stations": {"field": STATIONS, "network.nodes": 30},
}
ONLY_NODES = {
    "spikes": {"field": {"kind": "spikes", "train": 0}},
    "compressible": {"field": {"kind": "compressible", "train": 0}},
    "every station": {"field": STATIONS, "network.nodes": None},
}


@pytest.mark.parametrize("name", [*FIELDS, *ONLY_NODES])
def test_asking_for_it_changes_no_other_number(name):
    changes = {"trials": 2, "rounds": 3, "network.sensor_noise_variance": 0.01}
    scenario = small(changes | (FIELDS | ONLY_NODES)[name])
    plain, asked = es.run(scenario), es.run(scenario.replace({"metrics": ["map_mse"]}))
    assert asked.failures.empty
    for without, table in ((plain.trials, asked.trials), (plain.rounds, asked.rounds)):
        pd.testing.assert_frame_equal(table.drop(columns="map_mse"), without, check_exact=True)
        assert np.isfinite(table["map_mse"]).all()
        assert ((table["map_mse"] == table["mse"]) == (name in ONLY_NODES)).all()


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x / x.max(),
        lambda x, y: np.arange(64.0),
        lambda x, y, rng: rng.permutation(len(x)) < 3,
    ],
)
def test_a_function_of_the_set_of_nodes_is_scored_at_them(function):
    with pytest.warns(UserWarning, match="map_mse is the error at the nodes"):
        trials = es.run(small({"trials": 1, "field": function, "metric": "map_mse"})).trials
    assert trials["map_mse"].tolist() == trials["mse"].tolist()


@pytest.mark.parametrize(
    ("changes", "metric", "computed"),
    [
        ({}, "mse", False),
        ({"sweep.slots": [8, 16], "sweep.network.sensor_noise_variance": [0, 1]}, "mse", False),
        ({"metrics": ["max_error", "map_mse"]}, "mse", True),
        ({"metrics": {"worst": {"kind": "map_mse", "over_rounds": "max"}}}, "mse", True),
        ({"metric": "map_mse"}, "map_mse", True),
        ({"goal": {"metric": "map_mse", "target": 1.0}}, "map_mse", True),
        (NODES, "map_mse", True),
        ({"sweep.network.layout": ["grid", "random"]}, "map_mse", True),
        ({"sweep.network": [{"nodes": 32}, {"nodes": 64}]}, "map_mse", True),
        (NODES | {"metric": "mse"}, "mse", True),
        (NODES | {"goal": {"metric": "mse", "mse": 1.0}}, "mse", True),
    ],
)
def test_when_it_is_computed_and_used(changes, metric, computed):
    results = es.run(small({"trials": 1, **changes}))
    assert tomllib.loads(results.manifest["scenario"])["metric"] == metric
    assert ("map_mse" in results.trials) == computed


def test_an_unset_metric_follows_the_sweep_through_changes():
    swept = small({"goal.mse": 1.0}).replace(NODES)
    assert (swept.metric, swept.goal.metric) == ("map_mse", "map_mse")
    assert swept.replace({"sweep": None}).goal.metric == "mse"
    assert swept.replace({"metric": "mse"}).goal.metric == "mse"
    with pytest.raises(es.InputError, match="whole study"):
        small({"sweep.metric": ["mse", "map_mse"]})
    with pytest.raises(es.InputError, match="already a column"):
        small({"metrics": {"map_mse": "max_error"}})


def test_a_goal_and_a_search_aim_at_it():
    """Each of 16 readings arrives exactly, yet they are too few to map Blocks."""
    study = small({"slots": 16, "schemes": {"all": EVERY_READING}, "sweep.network.nodes": [16]})
    study = study.replace({"power.total": 1.0, "goal.mse": 0.1, "search.target_mse": 0.1})
    area, nodes = es.run(study), es.run(study.replace({"metric": "mse"}))
    assert (area.trials["met_goal"].max(), nodes.trials["met_goal"].min()) == (0, 1)
    assert nodes.required["status"].tolist() == ["found"]
    row = area.required.iloc[0]
    assert row[["metric", "target_mse", "status"]].tolist() == ["map_mse", 0.1, "out of reach"]
    assert math.isclose(row["floor"], area.trials["map_mse"].mean(), rel_tol=1e-3)


def test_the_written_scenario_resumes_and_another_metric_does_not(tmp_path):
    scenario = small({"trials": 1, "goal.mse": 2.0, **NODES})
    es.run(scenario, out=tmp_path, figures=False)
    assert es.run(tmp_path / "scenario.toml", out=tmp_path, figures=False).computed == 0
    with pytest.raises(es.InputError, match="metric was map_mse and is now mse"):
        es.run(scenario.replace({"metric": "mse"}), out=tmp_path)


def printed(results):
    return {section.title.split(",")[0]: section for section in report.sections(results)}


def test_a_sweep_says_how_many_nodes_map_a_field():
    """The least error possible is 0.114 on 36 nodes and 0.0584 on 64, and so 0.09 on 44."""
    study = {"trials": 8, "rounds": 4, "schemes": {"all": EVERY_READING}, "goal": {"mse": 0.09}}
    study["field"] = {"kind": "gaussian", "time_correlation": 0.0, "train": 0}
    study["network"] = {"sensor_noise_variance": 0.01}
    results = es.run(study | {"sweep": {"network.nodes, slots": [[n, n] for n in (16, 36, 64)]}})
    means, needed = printed(results).values()
    assert "map_mse" in means.cells
    assert "mse" not in means.cells
    assert "whole area" in means.remarks[0]
    (answer,) = needed.cells.to_dict("records")
    assert answer["fewest with mean map_mse ≤ 0.09"] == "64"
    assert 42 <= int(answer["interpolated"].split()[0]) <= 50
    (axes,) = results.plot().axes
    assert "over the area" in axes.get_ylabel()
    curve, goal = axes.lines
    assert curve.get_ydata().tolist() == results.summary()["map_mse"].tolist()
    assert goal.get_ydata()[0] == 0.09
    assert results.slopes().equals(results.slopes("map_mse"))


def test_the_answer_says_where_the_sweep_holds_none():
    def stated(truth, estimate, played):
        return {16: 6.0, 32: 2.0, 64: 10.0}[len(truth)] * played.deployment.fusion_center[0]

    changes = {"trials": 2, "schemes.points": None, "metrics.cost": stated, "slots": 8}
    changes["sweep"] = {"network.nodes": [64, 16, 32], "network.size": [0.2, 2.0, 20.0]}
    results = es.run(small(changes | {"goal": {"metric": "cost", "target": 12**0.5}}))
    assert printed(results)["Nodes that meet the goal"].cells.values[:, 2:].tolist() == [
        ["16", "that many or fewer"],
        ["32, but 64 miss it", "23"],  # 16·√2, rounded up
        ["none; at best 20", "–"],
    ]


@pytest.mark.parametrize("metric", ["mse", "map_mse"])
def test_the_winner_is_named_by_the_chosen_error(metric, tmp_path):
    results = es.run(small(NODES | {"metric": metric}), out=tmp_path, figures=False)
    (means,) = printed(es.open_results(tmp_path)).values()
    assert f"lowest {metric} " in means.remarks[-1]
    assert [name for name in ("mse", "map_mse") if name in means.cells] == [metric]
    assert set(results.compare()["metric"]) == {metric}
