"""Keys that sweep together, and slopes against a swept key."""

import tomllib

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.scenario.keys import TOP_LEVEL_KEYS
from tests.small import TOML, small

JOINED = {"sweep.network.nodes, slots": [[16, 16], [64, 64], [256, 256]], "schemes.chips": None}
JOINED |= {"metric": "mse"}


def test_joined_keys_move_together_and_cross_the_others(tmp_path):
    text = TOML.replace("slots = 24", "") + (
        '[sweep]\n"Network.Nodes,slots" = [[32, 8], [64, 16]]\n"power.total" = [1.0, 2.0]\n'
    )
    results = es.run(tomllib.loads(text), out=tmp_path, workers=1, figures=False)
    points = results.summary().query("scheme == 'chips'")[["network.nodes", "slots", "power.total"]]
    assert points.to_numpy().tolist() == [[32, 8, 1], [32, 8, 2], [64, 16, 1], [64, 16, 2]]
    alone = es.run(small({"slots": 16, "power.total": 2.0}), workers=1).trials["mse"]
    assert results.trials.query("point == 3")["mse"].tolist() == alone.tolist()
    assert es.run(tmp_path / "scenario.toml", out=tmp_path, figures=False).computed == 0
    titles = [axes.get_title() for axes in results.plot("error", x="slots").axes]
    assert titles == ["total power = 1 W", "total power = 2 W"]


def test_joined_keys_in_their_other_spellings(tmp_path, monkeypatch):
    nested = small({"sweep": {"network": {"nodes, size": np.array([[16, 5], [32, 9]])}}})
    assert nested.sweep_points()[1] == {"network.nodes": 32, "network.size": 9}
    assert not nested.replace({"sweep.network.nodes,network.size": None}).sweep
    named = small({"schemes": {"A, b": "points"}, "sweep.schemes.A, b.slots, seed": [[3, 4]]})
    assert named.sweep_points() == [{"schemes.A, b.slots": 3, "seed": 4}]
    assert set(TOP_LEVEL_KEYS) == set(es.Scenario.model_fields)
    monkeypatch.chdir(tmp_path)
    files = es.load(tomllib.loads(TOML) | {"sweep": {"field, slots": [["a.csv", 3]]}})
    assert files.sweep_points() == [{"field": str(tmp_path / "a.csv"), "slots": 3}]


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"seed, slots": [[1, 2], [3]]}, r'"seed, slots" joins 2 keys.* not \[3\]'),
        ({"seed, slots": [1, 2]}, "joins 2 keys"),
        ({"seed, slots": [[1, 2]], "slots": [3]}, '"slots" is swept twice'),
        ({"seed,": [[1, 2]]}, "lacks a key"),
        ({"seed, slot": [[1, 2]]}, 'slot: unknown key; did you mean "slots"'),
    ],
)
def test_faulty_joined_keys_are_named(sweep, message):
    with pytest.raises(es.InputError, match=message):
        es.run(small({"sweep": sweep}))


def test_a_slope_is_fitted_along_joined_keys_for_each_other_key():
    # Every node is sampled once, so the error is noise · mean square / power at any density.
    results = es.run(small({**JOINED, "sweep.power.total": [1e-10, 1e-9], "trials": 20}), workers=1)
    by_density = results.slopes("mse", x="nodes")
    assert by_density.columns.tolist()[:3] == ["scheme", "power.total", "points"]
    means = results.summary().query("`power.total` == 1e-10")["mse"]
    expected = np.polyfit(np.log([16, 64, 256]), np.log(means), 1)[0]
    assert by_density["slope"].tolist() == pytest.approx([expected] * 2)
    by_power = results.slopes("mse", x="power.total")
    np.testing.assert_allclose(by_power[["slope", "slope_low", "slope_high"]], -np.ones((3, 3)))
    in_decibels = results.slopes("snr_db", x="power.total", log_y=False)["slope"]
    np.testing.assert_allclose(in_decibels, 10 / np.log(10))


def test_a_slopes_interval_covers_the_closed_form():
    ones = {"kind": "function", "function": lambda x, y: 1 + 0 * x, "offset": 0.0}
    sizes = {"sweep.network.nodes, slots": [[4, 4], [9, 9], [16, 16]]}
    seeds = {"sweep.seed": range(100), "trials": 5, "field": ones}
    found = es.run(small({**JOINED, **sizes, **seeds}), workers=1).slopes("mse", x="nodes")
    assert 0.92 <= np.mean((found["slope_low"] <= 0) & (found["slope_high"] >= 0)) <= 0.99


def test_a_search_fits_its_exponent_along_joined_keys():
    results = es.run(small({**JOINED, "search.target_mse": 0.01, "trials": 10}), workers=1)
    assert results.exponents["densities"].tolist() == [3]
    assert len(results.plot().axes) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": "mes"}, 'did you mean "mse"'),
        ({"x": "seed"}, 'x: "seed" is not a key that the sweep varies'),
        ({"x": "field.kind"}, "must take numbers"),
        ({"x": "network.sensor_noise_variance"}, "set log_x=False"),
        ({"x": "network.sensor_noise_variance", "log_x": False, "y": "outage"}, "log_y=False"),
    ],
)
def test_a_slope_that_cannot_be_fitted_says_why(options, message):
    sweep = {"field.kind": ["blocks", "doppler"], "network.sensor_noise_variance": [0, 1]}
    with pytest.raises(es.InputError, match=message):
        es.run(small({"sweep": sweep, "trials": 1}), workers=1).slopes(**options)
