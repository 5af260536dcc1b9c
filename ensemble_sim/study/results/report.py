"""Results as a reader first sees them: the tables of the command, which a notebook shows too."""

import html
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ensemble_sim.study.results.designs import aims_of, budget_of, measured, verdicts
from ensemble_sim.study.results.goals import fewest_nodes, goal_of
from ensemble_sim.study.results.ranking import Ranking, headline_metrics
from ensemble_sim.study.results.reading import error_of
from ensemble_sim.study.results.summary import metric_stored, unit_in
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.results.units import (
    keys_typed_in_dbm,
    number,
    quantity,
    swept_value,
    with_interval,
    with_prefix,
)

Cells = dict[str, list[str]]  # a column of text under each heading
_NAMED_CAUSES = 5
_NOTABLE_SHARE = 0.05  # a smaller one would print the budget for sampling error alone
_NOTEBOOK_ROWS = 60
_OVER_THE_AREA = 'map_mse, over the whole area. For the error at the nodes, set metric = "mse".'
_OUTLIVED = "A lifetime marked ≥ is longer than that, since a trial's rounds ran out first."
_NEEDS = {"total": "total", "peak_node": "sending node", "budget": "budget", "slots": "slots"}


class Section(NamedTuple):
    """A table of text, with the sentences that follow it."""

    title: str
    cells: pd.DataFrame
    remarks: tuple[str, ...] = ()


def sections(results: ResultTables) -> Iterator[Section]:
    """The means, or what a search found. Means go with a search only if trials failed."""
    if (results.required.empty and results.designs.empty) or len(results.failures):
        yield _means(results)
        yield from _nodes_needed(results)
    if not results.designs.empty:
        yield _designs(results)
    if results.required.empty:
        return
    needs = [name for name in _NEEDS if f"{name}_low" in results.required]
    if "budget" in needs and not _strays_from_budget(results.required):
        needs.remove("budget")
    title = "What reaches the target, with 95% intervals"
    cells = {
        _heading(_NEEDS[name], "" if name == "slots" else "W"): _required(results.required, name)
        for name in needs
    }
    aims = set(results.required.get("metric", ()))
    remarks = (f"The target is for {_OVER_THE_AREA}",) if "map_mse" in aims else ()
    yield Section(title, _text(results, results.required, cells), remarks)
    if not results.exponents.empty:
        cells = {_NEEDS[name]: _intervals(results.exponents, name, "+.2f") for name in needs}
        yield Section("Exponent of the number of nodes", _text(results, results.exponents, cells))


def _designs(results: ResultTables) -> Section:
    designs, manifest = results.designs, results.manifest
    rows, aims = designs.to_dict("records"), aims_of(manifest)
    cells = {
        "status": [row["status"].partition(":")[0] for row in rows],
        **{name: [number(row[name]) for row in rows] for name in ("nodes", "slots")},
        "budget": list(map(budget_of, rows)),
    }
    for name in filter(designs.__contains__, (*aims, "projected_lifetime")):
        cells[name] = [measured(row, name, manifest) for row in rows]
    notes = [f"The target is for {_OVER_THE_AREA}"] * (aims[1] == "map_mse")
    title = "Each scheme's best design, on fresh trials, with 95% intervals"
    return Section(title, _text(results, designs, cells), (*notes, *verdicts(designs, manifest)))


def _means(results: ResultTables) -> Section:
    summary, manifest = results.summary(), results.manifest
    cells: Cells = {}
    rankings: list[str] = []
    notes: list[str] = []
    for name in headline_metrics(results):
        unit = unit_in(manifest, metric_stored(manifest, name).unit)
        if name == error_of(manifest) == "map_mse":
            notes.append(f"The error is {_OVER_THE_AREA}")
        if name == error_of(manifest):
            cells[_heading("rms error", manifest["field_units"])] = [
                number(value**0.5) for value in summary[name]
            ]
        if name == "lifetime":
            cells[name] = list(map(_lifetime, summary.to_dict("records")))
            notes += [_OUTLIVED] * bool(summary["outlived_run"].any())
        else:
            cells[_heading(name, unit)] = _intervals(summary, name)
        if summary["scheme"].nunique() > 1:
            ranking = Ranking(results, name)
            if not rankings or name == "lifetime":
                cells[f"{name} vs. best"] = list(
                    map(ranking.standing, summary["point"], summary["scheme"])
                )
            rankings.append(ranking.verdict())
    if "met_goal" in summary:
        cells["met goal"] = _counts(summary["met_goal"])
    cells["energy"] = [with_prefix(joules, "J") for joules in summary["energy"]]
    if "projected_lifetime" in summary:
        cells["projected lifetime"] = [quantity([t], "s") for t in summary["projected_lifetime"]]
    if "coherence_time" in summary:
        cells["must hold still"] = [with_prefix(time, "s") for time in summary["coherence_time"]]
    if "alive_nodes" in summary and (summary["alive_nodes"] < summary["nodes"]).any():
        cells["nodes alive"] = _counts(summary["alive_nodes"])
    for name in ("outage", "lost_readings", "unreachable_nodes", "failed"):
        if name in summary and summary[name].any():
            cells[name.replace("_", " ")] = _counts(summary[name])
    title = "Means with 95% intervals"
    if summary["trials"].nunique() > 1 or "failed" in cells:
        cells["trials"] = _counts(summary["trials"])
    else:
        count = summary["trials"].iloc[0]
        title = f"Means of {count:,} trials, with 95% intervals" if count > 1 else "One trial"
    return Section(title, _text(results, summary, cells), tuple(filter(None, notes + rankings)))


