"""Path loss, shadowing and fading: the draws, and the statistics that anyone may know."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.streams import Streams
from ensemble_sim.radio.channel import Channel

NEPERS_A_DECIBEL = math.log(10) / 10  # of power


def path_loss(channel: Channel, distance: Array) -> Array:
    """L₀·d^γ, a power ratio. Closer than 1 m counts as 1 m, so nodes may share a position."""
    spreading = np.maximum(distance, 1.0) ** channel.path_loss_exponent
    return 10 ** (channel.path_loss_db / 10) * spreading


def uplink_path_loss(channel: Channel, deployment: Deployment) -> Array | float:
    """Each node's path loss to the fusion center; one number if distance does not matter."""
    if channel.path_loss_exponent == 0:
        return 10 ** (channel.path_loss_db / 10)
    across, along = (deployment.planar - deployment.fusion_center).T
    return path_loss(channel, np.sqrt(across**2 + along**2))


def uplink_shadowing(channel: Channel, nodes: int, streams: Streams) -> Array | float:
    """The factor on each node's loss to the fusion center in this trial."""
    if channel.shadowing_std_db == 0:
        return 1.0
    return shadowing(channel, streams.generator("shadowing").standard_normal(nodes))


def shadowing(channel: Channel, normal: Array) -> Array:
    """The factor on a link's loss, for a standard normal draw."""
    return np.exp(channel.shadowing_std_db * NEPERS_A_DECIBEL * normal)


def mean_shadowing(channel: Channel) -> float:
    return math.exp((channel.shadowing_std_db * NEPERS_A_DECIBEL) ** 2 / 2)


def draw_fade_powers(channel: Channel, generator: np.random.Generator, count: int) -> Array:
    """|h|² of fades of unit mean power."""
    factor = channel.direct_to_scattered
    if factor == 0:
        return generator.standard_exponential(count)
    real, imaginary = generator.standard_normal((2, count))
    return ((real + math.sqrt(2 * factor)) ** 2 + imaginary**2) / (2 * (factor + 1))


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
def _rician_tail(factor: float, cutoff: float) -> tuple[float, float]:
    """P(g > cutoff) and E[1/g; g > cutoff]. (K + 1)·g is Gamma(1 + j), with j Poisson(K)."""
    from scipy import special

    order = np.arange(int(factor + 12 * math.sqrt(factor)) + 40)
    weights = np.exp(special.xlogy(order, factor) - factor - special.gammaln(order + 1))
    edge = (factor + 1) * cutoff
    tails = special.gammaincc(order + 1, edge)
    inverses = np.concatenate([[special.exp1(edge)], tails[:-1] / order[1:]])
    power = (factor + 1) * float(weights @ inverses) if cutoff else math.inf
    return float(weights @ tails), power


def active_fade_quantiles(channel: Channel, levels: Array) -> Array:
    """|ĥ|² of the nodes that send, at these levels of its distribution."""
    from scipy import special

    known_share = 1 - channel.estimation_error
    if not channel.fades:
        return np.array([known_share])
    factor, share = channel.direct_to_scattered, inversion(channel).active_share
    below = np.minimum(1 - share * (1 - levels), 1 - 1e-15)
    return known_share * special.chndtrix(below, 2, 2 * factor) / (2 * (factor + 1))
