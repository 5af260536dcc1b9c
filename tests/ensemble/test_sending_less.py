"""`report_change` and `every`: who sends and who sleeps, and what silence tells."""

from dataclasses import replace

import numpy as np
import pytest

import ensemble_sim as es
from tests.ensemble.worlds import SLOT, Staged, make_world, play

RADIO = {
    "receive_power": 0.05,
    "transmit_power": 0.03,
    "sleep_power": 1e-3,
    "sensing_energy": 1e-6,
    "beacon_bits": 20,
    "round_period": 2000 * SLOT,
}
CHANGES = {"bits": 12, "code_rate": 1.0, "report_change": 0.5}
CHAIN = {"kind": "tree", "link_range": 1.1, "bits": 12, "code_rate": 1.0}


def world_with(snapshots, **settings):
    world = make_world(field=snapshots[0], **settings)
    return replace(world, snapshots=lambda: iter(snapshots))


def test_a_change_is_counted_from_the_last_delivery_and_pays_for_its_address():
    speeds = np.array([0.0, 0.2, 0.3, -0.6, 0.0])
    rounds = play(
        world_with(np.outer(range(7), speeds), radio=RADIO), {"kind": "tdma", **CHANGES}, 7
    )
    for index, played in enumerate(rounds):
        sends = index % np.array([99, 3, 2, 1, 99]) == 0
        expected = {
            "transmit": sends * (12 + 3) * SLOT * 0.03,
            "listen": sends * 20 * SLOT * 0.05,
            "sleep": (2000 - sends * 35) * SLOT * 1e-3,
            "sensing": 1e-6,
        }
        for state, joules in expected.items():
            np.testing.assert_allclose(played.accounts[state], joules)
        moving = np.count_nonzero(index >= np.array([99, 3, 2, 1, 99])) / 5
        np.testing.assert_allclose(played.observation.held_variance, ~sends * 0.25 / 3)
        variance = (10 / 2**12) ** 2 / 12 + moving**2 * ~sends * 0.25 / 3
        np.testing.assert_allclose(played.observation.sensor_noise_variance, variance)
        assert np.abs(played.observation.samples - played.truth).max() < 0.5
        assert len(played.received) == sends.sum()


def test_other_kinds_refuse_report_change():
    schemes = {"a": {"kind": "hybrid", "report_change": 1.0}}
    with pytest.raises(es.InputError, match=r'a.report_change: .* kind = "tdma" or "tree"'):
        es.load({"field": "terrain", "slots": 4, "schemes": schemes})


def test_the_declared_variance_is_that_of_a_steady_drift():
    speeds = np.random.default_rng(0).uniform(0.01, 0.02, 200)
    rounds = play(world_with(np.outer(range(200), speeds)), {"kind": "tdma", **CHANGES}, 200)
    rounds = rounds[51:]  # by now every node has shown that it moves
    errors = [(each.observation.samples - each.truth) ** 2 for each in rounds]
    declared = [each.observation.noise.by_node * np.ones(200) for each in rounds]
    assert np.mean(errors) == pytest.approx(np.mean(declared), rel=0.1)


def test_relays_wake_for_the_beacon_only_if_a_node_below_them_has_a_turn():
    for played in play(make_world(6, radio=RADIO), CHAIN | {"reporters": 1}, 7)[1:]:
        (sender,), node = played.observation.projections.indices, np.arange(6)
        slots = 20 * (node <= sender) + 12 * (node < sender)
        np.testing.assert_allclose(played.accounts["listen"], slots * SLOT * 0.05)
    silent = play(make_world(6, radio=RADIO), CHAIN | CHANGES, 2)[1]
    np.testing.assert_allclose(silent.accounts["listen"], (node < 5) * 20 * SLOT * 0.05)
    assert (silent.metrics["transmissions"], silent.metrics["outage"]) == (0, 0)


@pytest.mark.parametrize(
    ("scheme", "off", "observed"), [({"kind": "tdma"}, 3, 6), (CHAIN, 5, 6), (CHAIN, 3, 3)]
)
def test_a_lost_node_passes_for_a_silent_one_until_the_tree_is_rebuilt(scheme, off, observed):
    def fail(ensemble):
        yield ensemble.until_round(1)
        ensemble.switch_off([off])

    first, _, last = play(make_world(6), scheme | CHANGES, 3, processes=[fail])
    assert last.observation.samples.tolist() == first.observation.samples[:observed].tolist()


