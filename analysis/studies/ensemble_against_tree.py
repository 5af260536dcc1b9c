"""At what density does an ensemble need less energy than the best digital tree, at equal error?

Terrain is recovered to 90 m RMS, on the area and the channel of `analog-vs-digital`. The tree gets
the cheapest number of reporters and bits that meets the error, and its one-off cost of finding
routes is left out. The ensemble gets its cheapest slots, at the least power that meets the error.
"""

import itertools
import sys

import matplotlib.pyplot as plt
import pandas as pd

import ensemble_sim as es

TARGET_MSE = 90.0**2
DENSITIES = (256, 1024, 4096, 16_384, 65_536)
BASE = es.load("analog-vs-digital").replace({"sweep": None, "rounds": 1, "power.total": "0 dBm"})
COLUMNS = {"ideal": "radiated energy (J)", "cc2420": "total energy with the CC2420 (J)"}


def round_energies(scenario: es.Scenario) -> pd.DataFrame:
    """Each scheme's error and a round's energy, with each radio."""
    means = es.run(scenario.replace({"sweep.radio.preset": list(COLUMNS)})).summary()
    means["energy"] -= means.get("routing_energy", pd.Series(0.0, means.index)).fillna(0.0)
    return means[["scheme", "radio.preset", "nodes", "mse", "energy"]]


def best_trees(nodes: int, trials: int) -> dict[str, dict]:
    """The trees that meet the error most cheaply with each radio. The error hardly depends on the
    density, so this is searched once."""
    options = itertools.product((80, 100, 125, 160, 200), (3, 4, 6))
    trees = {f"tree {r}×{b}": {"kind": "tree", "reporters": r, "bits": b} for r, b in options}
    found = round_energies(
        BASE.replace({"network.nodes": nodes, "trials": trials, "schemes": trees})
    )
    good = found[found["mse"] <= TARGET_MSE].sort_values("energy").groupby("radio.preset").head(1)
    return {name: trees[name] for name in good["scheme"]}


def at_density(nodes: int, trees: dict[str, dict], trials: int) -> pd.DataFrame:
    scenario = BASE.replace({"network.nodes": nodes, "trials": trials})
    ensembles = {
        f"{kind} {slots}": {"kind": kind, "slots": slots}
        for kind, slots in itertools.product(("cells", "matched"), (64, 256))
    }
    needed = es.run(scenario.replace({"schemes": ensembles, "search.target_mse": TARGET_MSE}))
    tables = [round_energies(scenario.replace({"schemes": trees, "trials": max(trials // 4, 1)}))]
    for row in needed.required.query("status == 'found'").to_dict("records"):
        one = {"schemes": {row["scheme"]: ensembles[row["scheme"]]}, "power.total": row["budget"]}
        tables.append(round_energies(scenario.replace(one)))
    return pd.concat(tables)


def study(densities: tuple[int, ...] = DENSITIES, trials: int = 20) -> pd.DataFrame:
    """The least energy of each kind of scheme: a row for each density, in joules a round."""
    trees = best_trees(min(max(densities), 1024), trials)
    table = pd.concat([at_density(nodes, trees, trials) for nodes in densities])
    print(table.to_string(index=False), file=sys.stderr)
    table["kind"] = table["scheme"].str.split().str[0]
    return table.pivot_table("energy", "nodes", ["radio.preset", "kind"], "min")


if __name__ == "__main__":
    print(energies := study())
    figure, panels = plt.subplots(1, 2, figsize=(8, 3.2), layout="constrained")
    for axes, (preset, label) in zip(panels, COLUMNS.items(), strict=True):
        energies[preset].plot(ax=axes, loglog=True, style=["o-", "s--", "^:"], ylabel=label)
    figure.savefig("ensemble-against-tree.png", dpi=150)
