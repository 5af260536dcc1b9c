"""The split of the training snapshots on which every choice among methods is made.

The last snapshots are held out, and a method learns from the earlier ones. That is how it will be
used: on snapshots that come after all that it has seen. A random split would flatter it, since
neighbors in time nearly repeat each other.
"""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.training import Training

# Holding out more makes a choice surer, and leaves the candidates less like their final fits. These
# are round choices.
ONE_IN = 5
MOST_HELD = 400
_FEWEST_SNAPSHOTS = 10


@dataclass(frozen=True, eq=False)
class Holdout:
    """Candidates learn from `earlier`, and are scored on `later`."""

    earlier: Training
    later: Training

    @classmethod
    def of(cls, training: Training, most_earlier: int | None = None) -> "Holdout | None":
        """The split, or None if either side would have too few readings.

        It is kept with the training set, so that all candidates and settings share its fits.
        `most_earlier` keeps only the last so many of the earlier snapshots, for a quick look.
        """
        if training.count < _FEWEST_SNAPSHOTS:
            return None

        def split() -> Holdout | None:
            edge = training.count - min(training.count // ONE_IN, MOST_HELD)
            first = max(0, edge - (most_earlier or edge))
            read = np.isfinite(training.snapshots).sum(axis=1) > 0
            if read[first:edge].sum() < 2 or not read[edge:].any():
                return None
            return cls(training.part(first, edge), training.part(edge, training.count))

        return training.remember(("holdout", most_earlier), split)


def clearly_better(errors: Array, rival: Array) -> bool:
    """Whether paired errors are lower than the rival's by more than two standard errors."""
    gain = rival - errors
    return bool(gain.mean() > 2 * gain.std() / np.sqrt(len(gain)))
