"""Readings on their way up the routing tree, as they are or added into sums."""

from dataclasses import dataclass

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.digital.packets import Medium
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.radio.routing import FUSION_CENTER, NO_ROUTE

_BATCH_PACKETS = 2**17  # packets held in memory at once; fewer would take more passes


@dataclass(frozen=True, eq=False)
class Sums:
    """Nodes that are `adding` send `count` sums of `width` bits in place of the readings."""

    adding: Array
    count: int
    width: int


class Gathering:
    """Moves one round's readings up the tree, and records how far each of them got.

    `holder[i]` is the node that now holds node i's reading. It is FUSION_CENTER once the reading
    has arrived, and NO_ROUTE if it was lost or never taken. A reading that was added into sums
    stays with the node that added it. One that is not takes `width` bits.
    """

    def __init__(self, medium: Medium, reporting: Array, width: int, sums: Sums | None) -> None:
        self.medium = medium
        self.routes = medium.routes
        self.reporting = reporting
        self.holder = np.where(reporting, np.arange(len(reporting)), NO_ROUTE)
        self.adding = sums.adding if sums else np.zeros(len(reporting), bool)
        self.width = width
        self.sum_count, self.sum_width = (sums.count, sums.width) if sums else (0, self.width)
        self.sums_a_packet = medium.link.values_a_packet(self.sum_width)
        # Which packets of sums reached the parent, for the adding nodes that lost any.
        self._damaged: dict[int, Array] = {}
        self._sum_packets = -(-self.sum_count // self.sums_a_packet)

    def run(self) -> Activity[None]:
        """Send level by level, the deepest first, so that a relay sends after all its children."""
        timeline = self.medium.nodes.timeline
        place = np.zeros(len(self.holder), np.intp)
        moving = np.empty(0, np.intp)
        for level in self.routes.levels:
            moving = np.concatenate([moving, level[self.reporting[level]]])
            moving = moving[~self.adding[self.holder[moving]]]
            place[level] = np.arange(len(level))
            moving = moving[np.argsort(place[self.holder[moving]], kind="stable")]
            loads = np.bincount(place[self.holder[moving]], minlength=len(level))
            start = timeline.now
            arrived = yield from self._send_level(level, loads)
            detail = f"{len(level)} nodes at {self.routes.depths[level[0]]} hops"
            timeline.record("packets", detail, timeline.now - start, at=start)
            parents = self.routes.parents[self.holder[moving]]
            self.holder[moving] = np.where(arrived, parents, NO_ROUTE)
            moving = moving[arrived]

    def _send_level(self, level: Array, loads: Array) -> Activity[Array]:
        """Whether each of the readings that these nodes hold, in order, arrived."""
        link, adding = self.medium.link, self.adding[level]
        counts = np.where(adding, self.sum_count, loads)
        widths = np.where(adding, self.sum_width, self.width)
        room = np.where(adding, self.sums_a_packet, link.values_a_packet(self.width))
        packets = -(-counts // room)
        batches = np.flatnonzero(np.diff(np.cumsum(packets) // _BATCH_PACKETS)) + 1
        readings = [np.empty(0, bool)]
        for batch in np.split(np.arange(len(level)), batches):
            owner = np.repeat(batch, packets[batch])
            if not len(owner):
                continue
            firsts = np.cumsum(packets[batch]) - packets[batch]
            before = (np.arange(len(owner)) - np.repeat(firsts, packets[batch])) * room[owner]
            values = np.minimum(counts[owner] - before, room[owner])
            bits = link.hardware.header_bits + values * widths[owner]
            arrived = yield from self.medium.send(level[owner], values, bits)
            of_sums = adding[owner]
            readings.append(np.repeat(arrived[~of_sums], values[~of_sums]))
            if of_sums.any():
                adders, rows = level[batch][adding[batch]], arrived[of_sums]
                rows = rows.reshape(len(adders), self._sum_packets)
                hurt = ~rows.all(axis=1)
                self._damaged.update(zip(adders[hurt].tolist(), rows[hurt], strict=True))
        return np.concatenate(readings)

    @property
    def delivered(self) -> Array:
        """The nodes whose own readings reached the fusion center."""
        return np.flatnonzero(self.holder == FUSION_CENTER)

    def reach_of_sums(self) -> tuple[Array, Array]:
        """Which readings reached the fusion center in each packet of sums, as (table, rows).

        Node i's reading is in packet p if `table[rows[i], p]`. Nodes whose paths lost the same
        packets share a row, which keeps the table small.
        """
        table = [np.zeros(self._sum_packets, bool), np.ones(self._sum_packets, bool)]
        # Indexed by a node, or from the end by NO_ROUTE and FUSION_CENTER.
        row_of = np.append(np.ones(len(self.holder), np.intp), [0, 1])
        for level in reversed(self.routes.levels if self._damaged else []):
            row_of[level] = row_of[self.routes.parents[level]]
            for node in self._damaged.keys() & level.tolist():
                table.append(table[row_of[node]] & self._damaged[node])
                row_of[node] = len(table) - 1
        return np.array(table), row_of[self.holder]
