"""What repeated rows cannot teach, however many rounds they are sent in.

The filters of a bank take each round's rows and noise to be new. Fixed rows never see most
patterns, though, and the rounding of a reading that stands still is the same in every round. So
such rows put a floor under the error bars.
"""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.trained.measurement import fingerprint


@dataclass(frozen=True, eq=False)
class Repeats:
    """One round's rows and samples. If the round before had the same rows, `floor` is the least
    variance at each node. `first_variance` is that of the first round that had them, and `stale`
    is the share of the samples that are held from the round before."""

    rows: Array
    samples: Array
    first_variance: Array
    floor: Array | None = None
    stale: float = 0.0

    @classmethod
    def after(cls, before: "Repeats | None", seen: Observation, variance: Array) -> "Repeats":
        """`variance` is the bank's, once this round's samples are in."""
        rows = seen.projections
        identity = fingerprint(rows)
        if before is None or not np.array_equal(identity, before.rows):
            return cls(identity, seen.centered, variance)
        # Only the noise that shows as a difference between rounds can be averaged away.
        noise = seen.noise.by_sample(rows)
        shown = np.sum(np.square(seen.centered - before.samples)) / 2
        lengths = squared_lengths(rows)
        by_node = np.sum(noise / np.where(lengths, lengths, np.inf)) / rows.nodes
        averaged = by_node * min(shown / (noise.sum() or 1.0), 1.0)
        # A fresh reading may round to the same level too, so this needs reports that can be held.
        is_held = seen.held_variance is not None and seen.centered == before.samples
        first, stale = before.first_variance, float(np.mean(is_held))
        return cls(identity, seen.centered, first, first - averaged, stale)
