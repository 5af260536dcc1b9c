"""Two cases in which a decoder is told of less error than there is.

An error that holds for many rounds repeats under fixed weights, but `kalman` takes it as new in
each round. And the receiver predicts clipping from a node's mean squared weight, though its
largest weights clip more.

    python analysis/studies/understated_errors.py
"""

import numpy as np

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
    "slots": 200,
    "field": {"kind": "gaussian", "train": 0, "length": 1.0},
    "network": {"nodes": 400},
    "power": {"per_node": 1e-6},
}


def gaussian_weights(seed: int, briefing: es.Briefing) -> np.ndarray:
    return np.random.default_rng(seed).normal(size=(briefing.slots, briefing.deployment.nodes))


def gain_and_noise(scenario: es.Scenario, trial: int) -> tuple[float, float]:
    """The samples' size and their error's variance, each over what the receiver expects."""
    played = es.simulate(scenario, trial=trial)
    seen = played.observation
    exact = seen.projections @ (played.readings - seen.offset)
    stated = seen.noise.covariance(seen.projections).diagonal().mean()
    return seen.centered @ exact / (exact @ exact), np.mean((seen.centered - exact) ** 2) / stated


if __name__ == "__main__":
    for name, changes in LASTING.items():
        means = es.run(es.load(TRACKED).replace(changes), workers=1).summary()
        table = means.set_index(list(TRACKED["sweep"]))["coverage"].unstack()
        print(f"Coverage of the 90% bars, with {name}", table.round(2), sep="\n")
    for name, scheme in {"chips": "rademacher", "Gaussian weights": gaussian_weights}.items():
        for headroom in (4, 1, 0.1):
            limited = {"schemes": {"one": scheme}, "channel": {"peak_power": headroom * 1e-6}}
            clipped = es.load(CLIPPED | limited)
            gain, noise = np.mean([gain_and_noise(clipped, trial) for trial in range(20)], axis=0)
            print(f"{name}, peak {headroom} × mean power: gain {gain:.2f}, noise {noise:.2f}")
