"""Improving a linear estimate with the denoisers, as far as held-back slots bear them out.

Each prior decodes most of the slots and predicts the rest. The weights that mix those predictions
best then mix the estimates from all slots (Breiman, "Stacked regressions", 1996). The linear
estimate is one of the candidates, so it stays where it is the best.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Estimate, Observation
from ensemble_sim.recovery.amp.candidates import Candidates
from ensemble_sim.recovery.amp.held_back import (
    folds,
    split_noise,
    usable_slots,
    weighted_misses,
)
from ensemble_sim.recovery.amp.race import named_by_weight

Decode = Callable[[Observation], Estimate]

# With fewer slots, those held back cannot tell a better prior from a lucky one.
_FEWEST_SLOTS = 40
# How firmly the weights keep to their default, as one over their prior variance. Firmer weights
# are less often misled by chance, and take less of a real gain.
_FIRM, _LOOSE = 12.0, 3.0
# A prior is dropped if it cannot hope to bring the linear estimate's held-back error down to this
# share, or if its own is more than a margin above the least: a wide one after each fold, and a
# narrow one at the end. Higher values miss fewer gains, and take longer.
_WORTH, _EARLY_MARGIN, _MARGIN = 0.93, 1.6, 1.15
# The priors are not tried on point samples whose noise exceeds this share of the field's variance,
# or where fewer coefficients than this stand three standard deviations out of the noise. Trying
# them there takes many times as long as the linear estimate, and seldom gains anything.
_NOISIEST_POINTS, _FEWEST_CLEAR = 0.25, 20
# Predicting the next few functions says little about all the finer ones. So the strongest priors
# fill those in, unless another leaves under this share of their error on the held-back ones. A
# flat prior must do better still, as it would sharpen a narrow bump into a lone spike.
_DECISIVE, _DECISIVE_IF_FLAT = 0.6, 0.3


def refine(observation: Observation, linear: Decode) -> Estimate:
    """The estimate of the decoder `linear`, mixed with those of the priors that improve on it."""
    estimate = linear(observation)
    first = estimate.field - observation.offset
    if observation.projections.slots < _FEWEST_SLOTS or first.std() <= 1e-12 * np.abs(first).max():
        return estimate
    usable = usable_slots(observation, first)
    projections = usable.projections
    if projections.slots < _FEWEST_SLOTS or _too_noisy(usable, first):
        return estimate

    candidates = Candidates(usable, first)
    weigh = _weigh_by_fold if projections.basis_functions is None else _weigh_functions
    weights = weigh(usable, candidates, lambda seen: linear(seen).field - seen.offset)
    used = np.max(weights[:, 1:], axis=0) > 0
    if not used.any():
        return estimate
    names = [name for name, is_used in zip(candidates.names, used, strict=True) if is_used]
    nothing = np.zeros(projections.slots, bool)
    fields = np.vstack([first, candidates.estimates(names, usable, nothing, first)])
    change, *measured = weights[:, np.append(True, used)] @ fields
    if measured:
        change += projections.backward(projections.forward(measured[0] - change))
    shares = zip([estimate.chosen, *candidates.names], weights.mean(axis=0), strict=True)
    return replace(estimate, field=observation.offset + change, chosen=named_by_weight(shares))


def _too_noisy(observation: Observation, first: Array) -> bool:
    """Whether noise hides the edges and peaks, which are all that the priors can add."""
    projections, noise = observation.projections, observation.noise.by_slot
    if projections.sampled_nodes is not None:
        return bool(np.median(noise) > _NOISIEST_POINTS * first.var())
    clear = np.count_nonzero(observation.centered**2 > 9 * noise)
    return projections.basis_functions is not None and bool(clear < _FEWEST_CLEAR)


def _weigh_by_fold(
    observation: Observation, candidates: Candidates, linear: Callable[[Observation], Array]
) -> Array:
    """One row of weights, the linear estimate's first, by cross-validation."""
    names, running = np.array(candidates.names), np.ones(1 + len(candidates.names), bool)
    misses = np.empty((len(running), 0))
    for held in folds(observation):
        start = linear(observation.subset(~held))
        fields = candidates.estimates(names[running[1:]].tolist(), observation, held, start)
        found = np.full((len(running), np.count_nonzero(held)), np.nan)
        found[running] = weighted_misses(observation, held, np.vstack([start, fields]))
        misses = np.hstack([misses, found])
        errors = np.sum(misses**2, axis=1)
        # The hope is one standard error of a prior's difference from the linear estimate.
        hopes = errors - np.linalg.norm(misses**2 - misses[0] ** 2, axis=1)
        running[1:] &= hopes[1:] <= _WORTH * errors[0]
        running[1:] &= errors[1:] <= _EARLY_MARGIN * np.nanmin(errors)
        if not running[1:].any():
            break
    running[1:] &= errors[1:] <= _MARGIN * np.nanmin(errors)
    weights = np.zeros((1, len(running)))
    if observation.projections.sampled_nodes is not None:
        default, firmness = np.eye(int(running.sum()))[0], _FIRM
    else:
        default, firmness = np.ones(np.count_nonzero(running)), _LOOSE
    weights[0, running] = _stacked(misses[running], default / default.sum(), firmness)
    return weights


