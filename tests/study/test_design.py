import math

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.study.results import report

ALL = ["nodes", "slots", "power"]
CC2420 = {"radio.preset": "cc2420", "channel.path_loss_db": 60, "channel.noise_power": 1e-13}
# The error over the area is quick to score on this field.
HILLS = {"field": "terrain", "trials": 4, "search.target_mse": 15e3, "schemes.a.decoder": "linear"}


def problem(changes=None):
    table = {
        "trials": 6,
        "slots": 4,
        "field": {"kind": "gaussian", "length": 60.0, "train": 100},
        "network": {"nodes": 16, "sensor_noise_variance": 0.01},
        "channel": {"noise_power": 1e-9},
        "schemes": {"a": {"kind": "points", "decoder": "wiener"}},
        "search": {"vary": ALL, "target_mse": 0.3},
    }
    return es.load(table).replace(changes or {})


def words(results):
    return " ".join(remark for section in report.sections(results) for remark in section.remarks)


def test_the_design_is_the_best_of_the_full_ladder_and_is_measured_afresh():
    scenario = problem({"search.vary": ["slots", "power"]})
    results = es.run(scenario, workers=1)
    design = results.designs.iloc[0]
    ladder = {"search": {"target_mse": 0.3}, "sweep.slots": [1, 2, 4, 8, 16]}
    needs = es.run(scenario.replace(ladder), workers=1).required.dropna(subset="budget")
    costs = (needs["total"] * needs["slots"]).set_axis(needs["slots"])
    assert costs[design["slots"]] <= 1.05 * costs.min()
    assert design["budget"] == pytest.approx(needs.set_index("slots")["budget"][design["slots"]])

    built = {"search": None, "slots": int(design["slots"]), "power.total": design["budget"]}
    again = es.run(scenario.replace(built | {"seed": int(design["fresh_seed"])}), workers=1)
    assert design["fresh_seed"] != scenario.seed
    for column in ("mse", "mse_high", "energy", "energy_low"):
        assert design[column] == pytest.approx(again.summary()[column][0], abs=0)


def test_a_search_over_nodes_skips_what_cannot_win_and_resumes(tmp_path):
    digital = {"schemes.b.kind": "tdma", "schemes.b.decoder": "linear", "search.max_nodes": 1024}
    scenario = problem(CC2420 | HILLS | digital)
    results = es.run(scenario, out=tmp_path, workers=1, figures=False)
    assert results.designs["status"].tolist() == ["found", "found"]
    assert (results.search.query("nodes > 256")["status"] == "skipped").all()
    assert (results.search.query("nodes > 256")["at_best"] > results.designs["energy"].min()).all()
    assert "The target is for map_mse" in words(results)
    assert "The cheapest design is a, with" in words(results)
    resumed = es.run(scenario, out=tmp_path, workers=1, figures=False)
    assert resumed.computed == 0
    assert resumed.designs.equals(es.open_results(tmp_path).designs)
    assert (tmp_path / "designs.csv").exists()
    ring = next(line for line in results.plot().axes[0].lines if "cheapest" in line.get_label())
    assert ring.get_xydata().tolist() == [results.designs.loc[0, ["nodes", "energy"]].tolist()]


def test_a_digital_scheme_takes_the_best_budget_and_not_the_least():
    changes = {"schemes.a": {"kind": "tdma", "decoder": "wiener"}, "channel.noise_power": 1e-10}
    scenario = problem(CC2420 | changes | {"search.vary": "power", "search.objective": "energy"})
    design = es.run(scenario, workers=1).designs.iloc[0]
    sweep = {"search": None, "sweep.power.total": np.geomspace(1e-5, 1e-3, 7)}
    met = es.run(scenario.replace(sweep), workers=1).summary().query("mse < 0.3")
    assert design["energy"] <= 1.02 * met["energy"].min() < met["energy"].iloc[0] / 2


def test_the_longest_life_wants_the_most_nodes_and_says_that_it_is_at_the_edge():
    changes = {"radio.sleep_power": 0, "radio.round_period": "1 min", "search.max_nodes": 64}
    changes |= {"search.objective": "projected_lifetime", "search.vary": ["nodes", "power"]}
    changes |= {"slots": 32, "schemes.a.decoder": "kriging", "search.target_mse": 25e3}
    results = es.run(problem(CC2420 | HILLS | changes), workers=1)
    assert results.designs["nodes"].tolist() == [64]
    assert "raise search.max_nodes" in words(results)
    assert "years" in words(results)


