"""A digital link: the power that a packet takes, and the chance that it arrives.

A coded link works if its signal is a stated gap above the Shannon limit of a real Gaussian channel,
SNR = 2^(2·rate) − 1. An uncoded link is BPSK, whose bits are wrong with chance Q(√SNR).
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Hardware

# The rates that a link may choose, in bits a symbol, from the radio's own bit rate down to 1/256
# of it. A lower end would reach farther, but one distant node could then take up most of a round.
RATES = 2.0 ** (-np.arange(33) / 4)


class DigitalLink(Settings):
    """The keys that every digital scheme has."""

    bits: int = setting(8, "Bits a reading, uniform over the field's range.", "bits", ge=1, le=32)
    coding: Literal["shannon", "bpsk"] = setting(
        "shannon", "A code sent with just the power that it needs, or uncoded BPSK at full power."
    )
    code_rate: float | None = setting(
        None,
        "Bits in each real symbol of the Shannon code; unset, each link chooses its own.",
        "bits",
        ge=1e-3,
        le=32,
    )
    coding_gap_db: float = setting(
        3.0, "What a real code needs beyond the Shannon limit.", "dB", ge=0, le=100
    )
    retries: int = setting(7, "How often a lost packet is sent again.", ge=0, le=255)
    link_range: float | None = setting(
        None, "The longest link, besides what power and noise allow.", "m", gt=0
    )


@dataclass(frozen=True)
class PacketLink:
    """One node sends at a time, so it may radiate the whole power budget, `most_power` watts.

    A `loss` is the power sent over the power received, and a `rate` is in bits a symbol. With
    `quadrature`, two symbols go at once and share the power.
    """

    settings: DigitalLink
    channel: Channel
    hardware: Hardware
    most_power: float
    quadrature: bool = False

    @property
    def coded(self) -> bool:
        return self.settings.coding == "shannon"

    @property
    def adapts(self) -> bool:
        """Whether each link chooses its own rate."""
        return self.coded and self.settings.code_rate is None

    @property
    def rates(self) -> Array:
        """The rates that a link may use, fastest first."""
        if self.adapts:
            return RATES
        return np.array([self.settings.code_rate if self.coded else 1.0])

    def values_a_packet(self, width: Array | int) -> Any:
        return np.maximum(1, self.hardware.payload_bits // width)

    def slots_for(self, bits: Array | int, rate: Array) -> Array:
        return self.hardware.slots_for(bits / rate / (1 + self.quadrature))

    @property
    def lossy(self) -> bool:
        """Whether a packet can be lost on a link that is in the graph."""
        noisy = self.channel.noise_power > 0
        if self.channel.fades:
            return noisy or self.hardware.sensitivity > 0
        return noisy and not self.coded

    @property
    def retries(self) -> int:
        return self.settings.retries if self.lossy else 0

    @property
    def ack_bits(self) -> int:
        """Packets that are never sent again are not acknowledged."""
        return self.hardware.ack_bits if self.retries else 0

    @property
    def ack_delay(self) -> int:
        """The slots between a packet and its acknowledgment, in which both radios turn around."""
        slots = self.hardware.ack_delay / self.channel.slot_duration
        return math.ceil(slots - 1e-9) if self.ack_bits else 0

    @property
    def _symbol_noise(self) -> float:
        """A symbol shorter than a slot takes in more noise, and so do two at once."""
        return self.channel.noise_power * self.hardware.bits_per_slot * (1 + self.quadrature)

    def needed(self, rate: Array | float) -> Any:
        """The watts that must arrive for a coded packet to be decoded."""
        limit = self._symbol_noise * (2 ** (2 * rate) - 1)
        return np.maximum(
            limit * 10 ** (self.settings.coding_gap_db / 10), self.hardware.sensitivity
        )

    def tolerable_loss(self, bits: int, rate: float) -> float:
        """Past this loss a link loses most packets of this length."""
        from scipy import special

        needed = self.needed(rate)
        if not self.coded:
            bit_error_rate = -math.expm1(math.log(0.5) / bits)
            snr = special.ndtri(bit_error_rate) ** 2
            needed = max(snr * self._symbol_noise, self.hardware.sensitivity)
        return self.most_power / needed if needed else math.inf

    def power(self, loss: Array, rate: Array) -> Array:
        """Watts radiated. A coded sender that cannot reach keeps its amplifier off."""
        if not self.coded:
            return np.full(np.shape(loss), self.most_power)
        needed = self.needed(rate) * loss
        return np.where(needed <= self.most_power, needed, 0.0)

    def delivery(self, loss: Array, rate: Array, bits: Array | int) -> Array:
        """The chance that no bit of a packet is wrong, where `loss` includes any fade."""
        from scipy import special

        if self.coded:
            return (self.needed(rate) * loss <= self.most_power).astype(np.float64)
        heard = (self.hardware.sensitivity * loss <= self.most_power).astype(np.float64)
        if not self.channel.noise_power:
            return heard
        snr = self.most_power / (loss * self._symbol_noise)
        return heard * np.exp(bits * special.log_ndtr(np.sqrt(snr)))


def quantize(values: Array, value_range: tuple[float, float], bits: int) -> tuple[Array, float]:
    """The middle of each value's cell among 2^bits equal ones, and the error variance Δ²/12."""
    low, high = value_range
    step = (high - low) / 2**bits
    cells = np.clip(np.floor((values - low) / step), 0, 2**bits - 1)
    return low + (cells + 0.5) * step, step**2 / 12
