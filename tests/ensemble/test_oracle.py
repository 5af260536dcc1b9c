"""The engine, which plays many slots at once, equals a process for each node."""

import numpy as np
import pytest

from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.protocols import Plan
from tests.ensemble.oracle import Oracle, ideal_round
from tests.ensemble.worlds import SLOT, gaussian_field, make_world, plan_for, play, play_one

HELD = {
    "noise_power": 1e-12,
    "phase_error_std": 0.4,
    "timing_error": 0.3,
    "path_loss_db": 20.0,
    "path_loss_exponent": 1.5,
    "shadowing_std_db": 4.0,
    "fading": "rayleigh",
    "fading_cutoff": 0.1,
    "estimation_error": 0.05,
    "peak_power": 6e-5,
    "beacon_miss_probability": 0.2,
    "failure_rate": 40.0,
    "resync_interval": 30,
}
# A cosine counts as active even where it crosses zero, and the oracle would sleep there.
HAAR = {"kind": "matched", "basis": "haar"}
DRIFT = {"frequency_offset_std": 300.0, "linewidth": 100.0}
RADIO = {
    "receive_power": 2e-4,
    "transmit_power": 3e-5,
    "sleep_power": 1.1e-5,
    "amplifier_efficiency": 0.4,
    "sensing_energy": 3e-9,
    "wake_time": 2.5 * SLOT,
    "beacon_bits": 3,
    "battery": 2.03017e-7,  # not round, so that no node ends at exactly nothing
    "round_period": 90 * SLOT,
}


def assert_equal(engine, oracle, tolerance):
    for ours, theirs in zip(engine, oracle, strict=True):
        if not ours.quiet:
            rms = np.sqrt(np.mean(np.abs(theirs.received) ** 2))
            assert np.abs(ours.received - theirs.received).max() < tolerance * rms
        np.testing.assert_allclose(ours.node_energy, theirs.node_energy, rtol=10 * tolerance)
        radiated = pytest.approx(theirs.radiated_energy, rel=10 * tolerance, abs=0)
        assert ours.metrics["radiated_energy"] == radiated


def impaired(sensor_noise="round", radio=RADIO, **channel):
    field = gaussian_field(37) + 290
    field[5] = np.nan
    network = {"sensor_noise_variance": 0.1, "sensor_noise": sensor_noise}
    return make_world(slots=70, field=field, offset=290.0, network=network, radio=radio, **channel)


def test_ideal_round():
    world = make_world(
        150, 130, offset=290.0, noise_power=1e-6, network={"sensor_noise_variance": 0.05}
    )
    assert_equal([play_one(world)], [ideal_round(world)], 1e-12)


@pytest.mark.parametrize(
    ("scheme", "changes", "tolerance"),
    [
        ("rademacher", {}, 1e-12),
        ("rademacher", {"missed_beacon": "stale", "fading": "rician"}, 1e-12),
        ("rademacher", {"power": {"gain": "declared"}}, 1e-12),
        ("rademacher", DRIFT, 1e-5),
        ("rademacher", {**DRIFT, "timing_error": 0.0, "peak_power": None}, 1e-5),
        ("rademacher", {**DRIFT, "missed_beacon": "stale", "sensor_noise": "slot"}, 1e-5),
        ("walsh", {}, 1e-12),
        ({"kind": "cells", "cells": 9}, {}, 1e-12),
        ({"kind": "cells", "cells": 9, "chips": "rademacher"}, {"missed_beacon": "stale"}, 1e-12),
        ({"kind": "cells", "cells": 9}, {**DRIFT, "sensor_noise": "slot"}, 1e-5),
        ("walsh", {"missed_beacon": "stale"}, 1e-12),
        ("walsh", {"linewidth": 100.0, "peak_power": None}, 1e-5),
        ({"kind": "matched", "basis": "haar"}, {"peak_power": 3e-4}, 1e-12),
        ({"kind": "matched", "basis": "haar"}, {**DRIFT, "sensor_noise": "slot"}, 1e-5),
        (
            "points",
            {"peak_power": 2e-3, "frequency_offset_std": 300.0},
            1e-12,
        ),
        ("points", {"peak_power": 1e-3, "missed_beacon": "stale"}, 1e-12),
    ],
)
def test_impairments_with_deaths_in_the_middle_of_bursts(scheme, changes, tolerance):
    world = impaired(**HELD | changes)
    plan = plan_for(world, scheme)
    stand_in = None if scheme == "rademacher" else plan
    oracle = Oracle(world, 3, stand_in).run()
    engine = play(world, plan, 3, trace=True)
    assert_equal(engine, oracle, tolerance)

    deaths = oracle[0].deaths
    events = [event for played in engine for event in played.trace]
    for cause in ("failure", "battery empty"):
        times = {round(event.time / SLOT) for event in events if event.name == cause}
        assert times <= set(deaths.values())
        assert any(3 < time % 90 < 33 or 36 < time % 90 < 66 for time in times)
    assert engine[-1].metrics["alive_nodes"] == world.knowledge.nodes - len(deaths)
    assert engine[-1].metrics["first_death"] == pytest.approx(min(deaths.values()) * SLOT)


