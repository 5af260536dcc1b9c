"""Choosing priors: a race on held-back slots, then a blend of the best, on all slots.

The race is cross-validation for compressed sensing (Ward, 2009). It is quick but coarse, so it only
rules families of priors out. `denoisers.blend` then weighs those that are left.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate
from ensemble_sim.recovery.amp.denoisers.blend import Blend, constant
from ensemble_sim.recovery.amp.noise_estimate import estimate_sensor_noise
from ensemble_sim.recovery.amp.passing import Iterate, MessagePassing
from ensemble_sim.recovery.amp.priors import PriorFamily, families
from ensemble_sim.recovery.amp.problem import Problem

# One slot in this many is held back, up to the limit. More rank the priors more surely, but leave
# them a harder task than the real one.
_HELD_EVERY, _MOST_HELD = 10, 2000
# A family stays in while its error is within this factor of the best. One that also has costly
# priors gets more room, since those may close the gap. Wider gaps are safer, and slower.
_GAP, _GAP_WITH_COSTLY = 1.4, 2.4
_NAMED_WEIGHT = 0.1  # the least share of a mix that is named in `chosen`
# With more nodes and slots than these, chance hardly sways the blend's weights or a step's gain. So
# there is no race, and one call or step settles what otherwise takes two.
_MANY_NODES, _MANY_SLOTS = 2**18, 2**13
# The blend stops once steps lower the noise by less than this share. Smooth fields and pictures
# keep gaining slowly for longer, so a blend with the network has a lower one, and takes more steps.
_TOLERANCE, _TOLERANCE_WITH_NETWORK = 0.03, 0.015


def race_and_blend(problem: Problem) -> tuple[Estimate, float]:
    """The estimate, and the mean squared error that its priors expect of it."""
    if problem.is_flat:
        return Estimate(problem.field(), chosen="constant"), math.inf
    finalists, blend, final = (_without_race if _is_large(problem) else _with_race)(problem)
    if sensor_noise := estimate_sensor_noise(problem, final.best, finalists[0].flat):
        blend, final = _blend(problem, finalists, final.best, sensor_noise)
    error = final.best.variance * max(final.best.divergence, 1 / problem.nodes)
    return final.result(named_by_weight(blend.weights.items())), error * problem.scale**2


def named_by_weight(weights: Iterable[tuple[str, float]]) -> str:
    """The names that have a notable weight in a mix, the heaviest first."""
    ranked = sorted(weights, key=lambda entry: entry[1], reverse=True)
    notable = "+".join(name for name, weight in ranked if weight >= _NAMED_WEIGHT)
    return "+".join(dict.fromkeys(notable.split("+")))


def _is_large(problem: Problem) -> bool:
    return problem.nodes > _MANY_NODES and len(problem.rows.samples) > _MANY_SLOTS


def _with_race(problem: Problem) -> tuple[list[PriorFamily], Blend, MessagePassing]:
    """The families in the blend, the best first, and the blend's run."""
    finalists, leader = _race(problem)
    return finalists, *_blend(problem, finalists, leader.best)


def _without_race(problem: Problem) -> tuple[list[PriorFamily], Blend, MessagePassing]:
    """The same for a large problem, where the quickest prior takes all the early steps."""
    found = families(problem)
    quickest = next(iter(found[0].quick.values()))
    start = MessagePassing(problem, quickest()).run(60, 0.1, patience=1).best
    finalists = [replace(family, costly={}) for family in found]
    blend, final = _blend(problem, finalists, start)
    # The costly priors repay their time where there are edges, and there Haar wavelets do well too.
    if blend.weights.get("haar", 0) >= _NAMED_WEIGHT:
        finalists = found
        blend, final = _blend(problem, finalists, final.best)
    best = max(blend.weights, key=blend.weights.__getitem__)
    return sorted(finalists, key=lambda each: best not in each.quick | each.costly), blend, final


def _blend(
    problem: Problem, finalists: list[PriorFamily], start: Iterate, sensor_noise: float = 0.0
) -> tuple[Blend, MessagePassing]:
    makers = [item for family in finalists for item in (family.quick | family.costly).items()]
    patience = 1 if _is_large(problem) else 2
    blend = Blend({name: make() for name, make in makers} | {"constant": constant}, patience)
    run = MessagePassing(problem, blend, start=start, learned_noise=sensor_noise)
    thorough = "network" in blend.weights and not _is_large(problem)
    return blend, run.run(150, _TOLERANCE_WITH_NETWORK if thorough else _TOLERANCE, patience)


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
