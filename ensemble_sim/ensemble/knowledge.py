"""What the fusion center knows before a trial starts.

That is the scenario's settings, the nodes' positions and the side information about the field,
with the statistics that follow from them. The field itself and every random draw belong to the
`World`, which the receiver and the schemes never see.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from cachetools import LRUCache

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.paired import paired
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.fields.network import Network
from ensemble_sim.model.noise import Noise, Variance
from ensemble_sim.model.observation import Observation
from ensemble_sim.model.protocols import Briefing
from ensemble_sim.model.scene import Deployment, SideInformation
from ensemble_sim.radio.alignment import PilotBudget, Slot, best_budget, row_powers
from ensemble_sim.radio.antennas import beam_inversion, bearing_sines
from ensemble_sim.radio.channel import Channel, SyncName
from ensemble_sim.radio.control import Control
from ensemble_sim.radio.hardware import Hardware, Radio
from ensemble_sim.radio.links import DigitalLink
from ensemble_sim.radio.power import Calibration, Power
from ensemble_sim.radio.propagation import Inversion, inversion, mean_shadowing, uplink_path_loss

# The receiver divides a node's reading by its chance of being present. A higher limit on the gap
# rate follows the training more closely, but amplifies a node that comes back by more.
_LARGEST_GAP_RATE = 0.9
# Schemes plan for at least this. Nothing arrives below it, and rounding would ruin water-filling.
_HOPELESS_SNR = 1e-12
# The keys that a digital scheme refuses, and why.
_ONLY_ANALOG = {
    "control": "its links pick their own power",
    "sync": "its packets have one sender each, and need no aligning",
    "coherence_rounds": "each attempt at a packet meets a new fade",
}


def shares_slots(sends: str, channel: Channel) -> bool:
    """Whether nodes share slots. Two point samples in one slot count as a sum."""
    return sends == "sums" or (sends == "points" and channel.quadrature)


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The settings and side information of one trial.

    `slots` is the length of a burst. `seed` is the scenario's seed, which all trials share.
    `overrides` holds the keys that the scheme sets for itself, in place of the scenario's.
    Those of the channel are in `channel` already, and are kept here to word errors.
    `sends` says what the scheme's rows are. `calibrate` gives the factors of a scheme for which
    there is no formula. `dates` has each round's date, if the field is a dated recording.
    """

    deployment: Deployment
    side_information: SideInformation
    network: Network
    channel: Channel
    power: Power
    radio: Radio
    slots: int
    seed: int
    overrides: Mapping[str, Any] = field(default_factory=dict)
    sends: Literal["sums", "points", "packets"] = "sums"
    calibrate: Callable[[], Calibration] | None = None
    dates: Array | None = None

    @property
    def control(self) -> Control:
        return self.overrides.get("control") or self.power.control

    @property
    def sync(self) -> SyncName:
        return self.channel.sync

    @property
    def quadrature(self) -> bool:
        return self.channel.quadrature

    @property
    def sends_sums(self) -> bool:
        return shares_slots(self.sends, self.channel)

    @cached_property
    def slot(self) -> Slot:
        """What the receiver keeps of a slot: one real sample, two, or two at each antenna."""
        if self.sync == "none" and self.sends_sums:
            return "unaligned"
        return "quadrature" if self.quadrature and self.sends_sums else "real"

    @property
    def rows(self) -> int:
        """The most rows that a decoder gets in a round."""
        parts = {"real": 1, "quadrature": 2, "unaligned": 2 * self.channel.antennas}
        return self.slots * parts[self.slot]

    def about(self, weights: Projection) -> "Knowledge":
        """The knowledge for one burst, since a scheme of your own may send both sums and points."""
        if self.fades_alike or (weights.sampled_nodes is None) == (self.sends == "sums"):
            return self
        return self._of_other_rows

    @cached_property
    def fades_alike(self) -> bool:
        """Whether a node inverts the same fade in a sum as it does alone."""
        return self.channel.antennas == 1 and self.sync != "none"

    @cached_property
    def _of_other_rows(self) -> "Knowledge":
        other = replace(self, sends="points" if self.sends == "sums" else "sums")
        other.check_analog()
        return other

    def symbols(self, weights: Projection) -> Projection:
        """A scheme's rows as they are sent, with one real or complex row in each slot."""
        if not self.quadrature:
            return weights
        if weights not in self._paired:
            self._paired[weights] = paired(weights)
        return self._paired[weights]

    @cached_property
    def _paired(self) -> LRUCache[Projection, Projection]:
        return LRUCache(2)  # a burst and its pilots

    @property
    def every(self) -> int:
        """The scheme collects in the rounds whose index is a multiple of this."""
        return self.overrides.get("every", 1)

    @property
    def coherent_bursts(self) -> float:
        """How many of the rounds that collect share one draw of the phases, on average."""
        return max(self.channel.coherence_rounds / self.every, 1)

    @property
    def inverts(self) -> bool:
        """Whether every node inverts its channel, and no policy picks its power."""
        return self.control == "inversion"

    @property
    def peak_power(self) -> float:
        """The most watts that a node can radiate. The radio and the channel can both limit that."""
        return min(self.hardware.max_output, self.channel.peak_power or math.inf)

    @property
    def nodes(self) -> int:
        return self.deployment.nodes

    @cached_property
    def hardware(self) -> Hardware:
        return self.radio.hardware

    @cached_property
    def total_power(self) -> float:
        """The budget of radiated power, summed over the nodes, in watts."""
        return self.power.total_watts(self.nodes)

    @cached_property
    def sensor_noise_variance(self) -> Variance:
        return self.deployment.each("noise_variance", self.network.sensor_noise_variance)

    @cached_property
    def path_loss(self) -> Array | float:
        """Each node's power loss to the fusion center, as its position and its own gain predict."""
        return uplink_path_loss(self.channel, self.deployment)

    @cached_property
    def bearing_sines(self) -> Array:
        return bearing_sines(self.deployment)

    @cached_property
    def inversion(self) -> Inversion:
        """The statistics of the fades that the nodes invert, once the antennas are combined."""
        if self.slot == "unaligned":
            return Inversion()
        if self.channel.antennas == 1 or not self.sends_sums:
            return inversion(self.channel)
        losses = np.full(self.nodes, self.path_loss)
        return beam_inversion(self.channel, losses, self.bearing_sines)

    @cached_property
    def _active_share(self) -> float:
        return float(np.mean(self.inversion.active_share))

    @cached_property
    def expected_boost(self) -> Array | float:
        """The mean watts that a node radiates for each watt that it aims to deliver."""
        return self.path_loss * (mean_shadowing(self.channel) * self.inversion.mean_power)

    @cached_property
    def snr(self) -> float:
        """The received power over the noise power, if the nodes' powers simply add."""
        channel = self.channel
        if not channel.noise_power:
            return math.inf
        if self.inverts:
            boost = float(np.mean(self.expected_boost))
            received = self.total_power * self._active_share / (boost or math.inf)
        else:
            received = float(np.sum(self.power_limits / self.path_loss)) * mean_shadowing(channel)
            received *= 1 if self.sends_sums else channel.antennas
        return received / channel.noise_power

    def pilot_budget(
        self, aligned: Array, slots: float, bursts: float, shares: Array | float = 1.0
    ) -> PilotBudget:
        """What goes to the pilots of the nodes in the mask `aligned`, out of `slots` a round.

        A pilot serves so many `bursts`. Nodes that send one together each give their share of it.
        """
        channel, boost = self.channel, self.expected_boost
        if not channel.noise_power:
            return PilotBudget()
        count = np.count_nonzero(aligned)
        # The watts with which each of those nodes could arrive if it took part in every slot.
        each = self.total_power / float(boost @ aligned if np.ndim(boost) else boost * count)
        if self.deployment.power is not None:
            allowed = self.deployment.each("power", math.inf) / boost
            each = float(np.min(allowed, where=aligned, initial=each))
        snr, senders = each / channel.noise_power, count * self._active_share
        if np.ndim(shares):
            bursts /= float(np.average(shares, weights=boost * aligned))
        return best_budget(snr * senders, snr * slots * bursts, self.slot)

    @cached_property
    def briefing(self) -> Briefing:
        """The part of this knowledge that a scheme plans its weights from."""
        snr, parts = self.snr, 2 if self.quadrature and self.sends_sums else 1
        if self.slot == "unaligned":
            snr *= self.channel.antennas / parts
        elif self.sync == "pilots" and self.sends == "sums" and self.inverts and snr:
            budget = self.pilot_budget(np.ones(self.nodes, bool), self.slots, self.coherent_bursts)
            snr *= (1 - budget.share) * row_powers(budget.snr, self.slot)[0]
        else:
            snr /= parts
        return Briefing(
            self.deployment,
            self.side_information,
            self.slots * parts,
            self.sensor_noise_variance,
            max(snr, _HOPELESS_SNR),
            self.seed,
            self.rows // (self.slots * parts),
        )

    @cached_property
    def reading_mean_square(self) -> Array:
        """Each node's declared mean square about its offset, with its sensor noise."""
        return self.briefing.reading_mean_square

    @cached_property
    def expected_presence(self) -> Array | float:
        """Each node's chance of having a reading. One that never read in training may yet do so."""
        gap_rates = self.side_information.gap_rates
        return 1 - np.minimum(gap_rates, _LARGEST_GAP_RATE) if np.any(gap_rates) else 1.0

    @property
    def beacon_slots(self) -> int:
        return int(self.hardware.slots_for(self.hardware.beacon_bits))

    @cached_property
    def power_limits(self) -> Array:
        """Each node's limit on its mean power under a power control policy, in watts."""
        limits = self.deployment.each("power", self.total_power / self.nodes)
        return np.broadcast_to(limits, self.nodes)

    def period(self, round_index: int) -> float | None:
        """The seconds from a round's start to the next one's, or None if that follows at once.

        Unless the scenario sets a period, a recording's dates do. Its last step then comes twice.
        """
        if self.radio.round_period or self.dates is None or len(self.dates) < 2:
            return self.radio.round_period
        first = min(round_index, len(self.dates) - 2)
        return abs(float((self.dates[first + 1] - self.dates[first]) / np.timedelta64(1, "s")))

    def period_slots(self, round_index: int) -> int:
        return round((self.period(round_index) or 0.0) / self.channel.slot_duration)

    def observation(self, centered: Array, weights: Projection, noise: Noise) -> Observation:
        """A round's samples, joined with the part of this knowledge that a decoder needs."""
        known, noise = self.side_information, noise.simplified()
        return Observation(
            centered,
            weights,
            self.deployment,
            known.offset,
            noise.by_node,
            noise.by_slot,
            known.training,
            mean_square=known.mean_square,
        )

    def check(self, scheme: object) -> None:
        """Raise InputError, before any work, if this scheme cannot work on this channel."""
        # A digital network that no node can reach is not refused, since that is a valid result at
        # the low-power end of a sweep.
        if getattr(scheme, "senders", 1) > 1 and self.sync != "none":
            raise InputError(
                f'senders above 1 needs sync = "none", not {self._setting("sync")}: the antennas '
                "cannot tell aligned nodes apart"
            )
        if not isinstance(scheme, DigitalLink):
            self.check_analog()
            return
        for key, reason in _ONLY_ANALOG.items():
            if getattr(scheme, key, None) is not None:
                raise InputError(
                    f"{key} is for analog schemes, and this kind is digital: {reason}; remove {key}"
                )

    def check_analog(self) -> None:
        channel = self.channel
        if self.sync != "ideal" and not self.inverts:
            control = "control" if self.overrides.get("control") else "power.control"
            raise InputError(
                f'{self._setting("sync")} needs {control} = "inversion", since the other policies '
                'measure the channels themselves; change that, or give this scheme sync = "ideal"'
            )
        self._check_complex_slots()
        if self.inverts and np.max(self.inversion.mean_power) == math.inf:
            raise InputError(
                "channel.fading_cutoff: inverting every fade takes infinite mean power; set a "
                "cutoff above 0, such as 0.01, below which a node stays silent"
            )
        if self.inverts and self._active_share < 1e-9:
            raise InputError(
                f"channel.fading_cutoff: no fade exceeds {channel.fading_cutoff:g}, so no node "
                "would send; lower it (fades have a mean power gain of 1)"
            )
        period, burst = self.radio.round_period, self.slots * channel.slot_duration
        if period is not None and period < burst * (1 - 1e-9):
            raise InputError(
                f"radio.round_period: {self.slots:,} slots take {burst:g} s, longer than the "
                f"period of {period:g} s; lengthen it, or lower slots or channel.slot_duration"
            )

    def _check_complex_slots(self) -> None:
        """Refuse the impairments that are modeled only for some kinds of slot."""
        channel, is_unaligned = self.channel, self.slot == "unaligned"
        refused = {
            "channel.frequency_offset_std": channel.frequency_offset_std,
            "channel.linewidth": channel.linewidth,
            'network.sensor_noise = "slot"': self.network.sensor_noise == "slot",
            # The pilots of sync "none" take the place of these two.
            "channel.estimation_error": channel.estimation_error and is_unaligned,
            "channel.pilot_slots": channel.pilot_slots and is_unaligned,
        }
        if self.slot != "real" and (key := next(filter(refused.get, refused), None)):
            other = self._setting("sync" if is_unaligned else "quadrature")
            raise InputError(f"{key} is not modeled together with {other}; remove one of them")

    def _setting(self, key: str) -> str:
        """A key that a scheme may override, with its value, as the scenario has it."""
        table = "channel." if self.overrides.get(key) is None else ""
        return f"{table}{key} = {json.dumps(getattr(self, key))}"
