"""Results as tables for the terminal."""

import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import pandas as pd
from rich import box
from rich.table import Table
from rich.text import Text

from ensemble_sim.study.results.results import Results
from ensemble_sim.study.results.summary import unit_in

Row = Mapping[Any, Any]
_NAMED_CAUSES = 5
_NOTABLE_SHARE = 0.05  # a smaller one would print the budget for sampling error alone


def tables(results: Results) -> Iterator[Table]:
    summary = results.summary()
    keys = ["scheme", *results.manifest["swept"]]
    units = results.manifest["field_units"]
    columns = {f"mse ({units})²" if units else "mse": _interval("mse")}
    for name, description in results.manifest.get("metrics", {}).items():
        unit = unit_in(results.manifest, description["unit"])
        columns[f"{name} ({unit})" if unit else name] = _interval(name)
    if "met_goal" in summary:
        columns["met goal"] = _cell("met_goal")
    if "lifetime" in summary:
        columns["lifetime (s)"] = _interval("lifetime")
    columns |= {"energy (J)": _interval("energy"), "trials": _cell("trials")}
    if "alive_nodes" in summary and (summary["alive_nodes"] < summary["nodes"]).any():
        columns["nodes alive"] = _cell("alive_nodes")
    if "outage" in summary and summary["outage"].any():
        columns["outage"] = _cell("outage")
    for name in ("lost_readings", "unreachable_nodes"):
        if name in summary and summary[name].any():
            columns[name.replace("_", " ")] = _count(name)
    if summary["failed"].any():
        columns["failed"] = _cell("failed")
    if results.required.empty or summary["failed"].any():
        yield _table("Means with 95% intervals", summary, keys, columns)
    names = {"total": "total", "peak_node": "sending node", "budget": "budget", "slots": "slots"}
    if not results.required.empty:
        needs = [name for name in names if f"{name}_low" in results.required]
        if "budget" in needs and not _strays_from_budget(results.required):
            needs.remove("budget")
        columns = {names[n] + (" (W)" if n != "slots" else ""): _required(n) for n in needs}
        title = "What reaches the target, with 95% intervals"
        yield _table(title, results.required, [key for key in keys if key not in needs], columns)
        if not results.exponents.empty:
            columns = {names[name]: _interval(name, "+.2f") for name in needs}
            others = [key for key in keys if key in results.exponents and key not in needs]
            yield _table("Exponent of the number of nodes", results.exponents, others, columns)


def _strays_from_budget(required: pd.DataFrame) -> bool:
    """Whether some scheme radiated clearly more or less than the budget that it was given."""
    budget = required["budget"]
    return bool(((required["total"] - budget).abs() > _NOTABLE_SHARE * budget).any())


def problems(results: Results) -> list[str]:
    """A line for each cause of failure."""
    counts = results.failures.groupby(["scheme", "error"], sort=False).size()
    lines = [
        f"{count} trials of {scheme} failed: {cause}" for (scheme, cause), count in counts.items()
    ]
    for row in results.required.to_dict("records"):
        if row["status"].startswith("failed"):
            lines.append(f"The search for {row['scheme']} {row['status']}")
    return list(dict.fromkeys(lines))[:_NAMED_CAUSES]


def _table(
    title: str, rows: pd.DataFrame, keys: list[str], columns: Mapping[str, Callable[[Row], str]]
) -> Table:
    """Every cell is Text, so that a user's name is never read as markup."""
    columns = {key: _cell(key) for key in keys} | dict(columns)
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for heading in columns:
        table.add_column(Text(heading), overflow="fold")
    for row in rows.to_dict("records"):
        table.add_row(*(Text(cell(row)) for cell in columns.values()))
    return table


def _cell(name: str) -> Callable[[Row], str]:
    return lambda row: f"{row[name]:.4g}" if isinstance(row[name], float) else str(row[name])


def _count(name: str) -> Callable[[Row], str]:
    """A mean count that only some schemes have."""
    return lambda row: "–" if math.isnan(row[name]) else _cell(name)(row)


def _interval(name: str, style: str = ".3g") -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if math.isnan(row[name]):
            return "–"
        shown = ",.0f" if 1000 <= row[name] < 1e7 else style
        mean, low, high = (format(row[name + end], shown) for end in ("", "_low", "_high"))
        return mean if low in (high, "nan", "+nan") else f"{mean} [{low}, {high}]"

    return cell


def _required(name: str) -> Callable[[Row], str]:
    def cell(row: Row) -> str:
        if row["status"] == "found":
            return _interval(name, ".0f" if name == "slots" else ".3g")(row)
        if name in ("peak_node", "budget"):
            return "–"
        if row["status"] == "out of reach":
            return f"out of reach (floor {row['floor']:.3g})"
        return row["status"].partition(":")[0]

    return cell
