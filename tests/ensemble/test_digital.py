"""The digital baselines: counts, costs, losses and routes."""

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import ensemble_sim as es
from tests.ensemble.worlds import POWER, SLOT, make_world, play, play_one

SCATTERED = np.random.default_rng(4).uniform(-50, 50, (300, 2))


def ancestry(parents):
    """Each node's hops to the fusion center, and the size of its subtree."""
    depths, sizes = np.zeros((2, len(parents)), int)
    for node in np.flatnonzero(parents > -2):
        above = node
        while above != -1:
            depths[node] += 1
            sizes[above] += 1
            above = parents[above]
    return depths, sizes


@pytest.mark.parametrize("rate", [0.5, 1.0, 4.0])
def test_tdma_sends_with_the_power_of_the_shannon_limit(rate):
    world = make_world(20, noise_power=1e-15, path_loss_db=40.0, path_loss_exponent=2.0)
    played = play_one(world, {"kind": "tdma", "bits": 12, "code_rate": rate, "coding_gap_db": 6.0})
    power = 1e-15 * 1e4 * np.arange(1, 21) ** 2 * (2 ** (2 * rate) - 1) * 10**0.6
    np.testing.assert_allclose(played.node_energy, power * 12 / rate * SLOT)
    assert played.metrics["channel_uses"] == 20 * 12 / rate
    assert played.metrics["peak_node_power"] == pytest.approx(power[-1])


def test_readings_are_quantized_and_the_error_is_declared():
    played = play_one(make_world(5000, offset=290.0), {"kind": "tdma", "bits": 5})
    error = played.observation.samples - played.observation.projections @ played.truth
    assert len(np.unique(played.received.round(9))) <= 32
    assert played.observation.sensor_noise_variance == pytest.approx((10 / 32) ** 2 / 12)
    assert np.mean(error**2) == pytest.approx((10 / 32) ** 2 / 12, rel=0.05)


def test_counts_of_values_on_a_tree():
    radio = {"receive_power": 0.05, "transmit_power": 0.03}
    world = make_world(300, 10, positions=SCATTERED, radio=radio)
    link = {"link_range": 14.0, "coding": "bpsk"}
    tree = play_one(world, {"kind": "tree", **link})
    depths, sizes = ancestry(tree.parents)
    assert (tree.metrics["unreachable_nodes"], tree.observation.projections.slots) == (0, 300)
    assert tree.metrics["values_sent"] == tree.metrics["transmissions"] == depths.sum()
    np.testing.assert_allclose(tree.accounts["transmit"], sizes * 8 * SLOT * 0.03)
    np.testing.assert_allclose(tree.accounts["listen"], (sizes - 1) * 8 * SLOT * 0.05)
    assert tree.metrics["radiated_energy"] == pytest.approx(depths.sum() * 8 * SLOT * POWER)

    pure = play_one(world, {"kind": "hybrid", "pure": True, **link})
    mixed = play_one(world, {"kind": "hybrid", **link})
    assert pure.metrics["values_sent"] == 300 * 10
    assert mixed.metrics["values_sent"] == np.minimum(sizes, 10).sum() < depths.sum()
    readings = tree.observation.projections.T @ tree.received
    for played in (pure, mixed):
        np.testing.assert_allclose(played.received, played.observation.projections @ readings)


