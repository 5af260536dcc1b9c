"""A user's own deployment: its positions under each kind of field, and each node's own values."""

import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.spatial import KDTree

import ensemble_sim as es
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network
from tests.fields.scenes import rounds, stage

RNG = np.random.default_rng(0)
PLACES = RNG.uniform(0, 40, (24, 2)) + np.array([1000, -500])
NODES = pd.DataFrame(
    {
        "x": PLACES[:, 0],
        "y": PLACES[:, 1],
        "noise_variance": RNG.uniform(0.01, 2, 24),
        "gain_db": RNG.uniform(-10, 10, 24),
    }
)
SLOT = 16e-6


def study(positions, scheme="rademacher", field=None, **top):
    field = field or {"kind": "gaussian", "train": 60}
    table = {"slots": 8, "field": field, "network": {"positions": positions}}
    return es.load(table | {"schemes": {"one": scheme}, **top})


def deployed(tmp_path, text, **keys):
    (tmp_path / "nodes.csv").write_text(text, encoding=keys.get("encoding", "utf-8"))
    network = {"positions": str(tmp_path / "nodes.csv"), **keys}
    notes = as_field("terrain").outline(Network(**network)).notes
    return stage("terrain", **network)(0).deployment, notes


@pytest.mark.parametrize(
    "positions",
    [PLACES, PLACES.tolist(), NODES, NODES.to_dict("list"), dict(enumerate(PLACES.tolist()))],
)
def test_a_function_is_read_at_the_given_positions(positions):
    scene = stage(lambda x, y: x - 2 * y, positions=positions)(3)
    np.testing.assert_array_equal(scene.deployment.positions, PLACES)
    np.testing.assert_allclose(rounds(scene, 1)[0], PLACES @ [1, -2])
    middle = (PLACES.min(axis=0) + PLACES.max(axis=0)) / 2
    assert scene.deployment.fusion_center == pytest.approx(middle)


@pytest.mark.parametrize("kind", ["terrain", "front", "hotspots", "spikes", "gaussian"])
def test_a_grids_positions_see_the_grids_field_wherever_they_are_moved(kind):
    field = {"kind": kind, "train": 0} if kind not in ("terrain", "front") else kind
    grid = stage(field, grid=(5, 8))(0)
    moved = stage(field, positions=grid.deployment.positions + np.array([-700, 300]))(0)
    np.testing.assert_allclose(rounds(moved, 2), rounds(grid, 2), atol=1e-6)
    np.testing.assert_allclose(moved.power(1).mean_square, grid.power(1).mean_square, atol=1e-6)


def test_an_area_keeps_the_field_in_place_under_any_nodes():
    grid = stage("terrain", grid=(6, 6))(0)
    few = stage("terrain", positions=grid.deployment.positions[:9], area=[[0, 0], [100, 100]])(0)
    np.testing.assert_allclose(rounds(few, 1), rounds(grid, 1)[:, :9])


def test_a_signal_is_read_along_a_line_of_positions():
    scene = stage("heavisine", positions=[[80, 0], [10, 0]], area=[[0, -1], [100, 1]])(0)
    expected = 4 * np.sin(4 * np.pi * np.array([0.8, 0.1]))
    np.testing.assert_allclose(rounds(scene, 1)[0], expected)


def test_fewer_nodes_are_a_random_subset_that_keeps_each_nodes_values():
    scenes = stage({"kind": "gaussian", "train": 5}, positions=NODES, nodes=10)
    first, other = scenes(0).deployment, scenes(1).deployment
    assert not np.array_equal(first.positions, other.positions)
    np.testing.assert_array_equal(
        first.gain_db, NODES.gain_db[KDTree(PLACES).query(first.positions)[1]]
    )
    assert as_field("gaussian").outline(Network(positions=NODES)).shares_training
    assert not as_field("gaussian").outline(Network(positions=NODES, nodes=10)).shares_training


def plane(east, north, names=("x", "y")):
    values = 3 + 0.2 * east - 0.5 * north[:, None]
    values[0, 0] = np.nan
    return xr.DataArray(values, {names[1]: north, names[0]: east})


def test_a_gridded_recording_is_interpolated_at_positions_in_meters():
    field = plane(np.arange(990.0, 1050, 7), np.arange(-510.0, -450, 5))
    scene = stage(field, positions=NODES)(0)
    np.testing.assert_array_equal(scene.deployment.positions, PLACES)
    np.testing.assert_allclose(rounds(scene, 1)[0], 3 + PLACES @ [0.2, -0.5])
    np.testing.assert_array_equal(scene.deployment.gain_db, NODES.gain_db)
    for unreadable in ([990, -510], [1200, -480]):
        with pytest.raises(es.InputError, match=r"number 2 at .* masked cell or off the field"):
            stage(field, positions=[[1000, -480], unreadable])


