import numpy as np
import pytest

from ensemble_sim.schemes.points import random_points


@pytest.mark.parametrize("slots", [1, 50, 100, 230])
def test_no_node_sends_twice_before_all_have_sent(slots):
    counts = random_points(7, 100, slots).active_slots()
    assert counts.sum() == slots
    assert counts.max() - counts.min() <= 1


def test_with_replacement_a_node_is_missed_at_the_expected_rate():
    missed = [random_points(seed, 100, 100, True).active_slots() == 0 for seed in range(200)]
    assert np.mean(missed) == pytest.approx(0.99**100, abs=0.01)


@pytest.mark.parametrize("replacement", [False, True])
def test_more_slots_only_add_senders(replacement):
    most = random_points(3, 64, 100, replacement).indices
    for slots in (1, 20, 21, 64):
        assert random_points(3, 64, slots, replacement).indices.tolist() == most[:slots].tolist()
