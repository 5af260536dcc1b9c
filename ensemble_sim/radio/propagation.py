"""Path loss, shadowing and fading: their random draws, and the statistics that are public.

The models are log-distance path loss, log-normal shadowing, and Rayleigh or Rician block fading
(Goldsmith, "Wireless communications", 2005, chapters 2 and 3). Nodes use truncated channel
inversion (Goldsmith and Varaiya, 1997): they invert a fade, or stay silent if it is too deep.
Losses and gains are linear power ratios, and distances are in meters.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.channel import Channel

# A power ratio of x dB is exp(x times this).
_LOG_POWER_PER_DB = math.log(10) / 10


def path_loss(channel: Channel, distance: Array) -> Array:
    """L₀·d^γ, a power ratio. Closer than 1 m counts as 1 m, so nodes may share a position."""
    spreading = np.maximum(distance, 1.0) ** channel.path_loss_exponent
    return 10 ** (channel.path_loss_db / 10) * spreading


def uplink_path_loss(channel: Channel, deployment: Deployment) -> Array | float:
    """Each node's loss to the fusion center, less its own gain; one number if all are alike."""
    if channel.path_loss_exponent == 0:
        return 10 ** (channel.path_loss_db / 10) / own_gains(deployment)
    dx, dy = (deployment.planar - deployment.fusion_center).T
    return path_loss(channel, np.sqrt(dx**2 + dy**2)) / own_gains(deployment)


def own_gains(deployment: Deployment) -> Array | float:
    """The power gain that each node adds to every link that it is an end of."""
    return 10 ** (deployment.each("gain_db", 0.0) / 10)


def uplink_shadowing(channel: Channel, nodes: int, streams: Streams) -> Array | float:
    """The factor on each node's loss to the fusion center in this trial."""
    if channel.shadowing_std_db == 0:
        return 1.0
    return shadowing(channel, streams.generator("shadowing").standard_normal(nodes))


def shadowing(channel: Channel, normal: Array) -> Array:
    """The factor on a link's loss, for a standard normal draw."""
    return np.exp(channel.shadowing_std_db * _LOG_POWER_PER_DB * normal)


def mean_shadowing(channel: Channel) -> float:
    """The mean of the log-normal factor on a link's loss. It exceeds 1, which is the median."""
    return math.exp((channel.shadowing_std_db * _LOG_POWER_PER_DB) ** 2 / 2)


def draw_fade_powers(channel: Channel, generator: np.random.Generator, count: int) -> Array:
    """|h|² of fades of unit mean power."""
    rician_factor = channel.direct_to_scattered
    if rician_factor == 0:
        return generator.standard_exponential(count)
    real, imaginary = generator.standard_normal((2, count))
    return ((real + math.sqrt(2 * rician_factor)) ** 2 + imaginary**2) / (2 * (rician_factor + 1))


class Inversion(NamedTuple):
    """Truncated inversion of the estimated fade ĥ, whose mean power is 1 − estimation_error."""

    active_share: float  # P(|ĥ|² > cutoff)
    mean_power: float  # E[1/|ĥ|²], a silent node counting as 0


def inversion(channel: Channel) -> Inversion:
    known_share = 1 - channel.estimation_error
    if not channel.fades:
        return Inversion(1.0, 1 / known_share)
    share, power = _rician_tail(channel.direct_to_scattered, channel.fading_cutoff / known_share)
    return Inversion(share, power / known_share)


@functools.lru_cache(maxsize=256)
def _rician_tail(rician_factor: float, cutoff: float) -> tuple[float, float]:
    """P(g > cutoff), and the mean of 1/g with g ≤ cutoff counted as 0, for a Rician power gain g.

    (K + 1)·g is a mixture of Gamma(1 + j) variables, where j is Poisson with mean K. Both results
    are therefore sums of incomplete gamma functions.
    """
    from scipy import special

    order = np.arange(int(rician_factor + 12 * math.sqrt(rician_factor)) + 40)
    weights = np.exp(
        special.xlogy(order, rician_factor) - rician_factor - special.gammaln(order + 1)
    )
    scaled_cutoff = (rician_factor + 1) * cutoff
    tails = special.gammaincc(order + 1, scaled_cutoff)
    inverses = np.concatenate([[special.exp1(scaled_cutoff)], tails[:-1] / order[1:]])
    power = (rician_factor + 1) * float(weights @ inverses) if cutoff else math.inf
    return float(weights @ tails), power


def active_fade_quantiles(channel: Channel, levels: Array) -> Array:
    """The quantiles of |ĥ|² among the nodes that send, at the probabilities `levels`."""
    from scipy import special

    known_share = 1 - channel.estimation_error
    if not channel.fades:
        return np.array([known_share])
    rician_factor, share = channel.direct_to_scattered, inversion(channel).active_share
    below = np.minimum(1 - share * (1 - levels), 1 - 1e-15)
    return known_share * special.chndtrix(below, 2, 2 * rician_factor) / (2 * (rician_factor + 1))
