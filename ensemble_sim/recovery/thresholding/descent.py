"""The compiled sweep of coordinate descent on ‖y − Aθ‖² + 2τ‖θ‖₀.

The objective is that of Haupt and Nowak, "Signal reconstruction from noisy random projections"
(2006). With all other entries fixed, an entry's best value is a hard threshold of its least-squares
value.
"""

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.compiled.jit import REORDER, kernel


@kernel(fastmath=REORDER)
def sweep(
    atoms: Array, energies: Array, squared_thresholds: Array, theta: Array, residual: Array
) -> float:
    """Give each entry of `theta` in turn its best value, and return the largest change.

    `atoms` is Aᵀ, entries × slots, and `energies` holds its rows' squared norms. An entry is set to
    zero unless its square exceeds its squared threshold, which is 2τ over its energy. `residual`
    (slots,) is y − Aθ, and is kept up to date.
    """
    largest = 0.0
    for entry in range(len(theta)):
        correlation = residual.dtype.type(0)
        for slot in range(len(residual)):
            correlation += atoms[entry, slot] * residual[slot]
        best = theta[entry] + correlation / energies[entry]
        if best * best <= squared_thresholds[entry]:
            best = residual.dtype.type(0)
        move = best - theta[entry]
        if move:
            theta[entry] = best
            for slot in range(len(residual)):
                residual[slot] -= move * atoms[entry, slot]
            largest = max(largest, abs(move))
    return largest
