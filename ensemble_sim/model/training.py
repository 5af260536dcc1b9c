"""Snapshots that the ensemble has seen before it starts, and the models fitted to them."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from cachetools import LRUCache
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array, with_gaps
from ensemble_sim.core.errors import InputError
from ensemble_sim.model.wild_readings import without_wild_readings

Fitted = TypeVar("Fitted")

# Keeping more fits saves a long sweep from fitting again, but holds more memory until the run ends.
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
    faultless : bool
        Whether the snapshots are drawn from the very law of the field. Otherwise a node that is
        stuck or absent in them is taken to be uncertain.

    Attributes
    ----------
    snapshots : ndarray of shape (count, nodes)
        In time order and in the field's units, with NaN for gaps.

    Notes
    -----
    Faults in recorded snapshots are treated alike for the offsets, the weights and the decoders.

    - A gap counts as its expected value given the rest of the snapshot, and adds to its node's
      variance.
    - A reading is wild if it lies 10 interquartile ranges outside the quartiles, both of all
      readings and of its node's. It then counts as a gap. Wild readings are kept as the field's own
      events if they come in more than 3 episodes and, where the nodes move together, start in 5% of
      the snapshots.
    - A node is absent if it has under a tenth of the median node's readings. It is stuck if it has
      under a tenth of that node's standard deviation, and follows no other node. Either counts as
      uncertain and independent of the others.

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
        faultless: bool = False,
    ) -> None:
        self._load = load
        self.count = count
        self.nodes = nodes
        self.sequential = sequential
        self.faultless = faultless
        self.times: Array = with_gaps(np.arange(count) if times is None else times)
        if self.times.shape != (count,) or not (np.diff(self.times) >= 0).all():
            raise InputError(f"times must be {count:,} numbers in time order, one a snapshot")
        self._fits: LRUCache[Hashable, Any] = LRUCache(_REMEMBERED_FITS)

    @classmethod
    def of(
        cls, snapshots: Array, sequential: bool = True, times: ArrayLike | None = None
    ) -> "Training":
        """Make a training set from an array. A failing sensor's wild readings become gaps.

        Parameters
        ----------
        snapshots : ndarray of shape (count, nodes)
            In time order and in the field's units, with NaN for gaps.
        sequential : bool, default True
            Whether a snapshot follows from the one before, which tracking needs.
        times : array_like of shape (count,), optional
            When each snapshot was taken. By default they are one unit apart.

        Returns
        -------
        Training

        Examples
        --------
        >>> Training.of(np.zeros((100, 16)), sequential=False).nodes
        16
        """
        count, nodes = snapshots.shape
        return cls(
            lambda: without_wild_readings(with_gaps(snapshots)), count, nodes, sequential, times
        )

    @cached_property
    def snapshots(self) -> Array:
        """The snapshots, of shape (count, nodes), with NaN for gaps."""
        loaded = self._load()
        return with_gaps(loaded) if np.ma.isMaskedArray(loaded) else loaded

    @cached_property
    def step(self) -> float:
        """The usual time from one snapshot to the next, in the unit of `times`."""
        return usual_step(self.times)

    def part(self, start: int, stop: int) -> "Training":
        """A run of the snapshots with their times, as a new training set with nothing fitted yet.

        Each call makes a new set, so keep it with `remember` if it should be fitted only once.

        Parameters
        ----------
        start, stop : int
            As in a slice.

        Returns
        -------
        Training

        Examples
        --------
        >>> Training.of(np.eye(4)).part(1, 3).snapshots.shape
        (2, 4)
        """
        # A part that held this set, and was remembered by it, would keep both from being freed.
        snapshots, times = self.snapshots[start:stop], self.times[start:stop]
        return Training(
            lambda: snapshots, len(times), self.nodes, self.sequential, times, self.faultless
        )

    def remember(self, key: Hashable, fit: Callable[[], Fitted]) -> Fitted:
        """Fit something to the snapshots once, and share it among all the trials that use them.

        Parameters
        ----------
        key : hashable
            It must hold everything that the fit depends on besides the snapshots. Otherwise the
            results would depend on which trial ran first.
        fit : callable
            Takes no arguments. It is called only if `key` is not among the recent keys.

        Returns
        -------
        object
            What `fit` returned.

        Examples
        --------
        >>> training = Training.of(np.eye(2))
        >>> training.remember("my mean", lambda: training.snapshots.mean(axis=0))
        array([0.5, 0.5])
        """
        if key not in self._fits:
            self._fits[key] = fit()
        return self._fits[key]


def usual_step(times: Array) -> float:
    """The median of the steps between `times` that are above zero, or 1 if there are none."""
    steps = np.diff(times)
    return float(np.quantile(steps[steps > 0], 0.5, method="lower")) if steps.any() else 1.0
