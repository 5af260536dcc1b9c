"""The worked studies of fields and deployments, run small."""

import io

import numpy as np
import pytest

from analysis.studies import drifting_leak, ensemble_against_tree, matched_scaling, uneven_nodes


def test_matched_projections_follow_bajwas_scaling_law():
    slopes, figure = matched_scaling.study((2**9, 2**12, 2**15), trials=40, workers=1)
    assert slopes == pytest.approx({0.5: -1 / 2, 1.0: -2 / 3}, abs=0.05)
    figure.savefig(io.BytesIO())


def test_a_leak_is_found_through_a_good_channel_and_only_guessed_through_a_useless_one():
    small = {"network.nodes": 64, "rounds": 4, "trials": 80, "field.train": 200}
    small |= {f"schemes.{name}.decoder": "wiener" for name in ("projections", "points")}
    areas, figure = drifting_leak.study((-60, 10), small, workers=1)
    useless, good = areas[areas["channel.noise_power"] > 1], areas[areas["channel.noise_power"] < 1]
    assert useless["auc"].tolist() == pytest.approx([0.5, 0.5], abs=0.2)
    assert (useless["auc_low"] < 0.5).all()
    assert (good["auc"] > 0.8).all()
    assert len(good) == 2
    figure.savefig(io.BytesIO())


def test_each_nodes_noise_and_energy_are_what_was_set(tmp_path):
    places = np.random.default_rng(1).uniform(0, 40, (12, 2))
    np.savetxt(tmp_path / "lab.csv", places, delimiter=",", header="x,y", comments="")
    nodes, figure = uneven_nodes.study(tmp_path / "lab.csv", rounds=1500)
    np.testing.assert_allclose(nodes["measured_noise"], nodes["noise_variance"], rtol=0.12)
    np.testing.assert_allclose(nodes["measured_energy"], nodes["energy"], rtol=0.12)
    figure.savefig(io.BytesIO())


def test_the_tree_that_ensembles_are_compared_with_has_their_error():
    scenario = ensemble_against_tree.BASE.replace({"network.nodes": 256, "trials": 1})
    tree = ensemble_against_tree.cheapest_tree(scenario, bits=4)
    found = ensemble_against_tree.round_costs(scenario, {"tree": tree})
    assert found["map_mse"].tolist() == pytest.approx([90.0**2] * 2, rel=0.1)
