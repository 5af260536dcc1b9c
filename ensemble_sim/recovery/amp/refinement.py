"""Improving a first, linear estimate with the denoisers, as far as held-back slots bear them out.

Each prior decodes most of the slots and predicts the rest. The weights that mix those predictions
best then mix the estimates from all slots (Breiman, "Stacked regressions", 1996). The linear
estimate is one of the candidates, so it stays where it is the best.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.blending import named_by_weight
from ensemble_sim.recovery.amp.candidates import Candidates
from ensemble_sim.recovery.amp.held_back import folds, weighted_misses
from ensemble_sim.recovery.steps import Solve

# With fewer slots, those held back cannot tell a better prior from a lucky one: 20 gains nothing
# on the scorecard.
_FEWEST_SLOTS = 40
# How firmly the weights keep to their default, as one over their prior variance. The scorecard is
# level from 3 to 12.
_FIRMNESS = 3.0
# A prior is dropped once its held-back error is this far above the least. On the scorecard, 1.6
# gives the same error in more time.
_MARGIN = 1.15
# The priors are not tried on point samples whose noise exceeds this share of the field's variance,
# or where fewer slots than this stand three standard deviations out of the noise. Trying them there
# would gain 3% on the scorecard's refined cases, and double their time.
_NOISIEST_POINTS, _FEWEST_CLEAR = 0.25, 20


def refine(observation: Observation, solve: Solve, *rivals: Solve) -> Estimate:
    """The estimate of `solve`, mixed with those of the rivals and priors that improve on it."""
    estimate, rows = solve(observation), observation.projections
    first = estimate.field - observation.offset
    if rows.slots < _FEWEST_SLOTS or first.std() <= 1e-12 * np.abs(first).max():
        return estimate
    stated = observation
    if not (observation.noise.node_is_known or observation.noise.slot_is_known):
        # What the first estimate leaves of the samples stands in for noise that nobody stated.
        unexplained = float(np.mean((observation.centered - rows.forward(first)) ** 2))
        stated = replace(observation, channel_noise_variance=unexplained, sensor_noise_variance=0.0)
    if _too_noisy(stated, first):
        return estimate

    candidates = Candidates(stated, first, rivals)
    weights = _weights(stated, candidates, solve)
    if not (used := weights[1:] > 0).any():
        return estimate
    fields = np.vstack([first, candidates.estimates(used, np.zeros(rows.slots, bool), first)])
    change = weights[np.append(True, used)] @ fields
    shares = zip([estimate.chosen, *candidates.names], weights, strict=True)
    return replace(estimate, field=observation.offset + change, chosen=named_by_weight(shares))


def _too_noisy(observation: Observation, first: Array) -> bool:
    """Whether noise hides the edges and peaks, which are all that the priors can add."""
    projections = observation.projections
    noise = observation.noise.by_sample(projections)
    if projections.sampled_nodes is not None:
        return bool(np.median(noise) > _NOISIEST_POINTS * first.var())
    return bool(np.count_nonzero(observation.centered**2 > 9 * noise) < _FEWEST_CLEAR)


def _weights(observation: Observation, candidates: Candidates, solve: Solve) -> Array:
    """The weights of the first estimate and of each prior, by cross-validation."""
    running = np.ones(1 + len(candidates.names), bool)
    misses = np.empty((len(running), 0))
    for held in folds(observation):
        start = solve(observation.subset(~held)).field - observation.offset
        fields = candidates.estimates(running[1:], held, start)
        found = np.full((len(running), np.count_nonzero(held)), np.nan)
        found[running] = weighted_misses(observation.subset(held), np.vstack([start, fields]))
        misses = np.hstack([misses, found])
        errors = np.sum(misses**2, axis=1)
        running[1:] &= errors[1:] <= _MARGIN * np.nanmin(errors)
        if not running[1:].any():
            break
    # Kriging is hard to beat, so on point samples the priors have to earn all of their weight.
    default, weights = np.ones(np.count_nonzero(running)), np.zeros(len(running))
    default[1:] = observation.projections.sampled_nodes is None
    weights[running] = _stacked(misses[running], default / default.sum())
    return weights


def _stacked(misses: Array, default: Array) -> Array:
    """The weights ≥ 0, of sum 1, that are most likely given the misses (candidates × slots)."""
    weights, identity = default, np.eye(len(default))
    misses = misses / (np.abs(misses).max() or 1.0)
    for _ in range(3):
        # Candidates differ mostly at a few hard places, so the noise there is what counts.
        mixed = weights @ misses
        disagreement = np.sum((misses - mixed) ** 2, axis=0)
        if not (noise := disagreement @ mixed**2 / (disagreement.sum() or 1.0)):
            break
        # Least squares on the misses and on the default, with one heavy row for the sum.
        fit = misses.T / noise**0.5
        heavy = 1e3 * max(1.0, float(np.linalg.norm(fit)))
        system = np.vstack([fit, _FIRMNESS**0.5 * identity, np.full(len(default), heavy)])
        weights = nnls(system, np.r_[np.zeros(len(fit)), _FIRMNESS**0.5 * default, heavy])[0]
        weights /= weights.sum()
    return weights
