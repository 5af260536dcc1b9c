"""Smooth wavelets on scattered points (Harbrecht and Multerer, 2022).

The points are halved again and again. Each cluster passes its lowest polynomial moments up to its
parent and keeps the rest as details, so a field that is locally a polynomial has none.
"""

import itertools

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.kd_order import kd_orders
from ensemble_sim.core.bases.wavelets import halving_edges
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink


class Samplets:
    """An orthonormal basis on points (count × dimensions) that passes up `moments` moments."""

    def __init__(self, positions: Array, moments: int) -> None:
        count = len(positions)
        self._moments = moments = min(moments, count)
        depth = (count // moments).bit_length() - 1
        edges = halving_edges(count, depth)
        width = int(np.diff(edges).max())
        # A cluster that is a point short ends in a blank, which no rotation touches.
        slots = edges[:-1, np.newaxis] + np.arange(width)
        present = slots < edges[1:, np.newaxis]
        self._members = np.where(present, kd_orders(positions)[0].take(slots, mode="clip"), count)

        centered = positions - positions.mean(axis=0)
        values, degrees = _monomials(centered / (np.abs(centered).max() or 1), 2 * moments)
        table = np.vstack([values, np.zeros(2 * moments)])[self._members]
        self._rotations, groups = [], []
        for level in range(depth + 1):
            rotation, table = np.linalg.qr(table)
            self._rotations.append(rotation.astype(np.float32))
            # Details of one level and one degree are alike in size. Group 0 is for the blanks.
            labels = 1 + level * degrees[-1] + degrees[moments : rotation.shape[1]] - 1
            labels = np.tile(labels, (len(rotation), 1))
            groups.append(labels * present[:, moments:] if level == 0 else labels)
            if level < depth:
                table = table[:, :moments].reshape(len(table) // 2, 2 * moments, -1)
        self._groups = np.concatenate([labels.ravel() for labels in groups]).astype(np.int32)
        self._group_count = int((depth + 1) * degrees[-1] + 1)

    def denoise(self, noisy: Array, noise_variance: float) -> tuple[Array, float]:
        """Shrink the details of a float32 field. Returns the estimate and its mean divergence."""
        moments, details = self._moments, []
        smooth = np.append(noisy, np.float32(0))[self._members]
        for rotation in self._rotations:
            turned = (smooth.reshape(len(rotation), 1, -1) @ rotation)[:, 0]
            smooth = turned[:, :moments]
            details.append(turned[:, moments:].ravel())
        shrunk, divergences = shrink(
            np.concatenate(details), self._groups, self._group_count, noise_variance
        )
        parts = np.split(shrunk, np.cumsum([len(part) for part in details[:-1]], dtype=int))
        for rotation, part in zip(reversed(self._rotations), reversed(parts), strict=True):
            count, width = rotation.shape[:2]
            turned = np.hstack([smooth.reshape(count, -1), part.reshape(count, width - moments)])
            smooth = rotation @ turned[:, :, np.newaxis]
        estimate = np.empty(len(noisy) + 1, np.float32)
        estimate[self._members.ravel()] = smooth.ravel()
        return estimate[:-1], (float(divergences[1:].sum()) + moments) / len(noisy)


def _monomials(points: Array, count: int) -> tuple[Array, Array]:
    """The first `count` monomials at each point, lowest degree first, and their degrees."""
    by_degree = (
        itertools.combinations_with_replacement(range(points.shape[1]), degree)
        for degree in itertools.count()
    )
    factors = list(itertools.islice(itertools.chain.from_iterable(by_degree), count))
    values = np.column_stack([points[:, list(axes)].prod(axis=1) for axes in factors])
    return values, np.array([len(axes) for axes in factors])