def _lifetime(row: dict[Any, Any]) -> str:
    text = quantity([row["lifetime"], row["lifetime_low"], row["lifetime_high"]], "s")
    return f"≥ {text}" if row["outlived_run"] > 0 else text


def _nodes_needed(results: ResultTables) -> Iterator[Section]:
    """The answer of a study that has a goal and sweeps the number of nodes."""
    summary, goal = results.summary(), goal_of(results.manifest)
    if not goal or goal[0] not in summary:
        return
    if (found := fewest_nodes(summary, results.manifest, *goal)).empty:
        return
    swept, interpolated = [], _intervals(found, "crossing", ",.0f")
    for index, row in enumerate(found.to_dict("records")):
        if math.isnan(row["enough"]):
            swept.append(f"none; at best {number(row['best'])}")
        else:
            again = "" if math.isnan(row["relapse"]) else f", but {row['relapse']:,.0f} miss it"
            swept.append(f"{row['enough']:,.0f}{again}")
        if not 0 < row["crossing"] < math.inf:
            interpolated[index] = "–" if row["crossing"] else "that many or fewer"
    side = "≥" if metric_stored(results.manifest, goal[0]).higher_is_better else "≤"
    cells = {f"fewest with mean {goal[0]} {side} {goal[1]:g}": swept, "interpolated": interpolated}
    yield Section("Nodes that meet the goal, with 95% intervals", _text(results, found, cells))


def _strays_from_budget(required: pd.DataFrame) -> bool:
    """Whether some scheme radiated clearly more or less than the budget that it was given."""
    budget = required["budget"]
    return bool(((required["total"] - budget).abs() > _NOTABLE_SHARE * budget).any())


def problems(results: ResultTables) -> list[str]:
    """A line for each cause of failure."""
    counts = results.failures.groupby(["scheme", "error"], sort=False).size()
    lines = [
        f"{count} trials of {scheme} failed: {cause}" for (scheme, cause), count in counts.items()
    ]
    for row in pd.concat([results.required, results.designs]).to_dict("records"):
        if row["status"].startswith("failed"):
            lines.append(f"The search for {row['scheme']} {row['status']}")
    for row in results.search.to_dict("records") if len(results.designs) else ():
        if row["status"].startswith("failed"):
            lines.append(f"A design of {row['scheme']} was left out, since it {row['status']}")
    return list(dict.fromkeys(lines))[:_NAMED_CAUSES]


def print_to(console: Console, results: ResultTables) -> None:
    """Print the tables. Every cell is Text, so that a user's name is never read as markup."""
    for section in sections(results):
        table = Table(
            title=section.title,
            title_justify="left",
            box=box.SIMPLE_HEAD,
            pad_edge=False,
            collapse_padding=True,
        )
        widths = {heading: max(map(cell_len, cells)) for heading, cells in section.cells.items()}
        # Where the table is too wide, its headings wrap before any of its numbers do.
        tight = sum(max(width, len(h)) + 2 for h, width in widths.items()) > console.width
        for heading, width in widths.items():
            least = max(width, *map(cell_len, heading.split()))
            table.add_column(Text(heading), overflow="fold", max_width=least if tight else None)
        for row in section.cells.itertuples(index=False):
            table.add_row(*map(Text, row))
        console.print(table)
        for remark in section.remarks:
            console.print(Text(remark), soft_wrap=True)


def as_html(results: ResultTables) -> str:
    """The same tables for a notebook, with the middle of a long one left out."""
    parts = []
    for section in sections(results):
        parts.append(f"<p><b>{section.title}</b></p>")
        parts.append(section.cells.to_html(index=False, max_rows=_NOTEBOOK_ROWS, border=0))
        parts += [f"<p>{html.escape(remark)}</p>" for remark in section.remarks]
    parts += [f"<p>{html.escape(line)}</p>" for line in problems(results)]
    # These classes keep a notebook from reading dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _text(results: ResultTables, rows: pd.DataFrame, cells: Cells) -> pd.DataFrame:
    """The cells of each row, after those that say which scheme and sweep point it is."""
    in_dbm = keys_typed_in_dbm(results.manifest)
    columns = {"scheme": rows["scheme"].tolist()}
    for key, unit in results.manifest["swept"].items():
        if key in rows and key not in cells:
            heading = key if unit in ("W", "J") else _heading(key, unit_in(results.manifest, unit))
            columns[heading] = [swept_value(value, unit, key in in_dbm) for value in rows[key]]
    return pd.DataFrame(columns | cells)


def _heading(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _counts(column: pd.Series) -> list[str]:
    """Counts or shares, which only some schemes may have."""
    return ["–" if math.isnan(value) else swept_value(value, "", False) for value in column]


def _intervals(table: pd.DataFrame, name: str, style: str = "") -> list[str]:
    rows = table[[name, f"{name}_low", f"{name}_high"]].to_numpy(float).tolist()
    return [with_interval(row, style) for row in rows]


def _required(table: pd.DataFrame, name: str) -> list[str]:
    cells = _intervals(table, name, ".0f" if name == "slots" else "")
    for index, row in enumerate(table.to_dict("records")):
        if row["status"] != "found":
            floor = f" (floor {row['floor']:.3g})" if row["status"] == "out of reach" else ""
            cause = row["status"].partition(":")[0] + floor
            cells[index] = "–" if name in ("peak_node", "budget") else cause
    return cells
