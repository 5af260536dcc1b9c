"""Full-depth orthonormal wavelets on lines and grids of any size.

The transform is Mallat's pyramid (1989). On lengths that are not powers of two, Haar wavelets are
the unbalanced ones of Girardi and Sweldens (1997). This module plans the pyramid once, as a list of
steps, and `wavelet_steps` runs them.
"""

import itertools
import math
from abc import abstractmethod

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis
from ensemble_sim.core.bases.wavelet_steps import STEP, filter_steps, haar_steps

# Fields of up to this many nodes are transformed this many at a time, interleaved, so that even the
# shortest step fills a SIMD vector. More fields, or larger ones, would outgrow the cache.
_MOST_NODES_INTERLEAVED = 2048
_INTERLEAVED_FIELDS = 32

Shape = tuple[int, ...]


class _Pyramid(Basis):
    """Each level splits the low-pass array along every axis that is still longer than one.

    The workspace holds the coefficients, then the field, then the intermediate arrays. Within a
    level, the details that are high-pass along more axes come later, since they usually hold the
    least energy. `weights` are the filters or reflections that the steps use.
    """

    def __init__(self, shape: Shape, weights: Array) -> None:
        self._weights = {np.dtype(dtype): weights.astype(dtype) for dtype in ("f4", "f8")}
        self._subbands: list[tuple[int, Shape]] = [(0, (1,))]  # offset and shape
        shapes = [shape]
        while max(shapes[-1]) > 1:
            shapes.append(tuple(self._lows(length) if length > 1 else 1 for length in shapes[-1]))
        super().__init__(np.array([0, *map(math.prod, reversed(shapes))]))

        steps: list[tuple[int, ...]] = []
        smooth, self._workspace_size = self.nodes, 2 * self.nodes
        for fine, coarse in itertools.pairwise(shapes):
            smooth = self._plan_level(smooth, fine, coarse, steps)
        # By the number of interleaved fields. A caching decorator's own overhead would be nearly
        # that of a whole small transform, so this is a plain dictionary.
        self._steps = {1: np.array(steps, STEP)}

    def _plan_level(self, at: int, fine: Shape, coarse: Shape, steps: list[Shape]) -> int:
        """Add the steps that split the array at offset `at`. Returns the low-pass offset."""
        axes = [axis for axis, length in enumerate(fine) if length > 1]
        parts, detail = [(at, fine)], math.prod(coarse)
        for axis in axes:
            length, lows = fine[axis], coarse[axis]
            halves: list[tuple[int, Shape]] = []
            for whole, shape in parts:
                for size in (lows, length - lows):
                    half = (*shape[:axis], size, *shape[axis + 1 :])
                    # After the last axis, details go straight to their place among the
                    # coefficients, as does the final mean. All else is intermediate.
                    if axis == axes[-1] and halves:
                        halves.append((detail, half))
                        self._subbands.append((detail, half))
                        detail += math.prod(half)
                    elif axis == axes[-1] and max(coarse) == 1:
                        halves.append((0, half))
                    else:
                        halves.append((self._workspace_size, half))
                        self._workspace_size += math.prod(half)
                (low, _), (high, _) = halves[-2:]
                outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
                weights = self._first_weight(axis, lows)
                steps.append((whole, low, high, outer, length, inner, lows, weights))
            parts = halves
        return parts[0][0]

    @abstractmethod
    def _lows(self, length: int) -> int:
        """How many low-pass entries a step leaves of `length`."""

    @abstractmethod
    def _run(self, steps: Array, work: Array, inverse: bool) -> None: ...

    def _first_weight(self, axis: int, lows: int) -> int:
        return 0

    def analyze_columns(self, columns: Array, out: Array) -> None:
        self._transform(columns, out, inverse=False)

    def _analyze(self, rows: Array) -> Array:
        return self._transform(rows.T, np.empty_like(rows).T, inverse=False).T

    def _synthesize(self, rows: Array) -> Array:
        return self._transform(rows.T, np.empty_like(rows).T, inverse=True).T

    def _transform(self, columns: Array, out: Array, inverse: bool) -> Array:
        if self.nodes == 1:
            out[...] = columns
            return out
        coefficients, field = slice(self.nodes), slice(self.nodes, 2 * self.nodes)
        source, target = (coefficients, field) if inverse else (field, coefficients)
        at_once = _INTERLEAVED_FIELDS if self.nodes <= _MOST_NODES_INTERLEAVED else 1
        for first in range(0, columns.shape[1], at_once):
            batch = columns[:, first : first + at_once]
            work = np.empty((self._workspace_size, batch.shape[1]), out.dtype)
            work[source] = batch
            self._run(self._interleaved_steps(batch.shape[1]), work.reshape(-1), inverse)
            out[:, first : first + at_once] = work[target]
        return out

    def _interleaved_steps(self, count: int) -> Array:
        """The steps for a workspace in which `count` fields are interleaved."""
        if count not in self._steps:
            steps = self._steps[1].copy()
            for name in ("whole", "low", "high", "inner"):
                steps[name] *= count
            self._steps[count] = steps
        return self._steps[count]

    def _spaced_families(self, spacing: int) -> Array:
        """Families of the functions of one subband that lie a multiple of `spacing` apart."""
        families = np.empty(self.nodes, int)
        for offset, shape in self._subbands:
            phases = np.ravel_multi_index(tuple(np.indices(shape) % spacing), shape).ravel()
            families[offset : offset + len(phases)] = offset + phases
        return families