def test_a_target_out_of_reach_gives_the_best_value():
    results = es.run(problem(HILLS | {"search.target_mse": 100, "search.max_nodes": 64}), workers=1)
    design = results.designs.iloc[0]
    assert design[["status", "nodes", "slots", "budget"]].tolist() == [
        "out of reach",
        64,
        64,
        math.inf,
    ]
    assert 1e4 < design["map_mse"] < 15e3
    assert f"the best map_mse is {design['map_mse']:,.0f}" in words(results)
    assert results.plot().axes


def test_the_best_value_within_reach_is_one_that_the_amplifier_can_give():
    """Without noise a few slots would nearly do, but at an SNR of −20 dB little is learned."""
    changes = {"channel.peak_power": 1e-11, "search.vary": ["slots", "power"], "trials": 4}
    design = es.run(problem(changes | {"search.max_slots": 4}), workers=1).designs.iloc[0]
    assert design["status"] == "out of reach"
    assert design["budget"] < math.inf
    loudest = problem(changes).replace({"search": None, "power.total": design["budget"]})
    again = loudest.replace({"slots": int(design["slots"]), "seed": int(design["fresh_seed"])})
    assert design["mse"] == es.run(again, workers=1).summary()["mse"].item() > 0.5


@pytest.mark.parametrize("objective", ["energy_per_round", "hops"])
def test_an_objective_that_no_trial_has_is_no_target_out_of_reach(objective):
    changes = {"search.objective": objective, "search.vary": ["slots", "power"], "trials": 2}
    (status,) = es.run(problem(changes), workers=1).designs["status"]
    assert status.startswith(f'failed: search.objective: no trial has a "{objective}"')


def test_a_design_that_misses_in_every_fresh_trial_of_a_recording_is_unconfirmed():
    # The drift makes the interval for a longer recording so wide that it takes in the target.
    field = {"values": np.linspace(0, 2, 4)[:, None] * np.ones(4), "shape": [2, 2], "train": 0}
    keys = {"field": field | {"offset": 0, "rms": 1}, "network.nodes": 4, "trials": 2}
    scenario = problem(keys | {"schemes.a.decoder": "linear"})
    searched = {
        played.readings[0]
        for trial in range(8)
        for played in es.simulate_rounds(scenario, trial=trial)
    }

    def lucky(truth, estimate, played):
        return truth[0] * (1 if played.readings[0] in searched else 1.5)

    search = {"vary": ["slots"], "objective": "energy", "metric": "lucky", "target": 1.1}
    results = es.run(scenario.replace({"metrics.lucky": lucky, "search": search}), workers=1)
    (design,) = results.designs.to_dict("records")
    assert design["lucky_low"] < 1.1 < design["lucky"] == pytest.approx(1.5)
    assert design["status"] == "unconfirmed"


def test_a_tie_goes_to_the_fewest_slots_and_the_answer_names_its_rival_and_its_life():
    """A node sends once however many slots there are, so more of them cost next to nothing."""
    cells = {"kind": "cells", "chips": "none", "decoder": "wiener"}
    changes = {"schemes": {"a": cells, "b": cells}, "radio.round_period": "1 min", "trials": 4}
    changes |= {"search.vary": ["slots", "power"], "search.max_slots": 64}
    results = es.run(problem(CC2420 | changes), workers=1)
    design, tried = results.designs.iloc[0], results.search.query("status != 'out of reach'")
    assert design["slots"] == tried["slots"].min() < 64
    assert design["projected_lifetime"] == pytest.approx(18_720 / 1.4e-3, rel=1e-3)  # all sleep
    assert "The design for b is about as good as the best." in words(results)
    assert words(results).endswith("Its first battery lasts 155 days.")


def test_few_slots_are_tried_where_many_let_in_too_much_noise():
    """Least squares passes on each slot's noise, so the error is least at a middling number."""
    changes = {"schemes.a": {"kind": "matched", "decoder": "linear"}, "field.train": 0}
    changes |= {"network": {"nodes": 64, "sensor_noise_variance": 1.0}, "trials": 4}
    results = es.run(problem(changes | {"search.vary": ["slots", "power"]}), workers=1)
    assert results.search.set_index("slots")["status"][64] == "out of reach"
    assert results.designs["status"].item() == "found"


