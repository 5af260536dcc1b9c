"""The steps before and after its solver that every self-tuning decoder takes."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.scaled_columns import scaled_columns
from ensemble_sim.model.noise import one_if_alike
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.credibility import credible
from ensemble_sim.recovery.few_slots import from_few_slots, has_few_slots
from ensemble_sim.recovery.sampled_nodes import with_distinct_rows, with_walsh_chips_undone
from ensemble_sim.recovery.separation import with_antennas_decorrelated, with_senders_separated

Solve = Callable[[Observation], Estimate]


@dataclass(frozen=True, eq=False)
class Reduced:
    """A smaller observation, and the maps of a change from the offset to the nodes and back."""

    observation: Observation
    to_nodes: Callable[[Array], Array] = np.asarray
    from_nodes: Callable[[Array], Array] = np.asarray


def reduce_solve_lift(observation: Observation, solve: Solve, always: bool = False) -> Estimate:
    """Decode with `solve`, if there are enough slots to learn a prior from, or `always`."""
    reduced = reduce(observation)
    if not always and has_few_slots(reduced.observation):
        estimate = from_few_slots(reduced.observation)
    else:
        estimate = credible(reduced.observation, solve(reduced.observation))
    return lift(observation, reduced, estimate)


def reduce(observation: Observation) -> Reduced:
    """The observation in its plainest form, whichever way its rows were held."""
    reduced = on_cells(observation)
    plain = with_antennas_decorrelated(with_senders_separated(reduced.observation))
    return replace(reduced, observation=with_distinct_rows(with_walsh_chips_undone(plain)))


def lift(observation: Observation, reduced: Reduced, estimate: Estimate) -> Estimate:
    """An estimate of the reduced observation, at the nodes. Cells' error bars do not hold there."""
    if reduced.observation.layout is observation.layout:
        return estimate
    change = reduced.to_nodes(estimate.field - reduced.observation.offset)
    return replace(estimate, field=observation.offset + change, std=None)


def on_cells(observation: Observation) -> Reduced:
    """Where cells share their weights, each cell is a node whose gain is the sum of its nodes'."""
    rows, noise, nodes = observation.projections, observation.noise, observation.layout.nodes
    weights, gains = rows.before_gains or (rows, np.ones(nodes))
    if weights.shared_by_cells is None:
        return Reduced(observation)
    by_cell, partition, scale = weights.shared_by_cells
    totals = partition.sums(gains)
    usual = np.sqrt(np.mean(totals**2)) or 1.0
    sensor_noise = partition.sums(gains**2 * noise.by_node) / np.where(totals > 0, totals, 1) ** 2
    sizes = observation.mean_square
    cells = Observation(
        observation.centered / (usual * scale),
        scaled_columns(by_cell, totals / usual) if np.ptp(totals) else by_cell,
        partition.cell_layout,
        partition.means(observation.offset),
        one_if_alike(sensor_noise) if noise.node_is_known else None,
        noise.by_slot / (usual * scale) ** 2 if noise.slot_is_known else None,
        mean_square=None if sizes is None else partition.means(sizes),
    )
    return Reduced(cells, partition.interpolate, partition.means)
