"""Everything that one trial is played with."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.network import Network
from ensemble_sim.model.protocols import Briefing
from ensemble_sim.model.scene import Scene
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Hardware, Radio
from ensemble_sim.radio.links import DigitalLink
from ensemble_sim.radio.power import Power
from ensemble_sim.radio.propagation import (
    inversion,
    mean_shadowing,
    uplink_path_loss,
    uplink_shadowing,
)


@dataclass(frozen=True, eq=False)
class Setup:
    scene: Scene
    network: Network
    channel: Channel
    power: Power
    radio: Radio
    streams: Streams
    slots: int

    @property
    def nodes(self) -> int:
        return self.scene.deployment.nodes

    @cached_property
    def hardware(self) -> Hardware:
        return self.radio.hardware

    @cached_property
    def total_power(self) -> float:
        """Watts."""
        return self.power.total_watts(self.nodes)

    @cached_property
    def path_loss(self) -> Array | float:
        """To the fusion center, as positions predict it."""
        return uplink_path_loss(self.channel, self.scene.deployment)

    @cached_property
    def uplink_loss(self) -> Array | float:
        """With this trial's shadowing, which each node measures and the fusion center does not."""
        return self.path_loss * uplink_shadowing(self.channel, self.nodes, self.streams)

    @cached_property
    def expected_boost(self) -> Array | float:
        """Mean watts that a node radiates for each watt that it aims to deliver."""
        return self.path_loss * (mean_shadowing(self.channel) * inversion(self.channel).mean_power)

    @cached_property
    def briefing(self) -> Briefing:
        snr = math.inf
        if self.channel.noise_power:
            boost = float(np.mean(self.expected_boost))
            received = self.total_power * inversion(self.channel).active_share / (boost or math.inf)
            snr = received / self.channel.noise_power
        return Briefing(
            self.scene.deployment,
            self.scene.known,
            self.slots,
            self.network.sensor_noise_variance,
            snr,
            self.streams.seed,
        )

    @cached_property
    def reading_mean_square(self) -> Array:
        return self.briefing.reading_mean_square

    @property
    def beacon_slots(self) -> int:
        return int(self.hardware.slots_for(self.hardware.beacon_bits))

    def check(self, scheme: object) -> None:
        """Raise InputError, before any work, if this scheme cannot work on this channel."""
        # A digital network that nobody can join is an outcome: a sweep may pass through it.
        if not isinstance(scheme, DigitalLink):
            self.check_analog()

    def check_analog(self) -> None:
        channel = self.channel
        if channel.fades and channel.fading_cutoff == 0:
            raise InputError(
                "channel.fading_cutoff: inverting every fade takes infinite mean power; set a "
                "cutoff above 0, such as 0.01, below which a node stays silent"
            )
        if inversion(channel).active_share < 1e-9:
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
