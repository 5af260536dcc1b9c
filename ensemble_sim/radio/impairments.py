"""The random impairments of each node in one round: fading, phase, timing and missed beacons.

The fusion center never sees the draws. It knows only their statistics, which stand beside them.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.antennas import complex_normals, draw_fades
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.propagation import draw_fade_powers


class PhaseSpread(NamedTuple):
    """E cos θ and E cos 2θ of a symmetric phase error θ, for all nodes or for each."""

    cosine: Array | float = 1.0
    double_cosine: Array | float = 1.0

    @property
    def power(self) -> Array | float:
        """E cos²θ, the share of a node's power that arrives in phase."""
        return (1 + self.double_cosine) / 2


class Phase(NamedTuple):
    """Each node's phase error in radians, or None if it has none, and the statistics of that."""

    angles: Array | None = None
    spread: PhaseSpread = PhaseSpread()

    def plus(self, other: "Phase") -> "Phase":
        """The sum of two independent errors, whose moments multiply."""
        if self.angles is None or other.angles is None:
            return other if self.angles is None else self
        moments = (ours * theirs for ours, theirs in zip(self.spread, other.spread, strict=True))
        return Phase(self.angles + other.angles, PhaseSpread(*moments))


class Fade(NamedTuple):
    """Each node's fade once the antennas are combined, as `Impairments` has it for one antenna."""

    power: Array | float
    inversion_error: Array | None = None


class Drift(NamedTuple):
    """How the oscillators wander from the fusion center's, until a broadcast locks them again."""

    offset_std: float  # of the frequency offset that a node holds for a round, in turns a slot
    step_std: float  # of the Wiener phase noise's step in one slot, in turns
    resync_interval: int | None  # slots

    @classmethod
    def of(cls, channel: Channel) -> "Drift":
        seconds = channel.slot_duration
        step_std = math.sqrt(channel.linewidth * seconds / (2 * math.pi))
        return cls(channel.frequency_offset_std * seconds, step_std, channel.resync_interval)

    @property
    def moves(self) -> bool:
        """Whether a node's phase changes from slot to slot."""
        return self.offset_std > 0 or self.step_std > 0

    def mean_gain(self, slots: int) -> Array:
        """E cos θ of the angle θ that a node has drifted by the end of each slot of a burst."""
        age = np.arange(slots) % (self.resync_interval or slots) + 1
        return np.exp(-2 * math.pi**2 * ((self.offset_std * age) ** 2 + self.step_std**2 * age))


NO_DRIFT = Drift(0.0, 0.0, None)


