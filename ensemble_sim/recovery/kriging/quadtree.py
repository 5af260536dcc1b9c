"""Cutting space into boxes that each hold few points, by way of the Z-order curve (Morton, 1966).

A point's code interleaves the bits of its coordinates. Once points are sorted by code, every box of
a quadtree is one run of them, so the tree needs only binary searches.
"""

import numpy as np

from ensemble_sim.core.arrays import Array

# The bits of a coordinate that one look-up interleaves. The table has 2**_CHUNK entries.
_CHUNK = 10


class ZCurve:
    """A curve through the cube around `points` (dimensions × count, up to six dimensions).

    Halving a range of its codes halves a box, along each axis in turn.
    """

    def __init__(self, points: Array) -> None:
        self._corner = points.min(axis=1, keepdims=True)
        self._side = np.ptp(points, axis=1).max() or 1.0
        self._dimensions = len(points)
        self._bits = min(30, 60 // self._dimensions // _CHUNK * _CHUNK)

    def codes(self, points: Array) -> Array:
        """Each point's place along the curve, as int64."""
        steps = ((points - self._corner) * ((2**self._bits - 1) / self._side)).astype(np.int64)
        bit = np.arange(_CHUNK)
        spread = (np.arange(2**_CHUNK)[:, np.newaxis] >> bit & 1) @ (1 << self._dimensions * bit)
        codes = np.zeros(points.shape[1], np.int64)
        for axis, step in enumerate(steps):
            for shift in range(0, self._bits, _CHUNK):
                codes |= (spread << self._dimensions * shift + axis)[step >> shift & 2**_CHUNK - 1]
        return codes

    def boxes(self, *limits: tuple[Array, float]) -> Array:
        """Halve boxes until each meets every limit, or all its points coincide.

        A limit is a pair: the sorted codes of a set of points, and the most of them that a box may
        hold. Returns the edges of the boxes as indices into the first set, without empty boxes.
        """
        width = 1 << self._bits * self._dimensions
        crowded, starts = np.zeros(1, np.int64), [np.array([0, width])]
        while width > 1 and len(crowded):
            ends = np.stack([crowded, crowded + width])
            over = [np.diff(codes.searchsorted(ends), axis=0)[0] > most for codes, most in limits]
            crowded, width = crowded[np.any(over, axis=0)], width // 2
            starts.append(crowded + width)
            crowded = np.column_stack([crowded, starts[-1]]).ravel()
        return np.unique(limits[0][0].searchsorted(np.concatenate(starts)))
