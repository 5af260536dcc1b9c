"""Snapshots that the ensemble has seen before it starts, and the models fitted to them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError

Fitted = TypeVar("Fitted")

# More spares a long sweep from fitting again, and holds more memory until the run ends.
_REMEMBERED_FITS = 64


class Training:
    """The snapshots that trained decoders and learned weights learn from.

    One object serves every trial of a setting, so whatever is fitted to it is fitted once.
    `Training.of` makes one from an array.

    Parameters
    ----------
    load : callable
        Returns the snapshots, of shape (count, nodes). It is called on first use.
    count, nodes : int
        The number of snapshots and of nodes.
    sequential : bool
        Whether a snapshot follows from the one before, which tracking needs.
    times : array of shape (count,), optional
        When each snapshot was taken, as numbers that never fall, in any unit. `Observation.time`
        must be in the same unit. By default the snapshots are one unit apart.

    Attributes
    ----------
    snapshots : ndarray of shape (count, nodes)
        In time order and in the field's units, with NaN for gaps.

    Examples
    --------
    >>> training = Training.of(np.eye(4), times=[0, 2, 4, 10])
    >>> training.step, training.part(2, 4).times.tolist()
    (2.0, [4.0, 10.0])
    """

    def __init__(
        self,
        load: Callable[[], Array],
        count: int,
        nodes: int,
        sequential: bool = True,
        times: ArrayLike | None = None,
    ) -> None:
        self._load = load
        self.count = count
        self.nodes = nodes
        self.sequential = sequential
        self.times: Array = with_gaps(np.arange(count) if times is None else times)
        if self.times.shape != (count,) or not (np.diff(self.times) >= 0).all():
            raise InputError(f"times must be {count:,} numbers in time order, one a snapshot")
        self._fits: LRUCache[Hashable, Any] = LRUCache(_REMEMBERED_FITS)

    @classmethod
    def of(
        cls, snapshots: Array, sequential: bool = True, times: ArrayLike | None = None
    ) -> "Training":
        """The training set of `snapshots`, of shape (count, nodes). See the class for the rest."""
        return cls(lambda: snapshots, snapshots.shape[0], snapshots.shape[1], sequential, times)

    @cached_property
    def snapshots(self) -> Array:
        loaded = self._load()
        return with_gaps(loaded) if np.ma.isMaskedArray(loaded) else loaded

    @cached_property
    def step(self) -> float:
        """The usual time from one snapshot to the next, in the unit of `times`."""
        return usual_step(self.times)

    def part(self, start: int, stop: int) -> "Training":
        """Snapshots `start` to `stop`, as in a slice, with their times and none of these fits.

        Each call makes a new training set, so keep it with `remember` to fit it only once.
        """
        times = self.times[start:stop]
        return Training(
            lambda: self.snapshots[start:stop], len(times), self.nodes, self.sequential, times
        )

    def remember(self, key: Hashable, fit: Callable[[], Fitted]) -> Fitted:
        """Return `fit()`, which is computed only the first time that `key` is asked for.

        The key must hold all that the fit depends on besides the snapshots. Otherwise results
        would depend on which trial ran first.
        """
        if key not in self._fits:
            self._fits[key] = fit()
        return self._fits[key]


def usual_step(times: Array) -> float:
    """The median of the steps between `times` that are above zero, or 1 if there are none."""
    steps = np.diff(times)
    return float(np.quantile(steps[steps > 0], 0.5, method="lower")) if steps.any() else 1.0
