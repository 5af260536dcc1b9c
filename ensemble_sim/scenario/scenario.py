"""A whole study's settings."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

import pydantic

from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import FieldSettings
from ensemble_sim.fields.catalog import as_field
from ensemble_sim.fields.network import Network
from ensemble_sim.model.catalog import suggest
from ensemble_sim.model.messages import explained
from ensemble_sim.model.metric import GOAL_COLUMNS, METRICS, Metric
from ensemble_sim.model.settings import REQUIRED, Settings, setting
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Radio
from ensemble_sim.radio.power import Power
from ensemble_sim.scenario.display import as_html
from ensemble_sim.scenario.goals import Goal, Search
from ensemble_sim.scenario.keys import changed, key_by_key
from ensemble_sim.scenario.metrics import (
    MetricSettings,
    check_metric_names,
    described_metric,
    named_metrics,
)
from ensemble_sim.scenario.sweep import Sweep, checked_sweep, points_of, swept_values
from ensemble_sim.schemes.base import MAX_SLOTS, SchemeSettings
from ensemble_sim.schemes.own import as_scheme

MAX_TRIALS = 10**7
MAX_ROUNDS = 10**6


class Scenario(Settings):
    """The keys at the top of a scenario file, and its tables.

    `load` makes one. It cannot be changed, and `replace` gives a changed copy. docs/reference.md
    lists every key with its unit and default.

    Attributes
    ----------
    seed, trials, slots, rounds : int
        The seed of every random draw, the trials of each scheme at each sweep point, the channel
        uses of a round, and the rounds of a trial (None if unset).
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
    field: Annotated[FieldSettings, pydantic.PlainValidator(as_field)]
    network: Network = Network()
    channel: Channel = Channel()
    power: Power = Power()
    radio: Radio = Radio()
    schemes: dict[str, Annotated[SchemeSettings, pydantic.PlainValidator(as_scheme)]]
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
        if "sweep" in table and "slots" not in table:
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
            table, so name a key, as in "network.nodes", to keep the others.

        Returns
        -------
        Scenario

        Raises
        ------
        InputError
            If a key is unknown or has a wrong value.

        Examples
        --------
        >>> import ensemble_sim as es
        >>> changed = es.load("blocks").replace({"network.nodes": 256, "power.total": "5 mW"})
        >>> changed.network.nodes, changed.power.total
        (256, 0.005)
        """
        return self.from_table(changed(self, changes))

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
        changes = (change for item in point.items() for change in key_by_key(self, *item))
        return self.replace({**dict(changes), "sweep": None})


def metric_of(scenario: Scenario, table: str) -> Metric:
    """The metric that the scenario's "search" or "goal" aims at, or InputError."""
    name = getattr(scenario, table).metric
    if name in scenario.metrics:
        return described_metric(name, scenario.metrics[name].description())
    if name in GOAL_COLUMNS and (table == "goal" or not scenario.goal):
        raise InputError(f'{table}.metric: "{name}" comes from a [goal] for another metric')
    numbers = [column for column in METRICS if column != "chosen"]
    if name not in numbers:
        raise InputError(
            f'{table}.metric: there is no column "{name}"; add it to [metrics], or '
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
_HOMES |= dict.fromkeys(("metric", "target"), "under [search] or [goal]")
_HOMES |= dict.fromkeys(("seed", "trials", "slots", "rounds"), "at the top, above the first table")