def test_and_in_degrees_whichever_way_longitude_is_counted():
    field = plane(np.arange(-8.0, 3), np.arange(48.0, 56), ("longitude", "latitude"))
    given = pd.DataFrame({"lat": [50.25, 51.25, 54.9], "lon": [355.5, 355.5, 1.1]})
    scene = stage(field, positions=given)(0)
    expected = 3 + 0.2 * np.array([-4.5, -4.5, 1.1]) - 0.5 * given.lat
    np.testing.assert_allclose(rounds(scene, 1)[0], expected)
    a_degree = np.linalg.norm(np.diff(scene.deployment.positions[:2], axis=0))
    assert a_degree == pytest.approx(111_195, rel=0.01)


def test_an_image_spans_the_networks_size():
    scene = stage(np.arange(16.0).reshape(4, 4), positions=[[1, 1], [4, 5]], size=8.0)(0)
    np.testing.assert_allclose(rounds(scene, 1)[0], [0, 9.5], atol=1e-5)


def test_stations_take_their_own_values_from_a_table_of_their_places():
    values = RNG.normal(size=(10, 24))
    scene = stage({"values": values, "positions": PLACES}, positions=NODES[::-2])(0)
    np.testing.assert_array_equal(rounds(scene), values[7:, ::-2])
    np.testing.assert_array_equal(scene.deployment.gain_db, NODES.gain_db[::-2])
    with pytest.raises(es.InputError, match="at no station"):
        stage({"values": values, "positions": PLACES}, positions=PLACES + 1)


@pytest.mark.parametrize("field", ["terrain", np.ones((30, 30))])
def test_clusters_have_their_number_and_spread_and_stay_in_the_area(field):
    keys = {"nodes": 2000, "layout": "clustered", "cluster_spread": 0.02}
    scenes = stage(field, clusters=1, **keys)
    spreads = [scenes(trial).deployment.positions.std(axis=0) for trial in range(9)]
    np.testing.assert_allclose(np.median(spreads, axis=0), 2, rtol=0.05)
    tight = stage(field, clusters=5, **keys | {"cluster_spread": 1e-9})(0).deployment.positions
    assert len(np.unique(tight.round(2), axis=0)) == 5
    wide = stage(field, **keys | {"cluster_spread": 1.0})(0).deployment.positions
    assert 0 < wide.min() < wide.max() < 100
    assert len(np.unique(wide, axis=0)) == 2000


def test_clusters_keep_off_a_mask():
    image = np.where(np.eye(200), 1.0, np.nan)
    scene = stage(image, nodes=50, layout="clustered", size=200.0)(0)
    np.testing.assert_array_equal(*np.floor(scene.deployment.positions).T)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("x,y,noise_variance,gain_db,power,battery\n1,2,0.5,-3,0.001,3600\n4,5,,,,\n", {}),
        (
            "x,y,noise_variance,gain_db,power,battery\n1,2,0.5,-3,0.001,3600\n4,5,-1,-1,?,mains\n",
            {"missing": [-1, "?", "mains"]},
        ),
        (
            "ID;X;Y;Noise variance;Gain (dB);Power (mW);Battery [Wh]\n"
            "a;1;2;0,5;-3;1;1\nb;4;5;;;;\n",
            {},
        ),
        ("x,y,noise_variance (K²),gain_dbi,power_dbm,battery_kj\n1,2,.5,-3,0,3.6\n4,5,NA,,,\n", {}),
        (
            "x,y,noise_variance,gain_db,power,battery\n1,2,0.5,-3,1000 µW,3600\n4,5,,,,\n",
            {"encoding": "cp1252"},
        ),
        (
            "1 2 0.5 -3 0.001 3600\n4 5 nan nan nan nan\n",
            {"position_columns": ["x", "y", "noise_variance", "gain_db", "power", "battery"]},
        ),
    ],
)
def test_a_file_gives_each_nodes_values_in_si_units_and_an_empty_cell_none(tmp_path, text, keys):
    deployment, notes = deployed(tmp_path, text, **keys)
    assert deployment.positions.tolist() == [[1, 2], [4, 5]]
    for name, value in {
        "noise_variance": 0.5,
        "gain_db": -3,
        "power": 1e-3,
        "battery": 3600,
    }.items():
        np.testing.assert_allclose(deployment.each(name, 7.0), [value, 7])
    assert not notes


