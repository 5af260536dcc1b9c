"""The errors and costs of each round, and the row of the results that a trial's rounds make.

This is where an estimate meets the truth. `model/metric.py` says how each column combines over
rounds.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.ensemble.simulation import Round
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.metric import Metric, check_name, largest, mean, metric_named, total
from ensemble_sim.model.observation import Estimate
from ensemble_sim.model.scene import Scene
from ensemble_sim.scenario.goals import Goal
from ensemble_sim.scenario.scenario import Scenario, measures_area, metric_of
from ensemble_sim.study import own_metrics
from ensemble_sim.study.map_error import MapError
from ensemble_sim.study.signal_power import SignalPower

# 90% of a Gaussian lies within this many standard deviations of its mean.
NINETY_PERCENT = 1.6448536269514722


class Scores:
    """Collects a trial's rounds. A node with no reading is left out of that round's error."""

    def __init__(self, world: World, scenario: Scenario, scene: Scene) -> None:
        self._world = world
        self._scenario = scenario
        self._rows: list[dict[str, Any]] = []
        self._warm_up: list[dict[str, float]] = []  # the costs of the rounds that are not scored
        self._sending_until = 0.0  # s, the end of the last round in which some node could send
        self._signal = SignalPower(world.knowledge.side_information.training)
        self._node_energy: Array | float = 0.0  # J
        self._map_error = MapError(scene, world.streams) if measures_area(scenario) else None

    def add(self, played: Round, estimate: Estimate) -> None:
        present = ~np.isnan(played.truth)
        scored = slice(None) if present.all() else present
        truth = played.truth[scored]
        error = estimate.field[scored] - truth
        self._signal.add(truth, scored)
        mse = float(error @ error) / len(error) if len(error) else math.nan
        row: dict[str, Any] = {"mse": mse, **played.metrics}
        if self._map_error:
            row["map_mse"] = self._map_error(played.truth, estimate.field, mse)
        if estimate.std is not None and len(truth):
            bars = NINETY_PERCENT * np.broadcast_to(estimate.std, present.shape)[scored]
            row["coverage"] = np.count_nonzero(np.abs(error) <= bars) / len(truth)
        row |= {"chosen": estimate.chosen, "converged": float(estimate.converged)}
        row |= _details(estimate.details, self._scenario.metrics)
        self._rows.append(row)
        self._follow_nodes(played)

    def add_warm_up(self, played: Round, estimate: Estimate) -> None:
        """Count the costs of a round that is not scored."""
        self._warm_up.append(played.metrics)
        self._follow_nodes(played)
        if self._map_error:  # its field must move on
            self._map_error(played.truth, estimate.field, math.nan)

    def _follow_nodes(self, played: Round) -> None:
        self._node_energy = self._node_energy + played.node_energy
        if played.can_send:
            self._sending_until = played.metrics["time"]

    def add_own_metrics(self, played: Any, estimate: Estimate) -> None:
        """Add the scenario's [metrics] to the last round. `played` is its `Simulated`."""
        row = self._rows[-1]
        row |= own_metrics.of_round(self._scenario.metrics, estimate, played, row)

    @property
    def rounds(self) -> dict[str, list[Any]]:
        """Each column's value in each round so far, with NaN where a round has none."""
        rows = [
            row | _relative_errors(row["mse"], signal)
            for row, signal in zip(self._rows, self._signal.by_round(), strict=True)
        ]
        names = dict.fromkeys(name for row in rows for name in row)
        return {name: [row.get(name, math.nan) for row in rows] for name in names}

    def trial_row(self) -> dict[str, Any]:
        """The trial's value in each column of the results."""
        if len(self._rows) == 1:
            row = self._rows[0] | _relative_errors(self._rows[0]["mse"], *self._signal.by_round())
        else:
            row = {
                name: (metric_named(name).over_rounds or mean)(values)
                for name, values in self.rounds.items()
            }
            row |= _relative_errors(row["mse"], row["signal_power"])
        for costs in self._warm_up:
            for name, cost in costs.items():
                if (combine := metric_named(name).over_rounds) is total or combine is largest:
                    row[name] = combine([row.get(name, math.nan), cost])
        if (played := len(self._warm_up) + len(self._rows)) > 1:
            row["worst_node_energy"] = float(np.max(self._node_energy))
            row["energy_per_round"] = row["energy"] / played
        row["channel_snr_db"] = _decibels(self._world.knowledge.snr)
        for name, metric in self._scenario.metrics.items():
            row[name] = own_metrics.of_trial(name, metric, [each[name] for each in self._rows])
        if goal := self._scenario.goal:
            aim = metric_of(self._scenario, "goal")
            if aim.name not in row:
                raise InputError(f'goal.metric: this trial has no column "{aim.name}"')
            value = row[aim.name]
            met = aim.loss(value) <= aim.loss(goal.level)
            row["met_goal"] = math.nan if math.isnan(value) else float(met)
            if len(self._rows) > 1:
                row |= _lifetime(self.rounds, aim, goal, self._sending_until)
        return row


def _lifetime(
    rounds: dict[str, list[Any]], metric: Metric, goal: Goal, sending_until: float
) -> dict[str, float]:
    """The seconds for which the goal was met.

    The goal is missed when the mean over `goal.window` rounds in a row first fails it. The lifetime
    ends with the round before the last of those, and is 0 if the very first window fails. It ends
    at `sending_until` at the latest, since a forecast can outlast the network.
    """
    values, times = np.array(rounds.get(metric.name, []), float), np.array(rounds["time"])
    scored = np.flatnonzero(~np.isnan(values))
    if not len(scored):
        return {}
    window = min(goal.window, len(scored))
    totals = np.cumsum([0.0, *metric.loss(values[scored])])
    with np.errstate(invalid="ignore"):  # an infinite value has missed the goal already
        missed = np.flatnonzero(
            totals[window:] - totals[:-window] > metric.loss(goal.level) * window
        )
    if not len(missed):
        return {"lifetime": sending_until, "outlived_run": float(sending_until == times[-1])}
    lasted = times[scored[missed[0] + window - 2]] if missed[0] else 0.0
    return {"lifetime": min(lasted, sending_until), "outlived_run": 0.0}


def _details(details: Mapping[str, Any], metrics: Mapping[str, Any]) -> dict[str, float]:
    """A decoder's own figures, which must not take the place of another column."""
    numbers = {}
    for name, value in details.items():
        try:
            check_name(name, {*details, *metrics})
            if clash := {name, f"{name}_low", f"{name}_high"} & metrics.keys():
                raise ValueError(f'"{name}" clashes with metrics.{clash.pop()}; rename one of them')
        except ValueError as error:
            raise InputError(f"the decoder's details: {error}") from None
        try:
            numbers[name] = math.nan if np.ma.is_masked(value) else float(value)
        except (TypeError, ValueError):
            raise InputError(
                f'the decoder\'s details: "{name}" must be one number, not {type(value).__name__}'
            ) from None
    return numbers


def _decibels(ratio: float) -> float:
    return 10 * math.log10(ratio) if ratio else -math.inf


def _relative_errors(mse: float, signal: float) -> dict[str, float]:
    """The error relative to the signal power. It is NaN for a field that does not vary."""
    nmse = mse / signal if signal else math.nan
    return {"nmse": nmse, "snr_db": -_decibels(nmse), "signal_power": signal}
