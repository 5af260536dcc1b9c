"""Weights that the user brings: saved by UCA, or any matrix."""

from typing import Annotated, Any, ClassVar, Self

import pydantic

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Dense
from ensemble_sim.learning.weights.file import checked_weights, load_weights
from ensemble_sim.model.protocols import Briefing, Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.downloaded import Downloaded


def _held(matrix: Any) -> Dense | None:
    """Wrap the matrix as an operator, since settings must be hashable and an array is not."""
    if matrix is None:
        return None
    return Dense(checked_weights(matrix, "the matrix"))


class GivenWeights(Downloaded):
    """The user's own slots × nodes matrix. Its rows keep their relative power.

    The nodes of a grid are in row-major order. `help(es.UCA.save)` gives the file's format.
    """

    path_keys: ClassVar[tuple[str, ...]] = ("path",)

    kind: str = "weights"
    path: str | None = setting(None, "A file written by UCA.save, or a .npy matrix.")
    matrix: Annotated[Any, pydantic.BeforeValidator(_held)] = setting(
        None, "From Python: the matrix itself, in place of a path."
    )

    @pydantic.model_validator(mode="after")
    def _check_source(self) -> Self:
        if (self.path is None) == (self.matrix is None):
            raise ValueError(
                'give path = "weights.npz" or, from Python, an array as matrix; one but not both'
            )
        return self

    def check(self, briefing: Briefing) -> None:
        self._weights(briefing)

    def plan(self, briefing: Briefing) -> Plan:
        return self.download([self._weights(briefing)], briefing.slots)

    def _weights(self, briefing: Briefing) -> Array:
        weights = self.matrix.toarray() if self.path is None else load_weights(self.path)[0]
        rows, columns = weights.shape
        nodes, name = briefing.deployment.nodes, self.path or "the matrix"
        if columns != nodes:
            mend = "transpose it" if rows == nodes else "use weights made for this network"
            raise InputError(
                f"{name} is {rows} × {columns}, but needs a column for each of the {nodes} nodes; "
                f"{mend}"
            )
        if rows != briefing.slots:
            raise InputError(
                f"{name} has {rows} rows, but a round has {briefing.slots} slots; "
                f"set slots = {rows} for this scheme (quadrature counts each slot twice)"
            )
        return weights
