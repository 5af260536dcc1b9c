"""Random fields made of a few smooth hot spots."""

import math
from collections.abc import Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.amplitudes import _AMPLITUDE, Amplitude, RandomAmplitudes
from ensemble_sim.fields.synthetic.family import Sampler
from ensemble_sim.model.scene import Deployment, SideInformation
from ensemble_sim.model.settings import setting
from ensemble_sim.model.training import Training


class Hotspots(RandomAmplitudes):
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

    def moments(self, deployment: Deployment, site: Site) -> tuple[Array, Array]:
        height, square_height = self.height_moments
        one = height * _mean_bell_at(deployment.positions, self.width, site.extent)
        # The square of a bell is a bell that is narrower by √2.
        narrow = _mean_bell_at(deployment.positions, self.width / math.sqrt(2), site.extent)
        return self.count * one, self.count * np.maximum(square_height * narrow - one**2, 0.0)

    def population(self, site: Site, training: Training | None) -> SideInformation:
        height, square_height = self.height_moments
        one = height * _mean_bell(self.width, site.extent)
        own = square_height * _mean_bell(self.width / math.sqrt(2), site.extent)
        mean_square = self.count * own + self.count * (self.count - 1) * one**2
        # As many spots as ever pile up: the mean of a Poisson count plus four deviations.
        near = self.count * _mean_bell(self.width, site.extent)
        overlap = min(self.count, math.ceil(1 + near + 4 * math.sqrt(near)))
        return self._declare(site, self.count * one, mean_square, overlap, training)


def _mean_bell_at(positions: Array, width: float, extent: tuple[float, ...]) -> Array:
    """The mean of exp(−distance²/(2·width²)) at each position, over all centers in the area."""
    from scipy.special import ndtr

    inside = ndtr((np.array(extent) - positions) / width) - ndtr(-positions / width)
    return (inside * (width * math.sqrt(2 * math.pi)) / extent).prod(axis=1)


def _mean_bell(width: float, extent: tuple[float, ...]) -> float:
    """The mean of exp(−distance²/(2·width²)) between two points uniform over the area."""
    spans = [side / (math.sqrt(2) * width) for side in extent]
    return math.prod(
        math.sqrt(math.pi) * math.erf(span) / span + math.expm1(-(span**2)) / span**2
        for span in spans
    )
