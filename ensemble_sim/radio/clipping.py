"""The two places where a signal clips: a node's amplifier and the receiver's ADC."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.propagation import active_fade_quantiles, shadowing

_LOG_HEADROOM = np.linspace(-20.0, 20.0, 801)
_COARSE_BITS = 4  # up to here a step is too wide for the Δ²/12 rule


class Clipped(NamedTuple):
    """What is left of a Gaussian of unit variance."""

    gain: Any  # E[output · input]
    power: Any  # E[output²]


def clip_gaussian(level: Any) -> Clipped:
    from scipy import special

    gain = special.erf(level / math.sqrt(2))
    inside = special.gammainc(1.5, level**2 / 2)
    return Clipped(gain, inside + level**2 * special.erfc(level / math.sqrt(2)))


def expected_clipping(channel: Channel, headroom: Array) -> tuple[Clipped, Array]:
    """The effect of the peak limit on Gaussian readings, and the gain left to a pilot.

    `headroom` is the limit over a node's mean power before shadowing and fading, which are
    averaged over.
    """
    place = (np.log(headroom) - _LOG_HEADROOM[0]) / (_LOG_HEADROOM[1] - _LOG_HEADROOM[0])
    place = np.clip(place, 0, len(_LOG_HEADROOM) - 1.001)
    below = place.astype(np.intp)
    table = _clipping_table(channel)
    gain, power, pilot = (row[below] + (place - below) * np.diff(row)[below] for row in table)
    return Clipped(gain, power), pilot


@functools.lru_cache(maxsize=32)
def _clipping_table(channel: Channel) -> Array:
    from scipy import special

    levels = (np.arange(32) + 0.5) / 32
    shadows = shadowing(channel, special.ndtri(levels)) if channel.shadowing_std_db else [1.0]
    relief = np.sort(np.divide.outer(active_fade_quantiles(channel, levels), shadows).ravel())
    relief = relief[len(relief) // 128 :: max(1, len(relief) // 64)]
    level = np.sqrt(np.outer(np.exp(_LOG_HEADROOM), relief))
    return np.mean([*clip_gaussian(level), np.minimum(level, 1.0)], axis=2)


class Digitized(NamedTuple):
    """output ≈ gain · input + noise"""

    output: Array
    gain: float
    noise_variance: float  # W


def digitize(channel: Channel, signal: Array) -> Digitized:
    """A uniform ADC behind a gain control that measures the burst."""
    if channel.adc_bits is None or not signal.any():
        return Digitized(signal, 1.0, 0.0)
    rms = math.sqrt(np.mean(signal**2))
    top = channel.adc_range * rms if channel.adc_range else float(np.abs(signal).max())
    steps = 2**channel.adc_bits - 1
    step = 2 * top / steps
    output = np.clip(np.rint((signal + top) / step), 0, steps) * step - top
    if channel.adc_bits <= _COARSE_BITS:
        gain, power = _quantize_gaussian(top / rms, steps)
        return Digitized(output, gain, rms**2 * (power - gain**2))
    gain, power = clip_gaussian(channel.adc_range) if channel.adc_range else (1.0, 1.0)
    return Digitized(output, gain, step**2 / 12 + rms**2 * max(power - gain**2, 0.0))


def _quantize_gaussian(top: float, steps: int) -> Clipped:
    from scipy import special

    levels = np.linspace(-top, top, steps + 1)
    edges = (levels[1:] + levels[:-1]) / 2
    gain = np.diff(levels) @ np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
    return Clipped(gain, levels**2 @ np.diff(special.ndtr(edges), prepend=0.0, append=1.0))
