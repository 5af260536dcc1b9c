"""How much power does a temperature field need as its ensemble grows a hundredfold?

The field is the tropical sea surface (the `data` extra), and nodes have 0.3 rad of phase error.

    python analysis/studies/power_for_temperature.py
"""

import ensemble_sim as es

scenario = {
    "trials": 4,
    "slots": 32,
    "field": {"kind": "file", "path": "iris-sample-data:ostia_monthly.nc"},
    "network": {"layout": "random", "placement_seed": 0, "sensor_noise_variance": 0.01},
    "channel": {"noise_power": "-90 dBm", "phase_error_std": 0.3},
    "schemes": {
        kind: {"kind": kind, "decoder": "wiener"} for kind in ("rademacher", "pca", "placed")
    },
    "sweep": {"network.nodes": [50, 160, 500, 1600, 5000]},
    "search": {"target_mse": 0.6},  # K²
}

if __name__ == "__main__":
    results = es.run(scenario, out="results/power-for-temperature", progress=True)
    print(results.required[["scheme", "nodes", "status", "total", "peak_node", "floor"]])
    print(results.exponents.round(2).to_string())
