"""The fusion center's observation is unbiased, and as noisy as it says."""

import numpy as np
import pytest

from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.model.protocols import Plan
from tests.ensemble.worlds import POWER, gaussian_field, make_world, play, play_one

NODES = 1024
IMPAIRMENTS = {
    "noise": {"noise_power": 1e-4, "network": {"sensor_noise_variance": 0.1}},
    "fresh sensor noise": {"network": {"sensor_noise_variance": 0.3, "sensor_noise": "slot"}},
    "phase": {"phase_error_std": 0.7},
    "drift": {"frequency_offset_std": 200.0, "linewidth": 80.0, "resync_interval": 40},
    "timing": {"timing_error": 0.4, "noise_power": 1e-5},
    "fading": {"fading": "rayleigh", "fading_cutoff": 0.3, "estimation_error": 0.1},
    "clipping": {"peak_power": POWER / NODES, "shadowing_std_db": 4.0, "fading": "rician"},
    "stale": {"beacon_miss_probability": 0.2, "missed_beacon": "stale", "noise_power": 1e-5},
    "failure": {
        "failure_rate": 2.0,
        "radio": {"round_period": 0.01},
        "noise_power": 1e-7,
        "network": {"sensor_noise_variance": 0.05},
    },
    "adc": {"adc_bits": 6, "adc_range": 1.5},
    "coarse adc": {"adc_bits": 1},
    "pilots": {"pilot_slots": 2, "phase_error_std": 0.4, "fading": "rayleigh", "noise_power": 1e-5},
}
IMPAIRMENTS["sync"] = {"sync": "pilots", "coherence_rounds": 3, "noise_power": 1e-4}
IMPAIRMENTS["many"] = {
    key: value
    for name in ("noise", "phase", "drift", "timing", "fading", "stale", "pilots")
    for key, value in IMPAIRMENTS[name].items()
}


def gain_and_noise_ratio(played):
    """The observations' gain, and their measured error over the one declared."""
    ideal, seen, declared = [], [], []
    for one in played:
        observation = one.observation
        rows = observation.projections.toarray()
        ideal.append(rows @ (np.nan_to_num(one.truth - observation.offset)))
        seen.append(observation.centered)
        held = rows**2 @ np.broadcast_to(observation.sensor_noise_variance, rows.shape[1])
        declared.append(held + observation.channel_noise_variance)
    ideal, seen, declared = map(np.concatenate, (ideal, seen, declared))
    return seen @ ideal / (ideal @ ideal), np.mean((seen - ideal) ** 2) / declared.mean()


@pytest.mark.parametrize(
    ("scheme", "name"),
    [("rademacher", name) for name in IMPAIRMENTS]
    + [("points", name) for name in IMPAIRMENTS if name not in ("phase", "drift")],
)
def test_gain_is_corrected_and_noise_is_declared(scheme, name):
    changes = dict(IMPAIRMENTS[name])
    if scheme == "points" and "peak_power" in changes:
        changes["peak_power"] = POWER
    trials = 3 if (scheme, name) == ("points", "many") else 1  # one trial's gain varies by 0.03
    worlds = [make_world(NODES, 240, offset=290.0, trial=n, **changes) for n in range(trials)]
    played = [one for world in worlds for one in play(world, scheme, rounds=12)]
    gain, noise_ratio = gain_and_noise_ratio(played)
    assert gain == pytest.approx(1, abs=0.06)
    assert 0.75 < noise_ratio < 1.3


