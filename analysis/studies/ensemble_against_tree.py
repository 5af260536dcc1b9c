"""At what density does an ensemble need less energy than the best digital tree, at equal error?

Terrain is mapped to 90 m RMS, with the losses of `analog-vs-digital`. The tree gets the cheapest
number of reporters and bits that meets the error, and its one-off cost of finding routes is left
out. An ensemble gets the least power that meets the error, with and without paying for pilots.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import ensemble_sim as es

TARGET_MSE = 90.0**2
DENSITIES = (1024, 16_384, 262_144)
# A hop under 1 m has the loss of 1 m, which would stop a dense tree from gaining. So the area is
# ten times as wide as the scenario's, with 24 dB less loss at 1 m, which leaves the other losses.
BASE = es.load("analog-vs-digital").replace(
    {"sweep": None, "rounds": 1, "slots": 256, "metric": "map_mse", "power.total": "0 dBm"}
    | {"network.size": 1500.0, "channel.path_loss_db": 31.0}
)
SUMS = {"kind": "cells", "chips": "none"}
ENSEMBLES: dict[str, dict[str, Any]] = {
    "points": {"kind": "points"},  # analog slots too, but nothing adds up in them
    "matched, free": {"kind": "matched"},
    "signs, free": {"kind": "cells"},
    "sums, free": SUMS,
    **{f"sums, R = {r:,}": SUMS | {"sync": "pilots", "coherence_rounds": r} for r in (10_000, 100)},
}
ENERGIES = {"ideal": "radiated energy (J)", "cc2420": "total energy with the CC2420 (J)"}


def round_costs(scenario: es.Scenario, schemes: dict[str, Any]) -> pd.DataFrame:
    """Each scheme's error, and a round's energy and time, with each radio."""
    changes = {"schemes": schemes, "sweep.radio.preset": list(ENERGIES)}
    means = es.run(scenario.replace(changes), workers=1).summary()
    means["energy"] -= means.get("routing_energy", pd.Series(0.0, means.index)).fillna(0.0)
    return means[["scheme", "radio.preset", "map_mse", "energy", "latency"]]


def cheapest_tree(scenario: es.Scenario, bits: int) -> dict[str, Any]:
    """The tree with these bits whose reporters meet the error, by interpolation.

    The error depends only on which readings arrive. Short single hops deliver the same readings as
    a tree does, and are far quicker to simulate.
    """
    counts = np.array([250, 200, 160, 125, 100, 80])
    hops = {str(count): {"kind": "tdma", "reporters": int(count), "bits": bits} for count in counts}
    heard = scenario.replace({"schemes": hops, "power.total": "40 dBm"})
    errors = np.maximum.accumulate(es.run(heard, workers=1).summary()["map_mse"].to_numpy())
    reporters = np.exp(np.interp(np.log(TARGET_MSE), np.log(errors), np.log(counts)))
    return {"kind": "tree", "reporters": round(reporters), "bits": bits}


def at_density(nodes: int, trials: int) -> pd.DataFrame:
    scenario = BASE.replace({"network.nodes": nodes, "trials": trials})
    tables = [round_costs(scenario, {"tree": cheapest_tree(scenario, bits)}) for bits in (3, 4)]
    for name, scheme in ENSEMBLES.items():
        search = scenario.replace({"schemes": {"one": scheme}, "search.target_mse": TARGET_MSE})
        budget = es.run(search, workers=1).required["budget"].item()
        powered = scenario.replace({"power.total": budget})
        tables.append(round_costs(powered, {"one": scheme}).assign(scheme=name))
    return pd.concat(tables).assign(nodes=nodes)


def study(densities: tuple[int, ...] = DENSITIES, trials: int = 4) -> tuple[pd.DataFrame, Figure]:
    """A row for each radio, density and scheme. Of the trees, it holds the one of least energy."""
    table = pd.concat([at_density(nodes, trials) for nodes in densities])
    table = table.sort_values("energy").groupby(["radio.preset", "nodes", "scheme"]).first()
    figure = Figure((8, 3.2), layout="constrained")
    for axes, (preset, label) in zip(figure.subplots(1, 2), ENERGIES.items(), strict=True):
        table.loc[preset, "energy"].unstack().plot(ax=axes, loglog=True, marker="o", ylabel=label)
    return table, figure


if __name__ == "__main__":
    costs, figure = study()
    print(costs.to_string(float_format="{:.3g}".format))
    figure.savefig("ensemble-against-tree.png", dpi=150)
