"""Choosing a mix of a tracker's estimates, by how well they predicted slots that were held back."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.gaussians import column_forms
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.amp.held_back import weighted_misses
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.tracking.repeats import Repeats

# The estimates: this round decoded alone, the bank's, and the forecast plus a decoding of the news.
ALONE, BANK, RENEWED = ESTIMATES = range(3)
# Every mix of them in quarters.
_MIXES = np.array([mix for mix in itertools.product(range(5), repeat=3) if sum(mix) == 4]) / 4

# The values below were tuned with those of `bank.py`, and on the same fields.
#
# One slot in so many is held back. Many more would cost a sparse field its exact recovery.
_HELD_SHARE, _FEWEST_HELD = 8, 3
_REMEMBERED = 100.0  # held-back slots, which measure an error to within √(2/100) of itself
_LEAST_KEPT = 0.3  # of the earlier tests, however many slots a new one has
_DEFAULT_CHANCE = 0.7  # before any test
_MANY_SLOTS = 40  # from about here, the decoder for one round learns a prior even from points
_SPLIT = 0.5  # the noise that is added to the part that is decoded, in standard deviations


@dataclass(frozen=True, eq=False)
class Judge:
    """The inner products of the estimates' recent misses, and the number of slots behind them."""

    default: int
    products: Array = field(default_factory=lambda: np.zeros((3, 3)))
    slots: float = 0.0

    @classmethod
    def of(cls, observation: Observation) -> "Judge":
        """With no evidence, few slots go to the bank, and many are decoded alone."""
        return cls(ALONE if observation.projections.slots >= _MANY_SLOTS else BANK)

    @cached_property
    def shares(self) -> Array:
        """The mean of the mixes, each weighted by the likelihood of its misses."""
        if not self.products.any():
            return np.eye(3)[self.default]
        errors = column_forms(self.products, _MIXES.T)
        errors = errors.clip(0) + 1e-14 * self.products.max()
        is_default = _MIXES[:, self.default] == 1
        prior = is_default * _DEFAULT_CHANCE + (1 - _DEFAULT_CHANCE) / len(_MIXES)
        chances = prior * (errors.min() / errors) ** (min(self.slots, 2 * _REMEMBERED) / 2)
        # Two of the estimates take a decoding each. The better one gets both their shares, which
        # halves a round's time and leaves the scorecard level.
        mixes = np.tile(chances @ _MIXES / chances.sum(), (2, 1))
        mixes[:, [ALONE, RENEWED]] = np.eye(2) * mixes[0, [ALONE, RENEWED]].sum()
        return mixes[column_forms(self.products, mixes.T).argmin()]

    def error_over_banks(self, shares: Array) -> float:
        """A mix's squared error, as a multiple of the bank's."""
        of_bank = self.products[BANK, BANK]
        return max(float(shares @ self.products @ shares / of_bank), 0.0) if of_bank else 1.0

    def having_seen(self, held: Observation, changes: Array, repeats: Repeats) -> "Judge":
        """The judge after a test of `changes` from the offset (estimates × nodes)."""
        misses = weighted_misses(held, changes)
        products = misses @ misses.T
        if repeats.floor is not None:
            # No test shows what these rows never see, so there the round alone is taken as right.
            # A stale sample flatters the estimates that remember its noise. As in Mallows' Cp, they
            # are charged twice for what they fit of it beyond the round alone.
            apart = np.square(changes - changes[ALONE]).sum(axis=1)
            tested = np.square(misses - misses[ALONE]).sum(axis=1)
            products += np.diag((apart - tested).clip(0) + 2 * repeats.stale * tested)
        count = misses.shape[1]
        kept = max(1 - count / _REMEMBERED, _LEAST_KEPT)
        products *= count / (np.median(products.diagonal()) or 1.0)  # so that no round decides
        return replace(
            self, products=kept * self.products + products, slots=kept * self.slots + count
        )


def split(
    observation: Observation, rows_repeat: bool, seed: int
) -> tuple[Observation, Observation]:
    """Two observations with independent errors: one to decode, and a smaller one to test on.

    Rows that were also sent in the round before cannot be held back from a tracker. Their noise is
    split instead (Leiner and others, "Data fission", 2023).
    """
    rows, noise, random = observation.projections, observation.noise, np.random.default_rng(seed)
    heard = np.flatnonzero(squared_lengths(rows))
    if not rows_repeat:
        order = heard[::-1] if rows.chip_size else random.permutation(heard)
        held = np.isin(np.arange(rows.slots), order[: max(len(heard) // _HELD_SHARE, _FEWEST_HELD)])
        kept = observation.subset(~held)
        if isinstance(rows, Rademacher | Walsh):
            # Chips without their last slots are still chips, which are decoded far faster.
            kept = replace(kept, projections=type(rows)(rows.seed, rows.nodes, len(kept.centered)))
        return kept, observation.subset(held)
    draw = random.normal(0, np.sqrt(noise.by_sample(rows)))
    noisier = replace(
        observation,
        centered=observation.centered + _SPLIT * draw,
        sensor_noise_variance=noise.by_node * (1 + _SPLIT**2) if noise.node_is_known else None,
        channel_noise_variance=noise.by_slot * (1 + _SPLIT**2) if noise.slot_is_known else None,
    )
    test = replace(observation, centered=observation.centered - draw / _SPLIT)
    return noisier, test.subset(heard)
