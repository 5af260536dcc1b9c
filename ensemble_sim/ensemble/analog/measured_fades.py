"""What the receiver makes of fades that the nodes do not invert, and that pilots have shown it."""

from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import lsqr

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.at_antennas import AtAntennas
from ensemble_sim.core.operators.cell_weights import CellWeights
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.partition import Partition
from ensemble_sim.model.noise import Noise
from ensemble_sim.recovery.sampled_nodes import SPARE_SLOTS

# Where a field has edges, the share of its power that differs within a cell is in proportion to the
# cell's width, as a share of the area's. On 60 cases, from smooth fields to spikes, this factor
# left 1.05 times the error that knowing the true noise does. 2 left 1.06 times, and 1.5 left 1.1.
_WITHIN_CELL_A_WIDTH = 3.0


class MeasuredFades(NamedTuple):
    """The estimated fade of each node or, where `cells` sent pilots together, their means."""

    gains: Array  # complex, (antennas, nodes or cells)
    error: Array | float  # the share e of each one's power that is not known
    cells: Partition | None = None
    time: float = 0.0  # of the pilots, in seconds

    def rows(self, symbols: Projection, is_paired: bool) -> Projection:
        """The rows that these gains predict. Those of a cell's nodes are still alike."""
        if self.cells is None or not (shared := symbols.shared_by_cells):
            return AtAntennas(symbols, self.gains, is_paired)
        by_cell = AtAntennas(shared.by_cell, self.gains, is_paired)
        return CellWeights(by_cell, shared.partition, shared.scale)

    def with_unexplained(
        self, noise: Noise, symbols: Projection, powers: Array, rows: Projection, samples: Array
    ) -> Noise:
        """The noise, with what the `rows` do not explain of nodes that send these powers."""

        def by_row(node_powers: Array) -> Array:
            by_slot = np.broadcast_to(symbols.row_variance(node_powers), symbols.slots)
            return np.repeat(by_slot / 2, 2 * len(self.gains))

        if self.cells is None or not (shared := rows.shared_by_cells):
            return noise.plus(by_slot=by_row(self.error * powers))
        cells, received = self.cells, by_row(powers)
        error = np.broadcast_to(self.error, cells.size)[cells.cell_of]
        noise = noise.plus(by_slot=by_row(error * powers))
        # What differs within a cell arrives through each node's own gain, which no pilot showed.
        # It fills two dimensions for each antenna and cell, if there are that many rows. Those that
        # the cells' means leave spare measure it. Without any, it is judged from the cells' size.
        sending = received > 0
        count = int(np.count_nonzero(sending))
        filled = min(count, 2 * self.gains.size)
        if (spare := filled - cells.size) < SPARE_SLOTS:
            return noise.plus(by_slot=_share_within(cells) * received * (count / filled))
        misfit = lsqr(shared.by_cell, samples * sending)[3] ** 2
        excess = misfit - (count - cells.size) * np.mean(noise.by_slot, where=sending)
        return noise.plus(by_slot=max(excess, 0.0) / spare * received / received[sending].mean())


def _share_within(cells: Partition) -> float:
    """The expected share of a field's power that differs within these cells; 0 for lone nodes."""
    dimensions = max(sum(side > 1 for side in cells.shape), 1)
    width, spacing = (count ** (-1 / dimensions) for count in (cells.size, len(cells.cell_of)))
    return min(_WITHIN_CELL_A_WIDTH * (width - spacing), 1.0)
