"""Discrete cosine bases, on full grids and on rows of unequal length.

The transform is the orthonormal DCT-II (Ahmed, Natarajan and Rao, 1974). Its coefficients are
sorted by spatial frequency, and grouped into rings of similar frequency.
"""

import numpy as np
import scipy.fft

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.basis import Basis, inverse_permutation
from ensemble_sim.core.compiled.threads import thread_limit

# Narrower rings follow a field's spectrum more closely, but hold fewer coefficients to learn from.
_RINGS_PER_OCTAVE = 2
# Up to this side, two matrix products are faster than a call to SciPy's transform.
_LONGEST_SIDE_BY_MATRIX = 100
# On fewer nodes, starting threads costs more than it saves.
_NODES_WORTH_THREADS = 2**18


class _ByFrequency(Basis):
    """A basis whose coefficients are sorted by spatial frequency.

    `down` and `across` give each coefficient's half-periods along the two axes of the grid.
    """

    def __init__(self, down: Array, across: Array, rows: int, columns: int) -> None:
        # The squared frequencies, scaled to whole numbers so that ties break alike on any machine.
        squares = ((down * columns) ** 2 + (across * rows) ** 2).ravel()
        lowest_square = min(rows, columns) ** 2
        self._order = np.argsort(squares, kind="stable")
        self._inverse_order = inverse_permutation(self._order)
        rings = lowest_square * 4 ** (np.arange(32 * _RINGS_PER_OCTAVE) / _RINGS_PER_OCTAVE)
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
        # For a small grid, the left and right factors of the transform, by (dtype, inverse).
        self._matrices: dict[tuple[np.dtype, bool], tuple[Array, Array]] = {}
        if max(shape) <= _LONGEST_SIDE_BY_MATRIX:
            down, across = (scipy.fft.idct(np.eye(side), norm="ortho") for side in self._shape)
            for dtype in map(np.dtype, "fd"):
                self._matrices[dtype, False] = down.astype(dtype), across.T.astype(dtype, "C")
                self._matrices[dtype, True] = down.T.astype(dtype, "C"), across.astype(dtype)

    def _analyze(self, rows: Array) -> Array:
        return self._transform(rows, inverse=False).take(self._order, axis=1)

    def _synthesize(self, rows: Array) -> Array:
        return self._transform(rows.take(self._inverse_order, axis=1), inverse=True)

    def _transform(self, rows: Array, inverse: bool) -> Array:
        grids = rows.reshape(-1, *self._shape)
        if self._matrices:
            left, right = self._matrices[rows.dtype, inverse]
            transformed = left.dot(grids[0]).dot(right) if len(rows) == 1 else left @ grids @ right
            return transformed.reshape(rows.shape)
        return (scipy.fft.idctn if inverse else scipy.fft.dctn)(
            grids,
            axes=(2,) if self._shape[0] == 1 else (1, 2),
            norm="ortho",
            overwrite_x=inverse,  # synthesis works on its own copy
            workers=thread_limit() if self.nodes >= _NODES_WORTH_THREADS else 1,
        ).reshape(rows.shape)

    def energy(self, counts: Array) -> Array:
        spectrum = counts[self._inverse_order].reshape(self._shape).astype(float)
        return np.maximum(_sum_of_squares(_sum_of_squares(spectrum).T).T.ravel(), 0)

    def peak(self, functions: int) -> Array:
        used = (self._inverse_order < functions).reshape(self._shape)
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
    """Σ_j weights[:, j]·ψ_j(i)² for the cosines ψ_j of a line, by one transform.

    Since 2cos²x = 1 + cos 2x, this is a cosine series at twice the frequencies. Those above the
    highest frequency of the line alias back, with their sign changed.
    """
    length = weights.shape[1]
    doubled = np.zeros((len(weights), 2 * length + 1))
    doubled[:, 2 : 2 * length : 2] = weights[:, 1:] / 2
    folded = doubled[:, :length] - doubled[:, :length:-1]
    folded[:, 0] = weights.sum(axis=1)
    return scipy.fft.dct(folded, type=3) / length


def _peak_of_squares(length: int, functions: int) -> Array:
    """The largest ψ_j(i)² over j < `functions`, at each node i of a line.

    The cosine is largest where j·(2i + 1) comes nearest to a multiple of 2·length. Euclid's
    algorithm lists each frequency j that comes nearer than all lower ones, with its distance.
    """
    if functions == 1:
        return np.full(length, 1 / length)
    nearest, unfinished = np.empty(length), np.arange(length)
    last_distance, distance = np.full(length, 2 * length), 2 * np.arange(length) + 1
    last_frequency, frequency = np.zeros(length, int), np.ones(length, int)
    while len(unfinished):
        nearest[unfinished] = distance
        quotient, remainder = np.divmod(last_distance, np.maximum(distance, 1))
        following = last_frequency + quotient * frequency
        continues = (following < functions) & (distance > 0)
        unfinished = unfinished[continues]
        last_distance, distance = distance[continues], remainder[continues]
        last_frequency, frequency = frequency[continues], following[continues]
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

        # A constant field gives each row a first coefficient in proportion to √length. `_reflect`
        # makes those equal, so that the constant stays a single basis function.
        self._firsts = by_column[: len(lengths)]
        normal = np.sqrt(lengths / self.nodes) + len(lengths) ** -0.5
        self._reflector = normal / np.linalg.norm(normal)

    def _analyze(self, rows: Array) -> Array:
        work = rows.copy()
        for lines in self._rows:
            work[:, lines] = scipy.fft.dct(work[:, lines], norm="ortho")
        self._reflect(work, inverse=False)
        for lines in self._columns:
            work[:, lines] = scipy.fft.dct(work[:, lines], norm="ortho")
        return work.take(self._order, axis=1)

    def _synthesize(self, rows: Array) -> Array:
        work = rows.take(self._inverse_order, axis=1)
        for lines in self._columns:
            work[:, lines] = scipy.fft.idct(work[:, lines], norm="ortho")
        self._reflect(work, inverse=True)
        for lines in self._rows:
            work[:, lines] = scipy.fft.idct(work[:, lines], norm="ortho")
        return work

    def _reflect(self, work: Array, inverse: bool) -> None:
        """Rotate the rows' first coefficients, so that the direction √length becomes the constant.

        Two Householder reflections make the smallest rotation that does so.
        """
        constant = np.full(len(self._firsts), len(self._firsts) ** -0.5)
        firsts = work[:, self._firsts]
        for normal in (constant, self._reflector) if inverse else (self._reflector, constant):
            firsts = firsts - 2 * (firsts * normal).sum(axis=1, keepdims=True) * normal
        work[:, self._firsts] = firsts


def _lines_by_length(entries: Array, lengths: Array) -> list[Array]:
    """Cut `entries` into lines of the given lengths, and stack those that are equally long."""
    starts = np.cumsum(lengths) - lengths
    return [
        entries[starts[lengths == length, np.newaxis] + np.arange(length)]
        for length in np.unique(lengths)
    ]
