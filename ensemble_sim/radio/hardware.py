"""The [radio] table: what a node's circuits draw, and the battery that feeds them."""

import math
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np

from ensemble_sim.model.settings import Settings, Watts, setting


@dataclass(frozen=True)
class Hardware:
    """A preset with the scenario's changes laid over it. The defaults are the ideal radio."""

    receive_power: float = 0.0
    transmit_power: float = 0.0
    sleep_power: float = 0.0
    amplifier_efficiency: float = 1.0
    sensing_energy: float = 0.0
    battery: float = math.inf
    bits_per_slot: float = 1.0
    beacon_bits: int = 0
    header_bits: int = 0
    payload_bits: int = 0
    ack_bits: int = 0

    def slots_for(self, bits: Any) -> Any:
        """The whole slots, as floats, that a message of this many bits takes."""
        return np.ceil(bits / self.bits_per_slot - 1e-9) + 0.0  # never −0


PRESETS = {
    "ideal": Hardware(),
    # Powers and battery as in Castalia's CC2420 model: 29 mW at the lowest output and 57.4 mW at
    # 1 mW, whence the efficiency. Frames are IEEE 802.15.4's, at 250 kb/s in slots of 16 µs.
    "cc2420": Hardware(
        receive_power=62e-3,
        transmit_power=29e-3,
        sleep_power=1.4e-3,
        amplifier_efficiency=1 / 28.4,
        battery=18_720.0,
        bits_per_slot=4.0,
        beacon_bits=200,
        header_bits=136,
        payload_bits=928,
        ack_bits=88,
    ),
}


class Radio(Settings):
    """A node's hardware. A key that is unset takes the preset's value."""

    preset: Literal["ideal", "cc2420"] = setting(
        "ideal", "The ideal radio pays only for what it radiates, and has no battery to drain."
    )
    receive_power: Watts | None = setting(None, "Drawn while listening.", "W", ge=0)
    transmit_power: Watts | None = setting(
        None, "Drawn while sending, besides the amplifier's share.", "W", ge=0
    )
    sleep_power: Watts | None = setting(None, "Drawn at all other times.", "W", ge=0)
    amplifier_efficiency: float | None = setting(
        None, "Radiated power over what the amplifier draws.", gt=0, le=1
    )
    sensing_energy: float | None = setting(None, "The cost of a round's reading.", "J", ge=0)
    battery: float | None = setting(None, "The energy that a node starts with.", "J", gt=0)
    bits_per_slot: float | None = setting(
        None, "Binary symbols a slot, in beacons, downloads and packets.", "bits", ge=1e-3, le=64
    )
    beacon_bits: int | None = setting(None, "The length of a beacon or a resync.", "bits", ge=0)
    header_bits: int | None = setting(None, "What a packet adds to its values.", "bits", ge=0)
    payload_bits: int | None = setting(
        None, "Room for values in a packet, which always holds at least one.", "bits", ge=0
    )
    ack_bits: int | None = setting(None, "The length of an acknowledgment.", "bits", ge=0)
    round_period: float | None = setting(
        None, "From the start of a round to the next; unset, they follow at once.", "s", gt=0
    )

    @property
    def hardware(self) -> Hardware:
        given = {name: value for name in _KEYS if (value := getattr(self, name)) is not None}
        return replace(PRESETS[self.preset], **given) if given else PRESETS[self.preset]


_KEYS = [field.name for field in fields(Hardware)]
