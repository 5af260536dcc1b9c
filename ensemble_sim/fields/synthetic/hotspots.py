"""Random fields made of a few smooth hot spots, which may appear and move during a trial."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from ensemble_sim.core.arrays import Array
from ensemble_sim.fields.area import in_turn
from ensemble_sim.fields.moments import Moments
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.amplitudes import AMPLITUDE, Amplitude, RandomAmplitudes
from ensemble_sim.fields.synthetic.family import Sampler
from ensemble_sim.model.scene import Deployment, Truth
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams

RoundIndex = Annotated[int, Field(ge=0, le=10**9)]


class Hotspots(RandomAmplitudes):
    """A sum of bells, height · exp(−distance²/(2·width²)), centered anywhere in the area. Each
    snapshot has new ones, unless `velocity` or `onset` is set: then a trial keeps its own."""

    kind: str = "hotspots"
    count: int = setting(1, "Hot spots in a snapshot.", gt=0, le=10_000)
    amplitude: Amplitude = setting((0.5, 1.5), AMPLITUDE, "field")
    width: float = setting(8.0, "A hot spot's standard deviation.", "m", gt=0)
    velocity: float | tuple[float, float] | None = setting(
        None, "A hot spot's move each round as [x, y], or its speed in a random direction.", "m"
    )
    onset: RoundIndex | tuple[RoundIndex, RoundIndex] | None = setting(
        None, "The round, from 0, in which a hot spot appears; or a [first, last] to draw it from."
    )

    @property
    def evolves(self) -> bool:
        return self.velocity is not None or self.onset is not None

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        x, y = np.ascontiguousarray(site.within(deployment).T)

        def draw(random: np.random.Generator) -> tuple[Array, Array]:
            centers = random.random((self.count, 2)) * site.extent
            return centers, random.uniform(*self.heights, self.count)

        def bells(centers: Array, heights: Array) -> Array:
            values = np.zeros_like(x)
            for (east, north), height in zip(centers, heights, strict=True):
                exponent = ((x - east) ** 2 + (y - north) ** 2) / (2 * self.width**2)
                # Cut off far below any noise: arithmetic on subnormal numbers is slow.
                values += height * np.exp(-exponent, where=exponent < 40, out=np.zeros_like(x))
            return values

        def independent(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            return (bells(*draw(random)) for _ in rounds)

        def evolving(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            centers, heights = draw(random)
            velocities, onsets = self._velocities(random), self._onsets(random)
            for round_index in rounds:
                ages = round_index - onsets
                moved = centers + velocities * ages[:, None]
                yield bells(moved[ages >= 0], heights[ages >= 0])

        return evolving if self.evolves else independent

    def truth_at(
        self, points: Deployment, deployment: Deployment, site: Site, streams: Streams
    ) -> Truth:
        # No draw depends on the nodes, so the trial's own stream gives the same hot spots again.
        return in_turn(self.held(self.sampler(points, site), streams))

    def _velocities(self, random: np.random.Generator) -> Array:
        # The directions are always drawn, so that a sweep of the velocity changes nothing else.
        angles = random.uniform(0, 2 * math.pi, (self.count, 1))
        if isinstance(self.velocity, tuple):
            return np.array(self.velocity)
        return (self.velocity or 0.0) * np.hstack([np.cos(angles), np.sin(angles)])

    def _onsets(self, random: np.random.Generator) -> Array:
        first, last = self.onset if isinstance(self.onset, tuple) else (self.onset or 0,) * 2
        return random.integers(first, last + 1, self.count)

    def moments(self, deployment: Deployment, site: Site) -> Moments | None:
        if self.evolves:
            return None
        height, square_height = self.height_moments
        bell = _mean_bell(site.within(deployment), self.width, site.extent)
        # The square of a bell is a bell that is narrower by √2.
        squared = _mean_bell(site.within(deployment), self.width / math.sqrt(2), site.extent)
        variance = np.maximum(square_height * squared - (height * bell) ** 2, 0.0)
        # As many spots as ever pile up: the mean of a Poisson count plus four deviations.
        near = self.count * float(bell.mean())
        overlap = min(self.count, math.ceil(1 + near + 4 * math.sqrt(near)))
        return Moments(self.count * height * bell, self.count * variance, self._range(overlap))


def _mean_bell(positions: Array, width: float, extent: tuple[float, ...]) -> Array:
    """The mean of exp(−distance²/(2·width²)) at each position, over all centers in the area."""
    from scipy.special import ndtr

    inside = ndtr((np.array(extent) - positions) / width) - ndtr(-positions / width)
    return (inside * (width * math.sqrt(2 * math.pi)) / extent).prod(axis=1)
