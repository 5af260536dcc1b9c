"""Rounds in which noise, drift or a clipping ADC has taken much of the field."""

import dataclasses

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.clipping import digitize
from ensemble_sim.recovery.amp.problem import Problem
from tests.recovery.problems import blocks, mse, sampled

SMALL = {
    "blocks": {"network.nodes": 128, "slots": 40},
    "spikes": {"network.grid": [16, 16], "slots": 64},
    "terrain": {"network.grid": [16, 16], "slots": 128},
}


def over_the_offset(name, scheme, decoder, changes, trials):
    """The decoder's mean error over that of the offset alone."""
    schemes = {"it": {"kind": scheme, "decoder": decoder}}
    scenario = es.load(name).replace({**SMALL[name], **changes, "schemes": schemes})
    rounds = [es.simulate(scenario, trial=trial) for trial in range(trials)]
    ours = sum(mse(played.reconstruct(), played.truth) for played in rounds)
    return ours / sum(np.mean((played.observation.offset - played.truth) ** 2) for played in rounds)


@pytest.mark.parametrize(
    ("scheme", "decoder"),
    [
        ("rademacher", "auto"),
        ("rademacher", "amp"),
        ("rademacher", "iht"),
        ("walsh", {"kind": "coordinate-descent", "basis": "pixel"}),
        ("points", "kriging"),
        ("points", "auto"),
        ("matched", "auto"),
    ],
)
@pytest.mark.parametrize(("name", "decibels"), [("blocks", -30), ("spikes", -15), ("spikes", -5)])
def test_no_self_tuning_decoder_is_much_worse_than_the_offset(name, decibels, scheme, decoder):
    changes = {"channel.noise_power": 1.0, "power.total": 10 ** (decibels / 10)}
    assert over_the_offset(name, scheme, decoder, changes, trials=50) < 1.05


def test_a_faint_smooth_field_is_still_found():
    changes = {"channel.noise_power": 1.0, "power.total": 0.1, "slots": 400}
    assert over_the_offset("blocks", "rademacher", "auto", changes, trials=10) < 0.6


def test_a_field_far_above_its_declared_size_is_believed():
    observation = es.simulate(
        es.load("blocks").replace({"channel.noise_power": 1.0, "power.total": 10.0}), "paper"
    ).observation
    understated = dataclasses.replace(observation, mean_square=observation.mean_square / 1000)
    decode = es.load("blocks").schemes["points"].decoder
    np.testing.assert_allclose(decode(understated).field, decode(observation).field, atol=0.05)


def test_error_bars_widen_to_the_fields_size_as_it_drowns():
    changes = {"channel.noise_power": 1.0, "power.total": 1e-5}
    played = es.simulate(es.load("blocks").replace(changes), "points")
    expected = np.sqrt(played.observation.mean_square)
    np.testing.assert_allclose(played.reconstruct("kriging").std, expected, rtol=0.2)


@pytest.mark.parametrize("scheme", ["rademacher", "matched"])
@pytest.mark.parametrize(
    "decoder", ["auto", "amp", "linear", "iht", "coordinate-descent", {"kind": "iht", "tau": 3e4}]
)
@pytest.mark.parametrize(("hertz", "bound"), [(30, 0.75), (100, 1.0), (30_000, 1.05)])
def test_slots_that_drift_has_emptied_do_no_harm(hertz, bound, decoder, scheme):
    changes = {"channel.frequency_offset_std": hertz}
    assert over_the_offset("terrain", scheme, decoder, changes, trials=4) < bound


@pytest.mark.parametrize(
    "decoder", ["linear", "iht", "coordinate-descent", {"kind": "iht", "tau": 0.3}]
)
def test_drowned_slots_are_as_good_as_absent(decoder):
    field, variances = blocks(256), np.repeat([0.01, 1e12], [120, 280])

    def error(slots):
        chips = es.Rademacher(0, 256, slots)
        samples = sampled(field, chips, channel=variances[:slots])
        noise = {"channel_noise_variance": variances[:slots], "sensor_noise_variance": 0}
        return mse(es.reconstruct(samples, chips, decoder=decoder, **noise), field)

    assert error(400) == pytest.approx(error(120), rel=0.05)


def test_a_lone_saturated_sample_is_restored_from_the_bursts_energy():
    signal = np.append(-30.0, np.random.default_rng(0).normal(size=199))
    found = digitize(Channel(adc_bits=12, adc_range=4), signal)
    assert found.output[0] > -10
    np.testing.assert_allclose(found.restored, signal, atol=0.01)


def test_a_clipping_adc_costs_matched_only_its_largest_samples():
    def error(**channel):
        scheme = {"it": {"kind": "matched", "basis": "haar"}}
        played = es.simulate(es.load("blocks").replace({"schemes": scheme, "channel": channel}))
        return mse(played.reconstruct(), played.truth), played

    clean, played = error()
    samples = played.observation.centered
    lost = np.maximum(np.abs(samples) - 4 * np.sqrt(np.mean(samples**2)), 0)
    # Taking the clipped samples at face value would add all of `lost` to the error.
    assert error(adc_bits=10, adc_range=4)[0] - clean < 0.4 * (lost @ lost) / 1024


@pytest.mark.parametrize("decoder", ["auto", "amp"])
@pytest.mark.parametrize("changes", [{"slots": 2}, {"channel.frequency_offset_std": 1e4}])
def test_a_handful_of_sums_is_hardly_worse_than_the_offset(decoder, changes):
    assert over_the_offset("terrain", "rademacher", decoder, changes, trials=20) < 1.15


def test_a_handful_of_sums_still_finds_a_level_far_from_the_offset():
    field = {"function": lambda x, y: 20 + np.sin(x / 9), "offset": 0.0}
    study = {"slots": 4, "field": field, "network": {"nodes": 256}, "schemes": {"it": "rademacher"}}
    rounds = [es.simulate(study, trial=trial) for trial in range(10)]
    assert np.mean([mse(played.reconstruct(), played.truth) for played in rounds]) < 1.5


def test_drowned_slots_do_not_change_the_fitted_mean():
    rows = np.random.default_rng(0).choice([-1.0, 1.0], (100, 64)) / 8
    rows[0] = np.r_[np.ones(33), -np.ones(31)] / 8  # the one clear slot hardly hears the mean
    samples, noise = np.r_[1.0, np.zeros(99)], np.r_[1e-2, np.full(99, 1e12)]

    def mean_from(count):
        seen = es.Observation(
            centered=samples[:count],
            projections=Dense(rows[:count]),
            layout=es.Layout(np.arange(64.0)[:, None]),
            offset=np.zeros(64),
            channel_noise_variance=noise[:count],
        )
        return Problem(seen).mean

    assert mean_from(100) == pytest.approx(mean_from(1), rel=1e-3)