class Haar(_Pyramid):
    """Haar wavelets on intervals halved as evenly as whole nodes allow.

    Where the halves differ in size the two steps of a wavelet differ in height, so that it sums
    to zero. On sizes that are powers of two this is the ordinary Haar basis.
    """

    def __init__(self, shape: Shape) -> None:
        reflections = [_reflections(length) for length in shape]
        self._axis_starts = np.cumsum([0, *map(len, reflections)])
        super().__init__(shape, np.concatenate(reflections))

    def _lows(self, length: int) -> int:
        return 1 << (length - 1).bit_length() - 1

    def _first_weight(self, axis: int, lows: int) -> int:
        return self._axis_starts[axis] + lows - 1

    def _run(self, steps: Array, work: Array, inverse: bool) -> None:
        haar_steps(steps, self._weights[work.dtype], work, inverse)

    def _families(self) -> Array:
        return self._spaced_families(1)


def halving_edges(length: int, level: int) -> Array:
    """The edges of the 2^level parts of 0:length. Each level's parts halve those of the last."""
    return -(-length * np.arange(2**level + 1) >> level)


def _reflections(length: int) -> Array:
    """The (cosine, sine) of every Haar step on a line, from coarse to fine.

    They are the square roots of the two halves' shares of their interval.
    """
    levels = [np.empty((0, 2))]
    for level in range(1, (length - 1).bit_length() + 1):
        halves = np.diff(halving_edges(length, level)).reshape(-1, 2)
        # An interval of one node counts it in its first half.
        halves = np.where(halves[:, :1] == 0, [1, 0], halves)
        levels.append(np.sqrt(halves / (halves[:, :1] + halves[:, 1:])))
    return np.concatenate(levels)


class Periodized(_Pyramid):
    """The wavelets of an orthogonal filter pair (taps × 2), wrapped around at the ends."""

    def __init__(self, shape: Shape, taps: Array) -> None:
        super().__init__(shape, taps)
        self._spacing = 1 << (len(taps) - 1).bit_length()

    def _lows(self, length: int) -> int:
        return length // 2

    def _run(self, steps: Array, work: Array, inverse: bool) -> None:
        filter_steps(steps, self._weights[work.dtype], work, inverse)

    def _families(self) -> Array:
        # An odd length on the way spreads some functions over the whole line.
        dyadic = self.nodes.bit_count() == 1
        return self._spaced_families(self._spacing) if dyadic else super()._families()
