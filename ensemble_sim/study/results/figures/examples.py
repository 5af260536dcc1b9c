"""The arrays of one round, for the figures that show one.

A store keeps only the first round of the first trial. Any other is played again on the same draws.
"""

import itertools
import math
import tomllib
from numbers import Integral

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.scenario.scenario import Scenario
from ensemble_sim.study.cases import MODEL_VERSION
from ensemble_sim.study.example import example_of
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.simulate import simulate_rounds
from ensemble_sim.study.storage.manifest import Manifest

# A round that is played again must repeat its stored error to this share. Another processor moves
# it by about 1 part in 10⁷.
_TOLERANCE = 1e-4
_ROUNDING = 1e-10  # the error of an exact recovery, as a share of the field's power


def round_number(case: Manifest, wanted: int) -> int:
    """The index of a case's round. A negative one counts from the end."""
    count = case["settings"]["rounds"]
    if not isinstance(wanted, Integral) or not -count <= wanted < count:
        raise InputError(f"round: must be from 0 to {count - 1}, or -1 for the last, not {wanted}")
    return int(wanted) % count


def example_at(results: ResultTables, case: Manifest, trial: int, index: int) -> dict[str, Array]:
    """The arrays of a case's round, as `Results.examples` holds them for the first."""
    point, scheme = case["point"], case["scheme"]
    if not trial and not index and scheme in results.examples.get(point, {}):
        return results.examples[point][scheme]
    several = case["settings"]["rounds"] > 1
    rows = results.rounds if several else results.trials[results.trials["error"] == ""]
    rows = rows[(rows["point"] == point) & (rows["scheme"] == scheme) & (rows["trial"] == trial)]
    if rows.empty:
        raise InputError(f'trial: "{scheme}" has no finished trial {trial} at that point')
    scenario = _scenario_of(results, case)
    rounds = simulate_rounds(scenario.at(scenario.sweep_points()[point]), scheme, trial, trace=True)
    estimate = None
    for played in itertools.islice(rounds, index + 1):
        estimate = played.reconstruct(previous=estimate)
    assert estimate is not None
    stored = rows.iloc[index]
    squares = (estimate.field - played.truth) ** 2
    squares = squares[~np.isnan(squares)]  # nodes with no reading are not scored
    if len(squares) and not math.isclose(
        squares.mean(),
        stored["mse"],
        rel_tol=_TOLERANCE,
        abs_tol=_ROUNDING * stored["signal_power"],
    ):
        raise InputError(
            f'round {index} of "{scheme}" had mse {stored["mse"]:.6g} and now gives '
            f"{squares.mean():.6g}. Code or data that it uses has changed; run the study again"
        )
    return example_of(played.deployment, played, estimate)  # type: ignore[arg-type]


def _scenario_of(results: ResultTables, case: Manifest) -> Scenario:
    if results.scenario_in_memory is not None:
        return results.scenario_in_memory
    cause = "only the first round of the first trial is stored, and this one cannot be played again"
    if case["settings"]["model version"] != MODEL_VERSION:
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
