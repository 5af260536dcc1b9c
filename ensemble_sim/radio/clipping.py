"""The two places where a signal clips: a node's amplifier, and the receiver's ADC.

Both are described by Bussgang's theorem (1952). For a Gaussian input, the output of a memoryless
nonlinearity is the input times a gain, plus distortion that is uncorrelated with the input. The
fusion center divides by that gain, and counts the distortion as noise.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.operators.projection import Projection, blocks
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.propagation import QUANTILES, Inversion, shadowing

# The natural logs of the headroom at which clipping is tabulated. A finer grid interpolates better,
# and takes longer to build for each channel.
_LOG_HEADROOM = np.linspace(-20.0, 20.0, 801)
# Rounding to a step Δ adds a variance of Δ²/12, unless there are at most this many bits and the
# step is wider than _WIDE_STEP times the burst's RMS. The input is then taken to be Gaussian.
_COARSE_BITS = 4
_WIDE_STEP = 1.5
# A Gaussian's excess over a level has a variance of 0.57 times its squared mean at a level of 0,
# and of 1 times it far out. This value lies between, as the usual ranges of an ADC do.
_TAIL_SPREAD = 0.85


class Clipped(NamedTuple):
    """The moments of a nonlinearity's output, for a Gaussian input of unit variance."""

    gain: Any  # E[output · input]
    power: Any  # E[output²]


def clip_gaussian(level: Any) -> Clipped:
    """The effect of clipping at ±`level`, in standard deviations of the input."""
    from scipy import special

    gain = special.erf(level / math.sqrt(2))
    inside = special.gammainc(1.5, level**2 / 2)
    return Clipped(gain, inside + level**2 * special.erfc(level / math.sqrt(2)))


def expected_clipping(
    channel: Channel | None, fades: Inversion, headroom: Array
) -> tuple[Clipped, Array]:
    """The peak limit's mean effect on Gaussian readings, and the mean gain of a constant pilot.

    `headroom` (nodes,) is the peak power over each node's mean power before shadowing and fading.
    The results have the same shape, and are averaged over `fades` and the shadowing of `channel`,
    which is None if that was measured and the headroom allows for it.
    """
    position = _place_in_table(headroom)
    below = position.astype(np.intp)
    table = _clipping_table(channel or Channel(), fades.quantiles)
    gain, power, pilot = (row[below] + (position - below) * np.diff(row)[below] for row in table)
    return Clipped(gain, power), pilot


def clipping_by_slot(
    channel: Channel | None, fades: Inversion, weights: Projection, room: Array, mean_square: Array
) -> Clipped:
    """The same effect on each slot's sum, in which a node counts by its share of the power.

    `room` is each node's headroom at a weight of 1, and `mean_square` is that of its readings.
    """
    table = _clipping_table(channel or Channel(), fades.quantiles)[:2]
    moments = np.ones((2, weights.slots))
    for first, block in blocks(weights):
        for slot, row in enumerate(block, first):
            squares = np.abs(row) ** 2
            with np.errstate(divide="ignore", over="ignore"):
                # Single precision and the nearest entry are quick, and their errors average out.
                places = _place_in_table((room / squares).astype(np.float32)) + 0.5
            powers = np.bincount(places.astype(np.intp), squares * mean_square, table.shape[1])
            if total := powers.sum():
                moments[:, slot] = table @ powers / total
    return Clipped(*moments)


def _place_in_table(headroom: Array) -> Array:
    lowest, second = _LOG_HEADROOM[:2].tolist()
    return np.clip((np.log(headroom) - lowest) / (second - lowest), 0, len(_LOG_HEADROOM) - 1.001)


@functools.lru_cache(maxsize=32)
def _clipping_table(channel: Channel, fades: tuple[float, ...]) -> Array:
    """The gain, the power and the pilot's gain at each tabulated headroom: 3 × headrooms."""
    from scipy import special

    shadows = shadowing(channel, special.ndtri(QUANTILES)) if channel.shadowing_std_db else [1.0]
    # A node inverts its link, so a stronger link leaves it more headroom. The average is over about
    # 64 quantiles of the link's power gain.
    link_gains = np.sort(np.divide.outer(fades, shadows).ravel())
    link_gains = link_gains[len(link_gains) // 128 :: max(1, len(link_gains) // 64)]
    level = np.sqrt(np.outer(np.exp(_LOG_HEADROOM), link_gains))
    return np.mean([*clip_gaussian(level), np.minimum(level, 1.0)], axis=2)


class Digitized(NamedTuple):
    """An ADC's output, and the receiver's estimate of its input, both in √W."""

    output: Array
    restored: Array
    noise_variance: float | Array  # W; of `restored`, for all slots or for each


def digitize(channel: Channel, signal: Array) -> Digitized:
    """Quantize a burst (slots,), in √W, with a uniform ADC whose range is set from the burst."""
    if channel.adc_bits is None or not signal.any():
        return Digitized(signal, signal, 0.0)
    rms = math.sqrt(np.mean(signal**2))
    top = channel.adc_range * rms if channel.adc_range else float(np.abs(signal).max())
    steps = 2**channel.adc_bits - 1
    step = 2 * top / steps
    output = np.clip(np.rint((signal + top) / step), 0, steps) * step - top
    if channel.adc_bits <= 2 or (channel.adc_bits <= _COARSE_BITS and step > _WIDE_STEP * rms):
        gain, power = _quantize_gaussian(top / rms, steps)
        return Digitized(output, output / gain, rms**2 * (power / gain**2 - 1))
    saturated = np.abs(output) > top - step / 2
    if not channel.adc_range or not saturated.any():
        return Digitized(output, output, step**2 / 12)
    return _restore_saturated(output, saturated, top - step / 2, step**2 / 12, rms)


def _restore_saturated(
    output: Array, saturated: Array, edge: float, rounding: float, rms: float
) -> Digitized:
    """Give the samples at the ADC's top level the energy that the others do not account for.

    The gain control measured the burst's `rms`, so that energy is known. Only these samples, whose
    inputs lay beyond `edge`, have more error than the `rounding` variance. In a matched burst they
    are the few that hold most of the field.
    """
    count, rest = np.count_nonzero(saturated), output[~saturated]
    mean_square = max((len(output) * rms**2 - rest @ rest) / count, edge**2)
    # An excess over the edge has this variance over its squared mean. The known total lowers it,
    # to 0 where a single sample saturated.
    spread = _TAIL_SPREAD * (count - 1) / (count + 1)
    excess = (math.sqrt(edge**2 + (1 + spread) * (mean_square - edge**2)) - edge) / (1 + spread)
    # The rounding of the other samples blurs the energy that is left for these.
    blur = rounding * (rest @ rest) / count**2 / mean_square
    return Digitized(
        output,
        np.where(saturated, np.sign(output) * (edge + excess), output),
        rounding + saturated * (spread * excess**2 + blur),
    )


def _quantize_gaussian(top: float, steps: int) -> Clipped:
    """The effect of rounding to `steps` + 1 even levels between ±`top` standard deviations."""
    from scipy import special

    levels = np.linspace(-top, top, steps + 1)
    edges = (levels[1:] + levels[:-1]) / 2
    gain = np.diff(levels) @ np.exp(-(edges**2) / 2) / math.sqrt(2 * math.pi)
    return Clipped(gain, levels**2 @ np.diff(special.ndtr(edges), prepend=0.0, append=1.0))
