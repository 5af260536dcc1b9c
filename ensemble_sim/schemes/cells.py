"""Random signs that neighbors share, so that a denser ensemble needs less power.

The area is cut into m cells, and a node keys its chips by its cell in place of its own address. The
n/m nodes of a cell then add up in phase. On a field that is level within cells, that makes the
received power n/m times the radiated power, so a node's power can fall as n⁻² at a fixed error. The
price is the detail that is finer than a cell.
"""

import bisect
import functools
import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import PositiveInt

from ensemble_sim.core.errors import InputError
from ensemble_sim.core.layout import Layout
from ensemble_sim.core.operators.cell_weights import CellWeights
from ensemble_sim.core.operators.chips import Rademacher
from ensemble_sim.core.operators.points import Points
from ensemble_sim.core.operators.walsh import Walsh
from ensemble_sim.core.partition import Partition, area_sides
from ensemble_sim.model.protocols import Briefing, Plan, Sampling
from ensemble_sim.model.settings import setting
from ensemble_sim.schemes.base import SchemeSettings

# More cells show finer detail, and gain less from adding in phase. For a field whose coefficients
# fall as 1/j, the two errors balance at a multiple of (slots × nodes × SNR)^⅓ cells. On the
# scorecard a multiple of 1 ties with this one, and 4 is 14% worse.
_BALANCE = 2.0
# At a high SNR, the number of cells is at most this many for each slot, on a line and on a plane.
# More would let the error rise with the power, since the slots could not tell the cells apart. For
# lines, 3 was the best of 2, 3 and 5 on 250 cases drawn as the scorecard's are. For planes, twice
# as many are worse on the scorecard.
_MOST_CELLS_A_SLOT = {1: 3.0, 2: 2.0}
# This few slots cannot tell apart more cells than themselves. On ten planar fields with 8 to 32
# slots, one cell a slot gave 1.2 times less error than two.
_FEW_SLOTS = 32
# A cell that is fewer nodes wide than this is made a whole number of nodes wide. Otherwise the
# cells would differ greatly in size, which is harder to decode.
_NARROW = 4
_MOST_CELLS_A_NODE = 16  # more is refused, since nearly all cells would be empty


class Cells(SchemeSettings):
    """The nodes of one cell share their chips. A node needs only the seed and its own position.

    The area is cut into equal cells, of which m hold nodes. If the field is level within cells,
    adding in phase multiplies the received power by nodes/m. Sensor noise, phase errors and fades
    average out by the same factor. The decoder finds the cells' means, and interpolates between
    them.

    Unless you set `cells`, m is near 2·(slots × nodes × SNR)^⅓, which balances lost detail against
    noise. It is at most about 3 for each slot on a line and 2 on a plane, or 1 with plain sums or
    with up to 32 slots.
    """

    sampling: ClassVar[Sampling] = "chips"

    kind: Literal["cells"] = "cells"
    cells: PositiveInt | tuple[PositiveInt, PositiveInt] | None = setting(
        None,
        "About how many cells hold nodes, or [rows, columns]; if unset, chosen from the slots and "
        "the SNR.",
    )
    chips: Literal["walsh", "rademacher", "none"] = setting(
        "walsh",
        "The cells' signs. Walsh chips are orthogonal, and so need less power than Rademacher "
        "chips. With none, each cell has a slot of its own.",
    )

    def check(self, briefing: Briefing) -> None:
        self._partition(briefing)

    def plan(self, briefing: Briefing) -> Plan:
        partition, slots = self._partition(briefing), briefing.slots
        # Where some cells are empty, a node has to be told its cell's number among the others.
        bits = 0 if partition.is_full else (partition.size - 1).bit_length()
        if self.chips == "none":
            # Spare slots stay silent, so that each node sends only once.
            order = np.arange(slots)
            in_turn = Points(order % partition.size, partition.size, order < partition.size)
            sums = CellWeights(in_turn, partition, 1.0)
            return Plan(lambda _seed, _round: sums, bits, follows_seed=False)
        chips = Walsh if self.chips == "walsh" else Rademacher
        scale = math.sqrt(partition.size / briefing.deployment.nodes)  # for rows of unit length
        return Plan(
            lambda seed, _: CellWeights(chips(seed, partition.size, slots), partition, scale),
            bits,
            follows_seed=True,
        )

    def _partition(self, briefing: Briefing) -> Partition:
        layout, cells = briefing.deployment, self.cells
        if cells is None:
            return _about(layout, self._suitable_count(briefing), self.chips != "none")
        count = cells if isinstance(cells, int) else math.prod(cells)
        stated = f"cells = {cells if isinstance(cells, int) else list(cells)}"
        if count > _MOST_CELLS_A_NODE * layout.nodes:
            raise InputError(
                f"{stated} would leave nearly all cells empty, since there are {layout.nodes:,} "
                "nodes; use fewer cells"
            )
        if not isinstance(cells, int) and len(area_sides(layout)) == 1:
            raise InputError(
                f"{stated} has rows and columns, but these nodes lie on a line; "
                f"write cells = {count}"
            )
        partition = _about(layout, cells) if isinstance(cells, int) else _cut(layout, cells)
        if self.chips == "none" and partition.size > briefing.slots:
            raise InputError(
                f'with chips = "none" each cell needs a slot, but {stated} gives '
                f"{partition.size:,} cells and slots = {briefing.slots:,}, where quadrature counts "
                "each slot twice; use fewer cells"
            )
        return partition

    def _suitable_count(self, briefing: Briefing) -> int:
        """The number of cells depends on nodes × SNR, since the received power does."""
        layout, slots = briefing.deployment, briefing.slots
        by_snr = max(_BALANCE * (slots * layout.nodes * briefing.snr) ** (1 / 3), 1.0)
        if self.chips == "none":
            return int(min(by_snr, slots))
        slots *= briefing.samples_per_row  # each antenna tells more cells apart
        dimensions = 2 if np.count_nonzero(area_sides(layout)) > 1 else 1
        by_slots = slots if slots <= _FEW_SLOTS else _MOST_CELLS_A_SLOT[dimensions] * slots
        # Walsh chips are orthogonal over a power of two.
        return 2 ** round(math.log2(min(by_snr, by_slots)))


# All trials on one deployment use the same partition, which takes longer to make than a round.
_cut = functools.lru_cache(maxsize=2)(Partition)


@functools.lru_cache(maxsize=2)
def _about(layout: Layout, count: int, even: bool = False) -> Partition:
    """The finest grid of nearly square cells, of which at most `count` hold nodes.

    With `even`, narrow cells of a grid are made equally wide, which can give a few more.
    """

    def cut(step: int) -> Partition:
        shape = _square_cells(layout, round(count * 2 ** (step / 8)))
        if even and layout.shape:
            first = _evened(shape[0], layout.shape[0])
            # The columns make up for the rounding of the rows.
            rest = (_evened(max(math.prod(shape) // first, 1), side) for side in layout.shape[1:])
            shape = (first, *rest)
        return Partition(layout, shape)

    count = min(count, layout.nodes)
    if (plain := cut(0)).is_full:
        return plain
    # Clusters, masks and stray nodes leave cells empty. The steps reach 2⁴⁰ times the count.
    steps, most = range(320), cut(320).size
    if count >= most:  # every place gets a cell of its own
        return cut(bisect.bisect_left(steps, most, key=lambda step: cut(step).size))
    return cut(max(bisect.bisect(steps, count, key=lambda step: cut(step).size) - 1, 0))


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
