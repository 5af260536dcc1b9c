"""Copies for the border with a user's code, so that neither side changes what the other holds."""

import copy
import dataclasses
import functools
from typing import Any, TypeVar

import numpy as np
from scipy.sparse import sparray, spmatrix

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.model.training import Training

Value = TypeVar("Value")


def detached(value: Value) -> Value:
    """A copy of an array, a projection or a dataclass that shares no array which could change.

    A decoder's `memory` is its own business, and is passed on as it is.

    >>> weights = np.ones(2)
    >>> (kept,), weights[0] = detached([weights]), 5.0
    >>> kept.tolist()
    [1.0, 1.0]
    """
    item: Any = value
    kind = type(item)
    if item is None or kind in (int, float):  # most attributes are, so this saves time
        return value
    if issubclass(kind, np.ndarray):
        item = item if item.base is None and not item.flags.writeable else item.copy()
    elif issubclass(kind, sparray | spmatrix):
        item = item.copy()
    elif kind in (list, tuple):
        item = kind(map(detached, item))
    elif kind is dict:
        item = {key: detached(part) for key, part in item.items()}
    elif issubclass(kind, Training):
        item = _read_only(item)
    elif issubclass(kind, Layout):
        item = _twin(item)
    elif issubclass(kind, Projection) or (
        dataclasses.is_dataclass(kind) and hasattr(item, "__dict__")
    ):
        item = _with_own_parts(item)
    return item


def _with_own_parts(value: Value) -> Value:
    twin = copy.copy(value)
    parts = {name: part for name, part in vars(value).items() if name != "memory"}
    vars(twin).update(detached(parts))
    return twin


def _twin(layout: Layout) -> Layout:
    """Bases are cached by layout, so one copy serves for as long as nobody has changed it."""
    twins = _twins(layout)
    arrays = {name: part for name, part in vars(layout).items() if isinstance(part, np.ndarray)}
    if not twins or any(
        getattr(twins[0], name).tobytes() != array.tobytes() for name, array in arrays.items()
    ):
        twins[:] = [_with_own_parts(layout)]
    return twins[0]


@functools.lru_cache(maxsize=2)
def _twins(layout: Layout) -> list[Layout]:
    return []


def _read_only(training: Training) -> Training:
    """The snapshots are too large to copy in every round. What is fitted to them stays shared."""

    def load() -> Array:
        view = training.snapshots.view()
        view.flags.writeable = False
        return view

    lent = Training(
        load,
        training.count,
        training.nodes,
        training.sequential,
        training.times.copy(),
        training.faultless,
    )
    lent.remember = training.remember  # type: ignore[method-assign]
    return lent
