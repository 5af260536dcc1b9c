"""Cyclic coordinate descent on a squared error plus a count of nonzeros."""

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel


@kernel(fastmath=REORDER)
def sweep(atoms: Array, energies: Array, bars: Array, theta: Array, residual: Array) -> float:
    """Give each entry of `theta` in turn its best value, or zero if its square is under its bar.

    Row i of `atoms` is what entry i adds to the samples, and `energies` holds the rows' squared
    norms. `residual` is kept up to date. Returns the largest move.
    """
    largest = 0.0
    for entry in range(len(theta)):
        overlap = residual.dtype.type(0)
        for slot in range(len(residual)):
            overlap += atoms[entry, slot] * residual[slot]
        best = theta[entry] + overlap / energies[entry]
        if best * best <= bars[entry]:
            best = residual.dtype.type(0)
        move = best - theta[entry]
        if move:
            theta[entry] = best
            for slot in range(len(residual)):
                residual[slot] -= move * atoms[entry, slot]
            largest = max(largest, abs(move))
    return largest
