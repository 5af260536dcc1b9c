"""Projections sent one after another in a round, each keeping its own fast products."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.foreign import Foreign
from ensemble_sim.core.operators.points import Points, projection_of
from ensemble_sim.core.operators.projection import BasisFunctions, Projection, float_vector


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
        parts = [_checked_part(part) for part in parts]
        widths = sorted({part.nodes for part in parts})
        if len(widths) != 1:
            raise InputError(f"parts must be projections of the same nodes, but they have {widths}")
        factors = np.ones(len(parts)) if scales is None else np.asarray(scales, dtype=float)
        if factors.shape != (len(parts),) or not (np.isfinite(factors) & (factors != 0)).all():
            raise InputError(f"scales must be {len(parts)} finite numbers other than 0")
        self.parts: list[Projection] = []
        self.scales: list[float] = []
        # A stack within a stack is unpacked, or a round of many stages would nest too deeply.
        for part, factor in zip(parts, factors.tolist(), strict=True):
            is_nested = isinstance(part, Stack)
            self.parts += part.parts if is_nested else [part]
            self.scales += [factor * scale for scale in part.scales] if is_nested else [factor]
        self._edges: list[int] = np.cumsum([0, *(part.slots for part in self.parts)]).tolist()
        super().__init__(self._edges[-1], widths[0])
        self._share_structure()

    def _share_structure(self) -> None:
        """Point samples, or functions of one basis, stay what they are when they are stacked."""
        factors = np.repeat(self.scales, np.diff(self._edges))
        senders = [part.sampled_nodes for part in self.parts if part.sampled_nodes is not None]
        if len(senders) == len(self.parts):
            scales = [np.broadcast_to(part.sample_scales, part.slots) for part in self.parts]
            self.sampled_nodes = np.concatenate(senders)
            self.sample_scales = factors * np.concatenate(scales)
        functions = [part.basis_functions for part in self.parts if part.basis_functions]
        if len(functions) == len(self.parts) and len({id(each.basis) for each in functions}) == 1:
            bases, indices, sizes = zip(*functions, strict=True)
            self.basis_functions = BasisFunctions(
                bases[0], np.concatenate(indices), factors * np.concatenate(sizes)
            )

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
        if self.sampled_nodes is None:
            return super().subset(kept)
        return Points(self.sampled_nodes, self.nodes, self.sample_scales).subset(kept)


def _checked_part(part: Any) -> Projection:
    if hasattr(part, "forward"):
        return part
    if issparse(part) or hasattr(part, "matvec"):
        return Foreign(part)
    matrix = np.asarray(part)
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise InputError("each of parts must be a projection, or a slots × nodes matrix of numbers")
    return projection_of(matrix.astype(float))
