"""The noise on an observation, as the fusion center models it."""

from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection

# One number for all nodes or slots, or an array with an entry for each. Decoders have faster
# paths for a single number.
Variance = float | Array


@dataclass(frozen=True, eq=False)
class Noise:
    """samples = projections @ (field + errors at the nodes) + errors in the slots.

    All errors are independent, and their variances are in the field's units squared. A node keeps
    its error for the whole round, as it does its sensor noise. A slot's error is new in each slot,
    as the channel's noise is. A variance that nobody stated is 0 here, and is marked as not known
    so that a decoder can estimate it.
    """

    by_node: Variance = 0.0
    by_slot: Variance = 0.0
    node_is_known: bool = True
    slot_is_known: bool = True

    @classmethod
    def stated(cls, by_node: Variance | None, by_slot: Variance | None) -> "Noise":
        """The noise with these variances, where None means unknown."""
        return cls(
            0.0 if by_node is None else by_node,
            0.0 if by_slot is None else by_slot,
            by_node is not None,
            by_slot is not None,
        )

    def plus(self, by_node: Variance = 0.0, by_slot: Variance = 0.0) -> "Noise":
        """This noise together with further independent errors."""
        return replace(self, by_node=self.by_node + by_node, by_slot=self.by_slot + by_slot)

    def subset(self, kept: Array) -> "Noise":
        """The noise of only the slots in `kept`, which is a mask or their indices."""
        if not isinstance(self.by_slot, np.ndarray):
            return self
        return replace(self, by_slot=self.by_slot[kept])

    def simplified(self) -> "Noise":
        """The same noise, with a single number wherever all nodes or all slots are alike."""
        return replace(self, by_node=one_if_alike(self.by_node), by_slot=one_if_alike(self.by_slot))

    def by_sample(self, projections: Projection) -> Array:
        """Each sample's whole noise variance, from its nodes and from its slot."""
        by_node = np.broadcast_to(self.by_node, projections.nodes)
        from_nodes = projections.row_variance(by_node) if np.any(self.by_node) else 0.0
        return np.broadcast_to(self.by_slot + from_nodes, projections.slots)

    def covariance(self, projections: Projection) -> Array:
        """The samples' noise covariance P·diag(by_node)·Pᵀ + diag(by_slot), slots × slots."""
        if np.any(self.by_node):
            covariance = projections.gram(np.broadcast_to(self.by_node, projections.nodes))
        else:
            covariance = np.zeros((projections.slots, projections.slots))
        covariance[np.diag_indices_from(covariance)] += self.by_slot
        return covariance


def one_if_alike(values: Variance) -> Variance:
    """A single number in place of an array whose entries differ only by rounding."""
    if not isinstance(values, np.ndarray):
        return float(values)
    largest = float(values.max(initial=0.0))
    return largest if (values >= largest * (1 - 1e-12)).all() else values
