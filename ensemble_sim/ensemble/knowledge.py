"""What the fusion center knows before a trial starts.

That is the scenario's settings, the nodes' positions and the side information about the field,
with the statistics that follow from them. The field itself and every random draw belong to the
`World`, which the receiver and the schemes never see.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.core.operators.projection import Projection
from ensemble_sim.fields.network import Network
from ensemble_sim.model.noise import Noise, Variance
from ensemble_sim.model.observation import Observation
from ensemble_sim.model.protocols import Briefing
from ensemble_sim.model.scene import Deployment, SideInformation
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Hardware, Radio
from ensemble_sim.radio.links import DigitalLink
from ensemble_sim.radio.power import Power
from ensemble_sim.radio.propagation import inversion, mean_shadowing, uplink_path_loss

# The receiver divides a node's reading by its chance of being present. A higher limit on the gap
# rate follows the training more closely, but amplifies a node that comes back by more.
_LARGEST_GAP_RATE = 0.9


@dataclass(frozen=True, eq=False)
class Knowledge:
    """The settings and side information of one trial.

    `slots` is the length of a burst. `seed` is the scenario's seed, which all trials share.
    """

    deployment: Deployment
    side_information: SideInformation
    network: Network
    channel: Channel
    power: Power
    radio: Radio
    slots: int
    seed: int

    def __post_init__(self) -> None:
        # The radio and the channel can both limit a node's output. The lower limit is stored as
        # the channel's, so that the rest of the engine need look at only one.
        if (limit := self.hardware.max_output) < (self.channel.peak_power or math.inf):
            object.__setattr__(
                self, "channel", self.channel.model_copy(update={"peak_power": limit})
            )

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
    def expected_boost(self) -> Array | float:
        """The mean watts that a node radiates for each watt that it aims to deliver."""
        return self.path_loss * (mean_shadowing(self.channel) * inversion(self.channel).mean_power)

    @cached_property
    def briefing(self) -> Briefing:
        """The part of this knowledge that a scheme plans its weights from."""
        snr = math.inf
        if self.channel.noise_power and self.power.control != "inversion":
            received = float(np.sum(self.power_limits / self.path_loss)) * mean_shadowing(
                self.channel
            )
            snr = received / self.channel.noise_power
        elif self.channel.noise_power:
            boost = float(np.mean(self.expected_boost))
            received = self.total_power * inversion(self.channel).active_share / (boost or math.inf)
            snr = received / self.channel.noise_power
        return Briefing(
            self.deployment,
            self.side_information,
            self.slots,
            self.sensor_noise_variance,
            snr,
            self.seed,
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
        if not isinstance(scheme, DigitalLink):
            self.check_analog()
        elif getattr(scheme, "control", None) is not None:
            raise InputError("control is for analog schemes; a digital link picks its own power")

    def check_analog(self) -> None:
        channel = self.channel
        inverts = self.power.control == "inversion"
        if inverts and channel.fades and channel.fading_cutoff == 0:
            raise InputError(
                "channel.fading_cutoff: inverting every fade takes infinite mean power; set a "
                "cutoff above 0, such as 0.01, below which a node stays silent"
            )
        if inverts and inversion(channel).active_share < 1e-9:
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
