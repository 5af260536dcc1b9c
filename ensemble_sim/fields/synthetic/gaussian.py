"""A Gaussian random field: Matérn in space, first-order autoregressive in time."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import Outline
from ensemble_sim.fields.moments import RANGE_STDS, Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.family import RandomField, Sampler
from ensemble_sim.fields.synthetic.matern import (
    DENSE_NODES,
    JITTER,
    Draws,
    matern_sampler,
    variogram_table,
)
from ensemble_sim.model.scene import Deployment, Truth
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams

_MOST_ASPECT = 256  # a thinner strip would be nearly all padding


class Gaussian(RandomField):
    """Covariance std² · 2^(1−ν)/Γ(ν) · z^ν·K_ν(z) · ρ^rounds, with z = √(2ν)·distance/length.

    That holds to within 10⁻⁴ on any grid, and on up to 1,024 scattered nodes. More are drawn by
    Vecchia's approximation, in which the mean square difference between nodes is within 3%.
    """

    kind: str = "gaussian"
    mean: float = setting(0.0, "The mean at every node.", "field")
    std: float = setting(1.0, "The standard deviation at every node.", "field", gt=0)
    length: float = setting(20.0, "The correlation length.", "m", ge=1e-9, le=1e12)
    smoothness: float = setting(1.5, "Matérn's ν: 0.5 is rough, 2.5 smooth.", ge=0.1, le=100)
    time_correlation: float = setting(0.9, "ρ, between one snapshot and the next.", ge=0, lt=1)

    @property
    def has_memory(self) -> bool:
        return self.time_correlation > 0

    def outline(self, network: Network) -> Outline:
        outline = super().outline(network)
        key = "size" if isinstance(network.size, tuple) else "grid"
        sides = getattr(network, key) or (1, 1)
        if outline.nodes > DENSE_NODES and max(sides) > _MOST_ASPECT * min(sides):
            raise InputError(
                f"network.{key} = {list(sides)} is too thin for a gaussian field of more than "
                f"{DENSE_NODES} nodes; keep one side within {_MOST_ASPECT} times the other"
            )
        return outline

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        independent = matern_sampler(deployment, site.extent, self.length, self.smoothness)
        return self._series(independent, self.mean)

    def truth_at(
        self, points: Deployment, deployment: Deployment, site: Site, streams: Streams
    ) -> Truth:
        """Drawn given the nodes' values, which so stay as they are. What those leave open moves
        from round to round as the field does, since the covariance is a product of space and time.
        """
        from ensemble_sim.fields.synthetic.vecchia import continuation

        table = variogram_table(self.smoothness)
        given = continuation(deployment.positions, points.positions, table, self.length, JITTER)
        white = self._series(lambda r: map(r.standard_normal, itertools.repeat(points.nodes)), 0.0)
        left_open = self.held(white, streams, "field between the nodes")
        return lambda at_nodes: self.mean + given(at_nodes - self.mean, next(left_open))

    def _series(self, independent: Draws, mean: float) -> Sampler:
        kept, renewed = self.time_correlation, math.sqrt(1 - self.time_correlation**2)

        def snapshots(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            innovations = independent(random)
            state = None
            for _, new in zip(rounds, innovations, strict=False):
                state = new if state is None else kept * state + renewed * new
                yield mean + self.std * state

        return snapshots

    def moments(self, deployment: Deployment, site: Site) -> Moments:
        reach = RANGE_STDS * self.std
        return Moments(self.mean, self.std**2, (self.mean - reach, self.mean + reach))
