"""Point samples of every node, taken as they are, have mse = noise · mean square / power."""

import numpy as np
import pytest

import ensemble_sim as es
from tests.small import small

EVERY_NODE = {"schemes.chips": None, "slots": 64, "trials": 30}


def test_required_power_matches_the_closed_form():
    results = es.run(small({**EVERY_NODE, "search.target_mse": 0.01}), workers=1)
    found = results.required.iloc[0]
    assert found["status"] == "found"
    mean_square = np.mean(es.simulate(small(EVERY_NODE)).observation.mean_square)
    assert found["total"] == pytest.approx(1e-12 * mean_square / 0.01, rel=3 * 0.0323, abs=0)
    # On the same draws the law is exact, so the run at 1e-10 W gives the answer and its interval.
    at_base = results.summary().iloc[0][["mse", "mse_low", "mse_high"]].to_numpy(float)
    needed = found[["budget", "budget_low", "budget_high"]].to_numpy(float)
    np.testing.assert_allclose(needed, 1e-10 * at_base / 0.01)
    # The mean of 30 × 64 squared Gaussians is known to √(2/1920).
    assert found["total_high"] / found["total"] - 1 == pytest.approx(2.05 * 0.0323, rel=0.35)
    assert found["total"] == pytest.approx(found["budget"], rel=1e-6, abs=0)


def test_a_target_below_the_floor_is_out_of_reach():
    changes = {**EVERY_NODE, "network.sensor_noise_variance": 0.5, "search.target_mse": 0.1}
    found = es.run(small(changes), workers=1).required.iloc[0]
    assert found["status"] == "out of reach"
    assert np.isnan(found["total"])
    assert found["floor"] == pytest.approx(0.5, rel=0.1)


def test_a_target_that_needs_no_signal_gets_no_number():
    changes = {**EVERY_NODE, "schemes.points.decoder": lambda seen: seen.offset}
    found = es.run(small({**changes, "search.target_mse": 100.0}), workers=1).required.iloc[0]
    assert found["status"] == "met at any power"


def test_fewest_slots_match_the_closed_form():
    # With k of n nodes sampled and zeros elsewhere, a field of ones has mse 1 − k/n.
    scenario = small(
        {
            "schemes.chips": None,
            "field": {"kind": "function", "function": lambda x, y: 1 + 0 * x, "offset": 0.0},
            "channel.noise_power": 0,
            "search": {"target_mse": 0.26, "vary": "slots", "metric": "mse"},
            "sweep.network.nodes": [64, 256],
        }
    )
    results = es.run(scenario, workers=1)
    assert results.required["slots"].tolist() == [48, 190]
    assert results.exponents["slots"][0] == pytest.approx(1, abs=0.02)
    limited = es.run(scenario.replace({"search.max_slots": 32}), workers=1).required
    assert limited["status"].tolist() == ["out of reach"] * 2
    assert limited["floor"].tolist() == pytest.approx([0.5, 0.875])


def test_the_power_found_on_a_cliff_meets_the_target():
    scenario = small({"schemes": {"digital": "tdma"}, "trials": 2, "search.target_mse": 1.0})
    total = es.run(scenario, workers=1).required["budget"][0]
    around = scenario.replace({"search": None, "sweep.power.total": [total / 1.02, total]})
    assert (es.run(around, workers=1).summary()["mse"] <= 1).tolist() == [False, True]
    with pytest.raises(es.InputError, match="as many slots as its packets need"):
        es.run(scenario.replace({"search.vary": "slots"}))


def test_the_power_reported_is_the_power_radiated():
    # A quarter of the nodes are off from the start, and their share of the budget is not spent.
    def failure(ensemble):
        ensemble.switch_off(np.arange(64) % 4 == 0)
        yield ensemble.until_slot(0)

    changes = {**EVERY_NODE, "processes": [failure], "search.target_mse": 2.5}
    scenario = small(changes)
    found = es.run(scenario, workers=1).required.iloc[0]
    there = es.run(scenario.replace({"search": None, "power.total": found["budget"]}), workers=1)
    assert there.summary()["mse"][0] == pytest.approx(2.5, rel=0.05)
    assert there.summary()["radiated_power"][0] == pytest.approx(found["total"], rel=0.01, abs=0)
    assert found["total_low"] < found["total"] < found["total_high"] < found["budget"]


def test_a_wrongly_declared_gain_changes_the_budget_but_not_the_power_needed():
    scenario = small({**EVERY_NODE, "search.target_mse": 0.01})
    measured, declared = (
        es.run(scenario.replace(changes), workers=1).required.iloc[0]
        for changes in ({}, {"power.gain": "declared", "field.rms": 20.0})
    )
    assert declared["budget"] > 10 * measured["budget"]
    ends = ["total", "total_low", "total_high"]
    np.testing.assert_allclose(declared[ends].to_numpy(float), measured[ends].to_numpy(float), 1e-6)


CLIPPED = {
    "trials": 6,
    "slots": 100,
    "field": {"kind": "blocks"},
    "network": {"nodes": 256},
    "channel": {"noise_power": 1.0, "peak_power": 0.3},
    "schemes": {"chips": {"kind": "rademacher", "decoder": "amp"}},
}


@pytest.mark.parametrize("base_power", [1e-3, 1e4])
def test_the_least_power_is_found_where_more_power_clips(base_power):
    scenario = es.load(CLIPPED).replace({"power.total": base_power})
    powers = 10 ** np.arange(0, 3, 0.1)
    errors = es.run(scenario.replace({"sweep.power.total": powers}), workers=1).summary()["mse"]
    target = 1.1 * errors.min()
    assert min(errors.iloc[0], errors.iloc[-1]) > target
    found = es.run(scenario.replace({"search.target_mse": target}), workers=1).required.iloc[0]
    assert found["status"] == "found"
    assert found["budget"] == pytest.approx(powers[errors <= target][0], rel=0.3)

    missed = es.run(scenario.replace({"search.target_mse": 0.7 * target}), workers=1).required
    assert missed["status"][0] == "out of reach"
    assert missed["floor"][0] == pytest.approx(errors.min(), rel=0.1)


def test_an_exponent_with_next_to_no_spread_is_still_covered():
    # Of k Haar coefficients sent at power P, each gets noise N·D/P, where D is their mean square.
    # All densities share that noise, so the slope is almost exact, and so must the search be.
    densities, slots, target = [64, 256, 1024], 32, 1.5
    matched = {"kind": "matched", "basis": "haar", "decoder": "linear", "water_filling": False}
    scenario = small({"schemes": {"matched": matched}, "slots": slots, "trials": 5})
    scenario = scenario.replace({"sweep.network.nodes": densities, "metric": "mse"})
    quiet, noisy = (
        es.run(scenario.replace({"channel.noise_power": noise}), workers=1).summary()["mse"]
        for noise in (0.0, 1e-12)
    )
    exact = np.polyfit(np.log(densities), np.log((noisy - quiet) / (target - quiet)), 1)[0]
    fit = es.run(scenario.replace({"search.target_mse": target}), workers=1).exponents.iloc[0]
    assert fit["budget"] == pytest.approx(exact, abs=1e-5)
    assert fit["budget_low"] <= fit["budget"] <= fit["budget_high"]
