"""A field's mean and variance at each node, over the rounds of a trial or over a random family.

The default offset and the true transmit power both follow from these. Where there is no formula
for them they are added up a snapshot at a time (Welford, 1962), so no snapshots need be kept.
"""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.scene import FieldPower

# A range that was seen in some snapshots is widened by this share each way, because new snapshots
# set new records. A wider margin clips fewer readings, and makes a quantizer's steps coarser.
_RANGE_MARGIN = 0.1
RANGE_STDS = 5  # the same trade, for a range that is worked out from a standard deviation

# A family is drawn from until its total power has this relative standard error, within the limits
# below. A smaller error meets the power budget more exactly, and takes more draws.
_POWER_ERROR = 0.01
_FEWEST_DRAWS = 64  # whatever they cost
_TRUSTED_DRAWS = 1000  # fewer could miss a rare event altogether, and so seem precise
_MOST_DRAWS = 20_000
_MOST_VALUES = 2**26


@dataclass(frozen=True, eq=False)
class Moments:
    """Each is one number for all nodes or an array of shape (nodes,), in the field's units.

    The mean and the variance leave out the gaps, and `presence` is the share that is not gaps.
    """

    mean: Array | float
    variance: Array | float
    value_range: tuple[float, float]
    presence: Array | float = 1.0

    @classmethod
    def of(cls, snapshots: Iterable[Array]) -> "Moments":
        """The moments of these snapshots, which have NaN for a gap."""
        tally = _Tally()
        for snapshot in snapshots:
            tally.add(snapshot)
        return tally.moments()

    @classmethod
    def estimated(cls, draws: Iterator[Array]) -> "Moments":
        """A family's moments, from as many of its endless independent `draws` as that takes."""
        tally, powers, squared_powers = _Tally(), 0.0, 0.0
        for count in itertools.count(1):
            power = tally.add(draw := next(draws))
            powers, squared_powers = powers + power, squared_powers + power**2
            variance_of_sum = squared_powers - powers**2 / count
            if count >= _TRUSTED_DRAWS and variance_of_sum < (_POWER_ERROR * powers) ** 2:
                break
            if count >= max(min(_MOST_DRAWS, _MOST_VALUES // len(draw)), _FEWEST_DRAWS):
                break
        moments = tally.moments()
        return replace(moments, value_range=widened(*moments.value_range))

    def overall(self) -> tuple[float, float]:
        """The mean and the variance of all readings together, whichever node they are from."""
        means, variances, shares = np.broadcast_arrays(self.mean, self.variance, self.presence)
        # Rounding must not carry the mean of a constant field away from its value.
        mean = float(np.clip(np.average(means, weights=shares), *self.value_range))
        return mean, float(np.average(variances + (means - mean) ** 2, weights=shares))

    def power(self, offset: Array) -> FieldPower:
        return FieldPower(
            self.presence * (self.variance + (self.mean - offset) ** 2), self.presence
        )


def widened(low: float, high: float) -> tuple[float, float]:
    return low - _RANGE_MARGIN * (high - low), high + _RANGE_MARGIN * (high - low)


class _Tally:
    def __init__(self) -> None:
        self.snapshots, self.low, self.high = 0, math.inf, -math.inf
        # Each of these becomes an array with the first snapshot.
        self.readings: Array = np.zeros(())
        self.mean: Array = np.zeros(())
        self.squares: Array = np.zeros(())

    def add(self, snapshot: Array) -> float:
        """Count a snapshot, and return how much it adds to the sum of squared deviations."""
        present = ~np.isnan(snapshot)
        self.snapshots += 1
        self.readings = self.readings + present
        self.low = np.fmin.reduce(snapshot, initial=self.low)
        self.high = np.fmax.reduce(snapshot, initial=self.high)
        deviation = np.where(present, snapshot - self.mean, 0.0)
        step = deviation / np.maximum(self.readings, 1)
        squares = deviation * (deviation - step)
        self.mean, self.squares = self.mean + step, self.squares + squares
        return float(squares.sum())

    def moments(self) -> Moments:
        if self.low > self.high:
            raise InputError("the field has no reading at any of the network's nodes")
        return Moments(
            self.mean,
            self.squares / np.maximum(self.readings, 1),
            (float(self.low), float(self.high)),
            self.readings / self.snapshots,
        )
