import numpy as np
import pytest

from tests.ensemble.worlds import make_world, plan_for, play


@pytest.mark.parametrize("slots", [1, 7, 10, 47])
def test_no_node_sends_twice_before_all_have_sent(slots):
    rounds = play(make_world(20, slots), "points", 25)
    senders = np.concatenate([played.observation.projections.indices for played in rounds])
    assert len(senders) == 25 * slots
    assert all(len(set(senders[first:][:20])) == 20 for first in range(len(senders) - 19))


@pytest.mark.parametrize("every", [1, 3])
@pytest.mark.parametrize("kind", ["tdma", "tree"])
def test_reporters_take_turns_in_the_rounds_that_collect(kind, every):
    rounds = play(make_world(18, every=every), {"kind": kind, "reporters": 6}, 3 * every)
    senders = [played.observation.projections.indices for played in rounds[::every]]
    assert sorted(np.concatenate(senders)) == list(range(18))


def test_with_replacement_a_node_is_missed_at_the_expected_rate():
    plan = plan_for(make_world(100, 100), {"kind": "points", "replacement": True})
    missed = [plan.weights(seed, 0).active_slots() == 0 for seed in range(200)]
    assert np.mean(missed) == pytest.approx(0.99**100, abs=0.01)


@pytest.mark.parametrize("replacement", [False, True])
def test_more_slots_only_add_senders(replacement):
    def senders(slots):
        plan = plan_for(make_world(64, slots), {"kind": "points", "replacement": replacement})
        return plan.weights(3, 0).indices.tolist()

    for slots in (1, 20, 21, 64):
        assert senders(slots) == senders(100)[:slots]


def test_a_whole_pass_radiates_exactly_the_budget():
    rounds = play(make_world(20, 5, path_loss_exponent=2.0), "points", 4)
    assert np.mean([each.metrics["radiated_power"] for each in rounds]) == pytest.approx(1e-3)


def test_stale_seeds_do_harm_only_until_each_node_has_heard_one_beacon():
    world = make_world(40, 40, beacon_miss_probability=0.4, missed_beacon="stale")
    first, *_, last = play(world, "points", 30)
    for played, is_exact in ((first, False), (last, True)):
        seen = played.observation
        assert np.allclose(seen.samples, seen.projections @ played.truth) == is_exact
