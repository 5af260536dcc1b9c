"""Power, noise, accounts, batteries and time."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.protocols import Plan
from tests.ensemble.worlds import POWER, SLOT, make_world, play, play_one

CC2420 = {"preset": "cc2420"}
CASTALIA = {0: 57.42, -1: 55.18, -3: 50.69, -5: 46.2, -7: 42.24, -10: 36.3, -15: 32.67, -25: 29.04}
WAKE = 0.194e-3 * 62e-3  # J


@pytest.mark.parametrize("scheme", ["rademacher", "walsh", "matched", "points"])
def test_measured_power_and_noise_are_as_set(scheme):
    signs = np.random.default_rng(0).choice([-2.0, 2.0], 256)
    world = make_world(
        field=290 + signs,
        slots=200,
        offset=290.0,
        mean_square=4.0,
        power={"total": "5 mW"},
        noise_power="-30 dBm",
    )
    played = play(world, scheme, rounds=20)
    for one in played:
        assert one.metrics["radiated_power"] == pytest.approx(5e-3)
        assert one.metrics["energy"] == pytest.approx(5e-3 * 200 * SLOT)
    gain = np.sqrt(5e-3 / 4)
    noise = [one.received - gain * (one.observation.projections @ signs) for one in played]
    assert np.var(noise) == pytest.approx(1e-6, rel=0.08)
    assert played[0].observation.channel_noise_variance == pytest.approx(1e-6 / gain**2)


def test_sensor_noise_counts_toward_the_budget():
    for reading in ("round", "slot"):
        network = {"sensor_noise_variance": 2.0, "sensor_noise": reading}
        played = play_one(make_world(20_000, 4, network=network))
        assert played.metrics["radiated_power"] == pytest.approx(POWER, rel=0.03)


def test_peak_node_power():
    world = make_world(slots=32, field=np.ones(256))
    assert play_one(world).metrics["peak_node_power"] == pytest.approx(POWER / 256)
    assert play_one(world, "points").metrics["peak_node_power"] == pytest.approx(POWER)
    # The finest of the first 32 Haar functions covers a sixteenth of the nodes.
    haar = {"kind": "matched", "basis": "haar"}
    assert play_one(world, haar).metrics["peak_node_power"] == pytest.approx(POWER / 16)


def test_one_second_of_listening_at_62_milliwatts():
    world = make_world(1, 1, radio={"receive_power": "62 mW", "beacon_bits": 62_500})
    played = play_one(world)
    assert played.metrics["listen_energy"] == pytest.approx(0.062)
    assert played.metrics["latency"] == pytest.approx(1 + SLOT)


def test_circuit_energy_of_a_burst_and_of_a_packet():
    burst = play_one(make_world(1000, 200, radio=CC2420))
    assert burst.accounts["transmit"][0] == pytest.approx(93e-6, rel=0.005)
    assert burst.accounts["listen"][0] == pytest.approx(50 * SLOT * 62e-3)
    packet = play_one(make_world(radio=CC2420), {"kind": "tdma", "bits": 16, "coding": "bpsk"})
    sending = packet.accounts["transmit"][0] + packet.accounts["amplifier"][0]
    assert sending == pytest.approx(35e-6, rel=0.005)


@pytest.mark.parametrize(("dbm", "milliwatts"), [*CASTALIA.items(), (-4, 50.69), (-40, 29.04)])
@pytest.mark.parametrize("scheme", ["points", {"kind": "tdma", "coding": "bpsk"}])
def test_a_cc2420_draws_what_castalia_lists_for_each_level(dbm, milliwatts, scheme):
    world = make_world(field=[1.0], slots=36, radio=CC2420, power={"total": f"{dbm} dBm"})
    metrics = play_one(world, scheme).metrics  # a packet of 144 bits takes 36 slots too
    sending = metrics["transmit_energy"] + metrics["amplifier_energy"]
    assert sending / (36 * SLOT) == pytest.approx(milliwatts * 1e-3)
    assert metrics["radiated_energy"] / (36 * SLOT) == pytest.approx(1e-3 * 10 ** (dbm / 10))


@pytest.mark.parametrize("scheme", ["rademacher", "points", {"kind": "tdma", "coding": "bpsk"}])
@pytest.mark.parametrize(("peak_power", "most"), [(None, 1e-3), (5e-3, 1e-3), (2e-4, 2e-4)])
def test_a_cc2420_radiates_a_milliwatt_at_most(scheme, peak_power, most):
    world = make_world(field=[1.0], radio=CC2420, power={"total": 1.0}, peak_power=peak_power)
    assert play_one(world, scheme).metrics["radiated_power"] == pytest.approx(most)


def test_the_receiver_allows_for_the_clipping_of_a_cc2420():
    played = play_one(make_world(2000, 2000, radio=CC2420, power={"per_node": "1 mW"}))
    sums = played.observation.projections @ played.truth
    # Left alone, clipping at one standard deviation would give a gain of 0.68.
    assert played.observation.centered @ sums / (sums @ sums) == pytest.approx(1, abs=0.05)


def test_a_node_wakes_whenever_it_has_slept():
    radio = CC2420 | {"round_period": 1.0}
    for played in play(make_world(radio=radio), rounds=2):
        np.testing.assert_allclose(played.accounts["wake"], WAKE)
    assert play(make_world(radio=CC2420), rounds=2)[1].metrics["wake_energy"] == 0
    # A lone sender whose turn comes sooner than it could wake stays on after the beacon.
    in_turn = Plan(lambda *_: Points(np.arange(20), 20))
    waits = np.minimum(np.arange(20) * SLOT * 62e-3, WAKE)
    for pilots in (0, 1):
        played = play_one(make_world(20, 20, radio=radio, pilot_slots=pilots), in_turn)
        np.testing.assert_allclose(played.accounts["wake"], WAKE + (WAKE if pilots else waits))
    packets = play_one(make_world(5, radio=radio), "tdma").accounts["wake"]
    np.testing.assert_allclose(np.sort(packets), np.array([1, 2, 2, 2, 2]) * WAKE)
    # On a chain, each relay wakes for its child's packet and stays on to send its own.
    chain = play(make_world(4, radio=radio), {"kind": "tree", "link_range": 1.0}, 2)[1]
    np.testing.assert_allclose(chain.accounts["wake"], np.array([2, 2, 1, 1]) * WAKE)


def test_point_sampling_has_k_senders_and_the_rest_sleep():
    world = make_world(100, 10, radio=CC2420)
    played = play_one(world, "points")
    assert np.count_nonzero(played.accounts["transmit"]) == played.metrics["transmissions"] == 10
    assert played.metrics["transmit_energy"] == pytest.approx(10 * SLOT * 29.04e-3)
    assert played.accounts["listen"].all()  # any node may be picked
    placed = play_one(world, Plan(lambda *_: Points(np.arange(10), 100), follows_seed=False))
    np.testing.assert_allclose(placed.node_energy[10:], 60 * SLOT * 1.4e-3)


def test_resyncs_and_downloads_are_paid_for():
    plan = Plan(lambda *_: Dense(np.ones((100, 8))), download_bits=np.arange(8) * 400.0)
    first, second = play(make_world(8, 100, radio=CC2420, resync_interval=30), plan, rounds=2)
    assert first.metrics["download_energy"] == pytest.approx(2800 * SLOT * 62e-3 + 7 * WAKE)
    assert second.metrics["download_energy"] == 0
    np.testing.assert_allclose(second.accounts["listen"], 4 * 50 * SLOT * 62e-3)
    extra = first.accounts["listen"] - second.accounts["listen"]
    np.testing.assert_allclose(extra, np.arange(8) * 100 * SLOT * 62e-3, atol=1e-18)
    assert first.metrics["channel_uses"] == second.metrics["channel_uses"] == 300
    assert second.metrics["time"] == pytest.approx((700 + 600) * SLOT)


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "points", "tdma", "tree", "hybrid"])
def test_accounts_add_up_to_the_drop_of_each_battery(scheme):
    seen = []

    def watch(ensemble):
        seen.append(ensemble)
        yield from ()

    radio = CC2420 | {"battery": 2e-3, "round_period": 0.2, "sensing_energy": 1e-6}
    loss = {"path_loss_db": 55.0, "path_loss_exponent": 3.0, "noise_power": 1e-13}
    world = make_world(30, 8, radio=radio, failure_rate=0.1, fading="rayleigh", **loss)
    played = play(world, scheme, rounds=9, processes=[watch])
    spent = sum(sum(one.accounts.values()) for one in played)
    np.testing.assert_allclose(spent, 2e-3 - seen[0].charge, rtol=1e-9)
    assert (spent <= 2e-3 * (1 + 1e-9)).all()
    assert sum(one.metrics["energy"] for one in played) == pytest.approx(spent.sum())
    assert played[0].metrics["alive_nodes"] > 25
    assert played[-1].metrics["alive_nodes"] == played[-1].metrics["energy"] == 0
    assert all(np.isfinite(list(one.metrics.values())).all() for one in played)


def test_a_battery_for_ten_slots_lasts_ten():
    world = make_world(field=np.ones(4), slots=32, radio={"battery": 10 * SLOT * POWER / 4})
    played = play_one(world)
    assert played.metrics["first_death"] == pytest.approx(10 * SLOT)
    assert played.received[:10].any()
    assert not played.received[10:].any()
    assert "first_death" not in play_one(make_world()).metrics


def test_with_every_node_dead_pilots_record_an_outage():
    radio = {"battery": 1e-12, "transmit_power": 1.0}
    for scheme in ("rademacher", "points"):
        played = play_one(make_world(radio=radio, pilot_slots=1), scheme)
        assert (played.observation, played.metrics["outage"]) == (None, 1)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"fading": "rayleigh", "fading_cutoff": 0.0}, "channel.fading_cutoff"),
        ({"fading": "rician", "fading_cutoff": 0.0}, "channel.fading_cutoff"),
        ({"fading": "rician", "rician_factor": 100.0, "fading_cutoff": 5.0}, "no node"),
        ({"radio": {"round_period": 1e-5}}, "radio.round_period"),
    ],
)
def test_settings_that_cannot_work_are_refused(changes, key):
    with pytest.raises(InputError, match=key):
        make_world(**changes).knowledge.check(object())


def test_weights_of_zero_are_refused():
    with pytest.raises(InputError, match="not all zero"):
        play_one(make_world(4, 2), Plan(lambda *_: Dense(np.zeros((2, 4)))))


def dated(hours, scheme, **radio):
    times = np.datetime64("2020-01-01T00") + np.asarray(hours)
    values = np.random.default_rng(0).normal(size=(len(times), 4))
    field = es.Field(values, np.arange(4.0), times=times)
    table = {"slots": 2, "trials": 1, "field": field, "schemes": {"a": scheme}}
    scenario = es.load(table | {"radio": {"preset": "cc2420", **radio}})
    return list(es.simulate_rounds(scenario.replace({"field.train": 10})))


@pytest.mark.parametrize("scheme", ["rademacher", "tdma"])
def test_a_recordings_dates_set_the_times_of_its_rounds(scheme):
    last = dated(np.arange(60), scheme, battery=100.0)[-1].metrics
    assert last["time"] == pytest.approx(50 * 3600)
    assert last["first_death"] == pytest.approx(100 / 1.4e-3, rel=1e-3)  # sleep empties it

    uneven = [*range(10), 10, 11, 35, 37]
    ends = [played.metrics["time"] / 3600 for played in dated(uneven, scheme)]
    assert ends == pytest.approx([1, 25, 27, 29])
    assert dated(uneven, scheme, round_period=2.0)[-1].metrics["time"] == pytest.approx(8)


def test_an_acknowledgment_follows_its_packet_after_twelve_symbols():
    def tdma(**radio):
        world = make_world(5, fading="rician", radio={"preset": "cc2420", **radio})
        return play_one(world, {"kind": "tdma", "code_rate": 1.0}).metrics

    real, hasty = tdma(), tdma(ack_delay=0.0)
    assert real["transmissions"] == 5
    assert real["latency"] - hasty["latency"] == pytest.approx(5 * 192e-6)
    assert real["listen_energy"] - hasty["listen_energy"] == pytest.approx(5 * 192e-6 * 62e-3)
