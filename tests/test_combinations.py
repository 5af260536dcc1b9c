"""Any scheme with any decoder, deployment and impairment runs, or is refused before any work."""

import numpy as np
import pytest

import ensemble_sim as es
from ensemble_sim.recovery.catalog import DECODERS
from ensemble_sim.schemes.catalog import SCHEMES

IMPAIRMENTS = [
    {"channel.phase_error_std": 0.4},
    {"channel.frequency_offset_std": 200.0, "channel.linewidth": 50.0},
    {"channel.linewidth": 300.0, "channel.resync_interval": 3},
    {"channel.timing_error": 0.2},
    {"channel.path_loss_db": 10.0, "channel.path_loss_exponent": 2.0},
    {"channel.shadowing_std_db": 4.0},
    {"channel.fading": "rayleigh", "channel.estimation_error": 0.05},
    {"channel.fading": "rician"},
    {"channel.fading": "rayleigh", "power.control": "optimal"},
    {"channel.shadowing_std_db": 6.0, "power.control": "full"},
    {"channel.peak_power": 2e-5},
    {"channel.beacon_miss_probability": 0.2},
    {"channel.beacon_miss_probability": 0.2, "channel.missed_beacon": "stale"},
    {"channel.failure_rate": 300.0},
    {"channel.adc_bits": 5},
    {"channel.pilot_slots": 2},
    {"radio.preset": "cc2420", "radio.battery": 8e-5},
    {"network.sensor_noise_variance": 0.01},
    {"network.sensor_noise_variance": 0.01, "network.sensor_noise": "slot"},
]


def recording(rng, masked):
    """Forty snapshots of a drifting wave, with gaps, on scattered stations or a masked grid."""
    rows, columns = np.indices((5, 7))
    values = 280 + np.sin(np.arange(40)[:, None, None] / 4 + rows / 3 + columns / 5)
    values[rng.random(values.shape) < 0.05] = np.nan
    if masked:
        values[:, rows + columns < 3] = np.nan
        return {"values": values}
    return {"values": values.reshape(40, -1), "positions": rng.uniform(0, 100, (35, 2))}


def generated(rng, scheme, decoder):
    trained = decoder in ("map", "wiener", "mixture", "kalman") or rng.random() < 0.3
    trained |= scheme in ("placed", "scheduled", "pca", "ica", "uca")
    network = [{"nodes": 37}, {"grid": [5, 9]}, {"nodes": 40, "layout": "random"}, {"nodes": 2}]
    deployments = [
        ({"kind": "gaussian", "train": 60, "mean": 290.0}, network[rng.integers(4)]),
        ({"kind": "hotspots", "train": 60}, network[rng.integers(3)]),
        (recording(rng, masked=True), {}),
        (recording(rng, masked=False), {}),
        ({"kind": "blocks"}, network[rng.choice([0, 2, 3])]),
        ({"kind": "terrain"}, network[rng.integers(4)]),
        ({"kind": "spikes", "count": 2, "train": 0}, network[rng.integers(3)]),
    ]
    field, network = deployments[rng.integers(4) if trained else rng.integers(4, 7)]
    slots = int(rng.choice([1, 6, 6, 20, 20, 60]))
    scenario = es.load(
        {
            "seed": int(rng.integers(1000)),
            "trials": 1,
            "rounds": 3,
            "slots": slots,
            "field": field,
            "network": network,
            "channel": {"noise_power": float(rng.choice([0, 1e-12, 1e-7]))},
            "schemes": {"chosen": "rademacher"},
        }
    )
    changes = {"schemes.chosen": {"kind": scheme, "decoder": decoder}}
    if scheme == "mean":
        changes["field.offset"] = 1.0
    if scheme == "weights":
        nodes = scenario.field.outline(scenario.network).nodes
        changes["schemes.chosen"]["matrix"] = rng.normal(size=(slots, nodes))
    for index in rng.choice(len(IMPAIRMENTS), rng.integers(5), replace=False):
        changes |= IMPAIRMENTS[index]
    return scenario.replace(changes)


# Kriging interpolates point samples, so it refuses every scheme whose slots hold sums.
POINT_SCHEMES = ("points", "placed", "scheduled", "tdma", "tree")


@pytest.mark.parametrize("scheme", SCHEMES.places)
def test_a_generated_scenario_runs_unless_kriging_is_given_sums(scheme):
    rng = np.random.default_rng(list(scheme.encode()))
    for decoder in DECODERS.places:
        scenario = generated(rng, scheme, decoder)
        if decoder == "kriging" and scheme not in POINT_SCHEMES:
            with pytest.raises(es.InputError, match=r"schemes\.chosen: .* interpolates point"):
                es.run(scenario, workers=1)
            continue
        results = es.run(scenario, workers=1)
        assert results.failures["error"].tolist() == []
        figures = results.rounds[["mse", "energy", "radiated_energy", "peak_node_power"]]
        assert np.isfinite(figures).all(axis=None)
        assert (figures >= 0).all(axis=None)
