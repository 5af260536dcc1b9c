"""Samplets: wavelets with vanishing moments on scattered points (Harbrecht and Multerer, 2022).

A k-d tree halves the points again and again. Each cluster passes its lowest polynomial moments up
to its parent and keeps the rest as detail coefficients. So the details of a field that is locally a
polynomial are zero, and shrinking them removes only noise.
"""

import itertools

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.bases.kd_order import kd_orders
from ensemble_sim.core.bases.wavelets import halving_edges
from ensemble_sim.recovery.amp.denoisers.shrinkage import shrink


class Samplets:
    """An orthonormal basis on `positions` (points × dimensions).

    Its details are orthogonal to the first `moments` monomials: 6 are the quadratics in a plane.
    """

    def __init__(self, positions: Array, moments: int) -> None:
        count = len(positions)
        self._moments = moments = min(moments, count)
        depth = (count // moments).bit_length() - 1
        edges = halving_edges(count, depth)
        width = int(np.diff(edges).max())
        # Clusters differ in size by at most one. The smaller ones are padded with a dummy point,
        # numbered `count`, whose value is zero and which the rotations leave alone.
        indices = edges[:-1, np.newaxis] + np.arange(width)
        present = indices < edges[1:, np.newaxis]
        self._members = np.where(present, kd_orders(positions)[0].take(indices, mode="clip"), count)

        centered = positions - positions.mean(axis=0)
        values, degrees = _monomials(centered / (np.abs(centered).max() or 1), 2 * moments)
        moment_table = np.vstack([values, np.zeros(2 * moments)])[self._members]
        self._rotations, groups = [], []
        for level in range(depth + 1):
            # Q's first columns span the lowest monomials on each cluster, and R holds the moments
            # in that basis, from which the parent's table is made.
            rotation, moment_table = np.linalg.qr(moment_table)
            self._rotations.append(rotation.astype(np.float32))
            # Details of one level and one degree are alike in size, so they share a prior. Group 0
            # holds the dummy points.
            labels = 1 + level * degrees[-1] + degrees[moments : rotation.shape[1]] - 1
            labels = np.tile(labels, (len(rotation), 1))
            groups.append(labels * present[:, moments:] if level == 0 else labels)
            if level < depth:
                moment_table = moment_table[:, :moments].reshape(
                    len(moment_table) // 2, 2 * moments, -1
                )
        self._groups = np.concatenate([labels.ravel() for labels in groups]).astype(np.int32)
        self._group_count = int((depth + 1) * degrees[-1] + 1)

    def denoise(self, noisy: Array, noise_variance: float) -> tuple[Array, float]:
        """Shrink the details of a float32 field. Returns the estimate and its mean divergence."""
        moments, details = self._moments, []
        smooth = np.append(noisy, np.float32(0))[self._members]
        for rotation in self._rotations:
            rotated = (smooth.reshape(len(rotation), 1, -1) @ rotation)[:, 0]
            smooth = rotated[:, :moments]
            details.append(rotated[:, moments:].ravel())
        shrunk, divergences = shrink(
            np.concatenate(details), self._groups, self._group_count, noise_variance
        )
        parts = np.split(shrunk, np.cumsum([len(part) for part in details[:-1]], dtype=int))
        for rotation, part in zip(reversed(self._rotations), reversed(parts), strict=True):
            count, width = rotation.shape[:2]
            rotated = np.hstack([smooth.reshape(count, -1), part.reshape(count, width - moments)])
            smooth = rotation @ rotated[:, :, np.newaxis]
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
