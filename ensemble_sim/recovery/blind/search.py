"""Choosing priors: a race on held-back slots, then a blend of those that did well, on all slots."""

import numpy as np

from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.blind.denoisers import Blend
from ensemble_sim.recovery.blind.passing import Passing
from ensemble_sim.recovery.blind.priors import families
from ensemble_sim.recovery.blind.problem import Problem


def decode_blind(observation: Observation) -> Estimate:
    problem = Problem(observation)
    if problem.is_flat:
        return Estimate(problem.field(), chosen="constant")
    held = np.arange(len(problem.rows.samples)) % 10 == 5
    groups = families(problem)
    runs = {
        name: Passing(problem, make(), held).run(40, 0.03)
        for family in groups
        for name, make in family.scouts.items()
    }
    errors = {name: np.square(run.held_back_errors()).mean() for name, run in runs.items()}
    winner = min(errors, key=errors.__getitem__)
    kept = [g for g in groups if any(errors[name] <= 2 * errors[winner] for name in g.scouts)]
    makers = {name: make for g in kept for name, make in {**g.scouts, **g.reserves}.items()}
    blend = Blend({name: make() for name, make in makers.items()}, 3)
    final = Passing(problem, blend, start=runs[winner].best).run(60, 0.01)
    chosen = " + ".join(name for name, weight in blend.weights.items() if weight > 0.05)
    return Estimate(problem.field(final.best.estimate), None, chosen, final.converged)
