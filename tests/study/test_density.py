"""What density buys: the laws of power, where they end, and what each gain is due to."""

import numpy as np
import pytest

import ensemble_sim as es

STUDY = es.load("power-vs-density")
SUMS = {"kind": "cells", "chips": "none"}
PILOTS = SUMS | {"sync": "pilots", "coherence_rounds": 100}


def test_power_against_density_follows_the_theory():
    laws = {"rademacher": (0, -1, 0.25), "matched": (-1, -2, 0.15), "points": (0, 0, 0.15)}
    changes = {
        "trials": 10,
        "slots": 16,
        "field": {"function": lambda x, y: np.cos(x / 32)},
        "schemes": {kind: kind for kind in laws},
        "sweep.network.nodes": [64, 512, 4096],
        "search.target_mse": 0.2,
    }
    results = es.run(STUDY.replace(changes), workers=1)
    fitted = results.exponents.set_index("scheme")
    for scheme, (total, sending_node, band) in laws.items():
        row = fitted.loc[scheme]
        assert row["densities"] == 3
        assert row["total"] == pytest.approx(total, abs=band)
        assert row["peak_node"] == pytest.approx(sending_node, abs=band)
        assert row["total_low"] < row["total"] < row["total_high"]
    total, sending_node = results.plot().axes
    assert (total.get_ylabel()[:15], total.get_yscale()) == ("total power (W)", "log")
    assert "theory −2" in sending_node.get_legend().get_texts()[1].get_text()


def test_no_power_law_is_drawn_for_a_scheme_that_pays_for_pilots():
    changes = {"trials": 2, "slots": 4, "field": "heavisine", "search.target_mse": 6.0}
    changes |= {"schemes": {"pilots": PILOTS}, "sweep.network.nodes": [64, 128]}
    results = es.run(STUDY.replace(changes), workers=1)
    assert results.required["status"].tolist() == ["found"] * 2
    assert [text.get_text() for text in results.plot().axes[0].get_legend().texts] == ["pilots"]


def error(scheme, nodes, energy):
    """The mse at the nodes, where `energy` is slots × SNR."""
    power = energy / STUDY.slots * STUDY.channel.noise_power
    changes = {"sweep": None, "search": None, "network.nodes": nodes, "power.total": power}
    scenario = STUDY.replace(changes | {"schemes": {"one": scheme}, "trials": 12})
    return es.run(scenario, workers=1).summary()["mse"].item()


def test_with_pilots_the_power_levels_off():
    # At these energies the Wiener filter of the true covariance has an mse of 0.05.
    assert error(SUMS, 4096, 19) == pytest.approx(0.055, rel=0.2)
    assert error(SUMS, 65_536, 1.2) == pytest.approx(0.055, rel=0.2)
    assert error(PILOTS, 4096, 116) == pytest.approx(0.055, rel=0.2)
    assert error(PILOTS, 65_536, 105) == pytest.approx(0.055, rel=0.2)
    assert error(PILOTS, 65_536, 105 / 4) > 0.15


def test_the_gain_comes_from_adding_in_phase_and_the_signs_lower_the_peak():
    plain, signs = (error(scheme, 4096, 19) for scheme in (SUMS, "cells"))
    assert plain == pytest.approx(signs, rel=0.15)
    assert error("rademacher", 4096, 19) > 5 * signs

    one = STUDY.at({"network.nodes": 4096}).replace({"power.total": "-100 dBm"})
    plain, signs = (es.simulate(one, name).metrics for name in ("sums", "shared-signs"))
    assert plain["peak_node_power"] == pytest.approx(STUDY.slots * signs["peak_node_power"])


def test_a_tree_gains_from_density_only_while_its_hops_are_longer_than_the_floor():
    def energy(nodes, size):
        """With the same loss across the area, whatever its size."""
        changes = {"sweep": None, "rounds": 1, "network.nodes": nodes, "network.size": size}
        changes["channel.path_loss_db"] = 55 - 24 * np.log10(size / 150)
        changes["schemes"] = {"tree": {"kind": "tree", "reporters": 64}}
        costs = es.simulate(es.load("analog-vs-digital").replace(changes)).metrics
        return costs["energy"] - costs["routing_energy"]

    # Hops are a third as long and three times as many, which saves 3^1.4 = 4.7 times.
    assert energy(256, 150.0) / energy(2304, 150.0) == pytest.approx(4.7, rel=0.35)
    assert energy(256, 8.0) / energy(2304, 8.0) < 2


def test_a_tree_maps_terrain_better_than_sums_that_radiate_as_much_and_takes_far_longer():
    def run(scheme, power):
        changes = {"sweep": None, "rounds": 1, "trials": 2, "network.nodes": 2304}
        changes |= {"schemes": {"one": scheme}, "power.total": power, "metric": "map_mse"}
        return es.run(es.load("analog-vs-digital").replace(changes), workers=1).summary().iloc[0]

    tree = run({"kind": "tree", "reporters": 128, "bits": 4}, 1e-3)
    spent = tree["energy"] - tree["routing_energy"]
    sums = run(PILOTS, spent / 1.6e-3)  # 100 slots of 16 µs
    assert sums["energy"] == pytest.approx(spent, rel=0.2)
    assert sums["map_mse"] > 1.5 * tree["map_mse"]
    assert tree["latency"] > 100 * sums["latency"]


@pytest.mark.parametrize(("quadrature", "fitted"), [(False, True), (True, False)])
def test_only_senders_that_share_a_slot_lose_their_power_law_to_pilots(quadrature, fitted):
    study = {
        "trials": 4,
        "slots": 8,
        "field": {"kind": "gaussian", "length": 200.0, "train": 100},
        "channel": {"noise_power": 1e-9, "sync": "pilots", "coherence_rounds": 100},
        "schemes": {"a": {"kind": "placed", "decoder": "wiener", "quadrature": quadrature}},
        "sweep": {"network.nodes": [16, 36]},
        "search": {"target_mse": 0.6},
    }
    results = es.run(study, workers=1)
    assert results.required["status"].tolist() == ["found", "found"]
    label = results.plot("required").axes[0].get_legend().texts[0].get_text()
    assert (label != "a") is fitted
