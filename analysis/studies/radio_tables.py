"""The table of docs/radio.md: `analog-vs-digital` at 0 dBm, with the ideal radio and the CC2420.

Each nmse comes with the half-width of its 95% interval. The energy and the latency are a round's on
terrain, without the one-off cost of building a tree.

    python analysis/studies/radio_tables.py
"""

import pandas as pd

import ensemble_sim as es

SCHEMES = ["projections", "matched", "points", "tdma", "tree", "sampled-tree", "hybrid"]
SPIKES = {"field": {"kind": "spikes", "count": 8}, "network.sensor_noise_variance": 0.01}


def one_round(changes: dict[str, object]) -> pd.DataFrame:
    scenario = es.load("analog-vs-digital")
    schemes = {name: scenario.schemes[name] for name in SCHEMES}
    single = {"rounds": 1, "sweep": {}, "power.total": "0 dBm", "schemes": schemes}
    table = es.run(scenario.replace(single | changes), workers=1).summary().set_index("scheme")
    table["±"] = (table["nmse_high"] - table["nmse_low"]) / 2
    table["energy"] -= table["routing_energy"].fillna(0.0)
    return table


if __name__ == "__main__":
    columns = {
        "terrain": one_round({})[["nmse", "±", "energy", "latency"]],
        "spikes": one_round(SPIKES)[["nmse", "±"]],
        "CC2420": one_round({"radio.preset": "cc2420"})[
            ["nmse", "±", "energy", "unreachable_nodes"]
        ],
    }
    print(pd.concat(columns, axis=1).to_string(float_format="{:.4g}".format))