@pytest.mark.parametrize(
    ("heading", "meant"),
    [
        ("gain", "gain_db"),
        ("antennaGain", "gain_db"),
        ("gian_db", "gain_db"),
        ("noise_var", "noise_variance"),
        ("sigma", "noise_variance"),
        ("max_power", "power"),
        ("txpower (dBm)", "power"),
        ("battery (mAh)", "battery"),
        ("batery", "battery"),
    ],
)
def test_a_near_miss_of_a_known_column_is_refused(heading, meant):
    with pytest.raises(es.InputError, match=f'"{re.escape(heading)}".*meant for "{meant}"'):
        as_field("terrain").outline(Network(positions={"x": [1, 5], "y": [2, 6], heading: [3, 4]}))


def test_any_other_column_gets_a_note(tmp_path):
    text = "node,x,y,tower,rain,power source\na,1,2,3,4,mains\nb,5,6,7,8,sun\n"
    deployment, (note,) = deployed(tmp_path, text)
    assert '"tower", "rain", "power source" not understood' in note
    assert deployment.gain_db is deployment.power is None


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("x,y,power\n1,2,1\n3,4,-10\n", {}, r"nodes\.csv has power = -10 \(line 3\).*dBm"),
        ("x,y,noise_variance\n1,2,-9999\n3,4,1\n", {}, "noise_variance = -9999"),
        ("x,y,battery\n1,2,full\n3,4,1\n", {}, '"full" where a number belongs'),
        ("x,y,power,power (mW)\n1,2,1,1\n3,4,1,1\n", {}, "two columns for power"),
        ("x,y\n1,2\n3,\n", {}, r"no position \(line 3\)"),
        ("id,x,y\na,1,2\nb,3,4\nTotal,4,6\n", {}, "looks like a summary"),
        ("lat,lon\n1,2\n300,4\n", {}, "latitude"),
        ("lat,lon\n48,2\n0,0\n49,3\n", {}, r"line 3.*GPS"),
        ("1,2\n3,4\n", {}, "position_columns"),
        ("x,y\n1,2\n3,4\n", {"area": [[0, 0], [2, 9]]}, r"number 2 at \(3, 4\) lies outside"),
        ("x,y\n1,2\n3,4\n", {"nodes": 3}, "has 2 nodes"),
    ],
)
def test_a_bad_table_is_refused_with_its_key_and_its_place(tmp_path, text, keys, message):
    with pytest.raises(es.InputError, match=rf"network\.positions.*{message}"):
        deployed(tmp_path, text, **keys)


def test_positions_replace_a_scenarios_layout_but_are_not_mixed_with_one():
    assert (
        es.simulate(es.load("spikes").replace({"network.positions": PLACES}), "points").truth.size
        == 24
    )
    with pytest.raises(es.InputError, match="positions and layout both"):
        study(PLACES).replace({"network.layout": "random"})
    with pytest.raises(es.InputError, match="lies on a line"):
        es.simulate(study(PLACES, field="blocks"))


def test_the_file_is_found_beside_the_scenario_and_digested_by_the_store(tmp_path):
    (tmp_path / "study.toml").write_text(
        'slots = 4\ntrials = 2\nfield = "terrain"\nnetwork.positions = "nodes.csv"\n'
        'schemes.a = { kind = "points", decoder = "linear" }\n'
    )

    def run():
        return es.run(tmp_path / "study.toml", out=tmp_path / "out", workers=1)

    NODES.to_csv(tmp_path / "nodes.csv")
    assert run().computed == 2
    NODES.to_csv(tmp_path / "nodes.csv")
    assert run().computed == 0
    NODES.assign(gain_db=0).to_csv(tmp_path / "nodes.csv")
    with pytest.raises(es.InputError, match=r"network\.positions"):
        run()


@pytest.mark.parametrize("scheme", ["rademacher", "points", "tdma"])
def test_each_node_reads_with_its_own_noise_and_the_decoder_is_told(scheme):
    played = list(es.simulate_rounds(study(NODES, scheme, rounds=400)))
    measured = np.var([one.readings - one.truth for one in played], axis=0)
    np.testing.assert_allclose(measured, NODES.noise_variance, rtol=0.25)
    told = played[0].observation.sensor_noise_variance
    np.testing.assert_allclose(told, NODES.noise_variance, atol=1e-3)


def test_noise_drawn_in_each_slot_is_the_lone_senders_own():
    scenario = study(NODES, "points", lambda x, y: 0.0, slots=24, rounds=400)
    errors = []
    for one in es.simulate_rounds(scenario.replace({"network.sensor_noise": "slot"})):
        seen = one.observation
        expected = NODES.noise_variance.to_numpy()[seen.projections.sampled_nodes]
        np.testing.assert_allclose(seen.channel_noise_variance, expected)
        errors.append(seen.centered**2 / expected)
    assert np.mean(errors) == pytest.approx(1, rel=0.05)