def test_more_slots_are_tried_where_they_spare_the_pilots():
    """A node that has a slot of its own need not align."""
    changes = {"schemes.a": {"kind": "cells", "chips": "none", "decoder": "wiener"}, "trials": 4}
    changes |= {"channel.sync": "pilots", "search.metric": "mse", "search.target_mse": 0.8}
    tried = es.run(problem(CC2420 | changes | {"search.max_nodes": 4}), workers=1).search
    costs = tried.query("nodes == 4").set_index("slots")["at_best"]
    assert costs[4] < 0.9 * costs[1]


def test_the_target_may_be_a_cost_and_the_objective_an_error():
    allowed = "0.0064 pJ"  # 4 slots at an SNR of −10 dB, which is below the first try
    search = {"vary": "power", "metric": "energy", "target": allowed, "objective": "mse"}
    design = es.run(problem({"search": search}), workers=1).designs.iloc[0]
    assert design["status"] == "found"
    assert 0.3e-10 < design["budget"] < 2e-10


def test_a_network_that_falls_silent_to_meet_a_cost_does_not_mislead_the_others():
    """With 1, 2 and 4 reporters, a round that delivers takes 266, 297 and 359 µJ."""
    search = {"vary": ["slots", "power"], "metric": "energy", "target": "320 uJ"}
    changes = {"schemes.a": {"kind": "tdma", "decoder": "wiener"}, "trials": 4, "network.nodes": 4}
    changes |= {"search": search | {"objective": "mse"}}
    design = es.run(problem(CC2420 | changes), workers=1).designs.iloc[0]
    assert design["slots"] == 2
    assert design["energy"] == pytest.approx(297e-6, rel=0.02)


def test_a_target_that_any_power_meets_takes_the_least():
    changes = {"search.vary": ["slots", "power"], "search.target_mse": 50, "trials": 2}
    design = es.run(problem(changes), workers=1).designs.iloc[0]
    assert design[["status", "slots", "at_edge"]].tolist() == ["found", 1, "power"]


def test_a_clipping_radio_finds_the_slots_that_make_up_for_it():
    changes = {
        "channel.peak_power": 4e-9,
        "search.vary": ["slots", "power"],
        "search.max_slots": 64,
    }
    design = es.run(problem(changes | {"search.objective": "slots"}), workers=1).designs.iloc[0]
    sweep = {"search": None, "sweep.slots": [4, 8, 16, 32, 64]}
    sweep["sweep.power.total"] = 1e-9 * 10 ** (np.arange(-2, 6) / 5)
    met = es.run(problem(changes).replace(sweep), workers=1).summary().query("mse <= 0.3")
    assert design["slots"] == met["slots"].min() > 4


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"search.vary": ["nodes", "speed"]}, "or a list of them"),
        ({"search.objective": "enrgy"}, "search.objective.*energy"),
        ({"search.objective": "map_mse"}, "has the target"),
        ({"search.objective": "projected_lifetime"}, "radio.battery"),
        ({"search.objective": "projected_lifetime", "radio.battery": 1}, "round_period"),
        ({"search.vary": "power", "search.max_nodes": 4}, "max_nodes does nothing"),
        ({"network.grid": [2, 8]}, "width, height"),
        ({"search.vary": ["nodes", "power"], "search.max_slots": 2}, "max_slots does nothing"),
        ({"sweep.slots": [2, 3]}, 'sets "slots" itself'),
        ({"sweep.power": [{"per_node": 1}]}, 'sets "power.per_node" itself'),
        ({"sweep.network.nodes": [4, 8]}, 'sets "network.nodes" itself'),
    ],
)
def test_a_search_that_cannot_work_is_refused(changes, message):
    with pytest.raises(es.InputError, match=message):
        es.run(problem(changes), workers=1)


def test_a_digital_designs_slots_are_its_reporters_in_every_table():
    changes = {"schemes.a": {"kind": "tdma", "decoder": "wiener"}, "power.total": 1e-2}
    changes |= {"search.vary": ["nodes"], "search.objective": "slots", "search.target_mse": 0.5}
    design = es.run(problem(changes | {"slots": 3}), workers=1).designs.iloc[0]
    assert design[["slots", "slots_low", "slots_high"]].tolist() == [design["nodes"]] * 3