@dataclass(frozen=True, eq=False)
class Impairments:
    """One round's draws, each of shape (nodes,), or None if that impairment is off.

    Each is drawn on first use and from a stream of its own, so turning one on changes no other.
    Unless they say otherwise, fades are those at the first antenna. `sines` are those of the nodes'
    bearings, which matter only to the other antennas.
    """

    channel: Channel
    nodes: int
    streams: Streams
    round_index: int
    sines: Array | float = 0.0
    is_free_running: bool = False  # whether the carriers' phases are left at random

    @property
    def coherence_block(self) -> int:
        """The number of the run of rounds through which phases and fades hold."""
        return self.round_index // self.channel.coherence_rounds

    def _held(self, source: str) -> np.random.Generator:
        return self.streams.generator(source, self.coherence_block)

    def generator(self, source: str) -> np.random.Generator:
        return self.streams.generator(source, self.round_index)

    @cached_property
    def missed_beacon(self) -> Array:
        """Which nodes did not hear this round's beacon."""
        if not (chance := self.channel.beacon_miss_probability):
            return np.zeros(self.nodes, bool)
        return self.generator("missed beacon").random(self.nodes) < chance

    @cached_property
    def fade_power(self) -> Array | float:
        """|ĥ|², the power gain of the fade as the node estimates it, and so inverts it."""
        known_share = 1 - self.channel.estimation_error
        if not self.channel.fades:
            return known_share
        return known_share * draw_fade_powers(self.channel, self._held("fading"), self.nodes)

    @cached_property
    def estimated_fade(self) -> Array:
        """ĥ, the complex fade that each node believes in. Nodes cancel its phase before sending."""
        magnitudes = np.broadcast_to(np.sqrt(self.fade_power), self.nodes)
        if not self.channel.fades:
            return magnitudes.astype(complex)
        # Given its magnitude, the phase of a Rician fade has the von Mises distribution.
        factor, known_share = self.channel.direct_to_scattered, 1 - self.channel.estimation_error
        concentration = 2 * math.sqrt(factor * (factor + 1) / known_share) * magnitudes
        return magnitudes * np.exp(1j * self._held("fading phase").vonmises(0, concentration))

    @cached_property
    def estimated_fades(self) -> Array:
        """ĥ at every antenna, (antennas, nodes). Adding antennas leaves the others alone."""
        sines = np.broadcast_to(self.sines, self.nodes)
        others = draw_fades(self.channel, self._held("antenna fading"), sines, first=1)
        return np.vstack([self.estimated_fade, others])

    @cached_property
    def _synchronous_fades(self) -> Array:
        """h at every antenna, (antennas, nodes), before any free-running phase."""
        if self.inversion_error is None:
            return self.estimated_fades
        generator, others = self._held("antenna estimation"), self.estimated_fades[1:]
        errors = complex_normals(generator, others.shape, self.channel.estimation_error)
        return np.vstack([self.estimated_fade * self.inversion_error, others + errors])

    @cached_property
    def true_fades(self) -> Array:
        """h, the true complex fades: (nodes,) with one antenna, and else (antennas, nodes)."""
        fades = self._synchronous_fades if self.channel.antennas > 1 else self._synchronous_fades[0]
        if not self.is_free_running:
            return fades
        return fades * np.exp(2j * np.pi * self._held("free phase").random(self.nodes))

    def combined(self, beam: Array | None = None) -> Fade:
        """The fades through a beam, or else by maximum-ratio combining for each node."""
        if self.channel.antennas == 1:
            return Fade(self.fade_power, self.inversion_error)
        estimates = self.estimated_fades
        beams = estimates / np.linalg.norm(estimates, axis=0) if beam is None else beam[:, None]
        estimate = np.einsum("an,an->n", beams.conj(), estimates)
        if self.inversion_error is None:
            return Fade(np.abs(estimate) ** 2)
        true = np.einsum("an,an->n", beams.conj(), self._synchronous_fades)
        return Fade(np.abs(estimate) ** 2, true / estimate)

    @cached_property
    def inversion_error(self) -> Array | None:
        """The complex gain h/ĥ = 1 + e/ĥ that is left after a node inverts its estimate ĥ.

        The estimation error e is circularly symmetric, so the phase of ĥ need not be drawn.
        """
        if not self.channel.estimation_error:
            return None
        error = self._held("estimation").standard_normal(2 * self.nodes).view(np.complex128)
        return 1 + error * np.sqrt(self.channel.estimation_error / 2 / self.fade_power)

    @cached_property
    def phase_error(self) -> Phase:
        """The Gaussian error of each carrier's phase."""
        std = self.channel.phase_error_std
        if not std:
            return Phase()
        spread = PhaseSpread(math.exp(-(std**2) / 2), math.exp(-2 * std**2))
        return Phase(self._held("phase error").normal(0.0, std, self.nodes), spread)

    @cached_property
    def frequency_offset(self) -> Array | None:
        """Each oscillator's frequency offset, in turns (cycles) per slot."""
        std = Drift.of(self.channel).offset_std
        return self.generator("frequency offset").normal(0.0, std, self.nodes) if std else None

    @cached_property
    def delay(self) -> Array | None:
        """Slots by which a node is late; negative if it is early."""
        most = self.channel.timing_error
        return self.generator("timing").uniform(-most, most, self.nodes) if most else None
