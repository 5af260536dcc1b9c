"""The figures that show one round: its fields, its network and its events."""

from collections.abc import Sequence

import pandas as pd

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.model.catalog import suggest
from ensemble_sim.plots import network
from ensemble_sim.plots.canvas import Canvas
from ensemble_sim.plots.fields import PARTS, reconstructions
from ensemble_sim.study.results.figures.examples import example_at, round_number
from ensemble_sim.study.results.figures.labels import Columns
from ensemble_sim.study.results.figures.selection import Where, selected, varying_keys
from ensemble_sim.study.results.reading import dates_of
from ensemble_sim.study.results.tables import ResultTables


def fields(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    where: Where = None,
    round: int = 0,
    trial: int = 0,
    show: str | Sequence[str] | None = None,
) -> None:
    examples = _one_round(results, canvas, columns, where, round, trial)
    first = next(iter(examples.values()))
    shape = tuple(first["shape"].tolist()) if "shape" in first else None
    layout = Layout(first["positions"], shape, first.get("cells"))
    # On a line an error bar lies behind its error. As a map it needs a panel for every scheme.
    lacking = [name for name, one in examples.items() if "std" not in one]
    lacking = lacking if layout.positions.shape[1] > 1 else []
    if show is None:
        show = [part for part in PARTS if part != "std" or not lacking]
    show = [show] if isinstance(show, str) else list(show)
    for part in show or [""]:
        if part not in PARTS:
            raise InputError(f'show: there is no "{part}"; {suggest(str(part), PARTS)}')
    if "std" in show and lacking:
        raise InputError(f'show: "{lacking[0]}" has no error bars; leave it out with where=')
    estimates = {name: (one["estimate"], one.get("std")) for name, one in examples.items()}
    units = results.manifest["field_units"]
    reconstructions(canvas, layout, first["truth"], estimates, units, show)


def topology(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    where: Where = None,
    round: int = 0,
    trial: int = 0,
) -> None:
    network.topology(canvas, _one_round(results, canvas, columns, where, round, trial))


def timeline(
    results: ResultTables,
    canvas: Canvas,
    columns: Columns,
    where: Where = None,
    round: int = 0,
    trial: int = 0,
) -> None:
    network.timeline(canvas, _one_round(results, canvas, columns, where, round, trial))


def _one_round(
    results: ResultTables, canvas: Canvas, columns: Columns, where: Where, round: int, trial: int
) -> dict[str, dict[str, Array]]:
    """Each scheme's arrays, at the middle one of the sweep points that `where` leaves.

    Points and schemes whose first round is stored come first, since they need no computing. The
    figure's title says which round it is.
    """
    summary = results.summary()
    table = selected(summary, where)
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
    index = round_number(cases[0], round)

    words = [columns.title(key, cases[0]["values"][key]) for key in varying_keys(results, summary)]
    if trial:
        words.append(f"trial {trial}")
    if (dates := dates_of(results.manifest, cases[0])) is not None:
        words.append(str(pd.Timestamp(dates[index])).removesuffix(":00").removesuffix(" 00:00"))
    elif cases[0]["settings"]["rounds"] > 1:
        words.append(f"round {index}")
    if words and canvas.ax is None and canvas.title is None:
        canvas.figure.suptitle(", ".join(words), wrap=True)
    return {case["scheme"]: example_at(results, case, trial, index) for case in cases}
