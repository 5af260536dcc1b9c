"""At what density does an ensemble need less energy than the best digital tree, at equal error?

Terrain is recovered to 90 m RMS, on the area and the channel of `analog-vs-digital`. The tree gets
the cheapest number of reporters and bits that meets the error, and its one-off cost of finding
routes is left out. The ensemble gets its cheapest slots, at the least power that meets the error.
"""

import itertools
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ensemble_sim as es

TARGET_MSE = 90.0**2
DENSITIES = (256, 4096, 65_536, 262_144)
BASE = es.load("analog-vs-digital").replace({"sweep": None, "rounds": 1, "power.total": "0 dBm"})
ENERGIES = {"ideal": "radiated energy (J)", "cc2420": "total energy with the CC2420 (J)"}


def round_energies(scenario: es.Scenario, schemes: dict[str, Any]) -> pd.DataFrame:
    """Each scheme's error and a round's energy, with each radio."""
    changes = {"schemes": schemes, "sweep.radio.preset": list(ENERGIES)}
    means = es.run(scenario.replace(changes), workers=1).summary()
    means["energy"] -= means.get("routing_energy", pd.Series(0.0, means.index)).fillna(0.0)
    return means[["scheme", "radio.preset", "mse", "energy"]]


def cheapest_tree(scenario: es.Scenario, bits: int) -> dict[str, Any]:
    """The tree with these bits whose reporters meet the error, by interpolation.

    The error depends only on which readings arrive. Short single hops deliver the same readings as
    a tree does, and are far quicker to simulate.
    """
    counts = np.array([250, 200, 160, 125, 100, 80, 64])
    hops = {str(count): {"kind": "tdma", "reporters": int(count), "bits": bits} for count in counts}
    heard = scenario.replace({"schemes": hops, "power.total": "40 dBm"})
    errors = np.maximum.accumulate(es.run(heard, workers=1).summary()["mse"].to_numpy())
    reporters = np.exp(np.interp(np.log(TARGET_MSE), np.log(errors), np.log(counts)))
    return {"kind": "tree", "reporters": round(reporters), "bits": bits}


def at_density(nodes: int, trials: int) -> pd.DataFrame:
    scenario = BASE.replace({"network.nodes": nodes, "trials": trials})
    trees = {f"tree {bits}": cheapest_tree(scenario, bits) for bits in (3, 4)}
    # A tree's energy varies little from trial to trial, and its routes are slow to find.
    tables = [round_energies(scenario.replace({"trials": 2}), trees)]
    ensembles = {
        f"{kind} {slots}": {"kind": kind, "slots": slots}
        for kind, slots in itertools.product(("cells", "matched"), (64, 256))
    }
    search = scenario.replace({"schemes": ensembles, "search.target_mse": TARGET_MSE})
    for row in es.run(search, workers=1).required.query("status == 'found'").itertuples():
        powered = scenario.replace({"power.total": row.budget, "trials": 2})
        tables.append(round_energies(powered, {row.scheme: ensembles[row.scheme]}))
    return pd.concat(tables).assign(nodes=nodes)


def study(densities: tuple[int, ...] = DENSITIES, trials: int = 8) -> tuple[pd.DataFrame, Figure]:
    """The least energy of each kind of scheme, in joules a round, with a row for each density."""
    table = pd.concat([at_density(nodes, trials) for nodes in densities])
    table["kind"] = table["scheme"].str.split().str[0]
    energies = table.pivot_table("energy", "nodes", ["radio.preset", "kind"], "min")
    figure = Figure((8, 3.2), layout="constrained")
    for axes, (preset, label) in zip(figure.subplots(1, 2), ENERGIES.items(), strict=True):
        energies[preset].plot(ax=axes, loglog=True, style=["o-", "s--", "^:"], ylabel=label)
    return energies, figure


if __name__ == "__main__":
    energies, figure = study()
    print(energies.to_string(float_format="{:.2g}".format))
    figure.savefig("ensemble-against-tree.png", dpi=150)
