"""What chance does to each node's burst in one round. The fusion center never sees these."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.propagation import draw_fade_powers


@dataclass(frozen=True, eq=False)
class Impairments:
    """One round's draws, each from a stream of its own. None means that the impairment is off."""

    channel: Channel
    nodes: int
    streams: Streams
    round_index: int

    def _generator(self, source: str) -> np.random.Generator:
        return self.streams.generator(source, self.round_index)

    @cached_property
    def missed_beacon(self) -> Array | None:
        chance = self.channel.beacon_miss_probability
        return self._generator("missed beacon").random(self.nodes) < chance if chance else None

    @cached_property
    def fade_power(self) -> Array | float:
        """|ĥ|², the power gain that a node believes in and inverts."""
        known_share = 1 - self.channel.estimation_error
        if not self.channel.fades:
            return known_share
        return known_share * draw_fade_powers(self.channel, self._generator("fading"), self.nodes)

    @cached_property
    def inversion_error(self) -> Array | None:
        """h/ĥ = 1 + e/ĥ. The error e is circular, so the phase of ĥ does not matter."""
        if not self.channel.estimation_error:
            return None
        error = self._generator("estimation").standard_normal(2 * self.nodes).view(np.complex128)
        return 1 + error * np.sqrt(self.channel.estimation_error / 2 / self.fade_power)

    @cached_property
    def phase_error(self) -> Array | None:
        """Radians."""
        return self._normal("phase error", self.channel.phase_error_std)

    @cached_property
    def frequency_offset(self) -> Array | None:
        """Turns a slot."""
        spread = self.channel.frequency_offset_std * self.channel.slot_duration
        return self._normal("frequency offset", spread)

    @property
    def phase_step_std(self) -> float:
        """Of the Wiener phase noise, in turns a slot."""
        return math.sqrt(self.channel.linewidth * self.channel.slot_duration / (2 * math.pi))

    @cached_property
    def delay(self) -> Array | None:
        """Slots by which a node is late; negative if it is early."""
        most = self.channel.timing_error
        return self._generator("timing").uniform(-most, most, self.nodes) if most else None

    def carrier(self) -> Array | None:
        """Each node's complex gain, after its own correction and before any drift."""
        if self.phase_error is None:
            return self.inversion_error
        turn = np.exp(1j * self.phase_error)
        return turn if self.inversion_error is None else turn * self.inversion_error

    @cached_property
    def steady_gain(self) -> Array | None:
        """The in-phase part of the carrier, which is all that the receiver keeps."""
        if self.inversion_error is None:
            return None if self.phase_error is None else np.cos(self.phase_error)
        return np.real(self.carrier())  # type: ignore[arg-type]

    def _normal(self, source: str, std: float) -> Array | None:
        return self._generator(source).normal(0.0, std, self.nodes) if std else None
