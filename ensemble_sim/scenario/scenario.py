"""A whole study's settings."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

import pydantic

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.messages import explained
from ensemble_sim.model.metric import ERRORS, GOAL_COLUMNS, METRICS, Metric
from ensemble_sim.model.settings import REQUIRED, Settings, setting
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Radio
from ensemble_sim.radio.power import Power
from ensemble_sim.recovery.smoothing import checked_lag
from ensemble_sim.scenario.display import as_html
from ensemble_sim.scenario.goals import Goal, Search
from ensemble_sim.scenario.keys import changed, key_by_key, split_key
from ensemble_sim.scenario.metrics import (
    MetricSettings,
    check_metric_names,
    described_metric,
    named_metrics,
)
from ensemble_sim.scenario.sweep import Sweep, checked_sweep, outdone_by, points_of, swept_values
from ensemble_sim.schemes.base import MAX_SLOTS, SchemeSettings
from ensemble_sim.schemes.own import as_scheme

MAX_TRIALS = 10**7
MAX_ROUNDS = 10**6
# The keys that set how many nodes there are, or where.
_PLACING_KEYS = {
    *("network.nodes", "network.grid", "network.layout", "network.positions", "network.size"),
    *("network.clusters", "network.cluster_spread", "network.placement_seed"),
}


def _scheme_if_sound(choice: Any, so_far: pydantic.ValidationInfo) -> SchemeSettings | None:
    """A scheme takes a second to import, so it is not built once a key above it has failed."""
    above = itertools.takewhile("schemes".__ne__, Scenario.model_fields)
    return as_scheme(choice) if set(above) <= so_far.data.keys() else None


class Scenario(Settings):
    """The keys at the top of a scenario file, and its tables.

    `load` makes one. It cannot be changed, and `replace` gives a changed copy. docs/reference.md
    lists every key with its unit and default.

    Attributes
    ----------
    seed, trials, slots, rounds : int
        The seed of every random draw, the trials of each scheme at each sweep point, the channel
        uses of a round, and the rounds of a trial (None if unset).
    warm_up : int
        The rounds before those, which are played and paid for, but not scored.
    smoothing_lag : int or "all"
        The later rounds that each round's estimate waits for.
    metric : str
        The error that the study is judged by: "mse" at the nodes, or "map_mse" over the area.
    field, network, channel, power, radio
        The tables of those names, whose keys are attributes. Powers are in watts, lengths in
        meters and times in seconds.
    schemes : dict
        Each scheme's settings, by its name.
    metrics : dict
        The settings of each further column of the results, by its name.
    sweep : dict
        The values of each swept key. Keys joined by commas have a row of values for each point.
    search, goal
        The tables of those names, or None.
    processes : tuple
        SimPy generator functions that join each trial.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> scenario = es.load("blocks")
    >>> scenario.schemes["paper"].kind
    'rademacher'
    """

    seed: int = setting(0, "Fixes every random draw.", ge=0, lt=2**63)
    trials: int = setting(20, "Independent runs of each scheme at each point.", gt=0, le=MAX_TRIALS)
    slots: int = setting(REQUIRED, "Channel uses a round.", gt=0, le=MAX_SLOTS)
    rounds: int | None = setting(
        None,
        "Rounds a trial: 1 if unset, or on a recording one for each held-out snapshot.",
        gt=0,
        le=MAX_ROUNDS,
    )
    warm_up: int = setting(
        0, "Rounds before `rounds`, played and paid for but not scored.", ge=0, le=MAX_ROUNDS
    )
    smoothing_lag: Annotated[int | Literal["all"], pydantic.BeforeValidator(checked_lag)] = setting(
        0, 'Score each round\'s estimate once so many more rounds are in; or "all".', "rounds"
    )
    metric: Literal["mse", "map_mse"] = setting(
        "mse",
        "The error that tables, figures, goals and searches use: at the nodes, or over the area. "
        "Unset, it is `map_mse` if the nodes vary.",
    )
    field: Annotated[FieldSettings, pydantic.PlainValidator(as_field)]
    network: Network = Network()
    channel: Channel = Channel()
    power: Power = Power()
    radio: Radio = Radio()
    schemes: dict[str, Annotated[SchemeSettings, pydantic.PlainValidator(_scheme_if_sound)]]
    metrics: Annotated[dict[str, MetricSettings], pydantic.BeforeValidator(named_metrics)] = (
        setting({}, "Further columns of the results, by name, or a list of kinds.")
    )
    sweep: Annotated[Sweep, pydantic.PlainValidator(checked_sweep)] = setting(
        {},
        "Dotted keys, each with a list of values. Every combination is run, but keys joined by "
        "commas move together.",
    )
    search: Search | None = None
    goal: Goal | None = None
    processes: tuple[Any, ...] = setting((), "From Python: SimPy processes that join each trial.")

    @pydantic.model_validator(mode="after")
    def _check_names(self) -> Self:
        if not self.schemes:
            raise ValueError('schemes: add one, such as [schemes.mine] with kind = "rademacher"')
        for name in self.schemes:
            if not name.strip() or not name.isprintable():
                raise ValueError(f"schemes: the name {name!r} must be printable text")
        if not all(map(callable, self.processes)):
            raise ValueError("processes: must be generator functions, given from Python")
        check_metric_names(self.metrics, type(self).model_fields)
        return self

    @pydantic.model_validator(mode="after")
    def _settle_metrics(self) -> Self:
        """Fill in each `metric` that is unset. It stays unset, so `replace` settles it anew."""
        if "metric" in self.sweep:
            raise ValueError('sweep: "metric" holds for a whole study; add metrics = ["map_mse"]')
        aims = {name: aim for name in ("search", "goal") if (aim := getattr(self, name))}
        stated = [each.metric for each in (self, *aims.values()) if _states_metric(each)]
        searches_nodes = self.search and "nodes" in self.search.varied
        varies = searches_nodes or _places_nodes(self, swept_values(self.sweep))
        usual = "map_mse" if varies else "mse"
        vars(self)["metric"] = next((name for name in stated if name in ERRORS), usual)
        for name, aim in aims.items():
            if not _states_metric(aim):
                vars(self)[name] = settled = aim.model_copy()
                vars(settled)["metric"] = self.metric
        return self

    def _repr_html_(self) -> str:
        return as_html(self)

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Scenario":
        """Check a dictionary shaped like a scenario file.

        Parameters
        ----------
        table : dict
            Its paths stay as they are written, whereas `load` makes them absolute.

        Returns
        -------
        Scenario

        Examples
        --------
        >>> from ensemble_sim import Scenario
        >>> Scenario.from_table({"slots": 8, "field": "terrain", "schemes": {"a": "walsh"}}).slots
        8
        """
        if table.get("sweep") is not None:  # its first value of `slots` serves if there is no other
            try:
                swept = swept_values(checked_sweep(table["sweep"]))
            except ValueError as error:
                raise InputError(f"sweep: {error}") from None
            table = {**dict([item for item in swept if item[0] == "slots"][:1]), **table}
        with explained(homes=_HOMES):
            return cls.model_validate(table)

    def replace(self, changes: Mapping[str, Any]) -> "Scenario":
        """Make a copy with some keys changed.

        Parameters
        ----------
        changes : dict
            New values by dotted key. None unsets a key. A dictionary takes the place of the whole
            table, so name a key, as in "network.nodes", to keep the others. A key that was swept
            leaves the sweep. A new `kind` drops the keys that it lacks. Setting one of two
            alternatives, such as "power.total" and "power.per_node", unsets the other.

        Returns
        -------
        Scenario

        Raises
        ------
        InputError
            If a key is unknown or has a wrong value, or if it is swept together with others.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> changed = es.load("blocks").replace({"network.nodes": 256, "power.total": "5 mW"})
        >>> changed.network.nodes, changed.power.total
        (256, 0.005)
        """
        unswept = {f"sweep.{name}": None for name in outdone_by(self.sweep, changes)}
        return self.from_table(changed(self, {**unswept, **changes}))

    def sweep_points(self) -> list[dict[str, Any]]:
        """List every combination of the swept values.

        Returns
        -------
        list of dict
            Each point's values by key, in the order of the results' column `point`. With no sweep
            there is one empty point.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> es.load("blocks").replace({"sweep.slots": [50, 100]}).sweep_points()
        [{'slots': 50}, {'slots': 100}]
        """
        return points_of(self.sweep)

    def at(self, point: Mapping[str, Any]) -> "Scenario":
        """Give the scenario at one sweep point, with no sweep.

        Parameters
        ----------
        point : dict
            One of `sweep_points()`. A table in it changes only the keys that it gives.

        Returns
        -------
        Scenario

        Examples
        --------
        >>> import ensemble_sim as es
        >>> swept = es.load("blocks").replace({"sweep.slots": [50, 100]})
        >>> swept.at(swept.sweep_points()[0]).slots
        50
        """
        if not self.sweep:
            return self
        changes = [change for item in point.items() for change in key_by_key(self, *item)]
        # With no sweep, nothing else would show that the nodes vary.
        if self.metric == "map_mse":
            changes.append(("metric", "map_mse"))
        elif _places_nodes(self, point.items()) and not measures_area(self):
            changes.append(("metrics.map_mse", "map_mse"))
        return self.from_table(changed(self, {**dict(changes), "sweep": None}))


def _states_metric(settings: Settings) -> bool:
    return "metric" in settings.model_fields_set


def _places_nodes(scenario: Scenario, swept: Iterable[tuple[str, Any]]) -> bool:
    keys = (key for item in swept for key, _ in key_by_key(scenario, *item))
    return any(".".join(split_key(key)) in _PLACING_KEYS for key in keys)


def measures_area(scenario: Scenario) -> bool:
    """Whether the scenario at one sweep point asks for `map_mse`."""
    named = (each.metric for each in (scenario, scenario.search, scenario.goal) if each)
    objective = scenario.search and scenario.search.objective
    return "map_mse" in (*named, objective, *(metric.kind for metric in scenario.metrics.values()))


def metric_of(scenario: Scenario, table: str) -> Metric:
    """The metric that the scenario's "search" or "goal" aims at, or InputError."""
    return _column(scenario, getattr(scenario, table).metric, f"{table}.metric")


