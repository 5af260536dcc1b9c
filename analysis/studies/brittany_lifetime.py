"""On the Brittany stations, which scheme lives longest at an error under 1 K?

docs/fields.md says where the data comes from. The stations are up to 150 km from the receiver, so
the radio is a long-range one: slow, sensitive and costly to run. Batteries are scaled down so that
they run out within the 223 held-out hours.

    python analysis/studies/brittany_lifetime.py DATA/molene
"""

import sys
from pathlib import Path

import ensemble_sim as es


def scenario(folder: Path) -> dict[str, object]:
    files = {"path": folder / "readings.csv", "positions": folder / "stations.csv"}
    return {
        "trials": 5,
        "slots": 8,
        "field": {**files, "missing": "mq", "units": "K"},
        "channel": {
            "noise_power": "-140 dBm",
            "slot_duration": 1e-3,
            "path_loss_db": 31.0,  # free space at 868 MHz
            "path_loss_exponent": 2.2,
            "shadowing_std_db": 4.0,
            "phase_error_std": 0.1,
            "pilot_slots": 1,
        },
        "power": {"total": "100 mW"},
        "radio": {
            "receive_power": "35 mW",
            "transmit_power": "60 mW",
            "sleep_power": "0.1 uW",
            "amplifier_efficiency": 0.3,
            "beacon_bits": 96,
            "header_bits": 48,
            "battery": 0.5,
            "round_period": 3600.0,
        },
        "goal": {"mse": 1.0, "window": 24},
        "schemes": {
            "rademacher": {"kind": "rademacher", "decoder": "kalman"},
            "pca": {"kind": "pca", "bits": 6, "decoder": "kalman"},
            "points": {"kind": "points", "decoder": "kalman"},
            "placed": {"kind": "placed", "decoder": "kalman"},
            "tdma": {"kind": "tdma", "reporters": 8, "decoder": "kalman"},
            "tree": {"kind": "tree", "reporters": 8, "decoder": "kalman"},
        },
    }


if __name__ == "__main__":
    results = es.run(scenario(Path(sys.argv[1])), out="results/brittany-lifetime", progress=True)
    summary = results.summary().set_index("scheme").sort_values("lifetime", ascending=False)
    hours = summary[["lifetime", "lifetime_low", "lifetime_high", "first_death"]] / 3600
    print(hours.round(1).join(summary["outlived_run"]))
