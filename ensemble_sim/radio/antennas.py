"""The fusion center's antennas, which stand in a line along y, half a wavelength apart.

This module has the fades at each of them, and what inverting those through a beam costs on average.
"""

import math
import threading

import numpy as np
from cachetools import LRUCache, cached

from ensemble_sim.core.arrays import Array
from ensemble_sim.model.scene import Deployment
from ensemble_sim.radio.beam import best_beam
from ensemble_sim.radio.channel import Channel
from ensemble_sim.radio.propagation import QUANTILES, Inversion, shadowing

# A node's cost varies between fades by up to twice its mean. So the first number of fades gives the
# ensemble's mean cost to 1%, and the second a group of similar nodes' to 4%.
_FADES, _FADES_A_GROUP = 2**16, 2**11
_MOST_DRAWS = 2**12  # binds below 16 nodes, where a beam leaves less of that spread


def bearing_sines(deployment: Deployment) -> Array:
    """The sine of each node's bearing, which is the angle from the x axis at the fusion center."""
    dx, dy = (deployment.planar - deployment.fusion_center).T
    return np.sin(np.arctan2(dy, dx))


def complex_normals(generator: np.random.Generator, shape: tuple[int, int], power: float) -> Array:
    """Circularly symmetric Gaussian draws of this mean power."""
    return generator.normal(0.0, math.sqrt(power / 2), (shape[0], 2 * shape[1])).view(complex)


def draw_fades(
    channel: Channel, generator: np.random.Generator, sines: Array, first: int = 0
) -> Array:
    """The estimated fades (antennas, nodes) at the antennas from number `first` on.

    The direct path turns by π·sin(bearing) from each antenna to the next. Scattered power is
    independent between them.
    """
    antennas, known_share = np.arange(first, channel.antennas), 1 - channel.estimation_error
    scattered = known_share / (channel.direct_to_scattered + 1) if channel.fades else 0.0
    fades = complex_normals(generator, (len(antennas), len(sines)), scattered)
    if scattered < known_share:
        fades += math.sqrt(known_share - scattered) * np.exp(1j * np.pi * np.outer(antennas, sines))
    return fades


def _settings(channel: Channel, losses: Array, sines: Array) -> tuple[object, ...]:
    """What the beam depends on, so that a sweep of anything else calibrates only once."""
    fading = channel.fading, channel.rician_factor, channel.fading_cutoff, channel.estimation_error
    places = hash(losses.tobytes()), channel.fading != "rayleigh" and hash(sines.tobytes())
    return channel.antennas, channel.shadowing_std_db, fading, places


@cached(LRUCache(16), _settings, threading.Lock())
def beam_inversion(channel: Channel, losses: Array, sines: Array) -> Inversion:
    """The statistics of inverting |bᴴĥ|², for nodes with these path losses and bearings.

    No formula gives them, so they are measured on draws that no trial uses.
    """
    nodes, generator = len(losses), np.random.default_rng(0)
    is_random = channel.fades or channel.shadowing_std_db > 0
    draws = min(-(-_FADES // nodes), _MOST_DRAWS) if is_random else 1
    costs = losses * shadowing(channel, generator.standard_normal((draws, nodes)))
    gains = np.empty((draws, nodes))
    for draw in range(draws):
        fades = draw_fades(channel, generator, sines)
        gains[draw] = np.abs(best_beam(fades, costs[draw]).conj() @ fades) ** 2
    is_active = gains > channel.fading_cutoff * channel.fades
    if not is_active.any():
        return Inversion(0.0, 0.0)
    radiated, unfaded = np.sum(costs * is_active / gains, axis=0), costs.sum(axis=0)
    silent, quantiles = 1 - is_active.mean(axis=0), tuple(np.quantile(gains[is_active], QUANTILES))
    if channel.fading == "rayleigh" and np.ptp(losses) == 0:  # all nodes are alike
        return Inversion(float(is_active.mean()), radiated.sum() / unfaded.sum(), quantiles)
    # A beam favors the nodes that cost most and, if there is a direct path, some bearings.
    likenesses = [losses] if channel.fading == "rayleigh" else [losses, sines]
    group = -(-_FADES_A_GROUP // draws) if is_random else 1
    active_share: Array | float = 1.0
    if silent.any():  # no node is taken to be silent more surely than the draws can show
        silent = _pooled(silent, np.ones(nodes), likenesses, group)
        active_share = np.maximum(1 - silent, 1 / gains.size)
    return Inversion(active_share, _pooled(radiated, unfaded, likenesses, group), quantiles)


def _pooled(amounts: Array, bases: Array, likenesses: list[Array], group: int) -> Array:
    """Each node's `amounts` over its `bases`, from the draws of a `group` of similar nodes.

    The ratio is a product with one factor for each way of being similar. They are fitted in turn,
    and the second pass corrects for their overlap (iterative proportional fitting).
    """
    from scipy.ndimage import convolve1d

    expected, window = bases.copy(), np.ones(group)
    for order in [np.argsort(values, kind="stable") for values in likenesses] * 2:
        real, fitted = convolve1d(np.stack([amounts, expected])[:, order], window)
        expected[order] *= np.divide(real, fitted, out=np.zeros(len(order)), where=fitted > 0)
    return expected / bases * (amounts.sum() / expected.sum())
