"""Each impairment against its closed form, measured at the channel's raw output.

Errors are per projection, and the field's mean square F is 1.
"""

import math

import numpy as np
import pytest
from scipy import special, stats

from tests.ensemble.worlds import POWER, SLOT, make_world, play, play_one

NODES = 2048


def projections(rounds=8, slots=256, scheme="rademacher", boost=1.0, **changes):
    """What was received, in the field's units, and what an ideal channel would have given."""
    played = play(make_world(NODES, slots, **changes), scheme, rounds)
    received = np.array([one.received for one in played]) / math.sqrt(POWER / boost)
    return received, np.array([one.observation.projections @ one.readings for one in played])


def node_gains(rounds=16, boost=1.0, **changes):
    """Each node's gain in each round, found by undoing a square Walsh matrix."""
    world = make_world(field=np.ones(NODES), slots=NODES, **changes)
    gains = [one.observation.projections.T @ one.received for one in play(world, "walsh", rounds)]
    return np.array(gains) / math.sqrt(POWER / boost)


def clipping_error(level):
    return 2 * ((1 + level**2) * stats.norm.sf(level) - level * stats.norm.pdf(level))


@pytest.mark.parametrize("std", [0.3, 1.0])
def test_phase_error(std):
    gains = node_gains(phase_error_std=std)
    assert gains.mean() == pytest.approx(math.exp(-(std**2) / 2), rel=0.01)
    assert gains.var() == pytest.approx((1 - math.exp(-(std**2))) ** 2 / 2, rel=0.06)


@pytest.mark.parametrize(("offset", "linewidth"), [(250.0, 0.0), (0.0, 200.0), (200.0, 100.0)])
def test_drift_grows_until_each_resync(offset, linewidth):
    drift = {"frequency_offset_std": offset, "linewidth": linewidth, "resync_interval": 40}
    received, ideal = projections(12, 400, field=np.ones(NODES), **drift)
    received, ideal = received.reshape(-1, 4, 10), ideal.reshape(-1, 4, 10)
    time = np.arange(1, 41).reshape(4, 10) * SLOT
    variance = (2 * math.pi * offset * time) ** 2 + 2 * math.pi * linewidth * time
    gain = np.exp(-variance / 2)
    measured = np.sum(received * ideal, axis=(0, 2)) / np.sum(ideal**2, axis=(0, 2))
    np.testing.assert_allclose(measured, gain.mean(axis=1), atol=0.04)
    residual = np.mean((received - gain * ideal) ** 2, axis=(0, 2))
    np.testing.assert_allclose(residual, np.mean((1 - gain**2) ** 2 / 2, axis=1), rtol=0.2)


def test_timing_error():
    received, ideal = projections(16, timing_error=0.3)
    assert np.mean((received - ideal) ** 2) == pytest.approx(2 * 0.3**2 / 3, rel=0.07)


def test_mean_loss_on_a_disc():
    radius, generator, count = 50.0, np.random.default_rng(0), 100_000
    spots = radius * np.sqrt(generator.random(count)) * np.exp(2j * np.pi * generator.random(count))
    loss = {"path_loss_db": 55.0, "path_loss_exponent": 2.4, "shadowing_std_db": 4.0}
    positions = np.column_stack([spots.real, spots.imag])
    played = play_one(make_world(field=np.ones(count), slots=1, positions=positions, **loss))
    arriving = (played.received[0] / (played.observation.projections @ played.truth)[0]) ** 2
    expected = 10**5.5 * 2 * radius**2.4 / 4.4 * math.exp((4 * math.log(10) / 10) ** 2 / 2)
    assert played.metrics["radiated_power"] / arriving == pytest.approx(expected, rel=0.015)
    assert played.metrics["radiated_power"] == pytest.approx(POWER, rel=0.015)


@pytest.mark.parametrize("cutoff", [0.05, 0.5])
def test_rayleigh_fading(cutoff):
    fading = {"fading": "rayleigh", "fading_cutoff": cutoff}
    gains = node_gains(boost=special.exp1(cutoff), **fading)
    np.testing.assert_allclose(gains, np.rint(gains), atol=1e-9)  # inverted exactly, or silent
    assert gains.mean() == pytest.approx(math.exp(-cutoff), rel=0.015)
    played = play(make_world(field=np.ones(NODES), **fading), rounds=16)
    power = np.mean([one.metrics["radiated_power"] for one in played])
    assert power == pytest.approx(POWER, rel=0.025)


def test_rician_fading():
    factor, cutoff = 3.0, 0.4
    fading = {"fading": "rician", "rician_factor": factor, "fading_cutoff": cutoff}
    played = play(make_world(field=np.ones(NODES), **fading), rounds=16)
    active = np.mean([one.metrics["transmissions"] for one in played]) / NODES
    marcum_q = stats.ncx2.sf(2 * (factor + 1) * cutoff, 2, 2 * factor)
    assert active == pytest.approx(marcum_q, rel=0.01)
    power = np.mean([one.metrics["radiated_power"] for one in played])
    assert power == pytest.approx(POWER, rel=0.015)


def test_channel_estimation_error():
    error, cutoff = 0.1, 0.2
    boost = special.exp1(cutoff / (1 - error)) / (1 - error)
    gains = node_gains(boost=boost, fading="rayleigh", fading_cutoff=cutoff, estimation_error=error)
    error_power = np.mean(np.where(np.abs(gains) > 1e-9, gains - 1, 0) ** 2)
    assert error_power == pytest.approx(error * boost / 2, rel=0.04)


def test_peak_power_clips_a_gaussian():
    level, field = 1.2, stats.norm.ppf((np.arange(NODES) + 0.5) / NODES)
    world = make_world(field=field, slots=NODES, peak_power=level**2 * POWER / NODES)
    played = play_one(world, "walsh")
    sent = played.observation.projections.T @ played.received / math.sqrt(POWER)
    assert np.mean(sent * field) == pytest.approx(math.erf(level / math.sqrt(2)), rel=0.002)
    assert np.mean((sent - field) ** 2) == pytest.approx(clipping_error(level), rel=0.01)
    assert played.node_energy.max() == pytest.approx(
        world.knowledge.channel.peak_power * NODES * SLOT
    )


@pytest.mark.parametrize(("policy", "factor"), [("silent", 1), ("stale", 2)])
def test_missed_beacons(policy, factor):
    received, ideal = projections(16, beacon_miss_probability=0.1, missed_beacon=policy)
    assert np.mean((received - ideal) ** 2) == pytest.approx(factor * 0.1, rel=0.08)


def test_survival():
    world = make_world(20_000, 4, failure_rate=0.5, radio={"round_period": 1.0})
    for played in play(world, rounds=4):
        survival = math.exp(-0.5 * played.metrics["time"])
        assert played.metrics["alive_nodes"] / 20_000 == pytest.approx(survival, abs=0.01)


@pytest.mark.parametrize(("bits", "level"), [(8, 5.0), (6, 2.0)])
def test_adc(bits, level):
    received, ideal = projections(16, 1024, "walsh", adc_bits=bits, adc_range=level)
    expected = (2 * level / (2**bits - 1)) ** 2 / 12 + clipping_error(level)
    assert np.mean((received - ideal) ** 2) == pytest.approx(expected, rel=0.15)
    assert len(np.unique(received[0])) <= 2**bits
