"""Random signs that neighbors share, so that a denser ensemble needs less power.

The area is cut into m cells, and a node keys its chips by its cell in place of its own address. The
n/m nodes of a cell then add up in phase. On a field that is level within cells, that makes the
received power n/m times the radiated power, so a node's power can fall as n⁻² at a fixed error. The
price is the detail that is finer than a cell.
"""

import functools
import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.cell_chips import CellChips
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.core.partition import Partition, area_sides
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings

# More cells show finer detail, and gain less from adding in phase. For a field whose coefficients
# fall as 1/j, the two errors balance at a multiple of (slots × nodes × SNR)^⅓ cells.
_BALANCE = 2.0
# At a high SNR, the number of cells is at most this many for each slot, on a line and on a plane.
# More would serve fields with a few sharp edges better, and rough fields worse.
_MOST_CELLS_A_SLOT = {1: 5.0, 2: 2.0}
# A cell that is fewer nodes wide than this is made a whole number of nodes wide. Otherwise the
# cells would differ greatly in size, which is harder to decode.
_NARROW = 4
_MOST_CELLS_A_NODE = 16  # more is refused, since nearly all cells would be empty


class Cells(SchemeSettings):
    """The nodes of one cell share their chips. A node needs only the seed and its own position."""

    sampling: ClassVar[Sampling] = "chips"

    kind: Literal["cells"] = "cells"
    cells: PositiveInt | tuple[PositiveInt, PositiveInt] | None = setting(
        None,
        "About how many cells, or [rows, columns]; if unset, chosen from the slots and the SNR.",
    )
    chips: Literal["walsh", "rademacher"] = setting(
        "walsh", "The cells' signs. Walsh chips are orthogonal, and so need less power."
    )

    def check(self, briefing: Briefing) -> None:
        self._shape(briefing)

    def plan(self, briefing: Briefing) -> Plan:
        partition = _partition(briefing.deployment, self._shape(briefing))
        chips = Walsh if self.chips == "walsh" else Rademacher
        return Plan(
            lambda seed, _: CellChips(chips(seed, partition.size, briefing.slots), partition),
            follows_seed=True,
        )

    def bytes_needed(self, nodes: int, slots: int) -> float:
        asked = np.prod(self.cells or 2 * _MOST_CELLS_A_SLOT[1] * slots, dtype=float)
        cells = min(asked, _MOST_CELLS_A_NODE * nodes)
        return 250.0 * nodes + cells * (32 if self.chips == "walsh" else (slots + 64) / 4)

    def _shape(self, briefing: Briefing) -> tuple[int, ...]:
        layout = briefing.deployment
        if self.cells and np.prod(self.cells, dtype=float) > _MOST_CELLS_A_NODE * layout.nodes:
            raise InputError(
                f"cells = {np.array(self.cells).tolist()} would leave nearly all cells empty, "
                f"since there are {layout.nodes:,} nodes; use fewer cells"
            )
        if self.cells is None:
            return _suitable_shape(briefing)
        if isinstance(self.cells, int):
            return _square_cells(layout, self.cells)
        if len(area_sides(layout)) == 1:
            raise InputError(
                f"cells = {list(self.cells)} has rows and columns, but these nodes lie on a line; "
                f"write cells = {math.prod(self.cells)}"
            )
        return self.cells


def _suitable_shape(briefing: Briefing) -> tuple[int, ...]:
    """The grid of cells to use when the user gives none.

    It depends on nodes × SNR, since the received power does.
    """
    layout, slots = briefing.deployment, briefing.slots
    by_snr = _BALANCE * (slots * layout.nodes * briefing.snr) ** (1 / 3)
    by_slots = _MOST_CELLS_A_SLOT[2 if np.count_nonzero(area_sides(layout)) > 1 else 1] * slots
    # Walsh chips are orthogonal over a power of two.
    count = 2 ** round(math.log2(max(min(by_snr, by_slots), 1.0)))
    shape = _square_cells(layout, min(count, layout.nodes))
    if layout.shape is None:
        return shape
    first = _evened(shape[0], layout.shape[0])
    if len(shape) == 1:
        return (first,)
    # The columns make up for the rounding of the rows, which could otherwise double the count.
    return first, _evened(max(math.prod(shape) // first, 1), layout.shape[1])


def _evened(cells: int, side: int) -> int:
    """About that many cells along a side of `side` nodes, with narrow cells made equally wide."""
    return cells if side >= _NARROW * cells else math.ceil(side / max(round(side / cells), 1))


def _square_cells(layout: Layout, count: int) -> tuple[int, ...]:
    """A grid of `count` cells or a few less, which are as nearly square as the area allows."""
    sides = area_sides(layout)
    if len(sides) == 1:
        return (count,)
    height, width = sides
    rows = min(max(round(math.sqrt(count * height / width)), 1), count) if width else count
    return rows, count // rows


# All trials on one deployment use the same partition, which takes longer to make than a round.
@functools.lru_cache(maxsize=2)
def _partition(layout: Layout, shape: tuple[int, ...]) -> Partition:
    return Partition(layout, shape)
