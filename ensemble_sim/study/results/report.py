"""Results as a reader first sees them: the tables of the command, which a notebook shows too."""

import html
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ensemble_sim.study.results.ranking import Ranking, headline_metrics
from ensemble_sim.study.results.summary import metric_stored, unit_in
from ensemble_sim.study.results.tables import ResultTables
from ensemble_sim.study.results.units import (
    keys_typed_in_dbm,
    number,
    swept_value,
    with_interval,
    with_prefix,
)

Row = Mapping[Any, Any]
Cells = dict[str, Callable[[Row], str]]  # for each heading, what makes a cell from a row
_NAMED_CAUSES = 5
_NOTABLE_SHARE = 0.05  # a smaller one would print the budget for sampling error alone
_NOTEBOOK_ROWS = 60
_NEEDS = {"total": "total", "peak_node": "sending node", "budget": "budget", "slots": "slots"}


class Section(NamedTuple):
    """A table of text, with the sentences that follow it."""

    title: str
    cells: pd.DataFrame
    remarks: tuple[str, ...] = ()


def sections(results: ResultTables) -> Iterator[Section]:
    """The means, or what a search found. Means go with a search only if trials failed."""
    if results.required.empty or len(results.failures):
        yield _means(results)
    if results.required.empty:
        return
    needs = [name for name in _NEEDS if f"{name}_low" in results.required]
    if "budget" in needs and not _strays_from_budget(results.required):
        needs.remove("budget")
    title = "What reaches the target, with 95% intervals"
    cells = {_heading(_NEEDS[n], "" if n == "slots" else "W"): _required(n) for n in needs}
    yield Section(title, _text(results, results.required, cells))
    if not results.exponents.empty:
        cells = {_NEEDS[name]: _interval(name, style="+.2f") for name in needs}
        yield Section("Exponent of the number of nodes", _text(results, results.exponents, cells))


def _means(results: ResultTables) -> Section:
    summary, manifest = results.summary(), results.manifest
    cells: Cells = {}
    verdicts: list[str] = []
    for name in headline_metrics(results):
        unit = unit_in(manifest, metric_stored(manifest, name).unit)
        if name == "mse":
            cells[_heading("rms error", manifest["field_units"])] = _root_of_mse
        cells[_heading(name, unit)] = _interval(name)
        if summary["scheme"].nunique() > 1:
            ranking = Ranking(results, name)
            if not verdicts or name == "lifetime":
                cells[f"{name} vs. best"] = _standing(ranking)
            verdicts.append(ranking.verdict())
    if "met_goal" in summary:
        cells["met goal"] = _cell("met_goal")
    cells["energy"] = lambda row: with_prefix(row["energy"], "J")
    if "alive_nodes" in summary and (summary["alive_nodes"] < summary["nodes"]).any():
        cells["nodes alive"] = _cell("alive_nodes")
    for name in ("outage", "lost_readings", "unreachable_nodes", "failed"):
        if name in summary and summary[name].any():
            cells[name.replace("_", " ")] = _cell(name)
    title = "Means with 95% intervals"
    if summary["trials"].nunique() > 1 or "failed" in cells:
        cells["trials"] = _cell("trials")
    else:
        count = summary["trials"].iloc[0]
        title = f"Means of {count:,} trials, with 95% intervals" if count > 1 else "One trial"
    return Section(title, _text(results, summary, cells), tuple(filter(None, verdicts)))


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
    for row in results.required.to_dict("records"):
        if row["status"].startswith("failed"):
            lines.append(f"The search for {row['scheme']} {row['status']}")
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
    records = rows.to_dict("records")
    columns = [("scheme", rows["scheme"].tolist())]
    for key, unit in results.manifest["swept"].items():
        if key in rows and key not in cells:
            heading = key if unit in ("W", "J") else _heading(key, unit_in(results.manifest, unit))
            columns.append((heading, [swept_value(r[key], unit, key in in_dbm) for r in records]))
    columns += [(heading, list(map(cell, records))) for heading, cell in cells.items()]
    return pd.DataFrame(dict(columns))


def _heading(name: str, unit: str) -> str:
    return f"{name} ({unit})" if unit else name


def _with_ends(row: Row, name: str) -> list[float]:
    return [row[name + end] for end in ("", "_low", "_high")]


def _cell(name: str) -> Callable[[Row], str]:
    """A count or a share, which only some schemes may have."""
    return lambda row: "–" if math.isnan(row[name]) else swept_value(row[name], "", False)


def _interval(name: str, style: str = "") -> Callable[[Row], str]:
    return lambda row: with_interval(_with_ends(row, name), style)


def _root_of_mse(row: Row) -> str:
    """The error in the field's own unit. Its interval is that of the mse, so it is not repeated."""
    return number(math.sqrt(row["mse"]))


def _standing(ranking: Ranking) -> Callable[[Row], str]:
    return lambda row: ranking.standing(row["point"], row["scheme"])


def _required(name: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if row["status"] == "found":
            return _interval(name, ".0f" if name == "slots" else "")(row)
        if name in ("peak_node", "budget"):
            return "–"
        if row["status"] == "out of reach":
            return f"out of reach (floor {row['floor']:.3g})"
        return row["status"].partition(":")[0]

    return cell