def _weigh_functions(
    observation: Observation, candidates: Candidates, linear: Callable[[Observation], Array]
) -> Array:
    """Two rows of weights: for the functions that were not sent, and for those that were.

    The first are judged by the finest functions, held back. The others cannot be predicted from one
    another, so they are judged by a second copy of their own samples with independent noise.
    """
    (held,), (seen, copy) = folds(observation), split_noise(observation)
    start = linear(seen.subset(~held))
    fields = np.vstack([start, candidates.estimates(candidates.names, seen, held, start)])
    only_linear = np.eye(len(fields))[0]
    unsent = np.append(0, candidates.strongest) if candidates.strongest.any() else only_linear
    unsent = unsent / unsent.sum()
    sent = only_linear
    if np.any(observation.noise.by_slot):
        sent = _stacked(weighted_misses(copy, ~held, fields), (only_linear + unsent) / 2, _FIRM)
    misses = weighted_misses(observation, held, fields)
    bars = np.where(np.append(False, candidates.flat), _DECISIVE_IF_FLAT, _DECISIVE)
    # No prior can predict the noise on the held-back slots, so only the error beyond it counts.
    noise = _least_noise_energy(observation.subset(held))

    def error(missed: Array) -> Array:
        return np.maximum(np.sum(missed**2, axis=-1) - noise, 0.0)

    better = error(misses) < bars * error(unsent @ misses)
    if (better & (unsent == 0)).any():
        running = better | (unsent > 0)
        unsent[running] = _stacked(misses[running], unsent[running], _LOOSE)
    # Where the priors predict hardly better than nothing, much of their detail is made up. The
    # linear estimate, which adds none, then gets up to half of the weight.
    left = float(error(unsent @ misses) / error(misses[0])) if error(misses[0]) else 1.0
    unsent += min(left, 1.0) ** 2 / 2 * (only_linear - unsent)
    return np.array([unsent, sent])


def _least_noise_energy(held: Observation) -> float:
    """What noise surely adds to the squared misses: its mean, less two standard deviations."""
    variances = np.broadcast_to(held.noise.by_slot, held.projections.slots)
    variances = np.minimum(variances, np.median(variances))  # the noisier slots count for less
    return max(float(variances.sum() - 2 * np.sqrt(2 * variances @ variances)), 0.0)


def _stacked(misses: Array, default: Array, firmness: float) -> Array:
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
        system = np.vstack([fit, firmness**0.5 * identity, np.full(len(default), heavy)])
        weights = nnls(system, np.r_[np.zeros(len(fit)), firmness**0.5 * default, heavy])[0]
        weights /= weights.sum()
    return weights
