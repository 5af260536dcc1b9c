"""The random impairments of each node in one round: fading, phase, timing and missed beacons.

These are the actual draws, which the fusion center never sees. It knows only their statistics.
"""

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
    """One round's draws, each of shape (nodes,), or None if that impairment is off.

    Each is drawn on first use and from a stream of its own, so turning one on changes no other.
    """

    channel: Channel
    nodes: int
    streams: Streams
    round_index: int
    stage: int = 0

    def for_stage(self, stage: int, channel: Channel) -> "Impairments":
        """The same draws in a stage of the round, whose channel may have fewer impairments."""
        if stage == self.stage and channel is self.channel:
            return self
        return Impairments(channel, self.nodes, self.streams, self.round_index, stage)

    def source_in_stage(self, source: str) -> str:
        """The name of the stream for what is drawn anew in each slot."""
        return f"{source} {self.stage}" if self.stage else source

    def _generator(self, source: str) -> np.random.Generator:
        return self.streams.generator(source, self.round_index)

    @cached_property
    def missed_beacon(self) -> Array | None:
        """Which nodes did not hear this round's beacon."""
        chance = self.channel.beacon_miss_probability
        return self._generator("missed beacon").random(self.nodes) < chance if chance else None

    @cached_property
    def fade_power(self) -> Array | float:
        """|ĥ|², the power gain of the fade as the node estimates it, and so inverts it."""
        known_share = 1 - self.channel.estimation_error
        if not self.channel.fades:
            return known_share
        return known_share * draw_fade_powers(self.channel, self._generator("fading"), self.nodes)

    @cached_property
    def estimated_fade(self) -> Array:
        """ĥ, the complex fade that each node believes in. Nodes cancel its phase before sending."""
        magnitudes = np.broadcast_to(np.sqrt(self.fade_power), self.nodes)
        if not self.channel.fades:
            return magnitudes.astype(complex)
        # Given its magnitude, the phase of a Rician fade has the von Mises distribution.
        factor, known_share = self.channel.direct_to_scattered, 1 - self.channel.estimation_error
        concentration = 2 * math.sqrt(factor * (factor + 1) / known_share) * magnitudes
        return magnitudes * np.exp(1j * self._generator("fading phase").vonmises(0, concentration))

    @property
    def fade(self) -> Array:
        """h, each node's true complex fade."""
        error = self.inversion_error
        return self.estimated_fade if error is None else self.estimated_fade * error

    @cached_property
    def inversion_error(self) -> Array | None:
        """The complex gain h/ĥ = 1 + e/ĥ that is left after a node inverts its estimate ĥ.

        The estimation error e is circularly symmetric, so the phase of ĥ need not be drawn.
        """
        if not self.channel.estimation_error:
            return None
        error = self._generator("estimation").standard_normal(2 * self.nodes).view(np.complex128)
        return 1 + error * np.sqrt(self.channel.estimation_error / 2 / self.fade_power)

    @cached_property
    def phase_error(self) -> Array | None:
        """The carrier phase error that each node holds for the round, in radians."""
        return self._normal("phase error", self.channel.phase_error_std)

    @cached_property
    def frequency_offset(self) -> Array | None:
        """Each oscillator's frequency offset, in turns (cycles) per slot."""
        std = self.channel.frequency_offset_std * self.channel.slot_duration
        return self._normal("frequency offset", std)

    @property
    def phase_step_std(self) -> float:
        """The standard deviation of the Wiener phase noise's step in one slot, in turns."""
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
        phasor = np.exp(1j * self.phase_error)
        return phasor if self.inversion_error is None else phasor * self.inversion_error

    @cached_property
    def steady_gain(self) -> Array | None:
        """The in-phase part of the carrier, which is all that the receiver keeps."""
        if self.inversion_error is None:
            return None if self.phase_error is None else np.cos(self.phase_error)
        return np.real(self.carrier())  # type: ignore[arg-type]

    def _normal(self, source: str, std: float) -> Array | None:
        return self._generator(source).normal(0.0, std, self.nodes) if std else None
