"""PyLops' total variation, by split Bregman."""

from collections.abc import Callable
from typing import Any

import numpy as np

from analysis.benchmarks.peers.cases import Case, Score, quickest_to_settle, timed

# PyLops' (epsRL1s, mu). The penalty's weight is epsRL1s² / mu, and epsRL1s sets the pace.
_SETTINGS = ((0.5, 100.0), (0.3, 12.0), (0.7, 25.0), (0.7, 6.0), (1.5, 100.0), (1.5, 10.0))
_ITERATIONS = 40
_INNER_ITERATIONS = 6


def total_variation(case: Case) -> Score:
    """Tuned on the packed chips, which is quicker, and timed on the dense matrix."""
    import pylops

    derivatives = [
        pylops.FirstDerivative(case.shape, axis, kind="forward", dtype="float32") for axis in (0, 1)
    ]

    def solve(
        operator: Any,
        setting: tuple[float, float],
        count: int,
        callback: Callable[..., None] | None,
    ) -> np.ndarray:
        pace, fidelity = setting
        return pylops.optimization.sparsity.splitbregman(
            operator,
            case.samples,
            derivatives,
            niter_outer=count,
            niter_inner=1,
            mu=fidelity,
            epsRL1s=[pace, pace],
            tol=0.0,
            callback=callback,
            iter_lim=_INNER_ITERATIONS,
        )[0]

    def errors_at(setting: tuple[float, float]) -> list[float]:
        errors: list[float] = []
        solve(packed, setting, _ITERATIONS, lambda field: errors.append(case.mse(field)))
        return errors

    packed = _in_float32(lambda x: case.chips @ x, lambda y: case.chips.T @ y, case)
    runs = {setting: errors_at(setting) for setting in _SETTINGS}
    best, count, setting = quickest_to_settle(runs)
    matrix = case.matrix
    dense = _in_float32(lambda x: matrix @ x, lambda y: y @ matrix, case)
    return Score("PyLops TV", best, timed(lambda: solve(dense, setting, count, None))[1])


def _in_float32(
    forward: Callable[..., np.ndarray], adjoint: Callable[..., np.ndarray], case: Case
) -> Any:
    """LSQR hands over float64, which would make NumPy copy the whole matrix at each product."""
    import pylops

    return pylops.FunctionOperator(
        lambda x: forward(x.astype("float32")),
        lambda y: adjoint(y.astype("float32")),
        *case.chips.shape,
        dtype="float32",
    )
