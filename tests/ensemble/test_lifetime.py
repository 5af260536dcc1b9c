import math

import networkx
import numpy as np
import pytest

import ensemble_sim as es

TREE = {"power.total": "-12 dBm"}
AMPLIFIER_ONLY = {"radio.preset": "ideal", "radio.battery": 18_720, "radio.sleep_power": 0}
AMPLIFIER_ONLY |= {"field": "terrain", "channel.shadowing_std_db": 6}


def outdoors(scheme, changes=None):
    table = {
        "slots": 12,
        "rounds": 20,
        "field": {"kind": "gaussian", "train": 0, "time_correlation": 0.5},
        "network": {"nodes": 36},
        "channel": {"noise_figure_db": 10, "path_loss_db": 50, "path_loss_exponent": 2.7},
        "radio": {"preset": "nrf52840", "round_period": 1.0, "sleep_power": "1 uW"},
        "schemes": {"only": scheme},
    }
    return es.load(table).replace(changes or {})


def projected(scenario):
    *_, last = es.simulate_rounds(scenario)
    return last.metrics["projected_lifetime"]


@pytest.mark.parametrize(
    ("scheme", "changes"),
    [
        ("walsh", {"channel.fading": "rayleigh", "channel.sync": "pilots"}),
        ({"kind": "points", "quadrature": True, "every": 2}, {"slots": 8, "warm_up": 3}),
        ({"kind": "scheduled", "decoder": "wiener"}, {"field.train": 200, "slots": 5}),
        ({"kind": "tree", "reporters": 5}, TREE),
        ("walsh", AMPLIFIER_ONLY | {"channel.antennas": 4}),
        ({"kind": "points", "quadrature": True}, AMPLIFIER_ONLY | {"channel.pilot_slots": 2}),
    ],
)
def test_twenty_rounds_foretell_the_first_death(scheme, changes):
    scenario = outdoors(scheme, changes)
    scenario = scenario.replace({"radio.battery": 18_720 * 200 / projected(scenario)})
    full = es.simulate_rounds(scenario.replace({"rounds": 400}))
    death = next(filter(None, (played.metrics.get("first_death") for played in full)))
    assert projected(scenario) == pytest.approx(death, rel=0.05)
    assert projected(scenario.replace({"rounds": 1 + int(death)})) == death


@pytest.mark.parametrize("rounds", [1, 3])
@pytest.mark.parametrize("scheme", ["points", "rademacher"])
def test_an_ideal_radio_drains_at_its_share_of_the_budget(scheme, rounds):
    """Whatever the readings were, and whoever has had a turn."""
    radio = {"battery": 5.0, "round_period": "1 min"}
    scenario = outdoors(scheme, {"radio": radio, "channel": {}, "slots": 2, "rounds": rounds})
    assert projected(scenario) == pytest.approx(5.0 / (1e-3 / 36 * 2 * 16e-6 / 60), rel=1e-5)


def test_reporting_changes_costs_as_often_as_a_reading_moves():
    changes = {"field.time_correlation": 0, "radio.sleep_power": 0}
    always, on_change = (
        projected(outdoors({"kind": "tdma", "report_change": distance}, changes))
        for distance in (0.0, 0.5)
    )
    # Two independent readings differ by 0.5 with this chance. The kept one is only roughly normal.
    assert always / on_change == pytest.approx(math.erfc(0.25), rel=0.07)


def test_one_round_leaves_out_the_costs_that_come_only_once():
    for scheme, changes in (("points", {"slots": 2}), ({"kind": "tree", "reporters": 9}, TREE)):
        scenario = outdoors(scheme, changes)
        assert projected(scenario.replace({"rounds": 1})) == pytest.approx(
            projected(scenario), 0.03
        )


def test_there_is_no_projection_without_a_battery_or_a_chance_to_stay_silent():
    once = outdoors({"kind": "tdma", "report_change": 1}, {"rounds": 1})
    assert "projected_lifetime" not in es.simulate(once).metrics
    assert "projected_lifetime" not in es.simulate(outdoors("points", {"radio": {}})).metrics


def test_the_topology_is_the_tree_that_carried_the_packets():
    played = es.simulate(outdoors({"kind": "tree", "reporters": 5}, TREE))
    graph = played.topology()
    used = graph.edge_subgraph(graph.edges)
    assert networkx.is_arborescence(used.reverse())
    assert 5 <= used.number_of_edges() < 36
    assert networkx.dag_longest_path_length(graph, weight=None) > 1
    for child, parent, link in graph.edges(data=True):
        distance = math.dist(graph.nodes[child]["pos"], graph.nodes[parent]["pos"])
        assert link["loss_db"] == pytest.approx(50 + 27 * np.log10(distance))
    assert sum(dict(graph.nodes("energy")).values()) == pytest.approx(played.metrics["energy"])


def test_an_analog_topology_is_a_star_of_the_senders():
    played = es.simulate(outdoors("points"))
    senders = played.observation.projections.sampled_nodes
    assert set(played.topology().edges) == {(node, "fusion center") for node in senders}