def test_a_nodes_gain_lowers_what_it_radiates_in_proportion():
    level = {"function": lambda x, y: 1.0, "offset": 0.0}
    nodes, channel = NODES.drop(columns="noise_variance"), {"noise_power": 1e-9}
    gains = 10 ** (NODES.gain_db / 10)
    analog = es.simulate(study(nodes, field=level, channel=channel)).node_energy
    np.testing.assert_allclose(analog, 1e-3 * 8 * SLOT / gains / np.sum(1 / gains))
    tdma = {"kind": "tdma", "code_rate": 1.0, "coding_gap_db": 0.0}
    digital = es.simulate(study(nodes, tdma, level, channel=channel)).node_energy
    np.testing.assert_allclose(digital, 3e-9 * 8 * SLOT / gains)


def test_the_gains_of_both_ends_count_on_a_link_between_nodes():
    channel = {"noise_power": 1e-3 / 3 / 150, "path_loss_exponent": 2.0}
    tree = {"kind": "tree", "code_rate": 1.0, "coding_gap_db": 0.0}

    def unreachable(gains):
        nodes = {"x": [10, 40], "y": [0, 0], "gain_db": gains}
        scenario = study(nodes, tree, "terrain", channel=channel)
        played = es.simulate(scenario.replace({"network.fusion_center": [0, 0]}))
        return played.metrics["unreachable_nodes"]

    # The far node is 7.8 dB short of the near one, and 10.3 dB short of the fusion center.
    assert [unreachable(gains) for gains in ([0, 0], [4, 3], [4, 4], [8, 0])] == [1, 1, 0, 0]


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "tdma", "tree"])
def test_the_tightest_power_limit_is_just_met_and_a_loose_one_changes_nothing(scheme):
    limits = np.random.default_rng(1).uniform(1e-10, 3e-10, 24)
    channel = {"noise_power": 1e-9, "path_loss_exponent": 2.0}
    free, loose, tight = (
        es.simulate(study(NODES[["x", "y"]].assign(power=power), scheme, "front", channel=channel))
        for power in (np.nan, 1.0, limits)
    )
    np.testing.assert_array_equal(loose.node_energy, free.node_energy)
    assert loose.metrics["latency"] == free.metrics["latency"]
    mean_power = tight.node_energy / tight.metrics["time"]
    assert (mean_power / limits).max() == pytest.approx(1, rel=1e-3)


@pytest.mark.parametrize("scheme", ["rademacher", "tdma"])
def test_each_node_lives_as_long_as_its_own_battery(scheme):
    nodes = NODES[:4].assign(battery=[1.5, 3.5, np.nan, 2.5])
    scenario = study(nodes, scheme, "terrain", rounds=5, radio={"sensing_energy": 1.0})
    played = list(es.simulate_rounds(scenario))
    assert [one.metrics["alive_nodes"] for one in played] == [4, 3, 2, 1, 1]
    np.testing.assert_allclose(sum(one.node_energy for one in played), [1, 3, 5, 2], rtol=1e-3)


def test_placed_sensors_avoid_noisy_nodes():
    noisy = NODES.assign(noise_variance=np.where(np.arange(24) % 3, 50.0, 0.01))
    seen = es.simulate(study(noisy, {"kind": "placed", "decoder": "wiener"}, slots=6)).observation
    assert set(seen.projections.sampled_nodes % 3) == {0}


@pytest.mark.parametrize("noise_power", [0.0, 1e-5])
@pytest.mark.parametrize(
    "scheme", ["rademacher", "walsh", "points", "matched", "cells", "pca", "ica", "uca", "tree"]
)
def test_every_scheme_beats_sending_nothing_with_uneven_nodes(scheme, noise_power):
    nodes = NODES.assign(noise_variance=np.where(np.arange(24) % 3, 0.0, 0.3), power=1e-3)
    scenario = study(nodes, scheme, trials=4, rounds=4, channel={"noise_power": noise_power})
    assert es.run(scenario, workers=1).trials.nmse.mean() < 0.7


def test_units_may_have_full_width_brackets_and_spaces(tmp_path):
    deployment, _ = deployed(
        tmp_path, "node,x,y,power（dBm）,battery (W h)\na,1,2,0,1\nb,5,6,10,2\n"
    )
    assert deployment.power == pytest.approx([1e-3, 1e-2])
    assert deployment.battery == pytest.approx([3600, 7200])
