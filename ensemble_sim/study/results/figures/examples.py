"""The arrays of one round, for the figures that show one.

A store keeps only the first round of the first trial. Any other is played again on the same draws.
"""

import math
import tomllib
from numbers import Integral

import numpy as np
import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import MODEL_VERSION, Case
from ensemble_sim.study.results.figures.canvas import Canvas
from ensemble_sim.study.results.figures.view import View
from ensemble_sim.study.results.reading import dates_of, scored_rounds
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.rounding import rounding_floor
from ensemble_sim.study.storage.manifest import Manifest, versions_in_use
from ensemble_sim.study.storage.replay import tolerance
from ensemble_sim.study.trial import replay_round

_NOT_STORED = (
    "only the first round of the first trial is stored, and this one cannot be played again"
)


def one_round(canvas: Canvas, view: View, round: int, trial: int) -> dict[str, dict[str, Array]]:
    """Each scheme's arrays, at the middle one of the sweep points that `where` leaves.

    Points and schemes whose first round is stored come first, since they need no computing. The
    figure's title says which round it is.
    """
    results = view.results
    table = view.rows(summary := results.summary())
    table = table[table["trials"] > 0]
    if table.empty:
        raise InputError("this figure needs a finished trial, and there is none at that point")
    pairs = zip(table["point"], table["scheme"], strict=True)
    stored = [scheme in results.examples.get(point, ()) for point, scheme in pairs]
    table = table[stored] if any(stored) else table
    points = table["point"].unique()
    table = table[table["point"] == points[len(points) // 2]]
    point, schemes = table["point"].iloc[0], set(table["scheme"])
    cases = [c for c in results.manifest["cases"] if c["point"] == point and c["scheme"] in schemes]
    scored = scored_rounds(cases[0])
    if not isinstance(round, Integral) or not (round in scored or -len(scored) <= round <= 0):
        raise InputError(
            f"round: must be from {scored[0]} to {scored[-1]}, or -1 for the last, not {round}"
        )
    index = int(round) if round > 0 else scored[round]  # 0 is the first after any warm-up

    words = [view.columns.title(key, cases[0]["values"][key]) for key in view.keys(summary)]
    if trial:
        words.append(f"trial {trial}")
    if (dates := dates_of(results.manifest, cases[0])) is not None:
        words.append(str(pd.Timestamp(dates[index])).removesuffix(":00").removesuffix(" 00:00"))
    elif scored.stop > 1:
        words.append(f"round {index}")
    if words and canvas.ax is None and canvas.title is None:
        canvas.figure.suptitle(", ".join(words), wrap=True)
    return {case["scheme"]: _example_at(results, case, trial, index) for case in cases}


def _example_at(results: ResultTables, case: Manifest, trial: int, index: int) -> dict[str, Array]:
    """The arrays of a case's round, as `Results.examples` holds them for the first."""
    point, scheme = case["point"], case["scheme"]
    scored = scored_rounds(case)
    if not trial and index == scored[0] and scheme in results.examples.get(point, {}):
        return results.examples[point][scheme]
    rows = results.rounds if len(scored) > 1 else results.trials[results.trials["error"] == ""]
    rows = rows[(rows["point"] == point) & (rows["scheme"] == scheme) & (rows["trial"] == trial)]
    if rows.empty:
        raise InputError(f'trial: "{scheme}" has no finished trial {trial} at that point')
    scenario = scenario_of(results, _NOT_STORED)
    at_point = scenario.at(scenario.sweep_points()[point])
    example = replay_round(Case.of(at_point, scheme), trial, index)
    stored = rows.iloc[scored.index(index)]
    squares = (example["estimate"] - example["truth"]) ** 2
    squares = squares[~np.isnan(squares)]  # nodes with no reading are not scored
    share = tolerance(results.versions, versions_in_use())
    floor = rounding_floor("field²", stored["mse"], stored["signal_power"])
    if len(squares) and not math.isclose(
        squares.mean(), stored["mse"], rel_tol=share, abs_tol=floor
    ):
        raise InputError(
            f'round {index} of "{scheme}" had mse {stored["mse"]:.6g} and now gives '
            f"{squares.mean():.6g}. Code or data that it uses has changed; run the study again"
        )
    return example


def scenario_of(results: ResultTables, cause: str) -> Scenario:
    """The scenario that gave the results. If it is lost, the InputError opens with `cause`."""
    if results.scenario_in_memory is not None:
        return results.scenario_in_memory
    if results.manifest["cases"][0]["settings"]["model version"] != MODEL_VERSION:
        raise InputError(f"{cause}: another release made these results. Run the study again")
    table = tomllib.loads(results.manifest["scenario"])
    # These only score a round, and may name functions that a store cannot hold.
    for key in ("metrics", "goal", "search"):
        table.pop(key, None)
    try:
        return Scenario.from_table(table)
    except InputError as error:
        raise InputError(
            f"{cause} from the stored scenario ({error}). If it holds Python objects, draw from "
            "the results of es.run(scenario, out=...), which computes nothing twice"
        ) from None
