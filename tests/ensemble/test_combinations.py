"""Any mix of settings, however extreme, gives finite numbers or a recorded outage."""

import numpy as np
import pytest

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.walsh import Walsh
from tests.ensemble.worlds import gaussian_field, make_world, play

CHANNEL = {
    "noise_power": [1e-15, 1e-4, 10.0],
    "phase_error_std": [0.3, 3.0, 100.0],
    "frequency_offset_std": [100.0, 1e7],
    "linewidth": [10.0, 1e7],
    "resync_interval": [1, 7, 1000],
    "timing_error": [0.1, 0.5],
    "path_loss_db": [55.0],
    "path_loss_exponent": [2.4, 6.0],
    "shadowing_std_db": [4.0, 30.0],
    "fading": ["rayleigh", "rician"],
    "fading_cutoff": [1e-9, 0.5],
    "estimation_error": [0.05, 0.8],
    "peak_power": [1e-15, 1e-4, 1e3],
    "beacon_miss_probability": [0.1, 0.99],
    "missed_beacon": ["stale"],
    "failure_rate": [1e-9, 500.0, 1e9],
    "adc_bits": [1, 12, 32],
    "pilot_slots": [1, 3],
    "sync": ["pilots", "none"],
    "quadrature": [True],
    "antennas": [2, 5],
    "coherence_rounds": [2, 10**9],
    "offset": [290.0],
    "gap_rates": [0.1, 1.0],
    "network": [
        {"sensor_noise_variance": 0.1},
        {"sensor_noise_variance": 0.1, "sensor_noise": "slot"},
    ],
    "radio": [
        {"preset": "cc2420"},
        {"preset": "cc2420", "battery": 1.2e-4, "round_period": 0.01},
        {"battery": 2e-8, "sensing_energy": 1e-9},
    ],
}
SCHEMES = [
    "rademacher",
    "walsh",
    "matched",
    "points",
    {"kind": "points", "replacement": True},
    "tdma",
    {"kind": "tree", "link_range": 3.0},
    {"kind": "tree", "coding": "shannon"},
    {"kind": "hybrid", "link_range": 3.0},
    {"kind": "hybrid", "pure": True, "retries": 0},
]


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("scheme", SCHEMES, ids=str)
def test_results_are_finite(scheme):
    generator, accepted = np.random.default_rng(0), 0
    for trial in range(100):
        chosen = {
            key: options[generator.integers(len(options))] for key, options in CHANNEL.items()
        }
        settings = {key: value for key, value in chosen.items() if generator.random() < 0.35}
        field = gaussian_field(generator.choice([1, 2, 33])) * generator.choice([0, 1, 1])
        field += settings.get("offset", 0.0)
        field[generator.random(len(field)) < settings.get("gap_rates", 0)] = np.nan
        slots = int(generator.choice([1, 9, 70]))
        world = make_world(slots=slots, field=field, trial=trial, **settings)
        try:
            rounds = play(world, scheme, 3, trace=True)
        except InputError as error:
            if "is not modeled together with" not in str(error):
                raise
            continue
        accepted += 1
        for played in rounds:
            numbers = [list(played.metrics.values()), played.received, played.node_energy]
            assert (played.node_energy >= 0).all()
            if seen := played.observation:
                numbers += [seen.centered, seen.sensor_noise_variance, seen.channel_noise_variance]
                assert min(np.min(variance) for variance in numbers[-2:]) >= 0
            assert played.metrics["outage"] == (seen is None)
            assert all(np.isfinite(part).all() for part in numbers), settings
        if accepted == 25:
            break
    assert accepted == 25


def test_walsh_chips_are_never_written_out_while_impairments_hold_for_a_round(monkeypatch):
    monkeypatch.setattr(Walsh, "chips", lambda *_: pytest.fail("the chips were written out"))
    varying = ("frequency_offset_std", "linewidth", "gap_rates", "sync", "quadrature")
    settings = {key: options[0] for key, options in CHANNEL.items() if key not in varying}
    settings |= {"failure_rate": 200.0, "resync_interval": 40}
    (played,) = play(make_world(300, 100, **settings), "walsh")
    assert 0 < played.metrics["alive_nodes"] < 250
    assert played.received.any()
