"""One round's slots as the filters of a bank need them, for many fields at once."""

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.observation import Observation
from ensemble_sim.recovery.slot_noise import squared_lengths
from ensemble_sim.recovery.tracking.modes import Modes

# So few rows are written out, since a matrix product then beats a fast product for each mode.
_FEW_ROWS, _MOST_ENTRIES = 32, 2**22


class Slots:
    """The samples, their `noise`, the rows' squared `lengths`, and how the modes are `seen`.

    Point samples must be distinct, and have unit weights.
    """

    def __init__(self, observation: Observation, modes: Modes) -> None:
        self._rows = rows = observation.projections
        self._senders, self._matrix = rows.sampled_nodes, rows.matrix
        is_small = rows.slots <= _FEW_ROWS and rows.slots * rows.nodes <= _MOST_ENTRIES
        if is_small and self._senders is None:
            self._matrix = rows.toarray()
        self.samples, self.noise = observation.centered, observation.noise.by_sample(rows)
        lengths = squared_lengths(rows)
        self.lengths = np.where(lengths > 0, lengths, 1.0)
        self.seen = self.forward(modes.patterns).T.astype(float)  # slots × modes

    def forward(self, fields: Array) -> Array:
        if self._senders is not None:
            return fields[:, self._senders]
        if self._matrix is not None:
            return fields @ self._matrix.T
        return np.array([self._rows.forward(field) for field in fields])

    def backward(self, samples: Array) -> Array:
        if self._senders is not None:
            return self.by_node(samples)
        if self._matrix is not None:
            return samples @ self._matrix
        return np.array([self._rows.backward(one) for one in samples])

    def variances(self, by_node: Array) -> Array:
        """What independent errors at the nodes give each slot. A sum takes the nodes as alike."""
        if self._senders is not None and by_node.shape[1] > 1:
            return by_node[:, self._senders]
        return by_node.mean(axis=1, keepdims=True) * self.lengths

    def by_node(self, precisions: Array) -> Array:
        """What the slots' precisions tell of each node. A sum tells as much of every one."""
        if self._senders is None:
            return (precisions @ self.lengths)[:, None] / self._rows.nodes
        spread = np.zeros((len(precisions), self._rows.nodes))
        spread[:, self._senders] = precisions
        return spread
