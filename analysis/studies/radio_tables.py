"""The figures in the tables of docs/radio.md, with the half-widths of their 95% intervals.

python analysis/studies/radio_tables.py [terrain] [spikes] [lifetime] [impairments]
"""

import sys

import pandas as pd

import ensemble_sim as es

SPIKES = {"field": {"kind": "spikes", "count": 8}, "network.sensor_noise_variance": 0.01}


def with_margins(summary: pd.DataFrame, keys: list[str], names: list[str]) -> pd.DataFrame:
    table = summary.set_index(keys)
    for name in names:
        table[f"±{name}"] = (table[f"{name}_high"] - table[f"{name}_low"]) / 2
    return table


def energy(changes: dict[str, object]) -> pd.DataFrame:
    """One round, whose energy leaves out the one-off cost of building a tree."""
    sweep = {"radio.preset": ["ideal", "cc2420"], "power.total": ["0 dBm", "10 dBm"]}
    scenario = es.load("analog-vs-digital").replace({**changes, "rounds": 1, "sweep": sweep})
    table = with_margins(es.run(scenario, workers=1).summary(), [*sweep, "scheme"], ["nmse"])
    table["energy"] -= table["routing_energy"].fillna(0.0)
    shown = ["nmse", "±nmse", "energy", "latency", "unreachable_nodes", "realized_peak_power"]
    return table[shown]


def lifetime() -> pd.DataFrame:
    results, keys = es.run("lifetime", workers=1), ["scheme", "power.total"]
    table = with_margins(results.summary(), keys, ["lifetime"])
    table["early_mse"] = results.rounds.query("round < 100").groupby(keys)["mse"].mean()
    return table[["early_mse", "first_death", "lifetime", "±lifetime"]].sort_index()


def impairments() -> pd.DataFrame:
    tables = {}
    for name, key, values in (
        ("phase-error", "channel.phase_error_std", [0.0, 0.3, 0.5, 1.0]),
        ("fading", "channel.fading_cutoff", [1e-6, 0.01, 0.3]),
    ):
        scenario = es.load(name).replace({"trials": 30, "sweep": {key: values}})
        summary = es.run(scenario, workers=1).summary()
        tables[name] = with_margins(summary, ["scheme", key], ["mse"])[["mse", "±mse"]]
    return pd.concat(tables).sort_index()


TABLES = {
    "terrain": lambda: energy({}),
    "spikes": lambda: energy(SPIKES),
    "lifetime": lifetime,
    "impairments": impairments,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or TABLES:
        print(name, TABLES[name]().to_string(float_format="{:.3g}".format), sep="\n", flush=True)
