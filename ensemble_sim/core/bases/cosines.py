"""Discrete cosine bases (type II), on full grids and on rows of unequal length."""

import numpy as np
import scipy.fft

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis, inverse_permutation
from ensemble_sim.core.compiled.threads import thread_limit

_RINGS_AN_OCTAVE = 2
_LONGEST_SIDE_BY_MATRIX = 100  # up to here two matrix products beat the call to SciPy's transform
_NODES_WORTH_THREADS = 2**18


class _ByFrequency(Basis):
    """Orders the coefficients by frequency, given as half-waves across a grid of that shape."""

    def __init__(self, down: Array, across: Array, rows: int, columns: int) -> None:
        # Whole numbers, so that ties break alike everywhere. The slowest wave has `slowest`.
        squares = ((down * columns) ** 2 + (across * rows) ** 2).ravel()
        slowest = min(rows, columns) ** 2
        self._order = np.argsort(squares, kind="stable")
        self._place = inverse_permutation(self._order)
        rings = slowest * 4 ** (np.arange(32 * _RINGS_AN_OCTAVE) / _RINGS_AN_OCTAVE)
        inner_edges = np.searchsorted(squares[self._order].astype(float), rings)
        super().__init__(np.unique([0, *inner_edges, len(squares)]))

    def coverage(self, counts: Array) -> Array:
        """A cosine counts as covering even the nodes where it crosses zero."""
        return np.full(self.nodes, counts.sum())