@pytest.mark.parametrize("headroom", [4, 0.5])
@pytest.mark.parametrize(
    "channel",
    [
        {},
        {"quadrature": True},
        {"fading": "rician", "shadowing_std_db": 4.0, "pilot_slots": 2},
        {"sync": "none", "antennas": 2, "fading": "rayleigh", "coherence_rounds": 50},
    ],
)
def test_strong_and_weak_slots_each_have_their_own_clipping_undone(channel, headroom):
    sizes = np.repeat([1.0, 0.1], 60)[:, None]
    rows = Dense(np.random.default_rng(1).standard_normal((120, NODES)) * sizes)
    errors, exact, declared = [], [], []
    for trial in range(30):
        field, peak = gaussian_field(NODES, trial), headroom * POWER / NODES
        world = make_world(NODES, 120, field=field, trial=trial, peak_power=peak, **channel)
        seen = play_one(world, Plan(lambda *_: rows)).observation
        exact.append(seen.projections @ field)
        errors.append(seen.centered - exact[-1])
        declared.append(seen.noise.covariance(seen.projections).diagonal())
    errors, exact, declared = (np.hsplit(np.array(each), 2) for each in (errors, exact, declared))
    for error, signal in zip(errors, exact, strict=True):
        assert np.vdot(error, signal) / np.vdot(signal, signal) == pytest.approx(0, abs=0.06)
    assert np.mean(errors[0] ** 2) / declared[0].mean() == pytest.approx(1, abs=0.3)


@pytest.mark.parametrize("scheme", ["rademacher", "own"])
@pytest.mark.parametrize("control", ["full", "optimal"])
def test_power_control_expects_the_clipping_of_usual_readings_not_the_largest(scheme, control):
    rows = Dense(np.random.default_rng(1).standard_normal((240, NODES)))
    settings = {"power": {"control": control}, "peak_power": POWER / NODES / 10}
    world = make_world(NODES, 240, **settings)
    played = play(world, Plan(lambda *_: rows) if scheme == "own" else scheme, rounds=4)
    gain, noise_ratio = gain_and_noise_ratio(played)
    assert gain == pytest.approx(1, abs=0.06)
    assert 0.75 < noise_ratio < 1.3


def test_a_gain_that_has_all_but_vanished_is_declared_as_noise():
    played = play(make_world(NODES, 240, phase_error_std=3.0), rounds=12)
    assert played[0].observation.sensor_noise_variance == pytest.approx(np.exp(9) / 2 - 1, 1e-6)
    assert gain_and_noise_ratio(played)[1] == pytest.approx(1, abs=0.1)


def one_round_in_four(ensemble):
    for index in range(40):
        yield ensemble.until_round(index)
        (ensemble.switch_off if index % 4 else ensemble.switch_on)(slice(None))


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "points", "tdma"])
@pytest.mark.parametrize("noise_power", [0.0, 1e-6, POWER / 5])
def test_pilots_show_that_nobody_sent(scheme, noise_power):
    world = make_world(pilot_slots=2, noise_power=noise_power)
    played = play(world, scheme, 40, processes=[one_round_in_four])
    assert [one.metrics["outage"] for one in played] == [0, 1, 1, 1] * 10


@pytest.mark.parametrize("scheme", ["rademacher", "points"])
def test_pilots_too_faint_to_tell_are_no_outage(scheme):
    played = play(make_world(pilot_slots=1, noise_power=100 * POWER), scheme, 40)
    assert not any(one.metrics["outage"] for one in played)


@pytest.mark.parametrize("scheme", ["rademacher", "matched", "points"])
def test_a_policy_that_silences_every_node_is_an_outage(scheme):
    power = {"control": lambda uplink: 0 * uplink.limits}
    played = play_one(make_world(power=power, noise_power=1e-6, pilot_slots=1), scheme)
    assert (played.metrics["outage"], played.metrics["energy"]) == (1, 0)


def test_dense_rows_get_a_variance_each():
    matrix = np.random.default_rng(0).standard_normal((50, 64)) * np.linspace(0.1, 2, 50)[:, None]
    world = make_world(64, 50, network={"sensor_noise_variance": 0.3, "sensor_noise": "slot"})
    played = play(world, Plan(lambda *_: Dense(matrix)), rounds=40)
    errors = np.array([one.observation.centered - matrix @ one.truth for one in played])
    ratios = np.mean(errors**2 / played[0].observation.channel_noise_variance, axis=0)
    np.testing.assert_allclose(ratios.reshape(5, 10).mean(axis=1), 1, atol=0.2)


