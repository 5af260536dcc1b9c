"""The default decoder where there is no training. It has three steps, which `steps` runs in turn.

1. Reduce: pass from nodes to cells that share their weights, drop dead slots, and merge repeats.
   That gives a smaller observation, with any known gains in its rows.
2. Solve: `solve`, below, picks a method from the rows. Each draws on the table `amp.priors.PRIORS`.
   A handful of slots can show no prior, and gets the linear estimate of `few_slots` instead.
3. Lift: shrink toward the offset what noise could explain, and go back from cells to nodes.
"""

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.blending import blend_priors
from ensemble_sim.recovery.amp.held_back import rows_mix
from ensemble_sim.recovery.amp.refinement import refine
from ensemble_sim.recovery.kriging.decoder import Kriging
from ensemble_sim.recovery.linear import shrink_bands
from ensemble_sim.recovery.power_laws import fit_power_law
from ensemble_sim.recovery.steps import reduce_solve_lift


def untrained(observation: Observation) -> Estimate:
    """The best estimate that uses no training data."""
    return reduce_solve_lift(observation, solve)


def solve(observation: Observation) -> Estimate:
    """Message passing for rows that mix the nodes, and else a first estimate that is refined."""
    rows = observation.projections
    if rows.sampled_nodes is not None:
        if rows.slots == rows.nodes:  # with every node heard, only denoising is left
            return blend_priors(observation)
        return refine(observation, Kriging().interpolate)
    if rows.basis_functions is not None:
        return refine(observation, shrink_bands)
    if rows_mix(observation):
        return blend_priors(observation)
    return refine(observation, fit_power_law, blend_priors)
