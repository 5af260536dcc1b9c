"""Which slots to hold back from any rows, so that predicting them shows a prior's worth."""

from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.named import make_basis
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.sampled_nodes import distinct_rows
from ensemble_sim.recovery.slot_noise import audible, noise_to_signal

# A fold holds back one slot in this many. More folds are closer to the real task, and slower.
_FOLDS = 5
# Folds are added until this many slots have been held back, which is enough to fix the weights.
_ENOUGH_HELD = 300
# The share of the basis functions, the finest, that is held back.
_FINEST_SHARE = 0.25
# The noise added to the samples that are decoded, in their own standard deviations. The copy that
# scores them gets the inverse of this, so less makes the task more real and the score noisier.
_ADDED_NOISE = 0.5
# Random smooth fields that rows are tried on. More rank the rows more surely, at a product each.
_PROBES = 16


def usable_slots(observation: Observation, first: Array) -> Observation:
    """The observation without drowned slots, with repeats merged, and with its noise stated.

    `first` is a linear estimate of the change from the offset. What it leaves of the samples stands
    in for noise that nobody stated.
    """
    projections, noise, samples = observation.projections, observation.noise, observation.centered
    by_node, by_slot = noise.by_node, noise.by_slot
    if not (noise.node_is_known or noise.slot_is_known):
        by_slot = float(np.mean((samples - projections.forward(first)) ** 2))
    if (distinct := distinct_rows(projections, samples, by_slot)) is not None:
        projections, samples, by_slot = distinct
        by_slot = by_slot + projections.row_variance(np.broadcast_to(by_node, projections.nodes))
        by_node = 0.0
    stated = replace(
        observation,
        centered=samples,
        projections=projections,
        sensor_noise_variance=by_node,
        channel_noise_variance=by_slot,
    )
    kept = audible(stated) & (projections.row_variance(np.ones(projections.nodes)) > 0)
    if (functions := projections.basis_functions) is not None:
        # The first j functions can share the whole field's energy, which is far more than they
        # would get from independent readings.
        kept |= noise_to_signal(stated) * (functions.indices + 1) <= projections.nodes
    return stated if kept.all() else stated.subset(kept)


def folds(observation: Observation) -> list[Array]:
    """Masks of the slots to hold back in turn. Basis functions must come from coarse to fine."""
    projections = observation.projections
    order = np.arange(projections.slots)
    if projections.basis_functions is not None:
        return [order >= (1 - _FINEST_SHARE) * projections.slots]
    fold_of = np.random.default_rng(0).permutation(order) % _FOLDS
    if projections.sampled_nodes is None:
        # A row that holds much of any smooth field cannot be predicted from the others.
        responses = _smooth_responses(observation)
        fold_of[responses > 2 * np.median(responses)] = -1
        # Nor can one whose sample stands three standard deviations out, and its miss would drown
        # those of the whole fold.
        powers = observation.centered**2 / projections.row_variance(np.ones(projections.nodes))
        fold_of[powers > 9 * powers.mean()] = -1
    count = min(_FOLDS, -(-_ENOUGH_HELD * _FOLDS // projections.slots))
    return [held for fold in range(count) if (held := fold_of == fold).any()]


def split_noise(observation: Observation) -> tuple[Observation, Observation]:
    """Two noisier copies of an observation, whose Gaussian noises are independent.

    This is data fission (Leiner, Duan, Wasserman and Ramdas, 2023).
    """
    variances = observation.noise.by_slot
    draws = np.random.default_rng(0).standard_normal(len(observation.centered)) * variances**0.5
    seen, copy = (
        replace(
            observation,
            centered=observation.centered + factor * draws,
            channel_noise_variance=(1 + factor**2) * variances,
        )
        for factor in (_ADDED_NOISE, -1 / _ADDED_NOISE)
    )
    return seen, copy


def weighted_misses(observation: Observation, held: Array, changes: Array) -> Array:
    """What each change from the offset (count × nodes) leaves of the held slots, as count × held.

    Rows are taken at unit length, and those far noisier than most count for less.
    """
    slots = observation.subset(held)
    lengths = slots.projections.row_variance(np.ones(slots.layout.nodes))
    misses = np.array([slots.centered - slots.projections.forward(change) for change in changes])
    misses /= np.sqrt(lengths)
    noise = np.broadcast_to(slots.noise.by_slot / lengths, misses.shape[1])
    usual = np.median(noise) + np.mean(misses**2, axis=1).min()
    return misses * np.sqrt(usual / np.maximum(noise, usual)) if usual else misses


def favors_smooth_fields(observation: Observation) -> bool:
    """Whether the rows hear smooth fields far better than rows of random weights would."""
    return bool(np.mean(_smooth_responses(observation)) > 2)


def _smooth_responses(observation: Observation) -> Array:
    """Each row's power on random 1/f fields of mean zero, over that on white ones."""
    projections, nodes = observation.projections, observation.layout.nodes
    spectrum = np.append(0.0, 1 / np.arange(1.0, nodes))
    spectrum *= nodes / (spectrum.sum() or 1.0)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_PROBES, nodes))
    probes = make_basis("haar", observation.layout).synthesize(signs * np.sqrt(spectrum))
    powers = np.mean([projections.forward(probe) ** 2 for probe in probes], axis=0)
    lengths = np.broadcast_to(projections.row_variance(np.ones(nodes)), len(powers))
    return np.divide(powers, lengths, out=np.zeros(len(powers)), where=lengths > 0)
