"""The [radio] table: what a node's circuits can do, what they draw, and their battery.

The CC2420's figures are those of the Castalia simulator's model of it (its file CC2420.txt, and its
default battery). The nRF52840's currents are from public transcriptions of Nordic's Product
Specification, its ramp-up time from Nordic's SDK, and its sensitivity from OpenThread's driver.
Both have the frames of IEEE 802.15.4.
"""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.quantities import Joules, Seconds, Watts
from ensemble_sim.model.settings import Settings, setting


@dataclass(frozen=True)
class Hardware:
    """A preset with the scenario's changes laid over it. The defaults are the ideal radio.

    The fields are the keys of `Radio`, apart from `output_levels`. That lists the amplifier's
    settings, lowest first, as pairs of watts: the most radiated, and the draw on top of
    `transmit_power`. Without levels, the draw is the radiated power over `amplifier_efficiency`.
    """

    receive_power: float = 0.0
    transmit_power: float = 0.0
    sleep_power: float = 0.0
    amplifier_efficiency: float = 1.0
    output_levels: tuple[tuple[float, float], ...] = ()
    max_output: float = math.inf
    sensitivity: float = 0.0
    wake_time: float = 0.0
    sensing_energy: float = 0.0
    battery: float = math.inf
    bits_per_slot: float = 1.0
    beacon_bits: int = 0
    header_bits: int = 0
    payload_bits: int = 0
    ack_bits: int = 0
    ack_delay: float = 0.0

    def slots_for(self, bits: Any) -> Any:
        """The whole slots, as floats, that a message of this many bits takes."""
        return np.ceil(bits / self.bits_per_slot - 1e-9) + 0.0  # never −0

    def amplifier_draw(self, radiated: Array | float) -> Array:
        """The watts drawn to radiate this many, at the lowest level that allows it."""
        if not self.output_levels:
            return np.divide(radiated, self.amplifier_efficiency)
        outputs, draws = np.transpose(self.output_levels)
        level = np.searchsorted(outputs[:-1] * (1 + 1e-9), radiated)
        # A scenario may raise `max_output` past the top level, whose efficiency then holds.
        return draws[level] * np.maximum(radiated / outputs[-1], 1.0)

    def wake_energy(self, gap: Array | float) -> Array:
        """The joules to be ready after `gap` idle seconds. Through a gap that is shorter than
        a wake-up, the radio stays on."""
        return self.receive_power * np.minimum(gap, self.wake_time)


# The milliwatts that a sending CC2420 draws at each output level in dBm.
_CC2420_DRAW = {
    -25: 29.04,
    -15: 32.67,
    -10: 36.3,
    -7: 42.24,
    -5: 46.2,
    -3: 50.69,
    -1: 55.18,
    0: 57.42,
}

# The milliamperes that a sending nRF52840 draws at each level. Its clock adds to those.
_NRF52840_CURRENT = {-40: 2.3, -20: 2.7, -16: 2.8, -12: 3.0, -8: 3.3, 0: 4.8, 4: 9.6, 8: 14.8}
_NRF52840_CLOCK, _NRF52840_VOLTS = 1.6, 3.0


def _ieee_802_15_4(draws: dict[int, float], **figures: Any) -> Hardware:
    """A radio of that standard on two AA cells, from its milliwatts at each level in dBm."""
    least = min(draws.values())
    levels = tuple((1e-3 * 10 ** (dbm / 10), 1e-3 * (draw - least)) for dbm, draw in draws.items())
    return Hardware(
        transmit_power=least * 1e-3,
        output_levels=levels,
        max_output=levels[-1][0],
        battery=18_720.0,
        bits_per_slot=4.0,  # 250 kb/s in slots of 16 µs
        beacon_bits=200,
        header_bits=136,
        payload_bits=928,
        ack_bits=88,
        ack_delay=192e-6,  # 12 symbols
        **figures,
    )


PRESETS = {
    "ideal": Hardware(),
    "cc2420": _ieee_802_15_4(
        _CC2420_DRAW,
        receive_power=62e-3,
        sleep_power=1.4e-3,
        sensitivity=1e-3 * 10 ** (-95 / 10),
        wake_time=0.194e-3,
    ),
    "nrf52840": _ieee_802_15_4(
        {dbm: (mA + _NRF52840_CLOCK) * _NRF52840_VOLTS for dbm, mA in _NRF52840_CURRENT.items()},
        receive_power=(4.6 + _NRF52840_CLOCK) * 1e-3 * _NRF52840_VOLTS,
        sleep_power=3.16e-6 * _NRF52840_VOLTS,
        sensitivity=1e-3 * 10 ** (-100 / 10),
        wake_time=130e-6,
    ),
}


class Radio(Settings):
    """A node's hardware. A key that is unset takes the preset's value.

    A node pays `wake_time` whenever it listens or sends after a pause, and stays on through a
    shorter pause. It wakes ahead of time, so no slot is lost, and turning from listening to sending
    is free. Downloads go to all nodes at once, and count in the first round's energy. A round that
    overruns `round_period` delays the next.
    """

    preset: Literal["ideal", "cc2420", "nrf52840"] = setting(
        "ideal", "The ideal radio pays only for what it radiates, and has no battery to drain."
    )
    receive_power: Watts | None = setting(None, "Drawn while listening.", "W", ge=0)
    transmit_power: Watts | None = setting(
        None, "Drawn while sending, besides the amplifier's share.", "W", ge=0
    )
    sleep_power: Watts | None = setting(None, "Drawn at all other times.", "W", ge=0)
    amplifier_efficiency: float | None = setting(
        None, "Radiated power over the amplifier's draw; replaces a preset's levels.", gt=0, le=1
    )
    max_output: Watts | None = setting(
        None, "The most that a node radiates; it acts as channel.peak_power does.", "W", gt=0
    )
    sensitivity: Watts | None = setting(
        None, "A packet that arrives weaker than this is lost, whatever the noise.", "W", ge=0
    )
    wake_time: Seconds | None = setting(
        None, "From sleep to listening or sending, at receive_power.", "s", ge=0
    )
    sensing_energy: Joules | None = setting(None, "The cost of a round's reading.", "J", ge=0)
    battery: Joules | None = setting(None, "The energy that a node starts with.", "J", gt=0)
    bits_per_slot: float | None = setting(
        None, "Binary symbols a slot, in beacons, downloads and packets.", "bits", ge=1e-3, le=64
    )
    beacon_bits: int | None = setting(None, "The length of a beacon or a resync.", "bits", ge=0)
    header_bits: int | None = setting(None, "What a packet adds to its values.", "bits", ge=0)
    payload_bits: int | None = setting(
        None, "Room for values in a packet, which always holds at least one.", "bits", ge=0
    )
    ack_bits: int | None = setting(None, "The length of an acknowledgment.", "bits", ge=0)
    ack_delay: Seconds | None = setting(
        None,
        "From a packet to its acknowledgment; both ends draw receive_power.",
        "s",
        ge=0,
        le=1e6,
    )
    round_period: Seconds | None = setting(
        None,
        "From one round's start to the next; unset, as a recording's dates say, or at once.",
        "s",
        gt=0,
    )

    @property
    def hardware(self) -> Hardware:
        given = {name: value for name in _KEYS if (value := getattr(self, name)) is not None}
        if self.amplifier_efficiency is not None:
            given["output_levels"] = ()
        return replace(PRESETS[self.preset], **given) if given else PRESETS[self.preset]


_KEYS = [field.name for field in fields(Hardware) if field.name in Radio.model_fields]
