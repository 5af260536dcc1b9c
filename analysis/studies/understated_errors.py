"""Two cases in which a decoder is told of less error than there is.

An error that holds for many rounds repeats under fixed weights, but `kalman` takes it as new in
each round. And neighbors with like readings and weights clip alike, but the receiver takes their
distortions as independent.

    python analysis/studies/understated_errors.py
"""

import ensemble_sim as es

TRACKED = {
    "slots": 8,
    "trials": 10,
    "rounds": 40,
    "field": {"kind": "gaussian", "train": 1000, "time_correlation": 0.98},
    "network": {"grid": [8, 8]},
    "channel": {"noise_power": 1e-4},
    "schemes": {"fixed": {"kind": "pca", "cycle": 1, "decoder": "kalman"}},
    "sweep": {"channel.coherence_rounds": [1, 100], "power.total": [1e-4, 1e-3, 1e-2]},
}
LASTING = {
    "phase errors": {"channel.phase_error_std": 0.7},
    "pilots of unaligned nodes": {
        "channel.sync": "none",
        "channel.fading": "rayleigh",
        "channel.antennas": 4,
    },
}
CLIPPED = {
    "slots": 32,
    "trials": 60,
    "field": {"kind": "gaussian", "train": 500, "time_correlation": 0},
    "network": {"nodes": 256},
    "power": {"per_node": 1e-6},
    "channel": {"noise_power": 1e-6},
    "schemes": {
        "chips": {"kind": "rademacher", "decoder": "wiener"},
        "cosines": {"kind": "matched", "decoder": "wiener"},
        "wavelets": {"kind": "matched", "basis": "haar", "decoder": "wiener"},
        "pca": {"kind": "pca", "decoder": "wiener"},
    },
    "sweep": {"channel.peak_power": [1e-6, 4e-6, 16e-6]},
}


if __name__ == "__main__":
    for name, changes in LASTING.items():
        means = es.run(es.load(TRACKED).replace(changes), workers=1).summary()
        table = means.set_index(list(TRACKED["sweep"]))["coverage"].unstack()
        print(f"Coverage of the 90% bars, with {name}", table.round(2), sep="\n")
    means = es.run(CLIPPED, workers=1).summary()
    table = means.pivot(index="scheme", columns="channel.peak_power", values="coverage")
    print("Coverage of the 90% bars, at a mean power of 1e-6 W", table.round(2), sep="\n")
