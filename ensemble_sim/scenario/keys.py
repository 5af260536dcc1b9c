"""Reading and changing settings by dotted key."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.catalog import FIELDS, as_field
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.settings import Settings, key_name
from ensemble_sim.recovery.catalog import DECODERS
from ensemble_sim.schemes.catalog import SCHEMES
from ensemble_sim.schemes.own import OwnScheme

# Two ways to say one thing: setting either replaces the other.
RIVALS: dict[tuple[str, ...], str] = {
    ("network", "nodes"): "grid",
    ("network", "grid"): "nodes",
    ("channel", "noise_power"): "noise_figure_db",
    ("channel", "noise_figure_db"): "noise_power",
    ("power", "total"): "per_node",
    ("power", "per_node"): "total",
    ("search", "target"): "target_mse",
    ("search", "target_mse"): "target",
    ("goal", "target"): "mse",
    ("goal", "mse"): "target",
}
NAMED_TABLES = ("schemes", "metrics")  # their entries have names that the user chose
TOP_LEVEL_KEYS = (
    *("seed", "trials", "slots", "rounds", "field", "network", "channel", "power", "radio"),
    *("schemes", "warm_up", "smoothing_lag", "metric", "metrics", "sweep", "search", "goal"),
    "processes",
)


def joined_keys(name: str) -> list[str]:
    """The keys in the name of a sweep's entry, which commas may join.

    A scheme's own name may hold a comma, so one there joins only if a top-level key follows.
    """
    keys: list[str] = []
    for piece in name.split(","):
        head, _, rest = (keys[-1] if keys else "").partition(".")
        in_name = key_name(head) == "schemes" and rest and "." not in rest
        if in_name and key_name(piece.partition(".")[0]) not in TOP_LEVEL_KEYS:
            keys[-1] += f",{piece}"
        else:
            keys.append(piece)
    return [key.strip() for key in keys]


def swept_name(name: str) -> str:
    """The name of a sweep's entry in its usual spelling."""
    return ", ".join(".".join(split_key(key)) for key in joined_keys(name))


def split_key(key: str, scheme_names: Iterable[str] = ()) -> list[str]:
    """A key's parts. A swept key stays whole, and a name of the user's stays as it was typed."""
    head, _, rest = key.strip().partition(".")
    head = key_name(head)
    if not rest:
        return [head]
    if head == "sweep":
        return [head, swept_name(rest.strip("\"'"))]
    if head not in NAMED_TABLES:
        return [head, *map(key_name, rest.split("."))]
    known = [name for name in scheme_names if f"{rest}.".startswith(f"{name}.")]
    name = max(known, key=len, default=rest.partition(".")[0])
    return [head, name, *map(key_name, rest[len(name) :].split(".")[1:])]


def changed(scenario: Any, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The scenario's table with the changes made, not yet validated."""
    root = _opened(scenario)
    paths = [(split_key(key, scenario.schemes), value) for key, value in changes.items()]
    # A value for a whole table comes first, or it would undo those for the table's keys.
    paths.sort(key=lambda change: len(change[0]))
    asked = {tuple(path) for path, _ in paths}
    for path, value in paths:
        *parents, last = path
        table = root
        for depth, part in enumerate(parents):
            if depth == 1 and parents[0] == "schemes" and part not in table and last != "kind":
                raise InputError(f'{".".join(path)}: no scheme "{part}"; {suggest(part, table)}')
            table[part] = _opened(table.get(part, {}), ".".join(path[: depth + 1]))
            table = table[part]
        rival = RIVALS.get(tuple(path))
        if value is None:
            table.pop(last, None)
            continue
        if rival and (*parents, rival) not in asked:
            table.pop(rival, None)
        if path == ["network", "positions"] and last not in table:
            # A user's own nodes take the place of those that the scenario laid out.
            for key in ("nodes", "grid", "layout"):
                if (*parents, key) not in asked:
                    table.pop(key, None)
        if last == "kind" and parents and parents[0] != "metrics":
            for key in _foreign_keys(table, parents, value):
                if (*parents, key) not in asked:
                    del table[key]
        table[last] = value
    return root


def _opened(value: Any, key: str = "") -> dict[str, Any]:
    """A table that may be edited, holding only what the user set."""
    if isinstance(value, Settings):
        given = value.model_fields_set | ({"kind"} & type(value).model_fields.keys())
        return {name: item for name, item in value if name in given and item is not None}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str) and key.rpartition(".")[2] in ("field", "decoder"):
        return {"kind": value}
    if key == "field":
        return _opened(as_field(value))
    if key.startswith("metrics.") and (isinstance(value, str) or callable(value)):
        return {"function" if callable(value) else "kind": value}
    raise InputError(f"{key}: is a value, not a table; set it directly")


def _foreign_keys(table: Mapping[str, Any], parents: list[str], kind: Any) -> list[str]:
    """The keys that a table's new kind does not have."""
    catalog = FIELDS if parents == ["field"] else SCHEMES if len(parents) == 2 else DECODERS
    if isinstance(kind, str) and (name := key_name(kind).replace("_", "-")) in catalog.places:
        settings = catalog[name]
    elif catalog is SCHEMES and not isinstance(kind, str):
        settings = OwnScheme
    else:
        return []  # validation will say that there is no such kind
    return [key for key in table if key not in settings.model_fields]


def key_by_key(scenario: Any, key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """A swept value as changes that leave alone the keys that it does not name.

    ("network", {"nodes": 256}) becomes ("network.nodes", 256). A table stays whole where there is
    none to change, or where it has no kind and its keys belong to another.
    """
    if isinstance(value, Mapping):
        current = look_up(scenario, key)[0]
        names = {key_name(str(name)) for name in value}
        if key in NAMED_TABLES or (
            isinstance(current, Settings)
            and ("kind" in names or names <= type(current).model_fields.keys())
        ):
            for name, item in value.items():
                yield from key_by_key(scenario, f"{key}.{name}", item)
            return
    yield key, value


def look_up(scenario: Any, key: str) -> tuple[Any, str]:
    """A key's validated value and its unit, or None where the scenario has no such key."""
    value, unit = scenario, ""
    for part in split_key(key, scenario.schemes):
        if isinstance(value, Settings) and part in type(value).model_fields:
            extra = type(value).model_fields[part].json_schema_extra
            value, unit = (
                getattr(value, part),
                str(extra["unit"]) if isinstance(extra, dict) else "",
            )
        else:
            value = value.get(part) if isinstance(value, Mapping) else None
    return value, unit
