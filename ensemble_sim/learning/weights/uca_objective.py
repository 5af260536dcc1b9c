"""UCA's objective, and two ways to climb it over weights with orthonormal rows."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.pairs import log_crowding, posterior_blocks

_NOISY_QUERIES = 512  # a small set is seen through several draws of noise, to make this many
_MOST_DRAWS = 32
# Nats. Progress ends below this, which is a little above the pair sums' rounding error.
TOLERANCE = 2e-5


class Objective:
    """The mean log posterior of a snapshot given its own projection, in nats (at most 0):

        L = −(1/N) Σ_i log Σ_j exp(−‖W(x_i − x_j)‖²/2h²)

    With `noise`, W·x_i is seen through Gaussian noise of deviation h, and L estimates −H(X|Y).
    With `batch_size`, j runs over i's own minibatch of neighboring rows. Noise and batches are
    drawn once, so L is an ordinary smooth function that a line search can trust.
    """

    def __init__(
        self,
        snapshots: Array,
        components: int,
        width: float,
        batch_size: int | None = None,
        noise: np.random.Generator | None = None,
    ) -> None:
        self.snapshots = snapshots
        self.width = width
        count = len(snapshots)
        edges = np.linspace(0, count, math.ceil(count / (batch_size or count)) + 1).astype(int)
        self._batches = list(itertools.starmap(slice, itertools.pairwise(edges)))
        draws = min(math.ceil(_NOISY_QUERIES / count), _MOST_DRAWS)
        self._shifts = [None] if noise is None else noise.normal(size=(draws, count, components))

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """L, and its gradient in the weights."""
        points = self.snapshots @ (weights.T / self.width)
        total, on_points = 0.0, np.zeros_like(points)
        for shifts, batch in itertools.product(self._shifts, self._batches):
            crowding, slope = log_crowding(points[batch], None if shifts is None else shifts[batch])
            total += crowding
            on_points[batch] += slope
        terms = len(points) * len(self._shifts)
        return -total / terms, on_points.T @ self.snapshots / (-terms * self.width)

    def confusion(self, weights: Array) -> Array:
        """M = Σ q_ij (x_i − x_j)(x_i − x_j)ᵀ: how snapshots that are mistaken for each other
        differ. Without noise, the gradient is W·M/(N·h²)."""
        matrix = np.zeros((weights.shape[1],) * 2)
        for batch in self._batches:
            snapshots = self.snapshots[batch]
            points = snapshots @ (weights.T / self.width)
            mass, expected = np.zeros(len(points)), np.empty_like(snapshots)
            for rows, posterior in posterior_blocks(points, points):
                # A snapshot's pair with itself adds nothing but cancellation.
                np.fill_diagonal(posterior[:, rows], 0.0)
                mass += posterior.sum(axis=0, dtype=np.float64)
                mass[rows] += posterior.sum(axis=1, dtype=np.float64)
                expected[rows] = posterior @ snapshots
            matrix += snapshots.T @ (mass[:, None] * snapshots - 2 * expected)
        return (matrix + matrix.T) / 2


class Summit(NamedTuple):
    weights: Array
    objective: float


def orthonormal(rows: Array) -> Array:
    """The nearest matrix with orthonormal rows: the polar factor."""
    left, _, right = np.linalg.svd(rows, full_matrices=False)
    return left @ right


def climb_lbfgs(objective: Objective, start: Array, iterations: int) -> Summit:
    """L-BFGS over a free matrix A, with W = polar(A)."""
    from scipy.optimize import minimize

    def descent(flat: Array) -> tuple[float, Array]:
        free = flat.reshape(start.shape)
        squares, left = np.linalg.eigh(free @ free.T)
        sizes = np.sqrt(squares)
        right = left.T @ free / sizes[:, None]
        value, gradient = objective(left @ right)
        # The derivative of the polar factor: a part that tilts the row space, and a turn in it.
        gradient = left.T @ gradient
        within = gradient @ right.T
        tilt = (gradient - within @ right) / sizes[:, None]
        turn = (within - within.T) / (sizes[:, None] + sizes) @ right
        return -value, -(left @ (tilt + turn)).ravel()

    options = {"maxiter": iterations, "ftol": TOLERANCE, "gtol": 1e-8, "maxls": 10}
    found = minimize(descent, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return Summit(orthonormal(found.x.reshape(start.shape)), -float(found.fun))


def climb_fixed_point(
    objective: Objective, start: Array, iterations: int, damping: float
) -> Summit:
    """Move `damping` of the way to M's top eigenvectors, again and again. A step can lower L,
    so the best weights seen are returned."""
    weights = start
    best = Summit(start, objective(start)[0])
    for _ in range(iterations):
        target = np.linalg.eigh(objective.confusion(weights))[1][:, -len(start) :].T
        # Eigenvectors come in any order and sign: turn them to face the present rows.
        step = orthonormal(weights @ target.T) @ target - weights
        weights = orthonormal(weights + damping * step)
        if (value := objective(weights)[0]) > best.objective:
            best = Summit(weights, value)
        if np.abs(step).max() < 1e-6:
            break
    return best
