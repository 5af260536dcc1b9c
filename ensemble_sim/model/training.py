"""Snapshots that the ensemble has seen before it starts."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

from ensemble_sim.core.arrays import Array

Fitted = TypeVar("Fitted")
_REMEMBERED_FITS = 64


class Training:
    """`count` snapshots of `nodes` nodes in time order, with NaN for gaps, made on first use.

    One object serves every trial of a setting, so what is fitted to it is fitted once.
    `sequential` says that a snapshot follows from the one before, which tracking needs.
    """

    def __init__(
        self, load: Callable[[], Array], count: int, nodes: int, sequential: bool = True
    ) -> None:
        self._load = load
        self.count = count
        self.nodes = nodes
        self.sequential = sequential
        self._fits: OrderedDict[Hashable, Any] = OrderedDict()

    @classmethod
    def of(cls, snapshots: Array, sequential: bool = True) -> "Training":
        return cls(lambda: snapshots, snapshots.shape[0], snapshots.shape[1], sequential)

    @cached_property
    def snapshots(self) -> Array:
        return self._load()

    def remember(self, key: Hashable, fit: Callable[[], Fitted]) -> Fitted:
        """`fit()`, computed once. The key must hold all that the fit depends on besides the
        snapshots, or results would depend on which trial ran first."""
        if key not in self._fits:
            self._fits[key] = fit()
            if len(self._fits) > _REMEMBERED_FITS:
                self._fits.popitem(last=False)
        self._fits.move_to_end(key)
        return self._fits[key]