@pytest.mark.parametrize(
    ("scheme", "battery", "sensor_noise"),
    [
        ("rademacher", 3.1e-4, "round"),
        ("rademacher", 3.1e-4, "slot"),
        ("matched", 3.1e-4, "round"),
        ("matched", 3.1e-4, "slot"),
        ("points", 2.4e-4, "round"),
    ],
)
def test_a_cc2420_clips_draws_by_level_and_wakes_up(scheme, battery, sensor_noise):
    radio = {"preset": "cc2420", "battery": battery, "round_period": 300 * SLOT}
    channel = HELD | {"peak_power": None, "failure_rate": 10.0}
    world = impaired(sensor_noise, radio, power={"total": "20 mW"}, **channel)
    plan = plan_for(world, scheme)
    stand_in = None if scheme == "rademacher" else plan
    engine, oracle = play(world, plan, 2), Oracle(world, 2, stand_in).run()
    assert_equal(engine, oracle, 1e-12 if sensor_noise == "round" else 1e-5)
    assert 0 < engine[-1].metrics["alive_nodes"] == 37 - len(oracle[0].deaths) < 33


@pytest.mark.parametrize(
    ("scheme", "sensor_noise"),
    [(scheme, "round") for scheme in ("rademacher", HAAR, "points")]
    + [("rademacher", "slot"), (HAAR, "slot")],
)
def test_nodes_with_their_own_noise_gain_power_limit_and_battery(scheme, sensor_noise):
    rng = np.random.default_rng(0)
    spans = {"noise_variance": (0, 1), "gain_db": (-6, 6), "power": (3e-5, 9e-5)}
    own = {name: rng.uniform(*span, 37) for name, span in spans.items()}
    own["battery"] = rng.uniform(5e-8, 3e-7, 37)
    for values in own.values():
        values[rng.integers(37, size=5)] = np.nan
    world = impaired(sensor_noise, own=own, **HELD)
    plan = plan_for(world, scheme)
    stand_in = None if scheme == "rademacher" else plan
    engine, oracle = play(world, plan, 3), Oracle(world, 3, stand_in).run()
    assert_equal(engine, oracle, 1e-12 if sensor_noise == "round" else 1e-5)
    assert 0 < engine[-1].metrics["alive_nodes"] == 37 - len(oracle[0].deaths) < 33


