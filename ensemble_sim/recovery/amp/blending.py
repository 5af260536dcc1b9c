"""Message passing with a blend of all the priors, for rows that mix the nodes at random."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.amp.denoisers.blend import Blend, constant
from ensemble_sim.recovery.amp.noise_estimate import estimate_sensor_noise
from ensemble_sim.recovery.amp.passing import Iterate, MessagePassing
from ensemble_sim.recovery.amp.priors import priors_for
from ensemble_sim.recovery.amp.problem import Problem
from ensemble_sim.recovery.amp.resolution import coarsened

# A run stops once its steps lower the noise by less than this share: first the quickest prior's,
# and then the blend's. Twice the second costs 0.4% of error on the scorecard.
_FIRST_TOLERANCE, _TOLERANCE = 0.1, 0.015
# Chance moves a step's gain by about √(2/slots), which is below the tolerance with more slots.
_MANY_SLOTS = 2 / _TOLERANCE**2
# Chips on a dense grid get at least this many cells a slot, and each cell at least this many nodes.
# The scorecard is level from 2 to 8.
_FEWEST_CELLS_A_SLOT = 4
_NAMED_WEIGHT = 0.1  # the least share of a mix that is named in `chosen`; a round choice


def blend_priors(observation: Observation) -> Estimate:
    """The blend's estimate, from as few cells of a dense grid as the slots can tell apart.

    That keeps the time and the error level as the nodes grow denser.
    """
    cells = _cells_supported(observation)
    is_dense = _FEWEST_CELLS_A_SLOT * cells <= observation.layout.nodes
    if is_dense and (coarse := coarsened(observation, cells)):
        problem = Problem(coarse.observation)
        estimate = _blend(problem)
        change = estimate.field - coarse.observation.offset
        # Where the cells explain less than half of the field, lone nodes may hold the rest.
        if change.var() > problem.scale**2 / 2 or not _lone_nodes_show(observation, change.var()):
            return replace(estimate, field=observation.offset + coarse.to_nodes(change))
    return _blend(Problem(observation))


def _blend(problem: Problem) -> Estimate:
    """The quickest prior takes the early steps, and the blend goes on from there."""
    if problem.is_flat:
        return Estimate(problem.field(), chosen="constant")
    priors, setting = priors_for(problem)
    denoisers = {prior.name: prior.make(setting) for prior in priors} | {"constant": constant}
    patience = 1 if setting.slots > _MANY_SLOTS else 2

    def run(start: Iterate, sensor_noise: float) -> tuple[Blend, MessagePassing]:
        blend = Blend(denoisers)
        passing = MessagePassing(problem, blend, start, sensor_noise)
        return blend, passing.run(150, _TOLERANCE, patience)

    first = MessagePassing(problem, denoisers[priors[0].name]).run(60, _FIRST_TOLERANCE, 1)
    blend, passing = run(first.best, 0.0)
    is_flat = sum(blend.weights.get(prior.name, 0) for prior in priors if prior.flat) > 0.5
    if sensor_noise := estimate_sensor_noise(problem, passing.best, is_flat):
        blend, passing = run(passing.best, sensor_noise)
    estimate = passing.result(named_by_weight(blend.weights.items()))
    if (rows := problem.observation.projections).sampled_nodes is None:
        return estimate
    # A posterior mean's divergence is the share of the noise's variance that it leaves.
    noise = sensor_noise + problem.noise.by_sample(rows)
    return replace(estimate, std=problem.scale * np.sqrt(passing.best.divergence * noise))


def named_by_weight(weights: Iterable[tuple[str, float]]) -> str:
    """The names that have a notable weight in a mix, the heaviest first."""
    ranked = sorted(weights, key=lambda entry: entry[1], reverse=True)
    notable = "+".join(name for name, weight in ranked if weight >= _NAMED_WEIGHT)
    return "+".join(dict.fromkeys(notable.split("+")))


def _cells_supported(observation: Observation) -> float:
    """How many cells chips can tell apart. The clearer a slot, the better it places an edge."""
    projections, noise = observation.projections, observation.noise
    variance = float(np.min(noise.by_slot) + np.min(noise.by_node))
    if not projections.chip_size or not variance:
        return np.inf
    snr = float(np.mean(observation.centered**2)) / variance
    return projections.slots * max(_FEWEST_CELLS_A_SLOT, snr)


def _lone_nodes_show(observation: Observation, explained: float) -> bool:
    """Whether single nodes, which no cell can stand for, explain about as much as cells did."""
    found = Amp().decode_in(observation, "pixel").field - observation.offset
    return bool(found.var() > explained / 2)