def test_values_share_packets():
    world = make_world(10, radio={"payload_bits": 32, "header_bits": 100})
    played = play_one(world, {"kind": "tree", "link_range": 1.0})
    packets = sum(-(-load // 4) for load in range(1, 11))
    assert played.metrics["transmissions"] == packets
    assert played.metrics["channel_uses"] == 100 * packets + 8 * 55


@pytest.mark.parametrize("reach", [8.0, 12.0, 30.0])
def test_routes_have_the_fewest_hops_and_the_rest_are_counted(reach):
    played = play_one(make_world(300, positions=SCATTERED), {"kind": "tree", "link_range": reach})
    everyone = np.vstack([SCATTERED, [0, 0]])
    hops = nx.shortest_path_length(nx.Graph(cdist(everyone, everyone) <= reach), 300)
    assert ancestry(played.parents)[0].tolist() == [hops.get(node, 0) for node in range(300)]
    assert played.metrics["unreachable_nodes"] == 301 - len(hops)


@pytest.mark.parametrize("retries", [0, 2])
def test_lost_packets_follow_the_bit_error_rate_and_are_retried(retries):
    world = make_world(20_000, noise_power=POWER / 3.5, radio={"ack_bits": 3, "receive_power": 1.0})
    metrics = play_one(world, {"kind": "tdma", "coding": "bpsk", "retries": retries}).metrics
    loss = 1 - stats.norm.cdf(3.5**0.5) ** 8
    assert metrics["lost_readings"] == pytest.approx(20_000 * loss ** (retries + 1), rel=0.15)
    attempts = 20_000 * sum(loss**tries for tries in range(retries + 1))
    assert metrics["transmissions"] == pytest.approx(attempts, rel=0.01)
    assert metrics["radiated_energy"] == pytest.approx(metrics["transmissions"] * 8 * SLOT * POWER)
    acks = metrics["transmissions"] * 3 * SLOT if retries else 0
    assert metrics["listen_energy"] == pytest.approx(acks)


def test_links_that_lose_most_packets_are_not_in_the_graph():
    world = make_world(50, noise_power=1e-6, path_loss_exponent=2.0)
    played = play_one(world, {"kind": "tdma", "coding": "bpsk"})
    delivery = stats.norm.cdf(np.sqrt(1e3) / np.arange(1, 51)) ** 8
    assert np.array_equal(played.parents == -1, delivery >= 0.5)


def test_coded_links_are_in_outage_when_the_fade_is_too_deep():
    world = make_world(20_000, noise_power=POWER / 30, fading="rayleigh")
    scheme = {"kind": "tdma", "code_rate": 1.0, "coding_gap_db": 0.0, "retries": 0}
    played = play_one(world, scheme)
    assert played.metrics["lost_readings"] / 20_000 == pytest.approx(1 - np.exp(-0.1), abs=0.008)


def test_sums_lose_the_subtrees_behind_a_lost_packet():
    field = np.full(6, 2.5)  # the middle of a one-bit cell
    world = make_world(field=field, slots=400, noise_power=POWER / 4, path_loss_exponent=0.0)
    scheme = {"kind": "hybrid", "pure": True, "bits": 1, "retries": 0, "link_range": 1.0}
    played = play_one(world, scheme | {"coding": "bpsk"})
    partial = np.cumsum(played.observation.projections.toarray() * field, axis=1)
    candidates = np.column_stack([np.zeros(400), partial])
    assert np.isclose(candidates, played.received[:, None]).any(axis=1).all()
    delivery = stats.norm.cdf(2) ** 4
    expected = 6 - sum(delivery**hops for hops in range(1, 7))
    assert played.metrics["lost_readings"] == pytest.approx(expected, rel=0.2)


def test_the_tree_is_rebuilt_when_a_relay_goes():
    world, scheme = make_world(300, positions=SCATTERED), {"kind": "tree", "link_range": 14.0}
    sizes = ancestry(play_one(world, scheme).parents)[1]
    relay, leaf = sizes.argmax(), sizes.argmin()

    def remove(ensemble):
        yield ensemble.until_slot(100, round=1)
        ensemble.switch_off(relay)
        yield ensemble.until_round(4)
        ensemble.switch_on(relay)
        yield ensemble.until_round(5)
        ensemble.switch_off(leaf)

    played = play(world, scheme, 6, processes=[remove])
    assert [one.metrics["tree_builds"] for one in played] == [1, 0, 1, 0, 1, 0]
    delivered = [one.observation.projections.slots for one in played]
    assert delivered == [300, 300 - sizes[relay], 299, 299, 300, 299]
    assert relay not in played[2].parents


def test_building_a_tree_is_paid_for_once_and_is_not_latency():
    radio = {"beacon_bits": 10, "receive_power": 0.05, "transmit_power": 0.03}
    first, second = (one.metrics for one in play(make_world(radio=radio), "tree", 2))
    assert first["routing_energy"] == pytest.approx(64 * 10 * SLOT * (0.05 + 0.03 + POWER))
    assert first["energy"] - second["energy"] == pytest.approx(first["routing_energy"])
    assert first["channel_uses"] - second["channel_uses"] == 64 * 10
    assert first["latency"] == second["latency"]


def test_a_process_cuts_tdma_short_between_packets():
    def blackout(ensemble):
        yield ensemble.until_slot(100)
        ensemble.switch_off(slice(None))

    played = play_one(make_world(), "tdma", processes=[blackout])
    assert played.observation.projections.indices.tolist() == list(range(13))


def test_a_relay_runs_out_of_charge_while_forwarding():
    world = make_world(10, radio={"battery": 6.5 * 8 * SLOT * POWER})
    played = play_one(world, {"kind": "tree", "link_range": 1.0, "coding": "bpsk"})
    # The fourth node has seven readings to send, and dies after six. So does each one after it.
    assert played.observation.projections.slots == 6
    assert played.metrics["alive_nodes"] == 6
    assert played.metrics["first_death"] == pytest.approx((21 + 6) * 8 * SLOT)


@pytest.mark.parametrize("scheme", ["tdma", "tree", "hybrid"])
def test_a_fusion_center_that_nobody_reaches_is_recorded(scheme):
    played = play_one(make_world(noise_power=1.0), scheme)
    assert played.observation is None
    assert (played.metrics["outage"], played.metrics["unreachable_nodes"]) == (1, 64)
    assert np.isfinite(list(played.metrics.values())).all()


@pytest.mark.parametrize("scheme", ["rademacher", "tdma", "tree", "hybrid"])
def test_nodes_may_share_a_position(scheme):
    positions = np.repeat([[0.0, 0.0], [5.0, 0.0]], 20, axis=0)
    loss = {"path_loss_db": 55.0, "path_loss_exponent": 2.4, "shadowing_std_db": 4.0}
    played = play_one(make_world(40, positions=positions, noise_power=1e-14, **loss), scheme)
    assert np.isfinite(played.observation.centered).all()
    assert played.node_energy.all()


def test_only_reporters_with_a_reading_report():
    field = np.where(np.arange(64) < 32, np.nan, 1.0)
    for scheme in ("tdma", "tree"):
        first, second = play(make_world(field=field), {"kind": scheme, "reporters": 20}, 2)
        heard = first.observation.projections.indices
        assert 0 < len(heard) < 20
        assert heard.min() >= 32
        assert set(heard) != set(second.observation.projections.indices)


@pytest.mark.parametrize("kind", ["tdma", "tree"])
def test_the_default_range_has_room_for_sensor_noise_and_a_stated_one_is_kept(kind):
    def misses(**field):
        played = es.simulate(
            {
                "slots": 1,
                "field": {"kind": "spikes", "train": 0, **field},
                "network": {"nodes": 900, "sensor_noise_variance": 0.04},
                "schemes": {"only": kind},
            }
        )
        return played.observation.samples - played.observation.projections @ played.truth

    # Nearly all nodes lie at the low end. Noise that is clipped there has the mean σ/√(2π).
    assert misses().mean() == pytest.approx(0, abs=0.02)
    assert misses().var() == pytest.approx(0.04, rel=0.15)
    assert misses(value_range=[0, 9]).mean() == pytest.approx(0.2 / (2 * np.pi) ** 0.5, abs=0.02)
