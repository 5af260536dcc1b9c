"""Traces, and users' own SimPy processes."""

import gc
import weakref

import numpy as np
import pytest

from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.simulation import run_rounds
from tests.ensemble.worlds import SLOT, make_world, plan_for, play, play_one

BUSY = {
    "noise_power": 1e-5,
    "linewidth": 50.0,
    "resync_interval": 20,
    "failure_rate": 30.0,
    "pilot_slots": 1,
    "radio": {"preset": "cc2420", "round_period": 0.01},
}


def test_switching_off_at_slot_100_changes_only_what_follows():
    def blackout(ensemble):
        yield ensemble.until_slot(100)
        assert ensemble.time == pytest.approx(100 * SLOT)
        ensemble.switch_off(ensemble.positions[:, 0] > 32)

    world = make_world(64, 200)
    plain, cut = play_one(world), play_one(world, processes=[blackout])
    left = np.where(np.arange(64) < 32, plain.truth, 0)
    np.testing.assert_allclose(cut.received[:100], plain.received[:100])
    np.testing.assert_allclose(
        cut.observation.centered[100:], (plain.observation.projections @ left)[100:]
    )
    np.testing.assert_allclose(cut.node_energy[32:], plain.node_energy[32:] / 2)


@pytest.mark.parametrize("scheme", ["rademacher", "points", "tree"])
def test_a_trace_or_an_onlooker_changes_no_number(scheme):
    def onlooker(ensemble):
        while True:
            yield ensemble.env.timeout(37.5)

    world = make_world(**BUSY)
    plain = play(world, scheme, 2)
    for ours, traced in zip(plain, play(world, scheme, 2, trace=True), strict=True):
        assert np.array_equal(ours.received, traced.received)
        assert ours.metrics == traced.metrics
    for ours, watched in zip(plain, play(world, scheme, 2, processes=[onlooker]), strict=True):
        np.testing.assert_allclose(ours.received, watched.received, rtol=1e-9)
        assert ours.metrics == pytest.approx(watched.metrics)


def test_the_trace_tells_the_round_in_order():
    world = make_world(**BUSY | {"failure_rate": 0.0})
    first, second = play(world, rounds=2, trace=True)
    names = ["beacon", "sample", "pilots", "burst", "resync", "burst", "delivered", "sleep"]
    assert [event.name for event in second.trace] == names
    assert [round(event.duration / SLOT) for event in second.trace] == [
        50,
        0,
        1,
        20,
        50,
        12,
        0,
        492,
    ]
    assert second.trace[0].time == first.metrics["time"] == pytest.approx(0.01)
    assert play_one(world).trace is None


def test_waiting_for_rounds_slots_and_seconds():
    log = []

    def each_round(ensemble):
        while True:
            yield ensemble.until_slot(5)
            log.append(("slot", ensemble.round, ensemble.env.now))

    def later(ensemble):
        yield ensemble.until_round(1)
        log.append(("round", ensemble.round, ensemble.env.now))
        yield ensemble.wait(20 * SLOT)
        log.append(("wait", ensemble.round, ensemble.env.now))

    play(make_world(), rounds=2, processes=[each_round, later])
    assert log == [("slot", 0, 5), ("round", 1, 32), ("slot", 1, 37), ("wait", 1, 52)]


def test_rounds_are_played_only_when_asked_for():
    world = make_world()
    rounds = run_rounds(world, plan_for(world, "rademacher"), 10**12)
    seeds = {next(rounds).observation.projections.seed for _ in range(3)}
    assert len(seeds) == 3


def test_mistakes_in_a_process_are_reported():
    def out_of_range(ensemble):
        yield ensemble.until_slot(1)
        ensemble.switch_off([64])

    with pytest.raises(InputError, match="addresses below 64"):
        play_one(make_world(), processes=[out_of_range])
    with pytest.raises(InputError, match="must yield"):
        play_one(make_world(), processes=[lambda ensemble: None])


def test_a_finished_trial_is_freed_without_the_garbage_collector():
    play_one(make_world())  # compiling holds on to its callers
    gc.disable()
    try:
        energy = weakref.ref(play_one(make_world()).node_energy)
        assert energy() is None
    finally:
        gc.enable()