def objective_of(scenario: Scenario) -> Metric:
    """The column that the scenario's search for a design makes best, or InputError."""
    name = (scenario.search and scenario.search.objective) or "energy"
    return (
        Metric(name) if name in ("nodes", "slots") else _column(scenario, name, "search.objective")
    )


def _column(scenario: Scenario, name: str, key: str) -> Metric:
    if name in scenario.metrics:
        return described_metric(name, scenario.metrics[name].description())
    if name in GOAL_COLUMNS and (key == "goal.metric" or not scenario.goal):
        raise InputError(f'{key}: "{name}" comes from a [goal] for another metric')
    numbers = [column for column in METRICS if column != "chosen"]
    if name not in numbers:
        raise InputError(
            f'{key}: there is no column "{name}"; add it to [metrics], or '
            f"{suggest(name, [*scenario.metrics, *numbers])}"
        )
    return METRICS[name]


TABLES: dict[str, type[Settings]] = {
    "network": Network,
    "channel": Channel,
    "power": Power,
    "radio": Radio,
    "search": Search,
    "goal": Goal,
}
_HOMES = {key: f"under [{name}]" for name, table in TABLES.items() for key in table.model_fields}
_HOMES |= {
    "every": "under a scheme",
    "report_change": 'under a scheme with kind = "tdma" or "tree"',
    "target": "under [search] or [goal]",
    "metric": "at the top, or under [search] or [goal]",
}
_HOMES |= dict.fromkeys(
    ("seed", "trials", "slots", "rounds", "warm_up", "smoothing_lag"),
    "at the top, above the first table",
)
