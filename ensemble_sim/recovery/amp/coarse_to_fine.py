"""Decoding chips on coarse cells first, and on finer ones only where the estimate asks for them.

This keeps the time and the error level as the nodes grow denser. `resolution` makes the cells.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.amp.problem import Problem
from ensemble_sim.recovery.amp.race import race_and_blend
from ensemble_sim.recovery.amp.resolution import coarsened, detail_within_cells

# Dense grids are first decoded on at least this many cells a slot. Fewer are quicker, but more
# often prove too few, and then the work is repeated on finer cells.
_FEWEST_CELLS_A_SLOT = 4
# With fewer nodes a cell than this, the time saved is not worth the risk of that repeat.
_LEAST_SAVING = 4
# Cells are fine enough once the detail within them is at most this share of the expected error.
_UNRESOLVED_SHARE = 0.1
# Where cells explain less than this share of the field's variance, lone nodes are looked for.
_WELL_EXPLAINED = 0.5


def decode_blind(observation: Observation) -> Estimate:
    """The blend's estimate, on as coarse a grid as loses nothing that the slots could show."""
    wanted = _cells_supported(observation)
    while _LEAST_SAVING * wanted <= observation.layout.nodes:
        if (coarse := coarsened(observation, wanted)) is None:
            break
        problem = Problem(coarse.observation)
        estimate, error = race_and_blend(problem)
        change = estimate.field - coarse.observation.offset
        if change.var() < _WELL_EXPLAINED * problem.scale**2 and _lone_nodes_show(
            observation, change.var()
        ):
            break
        excess = detail_within_cells(change, problem.layout) / (_UNRESOLVED_SHARE * error)
        if excess <= 1 or problem.is_flat:
            return replace(estimate, field=observation.offset + coarse.to_nodes(change))
        wanted = problem.nodes * max(4, 2 * excess)
    return race_and_blend(Problem(observation))[0]


def _cells_supported(observation: Observation) -> float:
    """How many cells chips can tell apart. The clearer a slot, the better it places an edge."""
    projections, noise = observation.projections, observation.noise
    variance = float(np.min(noise.by_slot) + np.min(noise.by_node))
    if not projections.chip_size or not variance:
        return math.inf
    snr = float(np.mean(observation.centered**2)) / variance
    return projections.slots * max(_FEWEST_CELLS_A_SLOT, snr)


def _lone_nodes_show(observation: Observation, explained: float) -> bool:
    """Whether single nodes, which no cell can stand for, explain about as much as cells did."""
    found = Amp().decode_in(observation, "pixel").field - observation.offset
    return bool(found.var() > explained / 2)
