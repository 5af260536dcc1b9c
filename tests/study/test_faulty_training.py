"""Training that misleads: one slow series, a node that is stuck or absent, and wild readings."""

import numpy as np
import pytest

import ensemble_sim as es
from tests.learning.known_fields import smooth_series

NODES, TRAIN = 20, 600
CLEAN = 20 + smooth_series(TRAIN + 40, NODES, correlation=0.8, length=4.0)
JITTER = 0.03 * np.random.default_rng(1).normal(size=TRAIN)
FAULTS = {
    "stuck": 20.0,
    "stuck far off": 0.0,
    "nearly stuck": 20 + JITTER,
    "absent": np.nan,
    "nearly absent": np.where(np.arange(TRAIN) < 10, CLEAN[:TRAIN, 7], np.nan),
}


def trials(field, pairs, slots, **top):
    schemes = {f"{kind} {decoder}": {"kind": kind, "decoder": decoder} for kind, decoder in pairs}
    scenario = {"trials": 1, "channel": {"noise_power": 0}, "schemes": schemes, **top}
    results = es.run({**scenario, "field": field, "slots": slots}, workers=1)
    assert results.failures.empty
    return results.trials.groupby("scheme")[["mse", "coverage"]].mean()


def recording(values):
    return {"values": values, "positions": np.arange(float(NODES)), "train": TRAIN}


@pytest.mark.parametrize("rounds", [1, 5])
def test_a_slow_family_trains_as_well_as_an_independent_one(rounds):
    def found(correlation):
        field = {"kind": "gaussian", "length": 25, "time_correlation": correlation}
        top = {"network": {"grid": [8, 12]}, "trials": 40 // rounds, "rounds": rounds}
        return trials(field, [("points", "wiener")], 24, **top).iloc[0]

    slow, independent = found(0.999), found(0.0)
    assert slow.mse < 1.25 * independent.mse
    assert 0.85 < slow.coverage < 0.95


@pytest.mark.parametrize("readings", FAULTS.values(), ids=FAULTS)
def test_a_node_that_comes_to_life_after_training_is_recovered(readings):
    values = CLEAN.copy()
    values[:TRAIN, 7] = readings
    pairs = [("rademacher", decoder) for decoder in ("wiener", "mixture", "kalman", "auto")]
    pairs += [(kind, "wiener") for kind in ("pca", "ica", "uca")]
    assert trials(recording(values), pairs, NODES).mse.max() < 0.003


@pytest.mark.parametrize("readings", FAULTS.values(), ids=FAULTS)
def test_with_few_slots_such_a_node_does_not_spoil_the_others(readings):
    values = CLEAN.copy()
    values[:TRAIN, 7] = readings
    pairs = [("rademacher", "wiener"), ("rademacher", "kalman"), ("pca", "kalman")]
    faulty, clean = (trials(recording(one), pairs, 8).mse for one in (values, CLEAN))
    # The node costs a slot of its own at most, or else its own variance.
    assert (faulty < clean + 1.2 / NODES).all()


@pytest.mark.parametrize("kind", ["placed", "scheduled"])
@pytest.mark.parametrize(
    ("gaps", "is_chosen"),
    [(slice(TRAIN), True), (slice(TRAIN - 30), True), (slice(30, TRAIN), False)],
    ids=["new", "late", "fell silent"],
)
def test_a_new_node_is_chosen_to_send_but_not_one_that_fell_silent(kind, gaps, is_chosen):
    values = CLEAN.copy()
    values[gaps, 7] = np.nan
    # No other node predicts it, so among so many senders it is worth the most if it reads at all.
    scenario = {"field": recording(values), "slots": 8, "rounds": 10, "schemes": {"a": kind}}
    sent = sum(one.node_energy[7] for one in es.simulate_rounds(scenario))
    assert (sent > 0) == is_chosen


@pytest.mark.parametrize(
    "where", [(300, 7), (slice(100, 130), 7), (np.arange(5, 600, 60), np.arange(10))]
)
def test_wild_readings_are_learned_from_no_more_than_gaps(where):
    wild, gappy = CLEAN.copy(), CLEAN.copy()
    wild[where], gappy[where] = 6553.5, np.nan
    pairs = [("points", "auto"), ("points", "mixture"), ("pca", "kalman"), ("placed", "wiener")]
    found, expected = (trials(recording(one), pairs, 4).mse for one in (wild, gappy))
    assert found.to_numpy() == pytest.approx(expected.to_numpy())
    fitted = (es.UCA(2, 0.1, kernel_width=1.0).fit(one[:310]).weights for one in (wild, gappy))
    np.testing.assert_allclose(*fitted)


def test_a_fields_own_extremes_are_kept():
    random = np.random.default_rng(0)
    events = 0.01 * random.normal(size=(600, NODES))
    events[np.arange(0, 600, 75), np.arange(8)] = 5.0
    lively_node, high_node = CLEAN.copy(), CLEAN.copy()
    lively_node[:, 3] *= 100
    high_node[:, 3] += 1000
    for snapshots in (events, lively_node, high_node):
        assert np.array_equal(es.Training.of(snapshots).snapshots, snapshots)


def test_nodes_that_were_set_up_late_count_in_full_in_a_sum():
    values = CLEAN.copy()
    values[: TRAIN // 2, :8] = np.nan
    scenario = {"field": recording(values), "slots": 8, "schemes": {"a": "rademacher"}}
    played = es.simulate(scenario | {"channel": {"noise_power": 0}})
    seen = played.observation
    assert seen.centered == pytest.approx(seen.projections @ (played.readings - seen.offset))
