"""Digital links that choose their own rate and power."""

import networkx as nx
import numpy as np
import pytest
from scipy.spatial.distance import cdist

from tests.ensemble.worlds import POWER, SLOT, make_world, play, play_one

GAP = 10**0.3
SCATTERED = np.random.default_rng(4).uniform(-75, 75, (150, 2))
OUTDOORS = {"noise_power": 10**-13.5, "path_loss_db": 55.0, "path_loss_exponent": 2.4}
CIRCUITS = {"transmit_power": 1e-3, "receive_power": 2e-3}


def least_bit_energy(loss, noise, circuits):
    """Joules, by brute force over a fine range of rates. Infinite where no rate reaches."""
    rates = np.geomspace(1 / 256, 1, 400)
    power = np.multiply.outer(loss, noise * GAP * (4**rates - 1))
    return np.where(power <= POWER, (power + circuits) / rates * SLOT, np.inf).min(axis=-1)


@pytest.mark.parametrize("circuits", [0.0, 1e-6, 1e-4, 3e-2])
def test_each_link_spends_little_more_than_the_least(circuits):
    radio = {"transmit_power": circuits}
    played = play_one(make_world(150, positions=SCATTERED, radio=radio, **OUTDOORS), "tdma")
    least = 8 * least_bit_energy(10**5.5 * np.hypot(*SCATTERED.T) ** 2.4, 10**-13.5, circuits)
    assert played.metrics["unreachable_nodes"] == played.metrics["lost_readings"] == 0
    assert played.metrics["realized_peak_power"] <= POWER
    assert (played.node_energy >= 0.99 * least).all()
    assert (played.node_energy <= 1.3 * least).all()  # rates come in steps of 19%


def test_an_ideal_radio_stops_within_a_tenth_of_the_shannon_limit():
    metrics = play_one(make_world(10, noise_power=1e-9), "tdma").metrics
    limit = 80 * 2 * np.log(2) * 1e-9 * GAP * SLOT
    assert 1 < metrics["energy"] / limit < 1.1
    assert metrics["channel_uses"] == 80 * 8


@pytest.mark.parametrize("radio", [{}, CIRCUITS])
def test_a_tree_spends_little_more_than_the_best_routes_over_all_links(radio):
    played = play_one(make_world(150, positions=SCATTERED, radio=radio, **OUTDOORS), "tree")
    everyone = np.vstack([SCATTERED, [0, 0]])
    loss = 10**5.5 * np.maximum(cdist(everyone, everyone), 1) ** 2.4
    costs = least_bit_energy(loss, 10**-13.5, sum(radio.values()))
    costs[150] = least_bit_energy(loss[150], 10**-13.5, radio.get("transmit_power", 0))
    graph = nx.DiGraph(np.where(np.isfinite(costs), costs, 0))
    least = 8 * sum(nx.single_source_dijkstra_path_length(graph, 150).values())
    assert played.metrics["unreachable_nodes"] == 0
    assert 0.99 * least < played.metrics["energy"] < 1.2 * least


@pytest.mark.parametrize("noise", [0.0, 10**-13.5])
@pytest.mark.parametrize("scheme", ["tdma", "tree", "hybrid"])
def test_a_cc2420_hears_down_to_its_sensitivity(scheme, noise):
    for loss, unreachable in ((94.9, 0), (95.1, 4)):
        world = make_world(4, radio={"preset": "cc2420"}, noise_power=noise, path_loss_db=loss)
        metrics = play_one(world, scheme).metrics
        assert (metrics["unreachable_nodes"], metrics["lost_readings"]) == (unreachable, 0)


@pytest.mark.parametrize("fading", ["rayleigh", "rician"])
@pytest.mark.parametrize("radio", [{}, CIRCUITS])
@pytest.mark.parametrize("retries", [2, 7])
def test_links_leave_a_margin_for_fades(fading, radio, retries):
    world = make_world(20_000, noise_power=POWER / 3, fading=fading, radio=radio)
    metrics = play_one(world, {"kind": "tdma", "retries": retries}).metrics
    assert metrics["lost_readings"] / 20_000 < 2e-3
    assert metrics["peak_node_power"] <= metrics["realized_peak_power"] <= POWER


def test_a_sender_waits_out_a_fade_that_costs_more_than_another_attempt():
    world = make_world(5000, noise_power=POWER / 1e4, fading="rayleigh")
    patient, eager = (play_one(world, {"kind": "tdma", "code_rate": r}) for r in (None, 1 / 8))
    assert patient.metrics["energy"] < eager.metrics["energy"] / 4
    assert patient.metrics["lost_readings"] == 0


@pytest.mark.parametrize("scheme", ["tdma", "tree", "hybrid"])
def test_links_speed_up_to_fit_the_period(scheme):
    def second_round(**radio):
        world = make_world(40, 4, noise_power=1e-9, path_loss_exponent=2.0, radio=radio)
        return play(world, scheme, 2)[1].metrics

    free = second_round()
    hurried = second_round(round_period=free["latency"] / 3)
    assert free["latency"] / 6 < hurried["latency"] <= free["latency"] / 3
    assert free["energy"] < hurried["energy"] < 1.5 * free["energy"]


def test_without_a_period_the_sleep_of_the_others_is_a_reason_to_hurry():
    def slots(**radio):
        world = make_world(10, noise_power=1e-9, radio={"sleep_power": 1e-6, **radio})
        return play_one(world, "tdma").metrics["channel_uses"]

    assert (slots(), slots(round_period=1.0)) == (80, 640)


def test_neighbor_tables_hold_the_long_links_that_shadowing_favors(monkeypatch):
    world = make_world(150, positions=SCATTERED, shadowing_std_db=4.0, **OUTDOORS)
    energy = play_one(world, "tree").metrics["energy"]
    monkeypatch.setattr("ensemble_sim.radio.routing._NEAREST", 150)
    assert energy == pytest.approx(play_one(world, "tree").metrics["energy"], rel=0.02)
