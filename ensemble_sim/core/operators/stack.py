"""Projections sent one after another in a round, each keeping its own fast products."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Dense, Projection, float_vector


class Stack(Projection):
    """The rows of several projections, in order, as one projection that holds no matrix.

    Parameters
    ----------
    parts : sequence of Projection or array_like of shape (slots, nodes)
        All must have the same number of nodes. Their slots add up.
    scales : array_like of shape (len(parts),), optional
        What each part's weights are multiplied by. Chips, points and basis functions all have rows
        of unit length, so by default their slots get the same power.

    Examples
    --------
    >>> import ensemble_sim as es
    >>> rows = Stack([es.Points([2], nodes=4), es.Walsh(7, nodes=4, slots=2)], scales=[3, 1])
    >>> rows.shape, np.diag(rows.gram()).tolist()
    ((3, 4), [9.0, 1.0, 1.0])
    """

    def __init__(self, parts: Sequence[Any], scales: ArrayLike | None = None) -> None:
        self.parts = [_checked_part(part) for part in parts]
        widths = sorted({part.nodes for part in self.parts})
        if len(widths) != 1:
            raise InputError(f"parts must be projections of the same nodes, but they have {widths}")
        factors = np.ones(len(self.parts)) if scales is None else np.asarray(scales, dtype=float)
        if factors.shape != (len(self.parts),) or not (np.isfinite(factors) & (factors != 0)).all():
            raise InputError(f"scales must be {len(self.parts)} finite numbers other than 0")
        self.scales: list[float] = factors.tolist()
        self._edges: list[int] = np.cumsum([0, *(part.slots for part in self.parts)]).tolist()
        super().__init__(self._edges[-1], widths[0])

    def _runs(self, start: int, stop: int | None) -> Iterator[tuple[Projection, float, int, int]]:
        """Each part with any of slots start:stop, its scale, and those slots in its numbering."""
        run = self.run(start, stop)
        for part, scale, first in zip(self.parts, self.scales, self._edges, strict=False):
            low, high = max(run.start - first, 0), min(run.stop - first, part.slots)
            if low < high:
                yield part, scale, low, high

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        values = float_vector(values, self.nodes, "node")
        sums = (scale * part.forward(values, *run) for part, scale, *run in self._runs(start, stop))
        return np.concatenate([values[:0], *sums])

    def backward(self, samples: Array) -> Array:
        samples = float_vector(samples, self.slots, "slot")
        shares = np.split(samples, self._edges[1:-1])
        total = np.zeros(self.nodes, samples.dtype)
        for part, scale, share in zip(self.parts, self.scales, shares, strict=True):
            total += part.backward(scale * share)
        return total

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        rows = (scale * part.toarray(*run) for part, scale, *run in self._runs(start, stop))
        return np.concatenate([np.empty((0, self.nodes)), *rows])

    def column_energy(self, start: int = 0, stop: int | None = None) -> Array:
        runs = self._runs(start, stop)
        energies = (scale**2 * part.column_energy(*run) for part, scale, *run in runs)
        return sum(energies, np.zeros(self.nodes))

    def column_peak(self) -> Array:
        return np.max([scale**2 * part.column_peak() for part, scale, *_ in self._runs(0, None)], 0)

    def active_slots(self, start: int = 0, stop: int | None = None) -> Array:
        counts = (part.active_slots(*run) for part, _, *run in self._runs(start, stop))
        return sum(counts, np.zeros(self.nodes, int))

    def row_variance(self, node_variance: Array) -> Array:
        return np.concatenate(
            [
                np.broadcast_to(scale**2 * part.row_variance(node_variance), part.slots)
                for part, scale, *_ in self._runs(0, None)
            ]
        )

    def subset(self, kept: Array) -> Projection:
        return _Subset(self, np.arange(self.slots)[kept])


def _checked_part(part: Any) -> Projection:
    if hasattr(part, "forward"):
        return part
    matrix = np.asarray(part)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise InputError("each of parts must be a projection, or a slots × nodes matrix of numbers")
    return Dense(matrix)


class _Subset(Projection):
    """Some slots of another projection, whose fast products it uses."""

    def __init__(self, whole: Projection, slots: Array) -> None:
        super().__init__(len(slots), whole.nodes)
        self._whole, self._slots = whole, slots

    def forward(self, values: Array, start: int = 0, stop: int | None = None) -> Array:
        return self._whole.forward(values)[self._slots[start:stop]]

    def backward(self, samples: Array) -> Array:
        spread = np.bincount(self._slots, samples, self._whole.slots)
        return self._whole.backward(spread.astype(samples.dtype, copy=False))

    def toarray(self, start: int = 0, stop: int | None = None) -> Array:
        return self._whole.toarray()[self._slots[start:stop]]

    def row_variance(self, node_variance: Array) -> Array:
        variances = self._whole.row_variance(node_variance)
        return np.broadcast_to(variances, self._whole.slots)[self._slots]

    def subset(self, kept: Array) -> Projection:
        return _Subset(self._whole, self._slots[kept])
