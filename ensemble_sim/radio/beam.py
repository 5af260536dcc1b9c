"""The beam through which the fusion center hears nodes that add up in phase.

A beam b of unit length gives node i the power gain g_i = |bᴴh_i|². To arrive as strongly as the
others, the node radiates c_i/g_i, where c_i is its cost without a fade. The best beam has the least
sum of these powers or, under a limit for each node, the least maximum. Both are a p-norm,

    (1/p)·ln Σ_i (c_i/(g_i + ε))^p

which L-BFGS minimizes (Nocedal, "Updating quasi-Newton matrices with limited storage", 1980). At
ε = 0 each node's null is a wall that traps the search, so ε falls step by step. SciPy's L-BFGS
would spend most of a small problem's time in Python, and a calibration solves thousands of them.
"""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel

_SOFTENINGS = (1.0, 0.1, 0.01, 0.0)  # ε, for fades of unit mean power
_ORDERS = 4.0 ** np.arange(1, 9)  # p; the last is within ln(nodes)/p of the maximum
_MEMORY = 8  # the steps that L-BFGS remembers
# Ten times as many steps gain under 0.1 dB, from 20 nodes and 8 antennas to 1,000 and 64.
_MOST_STEPS = 40
_TOLERANCE = 1e-4  # a step that gains less than this over p is the last


def best_beam(fades: Array, costs: Array | float = 1.0, each_limited: bool = False) -> Array:
    """The beam (antennas,) for complex `fades` of shape (antennas, nodes).

    >>> fades = np.diag([1.0, 2, 3, 4])
    >>> round(float(np.sum(abs(best_beam(fades).conj() @ fades) ** -2)), 3)
    4.34
    """
    fades = np.ascontiguousarray(fades, complex)
    costs = np.full(fades.shape[1], costs / np.max(costs))
    # The search starts from one antenna. A little of the others keeps it off any saddle there.
    beam = 0.01 * np.exp(1j * np.arange(len(fades)) ** 2)
    beam[0] = 1.0
    for softening in _SOFTENINGS:
        beam = _descend(beam, fades, costs, softening, 1.0)
    for order in _ORDERS if each_limited else ():
        beam = _descend(beam, fades, costs, 0.0, order)
    return beam / np.linalg.norm(beam)


@kernel(fastmath=REORDER)
def _objective(
    beam: Array, fades: Array, costs: Array, softening: float, order: float
) -> tuple[float, Array]:
    """The p-norm's logarithm for a beam of any length, and its gradient."""
    length, heard = _inner(beam, beam), np.conj(beam) @ fades
    inverses, largest = np.empty(len(costs)), 0.0
    for i in range(len(costs)):
        inverses[i] = 1 / ((heard[i].real ** 2 + heard[i].imag ** 2) / length + softening)
        largest = max(largest, costs[i] * inverses[i])
    total = along = 0.0
    for i in range(len(costs)):
        share = costs[i] * inverses[i] / largest
        if order > 1:
            share = share**order if (1 - share) * order < 40 else 0.0  # the rest round to nothing
        total += share
        along += share * (1 - softening * inverses[i])
        heard[i] = heard[i].conjugate() * (share * inverses[i])
    gradient = (along * beam - fades @ heard) * (2 / (total * length))
    return np.log(largest) + np.log(total) / order, gradient


@kernel
def _descend(beam: Array, fades: Array, costs: Array, softening: float, order: float) -> Array:
    value, gradient = _objective(beam, fades, costs, softening, order)
    moves, turns = [beam][:0], [beam][:0]  # the last changes of the beam, and of its gradient
    for _ in range(_MOST_STEPS):
        move = _direction(gradient, moves, turns, 0.1 / order)
        promised = -_inner(move, gradient)
        if not promised > 1e-14:
            break
        # Halve the move until it gains enough of what the gradient promised (Armijo's rule).
        while True:
            new_value, new_gradient = _objective(beam + move, fades, costs, softening, order)
            if new_value <= value - 1e-4 * promised or promised < 1e-14:
                break
            move, promised = move * 0.5, promised * 0.5
        turn = new_gradient - gradient
        if _inner(move, turn) > 0:
            moves.append(move)
            turns.append(turn)
        gained = value - new_value
        beam, value, gradient = beam + move, new_value, new_gradient
        if len(moves) > 2 and gained * order < _TOLERANCE:
            break
    return beam


@kernel
def _direction(gradient: Array, moves: list[Array], turns: list[Array], first: float) -> Array:
    """The quasi-Newton move, by the two-loop recursion. With no memory, its length is `first`."""
    if not moves:
        return gradient * (-first / np.sqrt(_inner(gradient, gradient)))
    move, sizes, oldest = gradient * -1.0, np.empty(len(moves)), max(len(moves) - _MEMORY, 0)
    for j in range(len(moves) - 1, oldest - 1, -1):
        sizes[j] = _inner(moves[j], move) / _inner(moves[j], turns[j])
        move = move - sizes[j] * turns[j]
    move = move * (_inner(moves[-1], turns[-1]) / _inner(turns[-1], turns[-1]))
    for j in range(oldest, len(moves)):
        move = move + (sizes[j] - _inner(turns[j], move) / _inner(moves[j], turns[j])) * moves[j]
    return move


@kernel(fastmath=REORDER)
def _inner(left: Array, right: Array) -> float:
    """The inner product of complex vectors, taken as real ones of twice the length."""
    total = 0.0
    for i in range(len(left)):
        total += left[i].real * right[i].real + left[i].imag * right[i].imag
    return total
