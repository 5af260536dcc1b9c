"""What the fusion center expects of each node's link in one stage.

Ideally a node arrives with the gain 1. `Belief.expected` predicts the mean and the mean square of
that gain from statistics. `pilot_slots` and `silence` improve on that with what was received.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.ensemble.analog.measured_fades import MeasuredFades
from ensemble_sim.ensemble.analog.stale import Missed
from ensemble_sim.ensemble.analog.transmit_gain import TransmitGain
from ensemble_sim.ensemble.knowledge import Knowledge
from ensemble_sim.model.noise import one_if_alike
from ensemble_sim.radio.clipping import Clipped, clipping_by_slot, expected_clipping
from ensemble_sim.radio.impairments import Drift, PhaseSpread
from ensemble_sim.radio.propagation import Inversion

# A smaller loss of gain is not worth a pass over all the weights. A round choice.
_NEGLIGIBLE_CLIP = 1e-3


@dataclass(frozen=True, eq=False)
class Belief:
    """What is meant to arrive, `transmit`, and each node's gain on it, in three factors.

    `presence` is the chance that the node sends with the right weights. `carrier` is the mean of
    the in-phase part of its carrier, and `clip` is its mean gain from clipping. `carrier_power` and
    `clip_power` are their mean squares. `pilot_clip` is the gain from clipping on a pilot. Where a
    node's weights differ in size, so does its clipping, and `slot_clip` gives it by slot instead.
    `phase`, `drift` and `missed` are the statistics of the impairments that act on this stage.
    `crosstalk` is the mean square of the carrier's other part, which a real slot discards.
    """

    transmit: TransmitGain
    phase: PhaseSpread
    drift: Drift
    missed: Missed
    presence: Array | float
    carrier: Array | float
    carrier_power: Array | float
    crosstalk: Array | float
    clip: Array | float = 1.0
    clip_power: Array | float = 1.0
    pilot_clip: Array | float = 1.0
    slot_clip: Clipped | None = None
    measured: MeasuredFades | None = None

    @classmethod
    def expected(
        cls,
        knowledge: Knowledge,
        transmit: TransmitGain,
        phase: PhaseSpread,
        drift: Drift,
        missed: Missed,
    ) -> "Belief":
        channel, inverts = knowledge.channel, transmit.node_gains is None
        # Measured fades are part of the weights, so only the error in them is left.
        fades = knowledge.inversion if inverts else Inversion()
        boost = fades.mean_power if inverts else transmit.loss / knowledge.path_loss
        estimation = channel.estimation_error / 2 * boost / fades.active_share
        presence = fades.active_share * (1 - missed.chance) * knowledge.expected_presence
        power, crosstalk = phase.power + estimation, 1 - phase.power + estimation
        belief = cls(transmit, phase, drift, missed, presence, phase.cosine, power, crosstalk)
        if knowledge.peak_power == math.inf:
            return belief
        with np.errstate(divide="ignore"):
            # The squared weight at which a reading of a node's RMS reaches its peak power.
            room = knowledge.peak_power / (transmit.gain**2 * transmit.mean_square * transmit.loss)
            usual = transmit.column_energy / np.maximum(transmit.active_slots, 1)
            headroom = np.asarray(one_if_alike(room / usual))
        links = channel if inverts else None, fades
        clipped, pilot = expected_clipping(*links, headroom)
        if (uneven := usual < transmit.column_peak * (1 - 1e-9)).any():
            least_headroom = np.asarray(np.min(room[uneven] / transmit.column_peak[uneven]))
            if expected_clipping(*links, least_headroom)[0].gain < 1 - _NEGLIGIBLE_CLIP:
                by_slot = clipping_by_slot(*links, transmit.symbols, room, transmit.mean_square)
                return replace(belief, slot_clip=by_slot, pilot_clip=pilot)
        return replace(belief, clip=clipped.gain, clip_power=clipped.power, pilot_clip=pilot)

    def thinned(self, share: float) -> "Belief":
        """The belief if only this share of the expected nodes is present."""
        return self if share == 1 else replace(self, presence=self.presence * share)

    @property
    def mean(self) -> Array | float:
        return self.presence * self.carrier * self.clip

    @property
    def power(self) -> Array | float:
        return self.presence * self.carrier_power * self.clip_power
