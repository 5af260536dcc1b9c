"""A Gaussian field over the Intel lab's motes, each with its own sensor noise and channel gain.

python analysis/studies/uneven_nodes.py positions.csv    (columns x and y, in meters)
"""

import sys

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ensemble_sim as es


def study(positions: str, rounds: int = 4000) -> tuple[pd.DataFrame, Figure]:
    nodes, rng = pd.read_csv(positions), np.random.default_rng(0)
    nodes["noise_variance"], nodes["gain_db"] = rng.uniform([0.01, -9], [1, 9], (len(nodes), 2)).T
    field = {"kind": "gaussian", "length": 10.0, "time_correlation": 0.0, "train": 0}
    scenario = {"slots": 16, "rounds": rounds, "field": field, "network": {"positions": nodes}}
    played = list(es.simulate_rounds(scenario | {"schemes": {"chips": "rademacher"}}))
    nodes["measured_noise"] = np.var([one.readings - one.truth for one in played], axis=0)
    nodes["measured_energy"] = np.mean([one.node_energy for one in played], axis=0)
    # Each node inverts its own gain, and together they radiate 1 mW for 16 slots of 16 µs.
    shares = (1 + nodes["noise_variance"]) / 10 ** (nodes["gain_db"] / 10)
    nodes["energy"] = 1e-3 * 16 * 16e-6 * shares / shares.sum()
    figure = Figure((12, 3.6), layout="constrained")
    lab, noise, energy = figure.subplots(1, 3)
    figure.colorbar(lab.scatter(nodes["x"], nodes["y"], c=nodes["gain_db"]), label="gain (dB)")
    lab.set(xlabel="x (m)", ylabel="y (m)", aspect="equal")
    noise.plot(nodes["noise_variance"], nodes["measured_noise"], ".", [0, 1], [0, 1])
    noise.set(xlabel="noise variance, as set", ylabel="measured")
    energy.loglog(nodes["energy"], nodes["measured_energy"], ".", nodes["energy"], nodes["energy"])
    energy.set(xlabel="energy a round, from the settings (J)", ylabel="measured (J)")
    return nodes, figure


if __name__ == "__main__":
    study(sys.argv[1])[1].savefig("uneven-nodes.png")
