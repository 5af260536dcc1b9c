"""The [channel] table of a scenario: the receiver's noise, the slot length and every impairment.

This module only declares the keys. `propagation`, `impairments` and `clipping` model them, and
docs/radio.md gives the equations.
"""

from typing import Literal, Self

import pydantic

from ensemble_sim.model.quantities import Seconds, Watts
from ensemble_sim.model.settings import Settings, setting

SyncName = Literal["ideal", "pilots", "none"]

_THERMAL_NOISE = 1.380649e-23 * 290  # kT in W/Hz, at the temperature that defines a noise figure


class Channel(Settings):
    """The medium between the nodes and the fusion center. Every impairment is off unless set.

    The fusion center predicts each impairment's mean effect from these keys, and undoes it. The
    decoder is told of the rest: as sensor noise if a node keeps the error for a round, and as
    channel noise if it changes in each slot. Saturated samples of the ADC are trusted less. Phase
    error and drift spare a point sample that has a slot to itself. Resyncs are never missed.

    Without `pilot_slots`, silent nodes in a sum count as noise, at their expected rate. A point
    sample that probably holds only noise is dropped, unless far more are quiet than expected, as on
    a sparse field. With `pilot_slots`, the pilots of a sum show how many nodes are present, but not
    which. Each point sample has pilots of its own, which multiplies the channel uses. Pilots are
    sent at the power budget, and do not pass through the ADC.

    With a very low `fading_cutoff`, rare deep fades make up much of the mean power, and a short run
    may meet none. Inversion with a cutoff of 0 would take infinite power, and is refused.

    Drift, sensor noise that is new in each slot, and clipping of unequal weights take nodes × slots
    operations a round, even with Walsh chips or cells. So can many deaths in one burst, and
    wake-ups under weights with many zeros.
    """

    noise_power: Watts = setting(
        0.0, "Variance of the noise in each real part of an antenna's sample.", "W", ge=0
    )
    slot_duration: Seconds = setting(16e-6, "The length of one channel use.", "s", ge=1e-12, le=1e6)
    quadrature: bool = setting(False, "A slot carries two rows of weights, or two digital symbols.")
    antennas: int = setting(
        1, "At the fusion center, in a line along y and half a wavelength apart.", gt=0, le=1024
    )

    sync: SyncName = setting(
        "ideal",
        "Nodes that share a slot align their phases for free, or by pilots that they pay for. With "
        "none, the fusion center learns their channels from such pilots.",
    )
    coherence_rounds: int = setting(
        1, "Phases and fades hold this long.", "rounds", gt=0, le=10**12
    )
    phase_error_std: float = setting(
        0.0,
        "Gaussian error of a node's carrier phase, on top of what sync leaves.",
        "rad",
        ge=0,
        le=1e3,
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
    fading: Literal["none", "rayleigh", "rician"] = setting(
        "none", "Fading, new once in coherence_rounds."
    )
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
    noise_figure_db: float | None = setting(
        None, "Sets noise_power to this much above kT/(2·slot_duration).", "dB", ge=0, le=300
    )
    pilot_slots: int = setting(
        0, "Pilots that measure the gain: slots a round, or a sample of points.", ge=0, le=64
    )

    @pydantic.model_validator(mode="after")
    def _refuse_idle_adc_range(self) -> Self:
        if self.adc_range is not None and self.adc_bits is None:
            raise ValueError("adc_range does nothing without adc_bits; set both, or neither")
        return self

    @pydantic.model_validator(mode="after")
    def _settle_noise_power(self) -> Self:
        """The power that a noise figure gives stays unset, so `replace` works it out anew."""
        if self.noise_figure_db is not None:
            if "noise_power" in self.model_fields_set:
                raise ValueError("noise_power and noise_figure_db both set the noise; keep one")
            thermal = _THERMAL_NOISE / (2 * self.slot_duration)
            vars(self)["noise_power"] = thermal * 10 ** (self.noise_figure_db / 10)
        return self

    @property
    def fades(self) -> bool:
        return self.fading != "none"

    @property
    def direct_to_scattered(self) -> float:
        """The Rician factor K of a fading channel. Rayleigh fading has K = 0."""
        return self.rician_factor if self.fading == "rician" else 0.0
