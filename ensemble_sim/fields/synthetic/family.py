"""Random families of fields, which give training snapshots and fresh ones in each trial."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Callable, Iterator

import numpy as np

from ensemble_sim.core.arrays import Array
from ensemble_sim.core.errors import InputError
from ensemble_sim.fields.base import FieldSettings, Outline
from ensemble_sim.fields.network import Network
from ensemble_sim.fields.placement import Site
from ensemble_sim.fields.side_information import learned
from ensemble_sim.model.scene import Deployment, FieldPower, Scene, SideInformation
from ensemble_sim.model.settings import setting
from ensemble_sim.model.streams import Streams
from ensemble_sim.model.training import Training

# Yields snapshots without end, each a new array, drawing on nothing but the generator.
Sampler = Callable[[np.random.Generator], Iterator[Array]]

_USUAL_SNAPSHOTS = 2000
_FEWEST_SNAPSHOTS = 100  # fewer teach less than the family's own mean and variance
_USUAL_VALUES = 2**23


class RandomField(FieldSettings):
    """Trials that have the same nodes share their training snapshots, and so what is learned."""

    train: int | None = setting(
        None,
        "Training snapshots; 0 for none. By default 2,000, fewer above 4,194 nodes, and none "
        "above 83,886.",
        ge=0,
    )

    @abstractmethod
    def sampler(self, deployment: Deployment, site: Site) -> Sampler: ...

    @abstractmethod
    def population(self, site: Site, training: Training | None) -> SideInformation:
        """The scalars that describe the whole family."""

    @abstractmethod
    def moments(self, deployment: Deployment, site: Site) -> tuple[Array | float, Array | float]:
        """The mean and the variance of the field at each node, over the whole family."""

    @property
    def sequential(self) -> bool:
        """Whether a snapshot depends on the one before."""
        return False

    def known(self, site: Site, training: Training | None) -> SideInformation:
        return learned(self, training) if training else self.population(site, None)

    def training_count(self, nodes: int) -> int:
        if self.train == 1:
            raise InputError("field.train = 1 is too few snapshots to learn from; use more, or 0")
        if self.train is not None:
            return self.train
        affordable = min(_USUAL_SNAPSHOTS, _USUAL_VALUES // nodes)
        return affordable if affordable >= _FEWEST_SNAPSHOTS else 0

    def outline(self, network: Network) -> Outline:
        site = Site.area(network)
        count = self.training_count(site.nodes)
        shares_training = count > 0 and not site.varies
        needed = site.nodes * (150.0 + 26.0 * count)
        return Outline(
            site.nodes, needed, shares_training=shares_training, training_snapshots=count
        )

    def stage(self, network: Network, seed: int) -> Callable[[int], Scene]:
        site = Site.area(network)
        count = self.training_count(site.nodes)

        @functools.lru_cache(maxsize=1)
        def placed(trial: int) -> tuple[Deployment, Sampler, SideInformation, FieldPower]:
            streams = Streams(seed, trial)
            deployment = site.deploy(streams)
            sampler = self.sampler(deployment, site)

            def draw_training() -> Array:
                snapshots = sampler(streams.generator("training"))
                return np.fromiter(itertools.islice(snapshots, count), (float, site.nodes), count)

            training = Training(draw_training, count, site.nodes, self.sequential)
            known = self.known(site, training if count else None)
            mean, variance = self.moments(deployment, site)
            return deployment, sampler, known, FieldPower(variance + (mean - known.offset) ** 2)

        def scene(trial: int) -> Scene:
            deployment, sampler, known, power = placed(trial if site.varies else 0)
            streams = Streams(seed, trial)
            return Scene(
                deployment, known, lambda: sampler(streams.generator("field")), lambda _: power
            )

        return scene
