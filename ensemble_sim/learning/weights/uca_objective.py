"""UCA's objective, and two ways to maximize it over weights with orthonormal rows.

The objective and the fixed-point iteration are from Weiss, Chang and Freeman, "Learning compressed
sensing" (2007). L-BFGS (Liu and Nocedal, 1989) is the default, since each of its steps raises the
objective. Weights are components × dimensions, and snapshots are count × dimensions.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.pairs import log_crowding, posterior_blocks

# In the stochastic form, a small set of snapshots gets several draws of noise each, to make up this
# many noisy projections. More lessen the fit to one draw of the noise, and take time in proportion.
_NOISY_QUERIES = 512
_MOST_DRAWS = 32
# A gain in the objective below this, in nats, counts as no progress. It is a little above the
# rounding error of the float32 pair sums, which a lower value would only chase.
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
        self._noise_draws = (
            [None] if noise is None else noise.normal(size=(draws, count, components))
        )

    def __call__(self, weights: Array) -> tuple[float, Array]:
        """L, and its gradient in the weights."""
        points = self.snapshots @ (weights.T / self.width)
        total, point_gradients = 0.0, np.zeros_like(points)
        for noise_draw, batch in itertools.product(self._noise_draws, self._batches):
            log_sums, gradient = log_crowding(
                points[batch], None if noise_draw is None else noise_draw[batch]
            )
            total += log_sums
            point_gradients[batch] += gradient
        terms = len(points) * len(self._noise_draws)
        return -total / terms, point_gradients.T @ self.snapshots / (-terms * self.width)

    def confusion(self, weights: Array) -> Array:
        """The scatter of the differences between snapshots that are mistaken for each other.

        This is M = Σ q_ij (x_i − x_j)(x_i − x_j)ᵀ, where q_ij is the posterior of snapshot j given
        the projection of snapshot i. Without noise, the gradient of L is W·M/(N·h²).
        """
        matrix = np.zeros((weights.shape[1],) * 2)
        for batch in self._batches:
            snapshots = self.snapshots[batch]
            points = snapshots @ (weights.T / self.width)
            mass, expected = np.zeros(len(points)), np.empty_like(snapshots)
            for rows, posterior in posterior_blocks(points, points):
                # The terms with i = j are zero, and computing them would only add rounding error.
                np.fill_diagonal(posterior[:, rows], 0.0)
                mass += posterior.sum(axis=0, dtype=np.float64)
                mass[rows] += posterior.sum(axis=1, dtype=np.float64)
                expected[rows] = posterior @ snapshots
            matrix += snapshots.T @ (mass[:, None] * snapshots - 2 * expected)
        return (matrix + matrix.T) / 2


class Optimum(NamedTuple):
    """The weights at which an optimizer ended, and the objective there, in nats."""

    weights: Array
    objective: float


def orthonormal(rows: Array) -> Array:
    """The nearest matrix with orthonormal rows: the polar factor."""
    left, _, right = np.linalg.svd(rows, full_matrices=False)
    return left @ right


def climb_lbfgs(objective: Objective, start: Array, iterations: int) -> Optimum:
    """Maximize by L-BFGS over an unconstrained matrix A, whose polar factor is the weights."""
    from scipy.optimize import minimize

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        free = flat.reshape(start.shape)
        squares, left = np.linalg.eigh(free @ free.T)
        singular_values = np.sqrt(squares)
        right = left.T @ free / singular_values[:, None]
        value, gradient = objective(left @ right)
        # The chain rule through the polar factor has two parts: a tilt of the row space, and a
        # rotation within it.
        gradient = left.T @ gradient
        within = gradient @ right.T
        tilt = (gradient - within @ right) / singular_values[:, None]
        rotation = (within - within.T) / (singular_values[:, None] + singular_values) @ right
        return -value, -(left @ (tilt + rotation)).ravel()

    options = {"maxiter": iterations, "ftol": TOLERANCE, "gtol": 1e-8, "maxls": 10}
    found = minimize(loss_and_gradient, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return Optimum(orthonormal(found.x.reshape(start.shape)), -float(found.fun))


def climb_fixed_point(
    objective: Objective, start: Array, iterations: int, damping: float
) -> Optimum:
    """Maximize by moving, at each step, `damping` of the way to the top eigenvectors of M.

    M is `Objective.confusion`. A step can lower the objective, so the best weights seen are
    returned.
    """
    weights = start
    best = Optimum(start, objective(start)[0])
    for _ in range(iterations):
        target = np.linalg.eigh(objective.confusion(weights))[1][:, -len(start) :].T
        # Eigenvectors come in any order and sign, so first rotate them to match the present rows.
        step = orthonormal(weights @ target.T) @ target - weights
        weights = orthonormal(weights + damping * step)
        if (value := objective(weights)[0]) > best.objective:
            best = Optimum(weights, value)
        if np.abs(step).max() < 1e-6:
            break
    return best
