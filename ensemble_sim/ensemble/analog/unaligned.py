"""Sync "none": the nodes leave their phases and fades as they are, and the receiver learns them.

Nodes invert only their path loss and shadowing. Their pilots are charged as those that align are,
but need no correction. Each antenna then gives two rows of its own for each slot.
"""

import math
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.at_antennas import summed
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.core.partition import Partition
from ensemble_sim.ensemble.analog.belief import Belief
from ensemble_sim.ensemble.analog.link import Link
from ensemble_sim.ensemble.analog.measured_fades import MeasuredFades
from ensemble_sim.ensemble.analog.pilot_sync import PilotSync
from ensemble_sim.ensemble.analog.stale import Missed
from ensemble_sim.ensemble.timeline import Activity
from ensemble_sim.radio.alignment import gain_error
from ensemble_sim.radio.antennas import complex_normals
from ensemble_sim.radio.impairments import Fade, Phase


class Unaligned(PilotSync):
    """A lone sender's channel is still known for free, so point samples are sent as usual."""

    _cells: Partition | None = None  # whose nodes share their weights, and so their pilots
    _heard: tuple[int, Array, float] | None = None  # a block, who was heard in it, and when

    def _send_pilots(self, symbols: Projection, slots: float, bursts: float) -> Activity[None]:
        shared = None if self.plan.stages else symbols.shared_by_cells
        self._cells = cells = shared.partition if shared else None
        shares = 1 / cells.counts[cells.cell_of] if cells else 1.0
        self._budget = self.knowledge.pilot_budget(self._piloting, slots, bursts, shares)
        yield from self._pilots(self._piloting & self.nodes.working, shares, bursts, cells)
        if self._heard is None or self._heard[0] != self.draws.coherence_block:
            now = self.nodes.timeline.now * self.channel.slot_duration
            self._heard = self.draws.coherence_block, self.nodes.working.copy(), now
        self._heard[1][self.nodes.working] = True  # a node that is switched on later sends one then

    def fade(self, is_sum: bool) -> Fade:
        return Fade(1.0) if is_sum else super().fade(is_sum)

    def after_beacon(self, ready: Array) -> Activity[Array]:
        yield from ()
        return ready  # a node sends into a sum however deep its fade is

    def usable(self, nodes: Array, is_sum: bool) -> Array:
        return nodes if is_sum else super().usable(nodes, is_sum)

    def phase(self) -> Phase:
        """The channel's own phase error comes after the pilots, so they do not show it."""
        return self.draws.phase_error

    def connect(
        self, weights: Projection, ready: Array, missed: Missed, stage: int
    ) -> tuple[Link, Belief]:
        link, belief = super().connect(weights, ready, missed, stage)
        if not self.knowledge.about(weights).sends_sums:
            return link, belief
        fades = self.draws.true_fades
        link = replace(link, fades=fades, is_complex=True)
        return link, replace(belief, measured=self._measured(np.atleast_2d(fades)))

    def _measured(self, fades: Array) -> MeasuredFades:
        """The gain of each pilot at each antenna, shrunk to the estimate with the least error."""
        if not self._piloting.any() or self._heard is None:
            return MeasuredFades(fades, 0.0)
        (block, was_heard, time), cells, piloting = self._heard, self._cells, self._piloting
        fades, counts = fades * (was_heard | ~piloting), cells.counts if cells else 1
        if cells:
            fades = summed(cells.sums, fades).T / counts
            piloting = cells.sums(piloting) > 0
        error = gain_error(self._budget.snr) * piloting
        if self._budget.snr < math.inf:
            generator = self.world.streams.generator("sync pilot noise", block)
            noise = complex_normals(generator, fades.shape, 2 / self._budget.snr)
            noise *= piloting / np.sqrt(counts)
            fades += noise
            fades *= 1 - error
        return MeasuredFades(fades, error, cells, time)
