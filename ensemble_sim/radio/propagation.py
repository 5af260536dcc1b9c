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
QUANTILES = (np.arange(32) + 0.5) / 32  # the probabilities at which a distribution is tabulated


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


def draw_fade_powers(
    channel: Channel, generator: np.random.Generator, count: int, antennas: int = 1
) -> Array:
    """‖h‖² of fades that have unit mean power at each antenna."""
    rician_factor = channel.direct_to_scattered
    if antennas > 1:
        squares = generator.noncentral_chisquare(2 * antennas, 2 * antennas * rician_factor, count)
        return squares / (2 * (rician_factor + 1))
    if rician_factor == 0:
        return generator.standard_exponential(count)
    real, imaginary = generator.standard_normal((2, count))
    return ((real + math.sqrt(2 * rician_factor)) ** 2 + imaginary**2) / (2 * (rician_factor + 1))


def chance_above(channel: Channel, level: Array, antennas: int = 1) -> Array:
    """P(‖h‖² > level), for those fades."""
    from scipy import special

    factor = channel.direct_to_scattered
    if not factor:
        return np.exp(-level) if antennas == 1 else special.gammaincc(antennas, level)
    return 1 - special.chndtr(2 * (factor + 1) * level, 2 * antennas, 2 * antennas * factor)


class Inversion(NamedTuple):
    """Truncated inversion of a fade's power gain g, as the node estimates it."""

    active_share: Array | float = 1.0  # P(g > cutoff), for all nodes or each
    mean_power: Array | float = 1.0  # E[1/g], a silent node counting as 0; likewise
    quantiles: tuple[float, ...] = (1.0,)  # of g among the nodes that send, at QUANTILES


@functools.lru_cache(maxsize=256)
def inversion(channel: Channel) -> Inversion:
    """For g = ‖ĥ‖², from maximum-ratio combining. Each ĥ has the power 1 − estimation_error.

    With M antennas, (K + 1)·‖h‖² is a mixture of Gamma(M + j) variables, where j is Poisson with
    mean M·K. The share and the power are therefore sums of incomplete gamma functions.
    """
    known_share, antennas = 1 - channel.estimation_error, channel.antennas
    if not channel.fades:
        return Inversion(1.0, 1 / (known_share * antennas), (known_share * antennas,))
    from scipy import special

    factor, cutoff = channel.direct_to_scattered, channel.fading_cutoff
    mean, scaled_cutoff = antennas * factor, (factor + 1) * (cutoff / known_share)
    reach = 12 * math.sqrt(mean) + 40
    order = np.arange(max(int(mean - reach), 0), int(mean + reach))
    weights = np.exp(special.xlogy(order, mean) - mean - special.gammaln(order + 1))
    shapes = antennas + order
    # With a large mean, rounding leaves the weights' sum a little off 1.
    share = float(np.average(special.gammaincc(shapes, scaled_cutoff), weights=weights))
    lower = np.maximum(shapes - 1, 1)
    inverses = special.gammaincc(lower, scaled_cutoff) / lower
    inverses[shapes == 1] = special.exp1(scaled_cutoff)
    power = (factor + 1) * float(weights @ inverses) if cutoff or antennas > 1 else math.inf
    below = np.minimum(1 - share * (1 - QUANTILES), 1 - 1e-15)
    quantiles = known_share * special.chndtrix(below, 2 * antennas, 2 * mean) / (2 * (factor + 1))
    return Inversion(share, power / known_share, tuple(quantiles))
