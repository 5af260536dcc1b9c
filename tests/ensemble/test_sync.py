"""Phases that are aligned by pilots: what they achieve, and what they cost."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.operators.projection import Dense, Projection
from ensemble_sim.model.protocols import Plan
from ensemble_sim.radio.alignment import best_budget, pilot_spread
from tests.ensemble.worlds import POWER, SLOT, Staged, make_world, play, play_one

CC2420 = {"preset": "cc2420"}


def piloted(nodes=64, slots=16, snr=1.0, rounds=100, **others):
    noise = POWER / snr
    return make_world(
        nodes, slots, sync="pilots", coherence_rounds=rounds, noise_power=noise, **others
    )


@pytest.mark.parametrize(
    ("db", "g", "c"),
    [
        (-10, 0.1957, 0.5123),
        (0, 0.5572, 0.6065),
        (5, 0.8034, 0.7488),
        (10, 0.9445, 0.9007),
        (20, 0.9950, 0.9900),
    ],
)
def test_the_moments_of_a_pilots_angle(db, g, c):
    spread = pilot_spread(10 ** (db / 10))
    assert (spread.cosine, spread.power) == pytest.approx((g, c), abs=5e-5)


@pytest.mark.parametrize(
    ("snr", "slots", "rounds", "nodes", "share"),
    [(1, 64, 100, 4096, 0.505), (100, 16, 10, 64, 0.125)],
)
def test_the_pilots_take_the_best_share_of_the_budget(snr, slots, rounds, nodes, share):
    metrics = play_one(piloted(nodes, slots, snr, rounds)).metrics
    assert metrics["sync_energy"] / metrics["energy"] == pytest.approx(share, abs=5e-4)
    assert metrics["radiated_power"] == pytest.approx(POWER)
    assert metrics["radiated_energy"] == pytest.approx(POWER * slots * SLOT)


@pytest.mark.parametrize(("snr", "std"), [(0.2, 0.0), (2.0, 0.0), (30.0, 0.0), (2.0, 0.5)])
def test_the_simulated_angles_have_those_moments(snr, std):
    nodes = 2**15
    world = piloted(slots=nodes, snr=snr, rounds=1, field=np.ones(nodes), phase_error_std=std)
    played, budget = play_one(world, "walsh"), best_budget(snr, snr)
    # A full set of Walsh chips is orthogonal, so undoing it gives each node's own cos θ.
    noise = world.streams.generator("channel noise").normal(0, np.sqrt(POWER / snr), nodes)
    amplitude = np.sqrt((1 - budget.share) * POWER)
    cosines = played.observation.projections.T @ (played.received - noise) / amplitude
    spread = pilot_spread(budget.snr)
    assert np.abs(cosines).max() < 1 + 1e-6
    assert cosines.mean() == pytest.approx(spread.cosine * np.exp(-(std**2) / 2), abs=0.012)
    power = (1 + spread.double_cosine * np.exp(-2 * std**2)) / 2
    assert np.mean(cosines**2) == pytest.approx(power, abs=0.006)


def test_every_round_pays_its_part_of_the_time_and_the_listening():
    nodes, rounds = 1000, 100
    aligned = play(piloted(nodes, 64, 100.0, rounds, radio=CC2420), rounds=2, trace=True)
    free = play_one(make_world(nodes, 64, noise_power=POWER / 100, radio=CC2420)).metrics
    metrics = aligned[0].metrics
    # A pilot takes one slot, and a correction of 8 bits two.
    assert metrics["channel_uses"] == free["channel_uses"] + 3 * nodes / rounds
    assert metrics["latency"] == pytest.approx(free["latency"] + 3 * nodes / rounds * SLOT)
    listening = 2 * SLOT * 62e-3 * nodes / rounds
    assert metrics["listen_energy"] - free["listen_energy"] == pytest.approx(listening)
    waking = 0.194e-3 * 62e-3 * nodes / rounds
    assert metrics["wake_energy"] - free["wake_energy"] == pytest.approx(waking)
    assert metrics["sync_energy"] > listening + waking + SLOT * 29.04e-3 * nodes / rounds
    assert metrics["coherence_time"] == pytest.approx((3 * nodes + rounds * (50 + 64)) * SLOT)
    assert (free["sync_energy"], "coherence_time" in free) == (0, False)
    events = [event.name for event in aligned[1].trace]
    assert events[:3] == ["sync pilots", "sync corrections", "beacon"]


def test_parts_of_a_slot_add_up_over_the_rounds():
    played = play(piloted(10, 4, rounds=20), rounds=20)
    assert sum(one.metrics["channel_uses"] for one in played) == 20 * 4 + 10 * (1 + 8)
    assert played[0].metrics["coherence_time"] == pytest.approx((20 * 4 + 90) * SLOT)
    resting = play_one(piloted(10, 4, rounds=20, radio={"round_period": 1.0}))
    assert resting.metrics["coherence_time"] == pytest.approx(19, abs=1e-3)


def test_a_pilot_takes_the_slots_that_the_peak_power_requires():
    metrics = play_one(piloted(8, 16, rounds=1, peak_power=POWER / 4)).metrics
    each = np.ceil(metrics["sync_energy"] / SLOT / 8 / (POWER / 4))
    assert each > 1
    assert metrics["channel_uses"] == 16 + 8 * (each + 8)
    assert metrics["realized_peak_power"] <= POWER / 4 * (1 + 1e-12)


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "cells"])
def test_the_budget_holds_under_path_loss_and_fading(scheme):
    channel = {"path_loss_exponent": 1.0, "fading": "rayleigh", "fading_cutoff": 0.2}
    world = piloted(field=np.resize([1, -1], 512), snr=300.0, rounds=2, **channel)
    played = play(world, scheme, 30)
    assert np.mean([one.metrics["radiated_power"] for one in played]) == pytest.approx(POWER, 0.05)
    assert played[0].metrics["sync_energy"] > 0.3 * played[0].metrics["energy"]


def test_pilots_and_data_together_keep_to_a_nodes_own_limit():
    limits = np.where(np.arange(64) == 5, POWER / 640, np.nan)
    played = play_one(piloted(field=np.ones(64), own={"power": limits}))
    assert played.node_energy[5] / (16 * SLOT) == pytest.approx(limits[5])


def test_lone_senders_need_no_pilots_and_a_silent_channel_no_energy():
    free, aligned = (
        play_one(make_world(noise_power=POWER, sync=sync), "points") for sync in ("ideal", "pilots")
    )
    assert np.array_equal(free.received, aligned.received)
    assert free.metrics == aligned.metrics
    free, aligned = (play_one(make_world(sync=sync)) for sync in ("ideal", "pilots"))
    assert np.array_equal(free.received, aligned.received)
    assert (aligned.metrics["sync_energy"], aligned.metrics["channel_uses"]) == (0, 32 + 64 * 9)


def test_phases_and_fades_hold_for_the_coherence_rounds():
    channel = {"fading": "rician", "estimation_error": 0.1, "phase_error_std": 0.3}
    world = piloted(snr=1e12, rounds=3, **channel)
    played = play(world, "matched", 4)
    first = played[0]
    assert [np.array_equal(one.gains, first.gains) for one in played] == [1, 1, 1, 0]
    alike = [np.allclose(one.received, first.received, rtol=0, atol=1e-6) for one in played]
    assert alike == [1, 1, 1, 0]
    controlled = make_world(power={"control": "full"}, fading="rayleigh", coherence_rounds=3)
    assert [one.metrics["sync_energy"] > 0 for one in play(controlled, rounds=4)] == [1, 0, 0, 1]


def load(scheme, **top):
    channel = {"noise_power": POWER, "sync": "pilots", "coherence_rounds": 10}
    table = {"slots": 16, "field": "blocks", "network": {"nodes": 64}, "channel": channel}
    return es.load(table | {"schemes": {"one": scheme}}).replace(top)


class InFourGroups:
    def plan(self, briefing):
        return Plan(lambda _, index: Dense(np.tile(np.arange(64) // 4 == index % 4, (2, 1))))


def four_at_random(seed, briefing):
    return es.Points(np.random.default_rng(seed).choice(64, 4, replace=False), 64)


@pytest.mark.parametrize("gain", ["measured", "declared"])
@pytest.mark.parametrize(
    ("scheme", "coherence", "pilots"),
    [
        (InFourGroups(), 1, 4),
        (InFourGroups(), 36, 16),
        (four_at_random, 36, 64),
        ("points", 36, 64),
        ({"kind": "scheduled", "cycle": 2}, 36, 8),
    ],
)
def test_the_first_round_pays_for_the_pilots_of_all_who_take_turns(scheme, coherence, pilots, gain):
    """Four nodes send in a round. A pilot takes one slot, and its correction eight."""
    changes = {"channel.coherence_rounds": coherence, "power.gain": gain, "rounds": 4}
    changes |= {"channel.quadrature": not isinstance(scheme, InFourGroups), "slots": 2}
    field = {"kind": "gaussian", "length": 2.0, "train": 200, "time_correlation": 0.99}
    for played in es.simulate_rounds(load(scheme, field=field, **changes)):
        slots = played.metrics["coherence_time"] / SLOT
        assert slots == pytest.approx(coherence * 2 + 9 * pilots)


def test_a_scheme_may_override_sync():
    def sync_energy(own, usual):
        scenario = load({"kind": "walsh", "sync": own}, **{"channel.sync": usual})
        return es.simulate(scenario).metrics["sync_energy"]

    assert sync_energy("ideal", "pilots") == 0 < sync_energy("pilots", "ideal")
    assert es.simulate(load("tdma")).metrics["sync_energy"] == 0


def test_a_scheme_may_have_a_coherence_time_of_its_own():
    own = load({"kind": "walsh", "coherence_rounds": 7}, **{"channel.sync": "pilots"})
    usual = load("walsh", **{"channel.sync": "pilots", "channel.coherence_rounds": 7})
    longer = usual.replace({"channel.coherence_rounds": 70})
    energies = [es.simulate(each).metrics["sync_energy"] for each in (own, usual, longer)]
    assert energies[0] == energies[1] > energies[2]


@pytest.mark.parametrize("gain", ["measured", "declared"])
def test_stages_that_leave_slots_unused_pay_for_pilots_within_the_budget(gain):
    def stages(seed, round_index, previous):
        yield es.Stage(es.Points(np.arange(64), 64))
        yield es.Stage(es.Walsh(seed, 64, 32), feedback_bits=1)

    metrics = es.simulate(load(Staged(stages), slots=500, power={"gain": gain})).metrics
    assert metrics["radiated_power"] == pytest.approx(POWER)
    assert metrics["sync_energy"] > 0


@pytest.mark.parametrize(
    ("scheme", "changes", "message"),
    [
        ("walsh", {"power.control": "full"}, 'channel.sync = "pilots" needs power.control'),
        ({"kind": "walsh", "control": "optimal", "sync": "pilots"}, {}, "one: sync = .* control ="),
        ({"kind": "tree", "sync": "pilots"}, {}, "sync is for analog schemes, and this kind"),
    ],
)
def test_settings_that_cannot_work_together_are_refused(scheme, changes, message):
    with pytest.raises(es.InputError, match=message):
        es.run(load(scheme, **changes), workers=1)


class OneSlotEach(Projection):
    """Sparse weights that refuse to be written out."""

    def __init__(self, slot_of):
        super().__init__(slot_of.max() + 1, len(slot_of))
        self.slot_of, self.nonzeros = slot_of, (np.arange(len(slot_of)), slot_of)

    def forward(self, values, start=0, stop=None):
        return np.bincount(self.slot_of, values)[start:stop]

    def backward(self, samples):
        return samples[self.slot_of]

    def toarray(self, start=0, stop=None):
        pytest.fail("the weights were written out")

    def active_slots(self, start=0, stop=None):
        return np.isin(self.slot_of, self.run(start, stop)).astype(int)

    def column_energy(self, start=0, stop=None):
        return self.active_slots(start, stop).astype(float)

    def column_peak(self):
        return np.ones(self.nodes)


@pytest.mark.parametrize("battery", [None, 2e-4])
def test_a_node_with_sparse_weights_pays_only_for_its_own_slot(battery):
    slot_of = np.concatenate([np.arange(60) % 30, np.arange(30, 34)])
    world = piloted(slots=34, radio=CC2420 | {"battery": battery}, resync_interval=20)
    sparse, dense = (
        play(world, Plan(lambda *_, w=weights: w), 2)
        for weights in (OneSlotEach(slot_of), Dense(np.eye(34)[:, slot_of]))
    )
    for ours, theirs in zip(sparse, dense, strict=True):
        np.testing.assert_allclose(ours.node_energy, theirs.node_energy)
        np.testing.assert_allclose(ours.received, theirs.received)
    slots_sent = sparse[0].accounts["transmit"] / (29.04e-3 * SLOT)
    np.testing.assert_allclose(slots_sent[-4:], 1)
    assert (slots_sent < 1.1).all()  # the others add a hundredth of their pilot
