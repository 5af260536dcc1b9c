"""Which slots to hold back from any rows, so that predicting them shows a prior's worth."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.power_laws import row_powers
from ensemble_sim.recovery.slot_noise import squared_lengths

# A fold holds back one slot in this many. One in three does worse on the scorecard.
_FOLDS = 5
# Folds are added until this many slots have been held back. Twice as many gain nothing on the
# scorecard.
_ENOUGH_HELD = 150


def folds(observation: Observation) -> list[Array]:
    """Masks of the slots to hold back in turn. Basis functions must come from coarse to fine."""
    projections = observation.projections
    order = np.arange(projections.slots)
    if projections.basis_functions is not None:
        # The priors have to fill in the finer functions, so they are judged on those. Pure noise
        # would judge nothing, so the fold starts within the functions that rise above it.
        return [order >= (1 - 1 / _FOLDS) * _clear_functions(observation)]
    fold_of = np.random.default_rng(0).permutation(order) % _FOLDS
    if projections.sampled_nodes is None:
        # A row that holds much of any smooth field cannot be predicted from the others.
        responses = _smooth_responses(observation)
        fold_of[responses > 2 * np.median(responses)] = -1
        # Nor can one whose sample stands three standard deviations out, and its miss would drown
        # those of the whole fold.
        lengths = squared_lengths(projections)
        powers = observation.centered**2 / np.where(lengths, lengths, np.inf)
        fold_of[(powers > 9 * powers.mean()) | (lengths == 0)] = -1
    count = min(_FOLDS, -(-_ENOUGH_HELD * _FOLDS // projections.slots))
    return [held for fold in range(count) if (held := fold_of == fold).any()]


def _clear_functions(observation: Observation) -> int:
    """How many of the first functions hold, on the whole, half as much signal as noise or more."""
    noise, squares = observation.noise.by_sample(observation.projections), observation.centered**2
    # A sample counts for at most three standard deviations, so that no lone one decides.
    ratios = np.divide(squares, noise, out=np.full(len(noise), 9.0), where=squares < 9 * noise)
    return int(np.cumsum(ratios - 1.5).argmax()) + 1


def weighted_misses(slots: Observation, changes: Array) -> Array:
    """What each change from the offset (count × nodes) leaves of the slots, as count × slots.

    Rows are taken at unit length, and those far noisier than most count for less. None is empty.
    """
    lengths = squared_lengths(slots.projections)
    misses = np.array([slots.centered - slots.projections.forward(change) for change in changes])
    misses /= np.sqrt(lengths)
    noise = slots.noise.by_slot / lengths
    usual = np.median(noise) + np.mean(misses**2, axis=1).min()
    return misses * np.sqrt(usual / np.maximum(noise, usual)) if usual else misses


def rows_mix(observation: Observation) -> bool:
    """Whether the rows hear smooth fields at most twice as well as rows of random weights would."""
    rows = observation.projections
    weights, _ = rows.before_gains or (rows, None)
    return bool(
        weights.chip_size
        or weights.has_independent_entries
        or np.mean(_smooth_responses(observation)) <= 2
    )


def _smooth_responses(observation: Observation) -> Array:
    """Each row's power on random 1/f fields of mean zero, over that on white ones."""
    projections, nodes = observation.projections, observation.layout.nodes
    spectrum = np.append(0.0, 1 / np.arange(1.0, nodes))
    spectrum *= nodes / (spectrum.sum() or 1.0)
    powers = row_powers(observation, spectrum)
    lengths = squared_lengths(projections)
    return np.divide(powers, lengths, out=np.zeros(len(powers)), where=lengths > 0)