class Cosines(_ByFrequency):
    """The separable cosine basis of a line or a full grid."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        rows, columns = self._shape = (1, *shape)[-2:]
        super().__init__(np.arange(rows)[:, np.newaxis], np.arange(columns), rows, columns)
        self._matrices: dict[tuple[np.dtype, bool], tuple[Array, Array]] = {}
        if max(shape) <= _LONGEST_SIDE_BY_MATRIX:
            down, across = (scipy.fft.idct(np.eye(side), norm="ortho") for side in self._shape)
            for dtype in map(np.dtype, "fd"):
                self._matrices[dtype, False] = down.astype(dtype), across.T.astype(dtype, "C")
                self._matrices[dtype, True] = down.T.astype(dtype, "C"), across.astype(dtype)

    def _analyze(self, rows: Array) -> Array:
        return self._transform(rows, inverse=False).take(self._order, axis=1)

    def _synthesize(self, rows: Array) -> Array:
        return self._transform(rows.take(self._place, axis=1), inverse=True)

    def _transform(self, rows: Array, inverse: bool) -> Array:
        grids = rows.reshape(-1, *self._shape)
        if self._matrices:
            left, right = self._matrices[rows.dtype, inverse]
            turned = left.dot(grids[0]).dot(right) if len(rows) == 1 else left @ grids @ right
            return turned.reshape(rows.shape)
        return (scipy.fft.idctn if inverse else scipy.fft.dctn)(
            grids,
            axes=(2,) if self._shape[0] == 1 else (1, 2),
            norm="ortho",
            overwrite_x=inverse,  # synthesis works on its own copy
            workers=thread_limit() if self.nodes >= _NODES_WORTH_THREADS else 1,
        ).reshape(rows.shape)

    def energy(self, counts: Array) -> Array:
        spectrum = counts[self._place].reshape(self._shape).astype(float)
        return np.maximum(_sum_of_squares(_sum_of_squares(spectrum).T).T.ravel(), 0)

    def peak(self, functions: int) -> Array:
        used = (self._place < functions).reshape(self._shape)
        if transposed := used.shape[0] > used.shape[1]:
            used = used.T
        rows, columns = used.shape
        peak = np.zeros(used.shape)
        # Each frequency down goes with a run of the lowest frequencies across.
        for down, run in enumerate(np.trim_zeros(used.sum(axis=1))):
            wave = np.cos(np.pi * down * (np.arange(rows) + 0.5) / rows)
            squares = wave**2 * (2 if down else 1) / rows
            np.maximum(peak, np.outer(squares, _peak_of_squares(columns, run)), out=peak)
        return (peak.T if transposed else peak).ravel()


def _sum_of_squares(weights: Array) -> Array:
    """Σ_j weights[:, j]·ψ_j(i)², through 2cos²x = 1 + cos 2x and the aliasing of high waves."""
    length = weights.shape[1]
    doubled = np.zeros((len(weights), 2 * length + 1))
    doubled[:, 2 : 2 * length : 2] = weights[:, 1:] / 2
    folded = doubled[:, :length] - doubled[:, :length:-1]
    folded[:, 0] = weights.sum(axis=1)
    return scipy.fft.dct(folded, type=3) / length


def _peak_of_squares(length: int, functions: int) -> Array:
    """The largest ψ_j(i)² for j < functions.

    That is where j·(2i + 1) comes nearest to a multiple of 2·length. Euclid's algorithm lists the
    record-setting j (`wave`) and their distances (`miss`).
    """
    if functions == 1:
        return np.full(length, 1 / length)
    nearest, open_nodes = np.empty(length), np.arange(length)
    last_miss, miss = np.full(length, 2 * length), 2 * np.arange(length) + 1
    last_wave, wave = np.zeros(length, int), np.ones(length, int)
    while len(open_nodes):
        nearest[open_nodes] = miss
        times, rest = np.divmod(last_miss, np.maximum(miss, 1))
        following = last_wave + times * wave
        go_on = (following < functions) & (miss > 0)
        open_nodes, last_miss, miss = open_nodes[go_on], miss[go_on], rest[go_on]
        last_wave, wave = wave[go_on], following[go_on]
    return np.maximum(2 * np.cos(np.pi * nearest / (2 * length)) ** 2, 1) / length


class RaggedCosines(_ByFrequency):
    """The shape-adaptive cosine basis (Sikora and Makai, 1995) of rows with the given lengths.

    Each row is transformed at its own length, and then each frequency down the rows that have it.
    """

    def __init__(self, lengths: Array) -> None:
        across = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
        by_column, heights = np.argsort(across, kind="stable"), np.bincount(across)
        self._rows = _lines_by_length(np.arange(len(across)), lengths)
        self._columns = _lines_by_length(by_column, heights)
        down = inverse_permutation(by_column) - (np.cumsum(heights) - heights)[across]
        super().__init__(down, across, len(lengths), len(heights))

        # A constant gives each row a first coefficient ∝ √length. This mirror makes them equal.
        self._firsts = by_column[: len(lengths)]
        normal = np.sqrt(lengths / self.nodes) + len(lengths) ** -0.5
        self._mirror = normal / np.linalg.norm(normal)

    def _analyze(self, rows: Array) -> Array:
        work = rows.copy()
        for lines in self._rows:
            work[:, lines] = scipy.fft.dct(work[:, lines], norm="ortho")
        self._reflect(work, inverse=False)
        for lines in self._columns:
            work[:, lines] = scipy.fft.dct(work[:, lines], norm="ortho")
        return work.take(self._order, axis=1)

    def _synthesize(self, rows: Array) -> Array:
        work = rows.take(self._place, axis=1)
        for lines in self._columns:
            work[:, lines] = scipy.fft.idct(work[:, lines], norm="ortho")
        self._reflect(work, inverse=True)
        for lines in self._rows:
            work[:, lines] = scipy.fft.idct(work[:, lines], norm="ortho")
        return work

    def _reflect(self, work: Array, inverse: bool) -> None:
        """Two mirrors make the least rotation that turns √length into a constant."""
        level = np.full(len(self._firsts), len(self._firsts) ** -0.5)
        firsts = work[:, self._firsts]
        for normal in (level, self._mirror) if inverse else (self._mirror, level):
            firsts = firsts - 2 * (firsts * normal).sum(axis=1, keepdims=True) * normal
        work[:, self._firsts] = firsts


def _lines_by_length(entries: Array, lengths: Array) -> list[Array]:
    """Cut `entries` into lines of the given lengths, and stack those that are equally long."""
    starts = np.cumsum(lengths) - lengths
    return [
        entries[starts[lengths == length, np.newaxis] + np.arange(length)]
        for length in np.unique(lengths)
    ]
