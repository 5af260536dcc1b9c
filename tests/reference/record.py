"""Reference numbers: a few trials of every bundled scenario, kept for each model version.

After raising MODEL_VERSION, record that version's numbers with

    python -m tests.reference.record
"""

from pathlib import Path

import pandas as pd

import ensemble_sim as es
from ensemble_sim.scenario.bundled import bundled
from ensemble_sim.study.cases import MODEL_VERSION

FILE = Path(__file__).with_name(f"model-{MODEL_VERSION}.csv")
FIGURES = ["mse", "nmse", "energy", "radiated_power", "peak_node_power", "channel_uses"]
_MOST_ROUNDS = 20


def reference_trials(name):
    """Two trials of each scheme, at the first and the middle point of the scenario's sweep."""
    scenario = es.load(name).replace({"trials": 2, "search": None})
    if (scenario.rounds or 0) > _MOST_ROUNDS:
        scenario = scenario.replace({"rounds": _MOST_ROUNDS})
    points = scenario.sweep_points()
    tables = [
        es.run(scenario.at(points[index]), workers=1).trials.assign(scenario=name, point=index)
        for index in sorted({0, len(points) // 2})
    ]
    return pd.concat(tables, ignore_index=True)[["scenario", "point", "scheme", "trial", *FIGURES]]


if __name__ == "__main__":
    pd.concat(map(reference_trials, bundled())).to_csv(FILE, index=False, float_format="%.9g")