def test_gaps_are_silent_and_expected_from_their_rate():
    field = np.sign(gaussian_field(1000))
    field[::5] = np.nan
    played = play_one(make_world(field=field, gap_rates=0.2))
    observation = played.observation
    assert not played.node_energy[::5].any()
    np.testing.assert_allclose(
        0.8 * observation.centered, observation.projections @ np.nan_to_num(field)
    )
    assert observation.sensor_noise_variance == pytest.approx(0.2 / 0.8)


def halve(ensemble):
    ensemble.switch_off(slice(0, None, 2))
    yield from ()


def test_only_pilots_reveal_that_half_the_nodes_are_gone():
    blind = play(make_world(NODES, 200), rounds=8, processes=[halve])
    observation, left = blind[0].observation, blind[0].truth * (np.arange(NODES) % 2)
    np.testing.assert_allclose(observation.centered, observation.projections @ left)
    assert observation.sensor_noise_variance == 0

    paying = play(make_world(NODES, 200, pilot_slots=3), rounds=8, processes=[halve])
    assert gain_and_noise_ratio(paying) == pytest.approx((1, 1), abs=0.15)
    assert paying[0].metrics["channel_uses"] == 203
    pilot_energy = paying[0].metrics["energy"] - blind[0].metrics["energy"]
    assert pilot_energy == pytest.approx(3 * 16e-6 * POWER / 2)


def test_pilots_of_point_samples_drop_the_absent_and_undo_phase_error():
    world = make_world(NODES, 100, pilot_slots=1, phase_error_std=0.4)
    played = play_one(world, "points", processes=[halve])
    heard = played.observation.projections.indices
    assert (heard % 2 == 1).all()
    assert len(heard) == played.metrics["transmissions"]
    np.testing.assert_allclose(played.observation.samples, played.truth[heard])
    assert played.metrics["channel_uses"] == 200


def test_silent_point_samples_are_dropped_unless_the_field_itself_is_quiet():
    fading = {"fading": "rayleigh", "fading_cutoff": 0.2}
    played = play_one(make_world(NODES, 300, **fading), "points")
    assert played.observation.projections.slots == played.metrics["transmissions"] < 280
    np.testing.assert_allclose(
        played.observation.samples, played.observation.projections @ played.truth
    )
    sparse = np.where(np.arange(NODES) % 50 == 0, 7.0, 0.0)
    quiet = play_one(make_world(field=sparse, slots=300, **fading), "points")
    assert quiet.observation.projections.slots == 300


def test_in_noise_a_quiet_point_sample_is_kept_but_trusted_less():
    world = make_world(NODES, 500, beacon_miss_probability=0.15, noise_power=POWER / 10)
    errors, expected = [], []
    for played in play(world, "points", rounds=8):
        seen = played.observation
        who = seen.projections.indices
        noise = seen.sensor_noise_variance[who] + seen.channel_noise_variance
        errors.append(seen.centered / (1 + noise) - played.truth[who])
        expected.append(noise / (1 + noise))
    # The best linear estimate from each sample is as good as its declared variance promises.
    errors, expected = np.concatenate(errors), np.concatenate(expected)
    for group in (expected < 0.12, expected > 0.2):
        assert np.mean(errors[group] ** 2) == pytest.approx(expected[group].mean(), rel=0.15)


def test_timing_spill_is_equalized_for_coherent_sums():
    world = make_world(field=np.ones(4096), slots=8, timing_error=0.4)
    observation = play_one(world, "matched").observation
    np.testing.assert_allclose(observation.centered, [64] + [0] * 7, atol=0.7)


def test_the_decoder_is_told_the_declared_mean_square():
    world = make_world(16)
    weights = Dense(np.ones((world.knowledge.slots, 16)))
    seen = play_one(world, Plan(lambda *_: weights)).observation
    np.testing.assert_array_equal(seen.mean_square, world.knowledge.side_information.mean_square)
