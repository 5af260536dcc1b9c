"""The base of the schemes whose weights the nodes download before the first round."""

from collections.abc import Sequence

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.points import projection_of
from ensemble_sim.learning.weights.budget import SCALE_BITS, quantized
from ensemble_sim.model.protocols import Plan
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings

FLOAT_BITS = 32


class Downloaded(SchemeSettings):
    """The fusion center decodes with the weights as the nodes hold them, quantized or not."""

    bits: int | None = setting(
        None,
        "Bits a weight, with an 8-bit scale a slot; 32-bit floats if unset.",
        "bit",
        ge=1,
        le=24,
    )

    def download(self, sets: Sequence[Array], slots: int) -> Plan:
        """The plan in which round t sends `sets[t % len(sets)]`, with the cost of downloading them.

        If a set has fewer rows than there are slots, its rows are repeated. A repeated row shares
        its energy among its slots.
        """
        if self.bits:
            sets = [quantized(weights, self.bits) for weights in sets]
        # For each row that is not all zero, a node downloads its own weight and, if the weights are
        # quantized, the row's scale.
        rows_sent = sum(int(weights.any(axis=1).sum()) for weights in sets)
        bits_a_row = self.bits + SCALE_BITS if self.bits else FLOAT_BITS
        cycle = [projection_of(_repeated(weights, slots)) for weights in sets]
        return Plan(
            lambda _, round_index: cycle[round_index % len(cycle)],
            rows_sent * bits_a_row,
            follows_seed=False,
        )


def _repeated(weights: Array, slots: int) -> Array:
    rows = np.arange(slots) % len(weights)
    return weights[rows] / np.sqrt(np.bincount(rows))[rows, None]