def test_a_reading_that_does_not_arrive_is_an_outage_that_looks_like_silence_and_is_sent_later():
    values = np.arange(60)[:, None] // 6 * 0.6 - 3
    rounds = play(world_with(values, beacon_miss_probability=0.5), {"kind": "tdma", **CHANGES}, 60)
    held = np.nan
    for played in rounds:
        arrived = len(played.received) > 0
        assert played.metrics["outage"] == (held != played.truth[0] and not arrived)
        assert played.quiet != arrived
        held = played.truth[0] if arrived else held
    assert 0 < sum(each.metrics["outage"] for each in rounds) < 20
    assert sum(len(each.received) for each in rounds) == 10


@pytest.mark.parametrize("scheme", ["rademacher", "tdma", "hybrid"])
def test_a_skipped_round_costs_only_sleep_and_leaves_the_others_as_they_were(scheme):
    usual, rounds = (play(make_world(8, 4, radio=RADIO, every=n), scheme, 4) for n in (1, 3))
    for skipped in rounds[1:3]:
        np.testing.assert_allclose(skipped.node_energy, 2000 * SLOT * 1e-3)
        assert (skipped.observation, skipped.metrics["outage"]) == (None, 0)
    assert rounds[3].received.tolist() == usual[3].received.tolist()
    assert rounds[3].metrics == pytest.approx(usual[3].metrics)


def test_with_no_period_a_skipped_round_lasts_as_long_as_the_one_before():
    times = [each.metrics["time"] for each in play(make_world(8, 4, every=3), rounds=4)]
    assert times == pytest.approx(np.arange(1, 5) * 4 * SLOT)


@pytest.mark.parametrize(("coherence", "like"), [(12, 4), (2, 1)])
def test_pilots_are_shared_only_by_the_rounds_that_collect(coherence, like):
    def cost(rounds, every):
        channel = {"sync": "pilots", "noise_power": 1e-6, "coherence_rounds": rounds}
        return play(make_world(radio=RADIO, every=every, **channel))[0].metrics["sync_energy"]

    assert cost(coherence, 3) == pytest.approx(cost(like, 1))


@pytest.mark.parametrize("scheme", [{"kind": "points", "every": 3}, {"kind": "tdma", **CHANGES}])
def test_a_decoder_with_no_forecast_keeps_its_estimate_through_a_planned_silence(scheme):
    study = {"field": "terrain", "network": {"nodes": 64}, "slots": 16, "rounds": 3, "trials": 1}
    results = es.run(study | {"schemes": {"a": scheme | {"decoder": "linear"}}}, workers=1)
    assert results.rounds["mse"].nunique() == 1
    (trial,), first = results.trials.itertuples(), results.rounds.iloc[0]
    assert (trial.outage, trial.radiated_power) == (0, first["radiated_power"])


def test_a_decoder_with_a_forecast_is_scored_by_it():
    def decoder(_):
        return es.Estimate(np.zeros(4), forecast=lambda time: es.Estimate(np.full(4, time)))

    study = {"field": "terrain", "network": {"nodes": 4}, "slots": 2, "rounds": 4}
    estimate, levels = None, []
    for played in es.simulate_rounds(study | {"schemes": {"a": {"kind": "points", "every": 3}}}):
        estimate = played.reconstruct(decoder, estimate)
        levels.append(estimate.field[0])
    assert levels == [0, 1, 2, 0]


def each_node(seed, round_index, previous):
    yield es.Stage(np.eye(4))


@pytest.mark.parametrize("kind", ["rademacher", Staged(each_node)])
@pytest.mark.parametrize(
    "field",
    [
        {"kind": "array", "values": np.tile([[1.0], [5.0]], (4, 4)), "shape": [4], "train": 0},
        {"function": lambda x, y, t: 0 * x + 1 + t % 2 * 4},
        {"function": lambda x, y, t, rng: rng.choice([-1.0, 1.0], len(x)) * (1 + t % 2 * 4)},
    ],
)
def test_the_budget_is_met_though_the_skipped_rounds_are_stronger(field, kind):
    study = {"field": field | {"offset": 0.0, "rms": 2.0}, "network": {"nodes": 4}, "rounds": 8}
    scheme = {"kind": kind, "every": 2, "decoder": "linear"}
    played = es.simulate(study | {"slots": 4, "schemes": {"a": scheme}})
    assert played.metrics["radiated_power"] == pytest.approx(1e-3, rel=0.02)
