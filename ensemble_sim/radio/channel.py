"""The [channel] table of a scenario: the receiver's noise, the slot length and every impairment.

This module only declares the keys. `propagation`, `impairments` and `clipping` model them, and
docs/radio.md gives the equations.
"""

from typing import Literal, Self

import pydantic

from ensemble_sim.model.settings import Settings, Watts, setting


class Channel(Settings):
    """The medium between the nodes and the fusion center. Every impairment is off unless set."""

    noise_power: Watts = setting(0.0, "Variance of the real noise sample in a slot.", "W", ge=0)
    slot_duration: float = setting(16e-6, "The length of one channel use.", "s", ge=1e-12, le=1e6)

    phase_error_std: float = setting(
        0.0, "Gaussian carrier phase error that a node holds for a round.", "rad", ge=0, le=1e3
    )
    frequency_offset_std: float = setting(
        0.0, "Gaussian oscillator offset that a node holds for a round.", "Hz", ge=0, le=1e12
    )
    linewidth: float = setting(0.0, "Wiener phase noise of an oscillator.", "Hz", ge=0, le=1e12)
    resync_interval: int | None = setting(
        None, "Slots between broadcasts that reset the drift; unset, the beacon alone does.", gt=0
    )
    timing_error: float = setting(
        0.0, "A node's burst is early or late, uniformly by up to this.", "slots", ge=0, le=0.5
    )

    path_loss_db: float = setting(0.0, "Loss at 1 m, and at any shorter range.", "dB", ge=0, le=300)
    path_loss_exponent: float = setting(0.0, "Loss grows as distance to this power.", ge=0, le=10)
    shadowing_std_db: float = setting(
        0.0, "Log-normal shadowing that a link holds for a trial.", "dB", ge=0, le=30
    )
    fading: Literal["none", "rayleigh", "rician"] = setting("none", "Fading, new each round.")
    rician_factor: float = setting(
        4.0, "K of Rician fading: direct over scattered power.", ge=0, le=1e4
    )
    fading_cutoff: float = setting(
        0.01, "A node inverts a fade whose power gain exceeds this, or else is silent.", ge=0, le=20
    )
    estimation_error: float = setting(
        0.0, "Error power of a node's estimate of its unit-power fade.", ge=0, lt=1
    )

    peak_power: Watts | None = setting(
        None, "The most that a node can radiate; its amplitude clips there.", "W", gt=0
    )
    beacon_miss_probability: float = setting(
        0.0, "The chance that a node misses a round's beacon.", ge=0, lt=1
    )
    missed_beacon: Literal["silent", "stale"] = setting(
        "silent", "A node that missed the beacon is silent, or uses the last seed it heard."
    )
    failure_rate: float = setting(0.0, "Rate at which a node fails for good.", "1/s", ge=0)

    adc_bits: int | None = setting(None, "Resolution of the receiver's ADC.", "bits", ge=1, le=32)
    adc_range: float | None = setting(
        None, "The ADC's top level over the burst's RMS; unset, its largest sample.", gt=0, le=1e6
    )
    pilot_slots: int = setting(
        0, "Pilots that measure the gain: slots a round, or a sample of points.", ge=0, le=64
    )

    @pydantic.model_validator(mode="after")
    def _refuse_idle_adc_range(self) -> Self:
        if self.adc_range is not None and self.adc_bits is None:
            raise ValueError("adc_range does nothing without adc_bits; set both, or neither")
        return self

    def locked(self) -> "Channel":
        """This channel for a lone sender. The receiver locks to that one carrier, as it does for
        a digital packet, so the sender's phase does not matter and needs no resync."""
        phase = dict.fromkeys(("phase_error_std", "frequency_offset_std", "linewidth"), 0.0)
        return self.model_copy(update={**phase, "resync_interval": None})

    @property
    def drifts(self) -> bool:
        """Whether a node's phase changes from slot to slot."""
        return self.frequency_offset_std > 0 or self.linewidth > 0

    @property
    def fades(self) -> bool:
        return self.fading != "none"

    @property
    def direct_to_scattered(self) -> float:
        """The Rician factor K of a fading channel. Rayleigh fading has K = 0."""
        return self.rician_factor if self.fading == "rician" else 0.0

    @property
    def stale_probability(self) -> float:
        """The chance that a node sends with an earlier round's seed."""
        return self.beacon_miss_probability if self.missed_beacon == "stale" else 0.0
