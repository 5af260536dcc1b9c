"""Errors and costs of each round, and how a trial's rounds add up to its row."""

import math
from typing import Any

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.simulation import Round
from ensemble_sim.ensemble.world import World
from ensemble_sim.model.metric import metric_named
from ensemble_sim.model.observation import Estimate
from ensemble_sim.scenario.goals import Goal

NINETY_PERCENT = 1.6448536269514722  # standard deviations on either side


class Scores:
    """Collects a trial's rounds. A node with no reading is left out of that round's error."""

    def __init__(self, world: World, goal: Goal | None) -> None:
        self._world = world
        self._goal = goal
        self._rows: list[dict[str, Any]] = []
        self._node_energy: Array | float = 0.0  # J

    def add(self, played: Round, estimate: Estimate) -> None:
        present = ~np.isnan(played.truth)
        scored = slice(None) if present.all() else present
        truth = played.truth[scored]
        error = estimate.field[scored] - truth
        mse = _mean_square(error)
        signal = _mean_square(truth - self._world.knowledge.side_information.offset[scored])
        row: dict[str, Any] = {**_errors(mse, signal), **played.metrics, "signal_power": signal}
        if estimate.std is not None and len(truth):
            bars = NINETY_PERCENT * np.broadcast_to(estimate.std, present.shape)[scored]
            row["coverage"] = np.count_nonzero(np.abs(error) <= bars) / len(truth)
        row |= {"chosen": estimate.chosen, "converged": float(estimate.converged)}
        # A decoder's own figures never replace ours.
        row |= {f"decoder_{k}" if k in row else k: float(v) for k, v in estimate.details.items()}
        self._rows.append(row)
        self._node_energy = self._node_energy + played.node_energy

    @property
    def rounds(self) -> dict[str, list[Any]]:
        names = dict.fromkeys(name for row in self._rows for name in row)
        return {name: [row.get(name, math.nan) for row in self._rows] for name in names}

    def trial_row(self) -> dict[str, Any]:
        if len(self._rows) == 1:
            row = dict(self._rows[0])
        else:
            row = {
                name: metric_named(name).over_rounds(values) for name, values in self.rounds.items()
            }
            row |= _errors(row["mse"], row["signal_power"])
            row["worst_node_energy"] = float(np.max(self._node_energy))
            row["energy_per_round"] = row["energy"] / len(self._rows)
        row["channel_snr_db"] = _decibels(self._world.knowledge.briefing.snr)
        if self._goal:
            row["met_goal"] = float(row["mse"] <= self._goal.mse)
            if len(self._rows) > 1:
                row |= self._lifetime(self._goal)
        return row

    def _lifetime(self, goal: Goal) -> dict[str, float]:
        """Seconds until the end of the last round before the goal is first missed."""
        scored = [row for row in self._rows if not math.isnan(row["mse"])]
        window = min(goal.window, len(scored))
        totals = np.cumsum([0.0, *(row["mse"] for row in scored)])
        missed = np.flatnonzero(totals[window:] - totals[:-window] > goal.mse * window)
        if not len(missed):
            return {"lifetime": self._rows[-1]["time"], "outlived_run": 1.0}
        lasted = scored[missed[0] + window - 2]["time"] if missed[0] else 0.0
        return {"lifetime": lasted, "outlived_run": 0.0}


def _mean_square(values: Array) -> float:
    return float(values @ values) / len(values) if len(values) else math.nan


def _decibels(ratio: float) -> float:
    return 10 * math.log10(ratio) if ratio else -math.inf


def _errors(mse: float, signal: float) -> dict[str, float]:
    nmse = mse / signal if signal else math.inf if mse else 0.0
    return {"mse": mse, "nmse": nmse, "snr_db": -_decibels(nmse)}
