"""Donoho and Johnstone's four test signals, unscaled, laid along a line.

They are from "Ideal spatial adaptation by wavelet shrinkage" (1994). PyWavelets has them on regular
grids only, and nodes may lie anywhere, so they are worked out here.
"""

from abc import abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.fixed import FixedField
from ensemble_sim.model.scene import Area, Deployment
from ensemble_sim.model.streams import Streams

_PLACES = (0.1, 0.13, 0.15, 0.23, 0.25, 0.40, 0.44, 0.65, 0.76, 0.78, 0.81)
_JUMPS = (4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2)
_HEIGHTS = (4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2)
_WIDTHS = (0.005, 0.005, 0.006, 0.01, 0.01, 0.03, 0.01, 0.01, 0.005, 0.008, 0.005)


class Signal(FixedField):
    """A function of t in (0, 1]. On a regular line node i reads t = (i + 1)/n, as in WaveLab."""

    default_offset: ClassVar[float | None] = 0.0

    @abstractmethod
    def at(self, t: Array) -> Array: ...

    def site(self, network: Network) -> Site:
        return Site.line(network, self.kind)

    def sample(self, deployment: Deployment, site: Site, round_index: int) -> Array:
        if deployment.shape is None:
            return self.at(np.clip(site.within(deployment)[:, 0] / site.extent[0], 0, 1))
        return self.at(np.arange(1, site.nodes + 1) / site.nodes)

    def area(self, site: Site, deployment: Deployment, streams: Streams) -> Area | None:
        area = super().area(site, deployment, streams)
        if area is None or deployment.shape is None:
            return area
        # A regular line's nodes stand half a step before the t that they read, as the points must.
        return replace(area, positions=area.positions - deployment.positions[0])


class Blocks(Signal):
    """Piecewise constant, with eleven jumps."""

    kind: str = "blocks"

    def at(self, t: Array) -> Array:
        levels = np.cumsum((0, *_JUMPS))
        # A node exactly on a jump reads halfway up it.
        before, after = np.searchsorted(_PLACES, t, "left"), np.searchsorted(_PLACES, t, "right")
        return (levels[before] + levels[after]) / 2


class Bumps(Signal):
    """Eleven narrow peaks."""

    kind: str = "bumps"

    def at(self, t: Array) -> Array:
        values = np.zeros_like(t)
        for place, height, width in zip(_PLACES, _HEIGHTS, _WIDTHS, strict=True):
            values += height / np.square(np.square(1 + np.abs(t - place) / width))
        return values


class Doppler(Signal):
    """A sine whose frequency falls along the line."""

    kind: str = "doppler"

    def at(self, t: Array) -> Array:
        return np.sqrt(t * (1 - t)) * np.sin(2 * np.pi * 1.05 / (t + 0.05))


class HeaviSine(Signal):
    """A sine with two jumps."""

    kind: str = "heavisine"

    def at(self, t: Array) -> Array:
        return 4 * np.sin(4 * np.pi * t) - np.sign(t - 0.3) - np.sign(0.72 - t)