@pytest.mark.parametrize(
    ("scheme", "changes"),
    [("rademacher", {}), ("walsh", DRIFT), (HAAR, {"coherence_rounds": 1}), ("some alone", {})],
)
def test_pilots_that_align_the_phases(scheme, changes):
    radio = RADIO | {"battery": 4.3e-7, "round_period": None}
    sync = {"sync": "pilots", "coherence_rounds": 2, "noise_power": 2e-9, "failure_rate": 15.0}
    world = impaired(radio=radio, **HELD | sync | changes)
    if scheme == "some alone":  # the last seven nodes have slots of their own
        slot_of = np.concatenate([np.arange(30) // 3, np.arange(10, 17)])
        scheme = Plan(lambda *_: Dense(np.eye(70)[:, slot_of]))
    plan = plan_for(world, scheme)
    oracle = Oracle(world, 3, plan).run()
    engine = play(world, plan, 3)
    assert_equal(engine, oracle, 1e-5)
    assert 0 < engine[-1].metrics["alive_nodes"] == 37 - len(oracle[0].deaths) < 37
    assert engine[0].metrics["sync_energy"] > 0


ARRAY = {"antennas": 3, "fading": "rician", "rician_factor": 0.5, "fading_cutoff": 0.4}
QUADRATURE, PILOTS = {"quadrature": True}, {"sync": "pilots"}
UNALIGNED = {"sync": "none", "estimation_error": 0.0}
STALE, CELLS = {"missed_beacon": "stale"}, {"kind": "cells", "cells": 9}
SENDERS = {"kind": "points", "senders": 3}


@pytest.mark.parametrize(
    ("scheme", "changes"),
    [
        ("rademacher", QUADRATURE | STALE),
        (HAAR, QUADRATURE | ARRAY),
        (CELLS | {"chips": "none"}, QUADRATURE),
        ("points", QUADRATURE | STALE),
        ("points", QUADRATURE | ARRAY | PILOTS),
        ("walsh", ARRAY | DRIFT | PILOTS),
        (CELLS, ARRAY | {"fading": "none"}),
        ("walsh", ARRAY | {"network": {"sensor_noise_variance": 0.1, "sensor_noise": "slot"}}),
        ("points", ARRAY),
        ("points", ARRAY | UNALIGNED),
        ("walsh", UNALIGNED | STALE),
        (HAAR, ARRAY | UNALIGNED),
        (CELLS, ARRAY | UNALIGNED | QUADRATURE),
        (SENDERS, ARRAY | UNALIGNED | STALE),
        (SENDERS, ARRAY | UNALIGNED | QUADRATURE),
    ],
)
def test_quadrature_and_antennas(scheme, changes):
    radio = RADIO | {"battery": 2.31017e-7, "round_period": None}
    if "sync" in changes:  # a battery that empties between two pilots may differ by part of a slot
        radio |= {"sleep_power": 0.0, "battery": 2.21017e-7}
    changes = changes | {"sends": "points" if scheme == "points" else "sums"}
    held = {"coherence_rounds": 2, "noise_power": 2e-9, "failure_rate": 60.0, "resync_interval": 4}
    positions = np.random.default_rng(0).uniform(-20, 20, (23, 2))
    world = make_world(23, 6, radio=radio, positions=positions, **HELD | held | changes)
    plan = plan_for(world, scheme)
    oracle, engine = Oracle(world, 5, plan).run(), play(world, plan, 5)
    assert_equal(
        engine, oracle, 1e-5 if changes.get("sync") == "pilots" or "network" in changes else 1e-12
    )
    assert 0 < engine[-1].metrics["alive_nodes"] == 23 - len(oracle[0].deaths) < 23


@pytest.mark.parametrize("changes", [QUADRATURE, ARRAY, ARRAY | UNALIGNED])
def test_the_adc_rounds_each_part_of_each_antennas_sample(changes):
    world = make_world(23, 6, noise_power=1e-6, adc_bits=3, **changes)
    plan = plan_for(world, "walsh")
    exact, played = Oracle(world, 1, plan).run()[0].received, play_one(world, plan)
    parts = exact.view(float)
    levels = np.linspace(-1, 1, 8) * np.abs(parts).max()
    nearest = levels[np.abs(parts[..., None] - levels).argmin(axis=-1)]
    np.testing.assert_allclose(played.received.view(float), nearest, rtol=1e-9)


def test_dense_weights_with_unequal_and_empty_rows():
    matrix = np.random.default_rng(3).standard_normal((70, 37)) * np.linspace(3, 0, 70)[:, None]
    world = impaired(**HELD)
    engine = play(world, Plan(lambda *_: Dense(matrix)), 2)
    assert_equal(engine, Oracle(world, 2, Plan(lambda *_: Dense(matrix))).run(), 1e-12)


def test_a_process_switches_nodes_off_and_on():
    def interrupt(ensemble):
        yield ensemble.until_slot(10, round=1)
        ensemble.switch_off(slice(0, 20))
        yield ensemble.until_slot(45)
        ensemble.switch_on(slice(0, 20))

    def is_off(address, index, slot):
        return address < 20 and index == 1 and 10 <= slot < 45

    world = impaired(**HELD)
    engine = play(world, rounds=3, processes=[interrupt])
    assert_equal(engine, Oracle(world, 3, is_off=is_off).run(), 1e-12)


@pytest.mark.parametrize("missed_beacon", ["silent", "stale"])
@pytest.mark.parametrize(("scheme", "every"), [("points", 1), ("points", 2), ("walsh", 3)])
def test_nodes_sleep_through_skipped_rounds_and_the_turns_of_others(scheme, every, missed_beacon):
    radio = RADIO | {"round_period": 20 * SLOT, "battery": 0.51017e-7}
    channel = HELD | {"missed_beacon": missed_beacon, "beacon_miss_probability": 0.4}
    world = make_world(37, 8, radio=radio, every=every, **channel)
    plan = plan_for(world, scheme)
    assert_equal(play(world, plan, 7), Oracle(world, 7, plan).run(), 1e-12)
