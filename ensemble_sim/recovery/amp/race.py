"""Choosing priors: a race on held-back slots, then a blend of the best, on all slots."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.decoder import Amp
from ensemble_sim.recovery.amp.denoisers.blend import Blend, constant
from ensemble_sim.recovery.amp.noise_estimate import estimate_sensor_noise
from ensemble_sim.recovery.amp.passing import Iterate, MessagePassing
from ensemble_sim.recovery.amp.priors import PriorFamily, families
from ensemble_sim.recovery.amp.problem import Problem
from ensemble_sim.recovery.amp.resolution import coarsened, detail_within_cells

_HELD_EVERY = 10
_MOST_HELD = 2000
# A family stays in within this factor of the best error; more if its costly may close the gap.
_GAP, _GAP_WITH_COSTLY = 1.4, 2.4
_NAMED_WEIGHT = 0.1  # the least share of the blend that earns a mention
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
        estimate, error = _race_and_blend(problem)
        change = estimate.field - coarse.observation.offset
        if change.var() < _WELL_EXPLAINED * problem.scale**2 and _lone_nodes_show(
            observation, change.var()
        ):
            break
        excess = detail_within_cells(change, problem.layout) / (_UNRESOLVED_SHARE * error)
        if excess <= 1 or problem.is_flat:
            return replace(estimate, field=observation.offset + coarse.to_nodes(change))
        wanted = problem.nodes * max(4, 2 * excess)
    return _race_and_blend(Problem(observation))[0]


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


def _race_and_blend(problem: Problem) -> tuple[Estimate, float]:
    """The estimate, and the mean squared error that its priors expect of it."""
    if problem.is_flat:
        return Estimate(problem.field(), chosen="constant"), math.inf
    finalists, leader = _race(problem)
    blend, final = _blend(problem, finalists, leader.best, 0.0)
    if floor := estimate_sensor_noise(problem, final.best, finalists[0].flat):
        blend, final = _blend(problem, finalists, final.best, floor)
    error = final.best.variance * max(final.best.divergence, 1 / problem.nodes)
    return final.result(named_by_weight(blend.weights.items())), error * problem.scale**2


def named_by_weight(weights: Iterable[tuple[str, float]]) -> str:
    """The names that have a notable weight in a mix, the heaviest first."""
    ranked = sorted(weights, key=lambda entry: entry[1], reverse=True)
    notable = "+".join(name for name, weight in ranked if weight >= _NAMED_WEIGHT)
    return "+".join(dict.fromkeys(notable.split("+")))


def _blend(
    problem: Problem, finalists: list[PriorFamily], start: Iterate, floor: float
) -> tuple[Blend, MessagePassing]:
    makers = [item for family in finalists for item in (family.quick | family.costly).items()]
    blend = Blend({name: make() for name, make in makers} | {"constant": constant}, patience=2)
    return blend, MessagePassing(problem, blend, start=start, learned_noise=floor).run(150, 0.03)


def _race(problem: Problem) -> tuple[list[PriorFamily], MessagePassing]:
    """The families that held-back slots do not rule out, the best first, and the best run."""
    count = len(problem.rows.samples)
    every = max(_HELD_EVERY, count // _MOST_HELD)
    held = np.arange(count) % every == every // 2
    entrants = [
        (family, MessagePassing(problem, make(), held=held).run(60, 0.03 if family.flat else 0.1))
        for family in families(problem)
        for make in family.quick.values()
    ]
    best_family, leader = min(entrants, key=lambda entrant: _scores(entrant[1]).sum())
    finalists = [best_family]
    for family, run in entrants:
        gap = _GAP_WITH_COSTLY if family.costly else _GAP
        if family not in finalists and not _clearly_worse(run, leader, gap):
            finalists.append(family)
    return finalists, leader


def _scores(run: MessagePassing) -> Array:
    """Each held-back slot's squared error, as if its sensor noise were new.

    The slots carry the same sensor noise as the rest, so fitting it would pass for skill.
    """
    return run.held_back_errors**2 + 2 * np.mean(run.sensor_noise) * run.best.divergence


def _clearly_worse(run: MessagePassing, leader: MessagePassing, gap: float) -> bool:
    """Worse by more than a factor of `gap`, and not by chance."""
    scores, best = _scores(run), _scores(leader)
    if len(scores) < 4 or scores.mean() <= _GAP * best.mean():
        return False
    # A run's own noise level is a second opinion, and rests on all of its slots.
    if run.best.variance > gap * leader.best.variance:
        return True
    excess = scores - gap * best
    return bool(excess.mean() > 2 * excess.std() / len(excess) ** 0.5)
