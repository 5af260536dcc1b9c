"""A digital link: the power that a packet takes, and the chance that it arrives."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.settings import Settings, setting
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.hardware import Hardware
from ensemble_sim.radio.propagation import draw_fade_powers

Coding = Literal["shannon", "bpsk"]
CODING = "Just the power that the Shannon limit asks, or uncoded BPSK at full power."


class DigitalLink(Settings):
    """The keys that every digital scheme has."""

    bits: int = setting(8, "Bits a reading, uniform over the declared range.", "bits", ge=1, le=32)
    coding: Coding = setting("bpsk", CODING)
    code_rate: float = setting(
        1.0, "Bits in each real symbol of the Shannon code.", "bits", ge=1e-3, le=32
    )
    coding_gap_db: float = setting(
        3.0, "What a real code needs beyond the Shannon limit.", "dB", ge=0, le=100
    )
    retries: int = setting(7, "How often a lost packet is sent again.", ge=0, le=255)
    link_range: float | None = setting(
        None, "The longest link, besides what power and noise allow.", "m", gt=0
    )


@dataclass(frozen=True)
class Link:
    """One node sends at a time, so it may radiate the whole power budget, `most_power` watts."""

    settings: DigitalLink
    channel: Channel
    hardware: Hardware
    most_power: float

    def values_a_packet(self, width: int) -> int:
        return max(1, self.hardware.payload_bits // width)

    def slots_for(self, bits: Array) -> Array:
        return self.hardware.slots_for(bits if self._uncoded else bits / self.settings.code_rate)

    @property
    def lossy(self) -> bool:
        return self.channel.noise_power > 0 and (self._uncoded or self.channel.fades)

    @property
    def retries(self) -> int:
        return self.settings.retries if self.lossy else 0

    @property
    def ack_slots(self) -> float:
        """Packets that are never sent again are not acknowledged."""
        return self.hardware.slots_for(self.hardware.ack_bits) if self.retries else 0.0

    @property
    def _uncoded(self) -> bool:
        return self.settings.coding == "bpsk"

    @property
    def _symbol_noise(self) -> float:
        """A symbol shorter than a slot takes in more noise."""
        return self.channel.noise_power * self.hardware.bits_per_slot

    @property
    def _shannon_power(self) -> float:
        """Watts that must arrive."""
        limit = self._symbol_noise * (2 ** (2 * self.settings.code_rate) - 1)
        return limit * 10 ** (self.settings.coding_gap_db / 10)

    def tolerable_loss(self, bits: int) -> float:
        """Past this loss a link loses most packets of this length, and is not in the graph."""
        from scipy import special

        needed = self._shannon_power
        if self._uncoded:
            bit_error_rate = -math.expm1(math.log(0.5) / bits)
            snr = special.ndtri(bit_error_rate) ** 2
            needed = snr * self._symbol_noise
        return self.most_power / needed if needed else math.inf

    def power(self, loss: Array) -> Array:
        """Watts radiated. A coded sender that cannot reach keeps its amplifier off."""
        if self._uncoded:
            return np.full(np.shape(loss), self.most_power)
        needed = self._shannon_power * loss
        return np.where(needed <= self.most_power, needed, 0.0)

    def delivery(self, loss: Array, bits: Array | int) -> Array:
        """The chance that no bit of a packet is wrong."""
        from scipy import special

        if not self._uncoded or not self.channel.noise_power:
            return (self._shannon_power * loss <= self.most_power).astype(np.float64)
        snr = self.most_power / (loss * self._symbol_noise)
        return np.exp(bits * special.log_ndtr(np.sqrt(snr)))

    def cost(self, loss: Array, bits: int) -> Array:
        """A link's weight in routing: the power that both ends draw, times the square of the
        expected attempts, which steers clear of links that barely work."""
        hardware = self.hardware
        drawn = self.power(loss) / hardware.amplifier_efficiency
        drawn += hardware.transmit_power + hardware.receive_power
        return (drawn / self.most_power + 1e-9) / self.delivery(loss, bits) ** 2

    def attempt(
        self, generator: np.random.Generator, loss: Array, bits: Array, listened_to: Array
    ) -> tuple[Array, Array, Array]:
        """For each packet: the attempts made, whether one arrived, and their summed watts.

        Each attempt meets a fade of its own, as if the radio hopped between channels.
        """
        attempts, watts = np.zeros((2, len(loss)))
        arrived = np.zeros(len(loss), bool)
        pending = np.arange(len(loss))
        for _ in range(self.retries + 1):
            faded = loss[pending]
            if self.channel.fades:
                faded = faded / draw_fade_powers(self.channel, generator, len(pending))
            attempts[pending] += 1
            watts[pending] += self.power(faded)
            through = listened_to[pending]
            if self.lossy:
                through &= generator.random(len(pending)) < self.delivery(faded, bits[pending])
            arrived[pending] = through
            if not len(pending := pending[~through]):
                break
        return attempts, arrived, watts


def quantize(values: Array, value_range: tuple[float, float], bits: int) -> tuple[Array, float]:
    """The middle of each value's cell among 2^bits equal ones, and the error variance Δ²/12."""
    low, high = value_range
    step = (high - low) / 2**bits
    cells = np.clip(np.floor((values - low) / step), 0, 2**bits - 1)
    return low + (cells + 0.5) * step, step**2 / 12
