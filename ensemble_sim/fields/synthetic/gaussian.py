"""A Gaussian random field: Matérn in space, first-order autoregressive in time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import Outline
from ensemble_sim.fields.moments import RANGE_STDS, Moments
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.synthetic.family import RandomField, Sampler
from ensemble_sim.fields.synthetic.matern import DENSE_NODES, bells, matern_sampler
from ensemble_sim.model.scene import Deployment
from ensemble_sim.model.settings import setting

_MOST_ASPECT = 256  # a thinner strip would be nearly all padding


class Gaussian(RandomField):
    """Covariance std² · 2^(1−ν)/Γ(ν) · z^ν·K_ν(z) · ρ^rounds, with z = √(2ν)·distance/length."""

    kind: str = "gaussian"
    mean: float = setting(0.0, "The mean at every node.", "field")
    std: float = setting(1.0, "The standard deviation at every node.", "field", gt=0)
    length: float = setting(20.0, "The correlation length.", "m", ge=1e-9, le=1e12)
    smoothness: float = setting(1.5, "Matérn's ν: 0.5 is rough, 2.5 smooth.", ge=0.1, le=100)
    time_correlation: float = setting(0.9, "ρ, between one snapshot and the next.", ge=0, lt=1)

    @property
    def sequential(self) -> bool:
        return self.time_correlation > 0 or super().sequential

    def outline(self, network: Network) -> Outline:
        outline = super().outline(network)
        grid = network.grid or (1, 1)
        if outline.nodes > DENSE_NODES and max(grid) > _MOST_ASPECT * min(grid):
            raise InputError(
                f"network.grid = {list(grid)} is too thin for a gaussian field of more than "
                f"{DENSE_NODES} nodes; keep one side within {_MOST_ASPECT} times the other"
            )
        # Scattered nodes each keep their neighbors, and a weight for each of those.
        bytes_a_node = 200.0 if network.layout == "grid" and network.positions is None else 600.0
        return replace(outline, bytes_needed=outline.bytes_needed + bytes_a_node * outline.nodes)

    def sampler(self, deployment: Deployment, site: Site) -> Sampler:
        independent = matern_sampler(deployment, site.extent, *bells(self.length, self.smoothness))
        kept, renewed = self.time_correlation, math.sqrt(1 - self.time_correlation**2)

        def snapshots(random: np.random.Generator, rounds: Iterable[int]) -> Iterator[Array]:
            innovations = independent(random)
            state = next(innovations)
            for _ in rounds:
                yield self.mean + self.std * state
                state = kept * state + renewed * next(innovations)

        return snapshots

    def moments(self, deployment: Deployment, site: Site) -> Moments:
        reach = RANGE_STDS * self.std
        return Moments(self.mean, self.std**2, (self.mean - reach, self.mean + reach))
