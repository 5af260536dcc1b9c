"""Reproduce Haupt and Nowak's results on noisy random projections.

    python -m analysis.paper_projections

Every figure comes from the whole simulator: beacon, chips, channel and decoder.
"""

import math
from typing import Any

import numpy as np

import ensemble_sim as es

NODES = 256
SLOTS = (128, 256, 512, 1024, 2048)


def errors(scenario: Any) -> np.ndarray:
    """Each trial's mse."""
    trials = es.run(scenario, workers=1).trials
    if trials["mse"].isna().any():
        raise RuntimeError(f"a trial failed: {trials[trials['mse'].isna()].iloc[0].dropna()}")
    return trials["mse"].to_numpy()


def experiment(name: str) -> np.ndarray:
    """The paper's decoder on the bundled scenario `blocks` or `spikes`."""
    scenario = es.load(name)
    return errors(scenario.replace({"trials": 50, "schemes": {"paper": scenario.schemes["paper"]}}))


def sparse_signal() -> np.ndarray:
    """Five equal nonzeros, at unit RMS."""
    return (np.arange(NODES) % 52 == 0) * math.sqrt(NODES / 5)


def compressible_signal() -> np.ndarray:
    """Entries that fall as i^−1.5, in a fixed random order, at unit RMS."""
    values = np.random.default_rng(0).permutation(np.arange(1, NODES + 1) ** -1.5)
    return values / np.sqrt(np.mean(values**2))


def rate(signal: np.ndarray, variance: float, at_sensors: bool, trials: int) -> float:
    """The slope of log mse on log slots, with noise of this variance on each projection.

    The noise is the channel's, or else (Corollary 2) the sensors', drawn afresh each slot.
    """
    decoder = {
        "kind": "coordinate-descent",
        "basis": "pixel",
        "tau": 1.5 * variance * math.log(NODES),
    }
    scenario = {
        "trials": trials,
        "field": {"values": signal, "offset": 0.0, "rms": 1.0, "valid_range": [0, NODES]},
        "schemes": {"paper": {"kind": "rademacher", "decoder": decoder}},
    }
    if at_sensors:
        scenario["network"] = {"sensor_noise_variance": variance, "sensor_noise": "slot"}
    else:
        # At unit RMS and 1 W the gain is one, so the noise power is the variance of a projection.
        scenario |= {"channel": {"noise_power": variance}, "power": {"total": 1.0}}
    means = [errors(es.load(scenario | {"slots": slots})).mean() for slots in SLOTS]
    return float(np.polyfit(np.log(SLOTS), np.log(means), 1)[0])


def lone_spike(nodes: int, slots: int, trials: int) -> np.ndarray:
    """One spike of height √n, sampled with replacement, with zeros where there is no sample."""
    scenario = {
        "trials": trials,
        "slots": slots,
        "field": {"kind": "spikes", "count": 1, "amplitude": math.sqrt(nodes), "train": 0},
        "network": {"nodes": nodes},
        "schemes": {"points": {"kind": "points", "replacement": True, "decoder": "linear"}},
    }
    return errors(es.load(scenario))


def main() -> None:
    print("| Figure | Paper | Here |\n|---|---|---|")
    for name, paper in (("blocks", "0.34 ± 0.08"), ("spikes", "0.004 ± 0.005")):
        found = experiment(name)
        print(f"| mse ± std, {name} | {paper} | {found.mean():.3g} ± {found.std(ddof=1):.2g} |")
    for at_sensors, place in ((False, "channel noise"), (True, "sensor noise (Corollary 2)")):
        sparse = rate(sparse_signal(), 0.05, at_sensors, trials=100)
        compressible = rate(compressible_signal(), 0.1, at_sensors, trials=100)
        print(f"| Slope in slots, sparse, {place} | -1 | {sparse:.2f} |")
        print(f"| Slope in slots, compressible, {place} | -0.67 | {compressible:.2f} |")
    for slots in (64, 256, 512):
        found, law = lone_spike(NODES, slots, trials=2000), (1 - 1 / NODES) ** slots
        interval = 1.96 * found.std(ddof=1) / math.sqrt(len(found))
        print(
            f"| mse, one spike, {slots} point samples | {law:.3f} | "
            f"{found.mean():.3f} (95%: ±{interval:.3f}) |"
        )


if __name__ == "__main__":
    main()
