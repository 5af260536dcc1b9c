"""Families of a few peaks at random places: one-node spikes, and smooth hot spots."""

import math
from collections.abc import Iterator

import numpy as np
from pydantic import field_validator

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import Outline
from ensemble_sim.fields.family import Family, Sampler
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import declared
from ensemble_sim.model.scene import Deployment, SideInformation
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training

Amplitude = float | tuple[float, float]
_AMPLITUDE = "A peak's height, or the [low, high] that heights are drawn from."


class Peaks(Family):
    """Every snapshot has new peaks."""

    count: int
    amplitude: Amplitude

    @field_validator("amplitude")
    @classmethod
    def _check_amplitude(cls, amplitude: Amplitude) -> Amplitude:
        if isinstance(amplitude, tuple) and amplitude[0] > amplitude[1]:
            raise ValueError("write [low, high], with low first")
        return amplitude

    @property
    def heights(self) -> tuple[float, float]:
        return self.amplitude if isinstance(self.amplitude, tuple) else (self.amplitude,) * 2

    @property
    def height_moments(self) -> tuple[float, float]:
        """The mean and the mean square of a height."""
        low, high = self.heights
        return (low + high) / 2, (low**2 + low * high + high**2) / 3

    def _declare(
        self, site: Site, mean: float, mean_square: float, overlap: int, training: Training | None
    ) -> SideInformation:
        low, high = self.heights
        return declared(
            self,
            site.nodes,
            offset=0.0,
            mean=mean,
            variance=max(mean_square - mean**2, 0.0),
            value_range=(overlap * min(low, 0.0), overlap * max(high, 0.0)),
            training=training,
        )


class Spikes(Peaks):
    """Zero but at a few nodes."""

    kind: str = "spikes"
    count: int = setting(12, "Nodes that are not zero.", gt=0)
    amplitude: Amplitude = setting(5.0, _AMPLITUDE, "field")

    def outline(self, network: Network) -> Outline:
        outline = super().outline(network)
        if self.count > outline.nodes:
            raise InputError(
                f"field.count = {self.count} spikes do not fit on {outline.nodes} nodes; "
                "lower field.count or add nodes"
            )
        return outline

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        def snapshots(random: np.random.Generator) -> Iterator[Array]:
            while True:
                values = np.zeros(site.nodes)
                places = random.choice(site.nodes, self.count, replace=False)
                values[places] = random.uniform(*self.heights, self.count)
                yield values

        return snapshots

    def population(self, site: Site, training: Training | None) -> SideInformation:
        mean, mean_square = (self.count / site.nodes * moment for moment in self.height_moments)
        return self._declare(site, mean, mean_square, 1, training)

    def known(self, site: Site, training: Training | None) -> SideInformation:
        # All nodes are alike, and an offset of zero keeps what they send sparse.
        return self.population(site, training)


class Hotspots(Peaks):
    """A sum of bells, height · exp(−distance²/(2·width²)), centered anywhere in the area."""

    kind: str = "hotspots"
    count: int = setting(1, "Hot spots in a snapshot.", gt=0, le=10_000)
    amplitude: Amplitude = setting((0.5, 1.5), _AMPLITUDE, "field")
    width: float = setting(8.0, "A hot spot's standard deviation.", "m", gt=0)

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        x, y = np.ascontiguousarray(deployment.positions.T)

        def snapshots(random: np.random.Generator) -> Iterator[Array]:
            while True:
                values = np.zeros(site.nodes)
                centers = random.random((self.count, 2)) * site.extent
                heights = random.uniform(*self.heights, self.count)
                for (east, north), height in zip(centers, heights, strict=True):
                    exponent = ((x - east) ** 2 + (y - north) ** 2) / (2 * self.width**2)
                    # Cut off far below any noise: arithmetic on subnormal numbers is slow.
                    values += height * np.exp(-exponent, where=exponent < 40, out=np.zeros_like(x))
                yield values

        return snapshots

    def population(self, site: Site, training: Training | None) -> SideInformation:
        height, square_height = self.height_moments
        one = height * _mean_bell(self.width, site.extent)
        own = square_height * _mean_bell(self.width / math.sqrt(2), site.extent)
        mean_square = self.count * own + self.count * (self.count - 1) * one**2
        # As many spots as ever pile up: the mean of a Poisson count plus four deviations.
        near = self.count * _mean_bell(self.width, site.extent)
        overlap = min(self.count, math.ceil(1 + near + 4 * math.sqrt(near)))
        return self._declare(site, self.count * one, mean_square, overlap, training)


def _mean_bell(width: float, extent: tuple[float, ...]) -> float:
    """The mean of exp(−distance²/(2·width²)) between two points uniform over the area."""
    spans = [side / (math.sqrt(2) * width) for side in extent]
    return math.prod(
        math.sqrt(math.pi) * math.erf(span) / span + math.expm1(-(span**2)) / span**2
        for span in spans
    )
