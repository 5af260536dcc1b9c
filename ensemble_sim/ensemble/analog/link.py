"""What really happens to each node's signal in one stage. The fusion center never sees this."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.radio.impairments import NO_DRIFT, Drift, Impairments


@dataclass(frozen=True, eq=False)
class Link:
    """The way from each node to the receiver. Arrays are (nodes,), and None means no such effect.

    A node that aims to arrive with the amplitude a radiates `boost`·a², up to `peak_power`. It then
    arrives as a·`carrier`, `delay` slots late. If it does not invert its fades, they come on top.
    """

    draws: Impairments
    ready: Array  # a mask of the nodes that send
    boost: Array | float
    peak_power: float  # W
    phase: Array | None = None  # rad, before any drift
    inversion_error: Array | None = None  # the true fade over the one that the node inverted
    delay: Array | None = None
    drift: Drift = NO_DRIFT
    stage: int = 0
    is_complex: bool = False  # whether the receiver keeps both parts of a sample
    fades: Array | None = None  # ([antennas,] nodes)

    @property
    def carrier(self) -> Array | None:
        """Each node's complex gain, after its own corrections and before any drift."""
        if self.phase is None:
            return self.inversion_error
        phasor = np.exp(1j * self.phase)
        return phasor if self.inversion_error is None else phasor * self.inversion_error

    @cached_property
    def gains(self) -> Array | None:
        """The carrier at each antenna, or its real part if that is all that the receiver keeps."""
        if self.is_complex:
            if (carrier := self.carrier) is None or self.fades is None:
                return self.fades if carrier is None else carrier
            return carrier * self.fades
        if self.inversion_error is None:
            return None if self.phase is None else np.cos(self.phase)
        return np.real(self.carrier)  # type: ignore[arg-type]

    @cached_property
    def limits(self) -> Array | None:
        """The arriving amplitude at which each node clips."""
        if self.peak_power == math.inf:
            return None
        return np.sqrt(np.full(len(self.ready), self.peak_power) / self.boost)

    def seed(self, source: str) -> np.uint64:
        """The key of a source of chance that is new in each slot, and so in each stage."""
        return np.uint64(self.draws.streams.word(self._stream(source), self.draws.round_index))

    def generator(self, source: str) -> np.random.Generator:
        """The same as a NumPy generator."""
        return self.draws.generator(self._stream(source))

    def _stream(self, source: str) -> str:
        return f"{source} {self.stage}" if self.stage else source
